"""Running DRM-IR on a picture of any size: the whole at a small size, then tiles."""

from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product
from math import ceil, isqrt
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from unmurk.correction import hdr
from unmurk.correction.field import constant, limit_tint, mix_channels, tint_allowed
from unmurk.correction.resample import Size, halved, resize, shrink, size_of
from unmurk.correction.samples import as_batch, clip_like, store
from unmurk.correction.surfaces import LUMA, PictureSurface
from unmurk.engine.devices import half_precision, is_out_of_memory, memory_of
from unmurk.engine.interrupts import checkpoint
from unmurk.engine.recording import replayed
from unmurk.models.drmir.network import Drmir, Lesson, Step
from unmurk.models.drmir.reference import Reference
from unmurk.models.laplacian import reduce
from unmurk.models.pyramid import PyramidNet

TILE = 768
_SMALLEST_TILE = 96
_MARGIN = 48
# Tiles start on the grid of the coarsest features, so neighbours compute the same.
_GRID = 16
# A tile takes about this much at its peak, and may fill a quarter of a GPU.
_BYTES_PER_PIXEL = 400
_LARGEST_TILE = 4096

_Findings = tuple[Tensor, Tensor, list[Lesson], Tensor, Tensor]


@dataclass(frozen=True)
class Survey:
    """All that DRM-IR finds from the whole picture, which every tile then shares."""

    model: Drmir
    reference: Reference
    steps: int
    transmission: Tensor
    degradation: Tensor
    lessons: list[Lesson]
    before: Tensor
    after: Tensor

    @classmethod
    @torch.inference_mode()
    def of(
        cls,
        model: Drmir,
        guide: Tensor,
        reference: Reference,
        steps: int,
        dehazer: PyramidNet | None,
        scale: float = 1,
    ) -> "Survey":
        """`dehazer`, and a `scale` below 1 for the guide, give further opinions."""

        def look(guide: Tensor, *parts: Tensor) -> _Findings:
            return _look(model, guide, Reference(*parts), steps, dehazer, scale)

        findings = replayed((model, steps, dehazer, scale), look, guide, *reference)
        return cls(model, reference, steps, *findings)

    def unfold(
        self, tile: Tensor, corner: Size, whole: Size, finish_each: bool = False
    ) -> Iterator[Step]:
        """Yield the steps for the part of a picture whose top left is at `corner`."""
        rows, columns = (
            (torch.arange(length, device=tile.device) + start + 0.5) * 2 / side - 1
            for length, start, side in zip(size_of(tile), corner, whole, strict=True)
        )
        grid = torch.stack(torch.meshgrid(columns, rows, indexing="xy"), dim=-1)[None]
        transmission, degradation = (
            # Apple's GPUs have no "border" padding, so the grid keeps inside instead.
            functional.grid_sample(matrix, _inside(grid, matrix), align_corners=False)
            for matrix in (self.transmission, self.degradation)
        )
        matrices = transmission, degradation
        return _unfold(
            self.model,
            tile,
            matrices,
            self.reference,
            self.lessons,
            self.steps,
            finish_each,
        )


def _look(
    model: Drmir,
    guide: Tensor,
    reference: Reference,
    steps: int,
    dehazer: PyramidNet | None,
    scale: float,
) -> _Findings:
    # Weather is the same in a mirror. More opinions even out chance errors.
    both = torch.cat([guide, guide.flip(3)])
    height, width = size_of(guide)
    views = [both]
    if scale != 1:
        views.append(shrink(both, (ceil(scale * height), ceil(scale * width))))
    with half_precision(guide.device):
        opinions = [
            model.estimator.forward(view, reference.signature) for view in views
        ]
    if dehazer:
        opinions.append(dehazer.base_net(reduce(both, halved(size_of(both)))))
    size = size_of(opinions[0][0])
    inverse = torch.stack([resize(_inverse(*each), size) for each in opinions]).mean(0)
    gain, veil = ((inverse[:1] + inverse[1:].flip(3)) / 2).chunk(2, dim=1)
    matrices = 1 / gain, veil / gain
    small = shrink(guide, size_of(gain))
    run = list(_unfold(model, small, matrices, reference, None, steps))
    lessons = [step.lesson for step in run if step.lesson]
    return *matrices, lessons, small, run[-1].clean


