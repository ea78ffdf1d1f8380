"""The Laplacian pyramid, written out in full.

Inference never builds it. It is the reference that the fused form is tested against,
and the source of the Taylor-term pictures.
"""

import math
from itertools import pairwise

from torch import Tensor

from unmurk.correction.resample import Size, blur, halved, resize, size_of


def reduce(batch: Tensor, size: Size) -> Tensor:
    """Take one step down the Gaussian pyramid."""
    return resize(blur(batch), size)


def level_sizes(picture: Size, guide: Size) -> list[Size]:
    """Return each level's size: equal steps of about 2 to the guide, then the base."""
    if picture == guide:
        return [guide, halved(guide)]
    steps = max(1, round(math.log2(max(picture) / max(guide))))

    def side(axis: int, level: int) -> int:
        ratio = guide[axis] / picture[axis]
        return round(picture[axis] * math.pow(ratio, level / steps))

    sizes = [(side(0, level), side(1, level)) for level in range(steps + 1)]
    return [*sizes, halved(guide)]


def gaussian_levels(batch: Tensor, guide: Size) -> list[Tensor]:
    """Return the picture and its reductions. The last two are guide and base."""
    levels = [batch]
    for size in level_sizes(size_of(batch), guide)[1:]:
        levels.append(reduce(levels[-1], size))
    return levels


def detail_bands(levels: list[Tensor]) -> list[Tensor]:
    """Return what each level has that the next lacks, finest first."""
    return [fine - resize(coarse, size_of(fine)) for fine, coarse in pairwise(levels)]


def taylor_terms(
    levels: list[Tensor], restored_base: Tensor, attention: Tensor
) -> list[Tensor]:
    """Return the terms, lowest order first, at full size. Their sum is the result.

    The first is the restored base. Each other is a detail band times the shared
    attention tensor K, which has absorbed the series' 1/k! factors.
    """
    sizes = [size_of(level) for level in levels]

    def expanded(term: Tensor, level: int) -> Tensor:
        for size in reversed(sizes[:level]):
            term = resize(term, size)
        return term

    bands = [
        expanded(resize(attention, size_of(band)) * band, level)
        for level, band in enumerate(detail_bands(levels))
    ]
    return [expanded(restored_base, len(bands)), *reversed(bands)]