def _inverse(transmission: Tensor, degradation: Tensor) -> Tensor:
    """Return the gain and the veil, whose means give the mean of the results."""
    return torch.cat([1 / transmission, degradation / transmission], dim=1)


def _inside(grid: Tensor, matrix: Tensor) -> Tensor:
    limit = 1 - 1 / constant(size_of(matrix)[::-1], grid)
    return grid.clamp(-limit, limit)


def _unfold(
    model: Drmir,
    picture: Tensor,
    matrices: tuple[Tensor, Tensor],
    reference: Reference,
    lessons: list[Lesson] | None,
    steps: int,
    finish_each: bool = False,
) -> Iterator[Step]:
    height, width = size_of(picture)
    padding = 0, -width % _GRID, 0, -height % _GRID
    padded = [
        functional.pad(each, padding, "replicate") for each in (picture, *matrices)
    ]
    run = model.unfold(
        padded[0], padded[1], padded[2], reference, lessons, steps, finish_each
    )
    while True:
        checkpoint()
        # The precision must not stay on while the caller has a step in hand.
        with half_precision(picture.device):
            step = next(run, None)
        if step is None:
            return
        clean, transmission, degradation = (
            each[:, :, :height, :width] for each in step[:3]
        )
        yield Step(clean, transmission, degradation, step.lesson)


@torch.inference_mode()
def restore_tiles(
    survey: Survey,
    surface: PictureSurface,
    out: Any,
    strength: float,
    transfer: str = "sdr",
) -> None:
    """Write the restored picture to `out`. Tiles shrink if a GPU runs out of memory."""
    out[...] = surface.samples
    colours = surface.inside[..., : surface.colours]
    results = out[surface.region][..., : surface.colours]
    whole = colours.shape[0], colours.shape[1]
    tint = tint_allowed(surface.guide)

    def restore(rows: slice, columns: slice) -> None:
        top, left = max(0, rows.start - _MARGIN), max(0, columns.start - _MARGIN)
        around = as_batch(
            colours[top : rows.stop + _MARGIN, left : columns.stop + _MARGIN]
        )
        coded = (around / surface.white).expand(1, 3, -1, -1)
        holes = ~coded.isfinite()
        coded = coded.where(~holes, survey.before.mean()).clamp(0, 1)
        before = hdr.to_display(coded, transfer)
        after = deque(survey.unfold(before, (top, left), whole), maxlen=1)[0].clean
        after = torch.lerp(before, after, strength)
        change = hdr.carry_change(coded, before, after, transfer) - coded
        change = limit_tint(change, tint)
        if surface.colours == 1:
            change = mix_channels(LUMA, change)
        result = clip_like(around + surface.white * change, around, 0, surface.white)
        inner = result[
            ...,
            rows.start - top : rows.stop - top,
            columns.start - left : columns.stop - left,
        ]
        store(inner, results[rows, columns])

    tile = _tile_for(survey.before.device)
    while True:
        try:
            for rows, columns in product(*(_spans(side, tile) for side in whole)):
                restore(rows, columns)
            return
        except RuntimeError as error:
            tile = min(tile, max(whole)) // 2
            if not is_out_of_memory(error) or tile < _SMALLEST_TILE:
                raise


def _tile_for(device: torch.device) -> int:
    """A CPU's tiles suit its caches. A GPU needs far larger ones to be kept busy."""
    fitting = isqrt(memory_of(device) // (4 * _BYTES_PER_PIXEL))
    return max(TILE, min(fitting, _LARGEST_TILE))


def _spans(length: int, most: int) -> list[slice]:
    """Cut a side into equal spans that start on the grid."""
    count = -(-length // most)
    step = -(-length // (count * _GRID)) * _GRID
    return [slice(at, min(at + step, length)) for at in range(0, length, step)]
