"""Reference pairs: the built-in ones, and users' own."""

from dataclasses import dataclass, replace
from functools import cache, lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from unmurk.correction.resample import guide_size
from unmurk.correction.samples import shrink_samples, to_numpy
from unmurk.errors import UnmurkError
from unmurk.media.stills import Still, read_still
from unmurk.models.drmir.reference import REFERENCE_PIXELS, Reference
from unmurk.pixels import Layout, find_white_level, to_rgb_floats
from unmurk.tasks import Task

BUILT_IN = Path(__file__).with_name("reference_pairs")


@dataclass(frozen=True, eq=False)
class ReferencePair:
    """Small (1, 3, h, w) pictures of one scene."""

    degraded: Tensor
    clean: Tensor


@lru_cache(maxsize=16)
@torch.inference_mode()
def prepared(pair: ReferencePair, side: int, device: torch.device) -> Reference:
    """Return the pair as the network takes it. The CPU's values serve every device."""
    parts = Reference.of(pair.degraded, pair.clean, side)
    return Reference(*(part.to(device) for part in parts))


@cache
def built_in_pair(task: Task) -> ReferencePair:
    return read_pair((BUILT_IN / f"{task}.webp", BUILT_IN / "clean.webp"))


def read_pair(reference: Any) -> ReferencePair:
    """Check a (degraded, clean) pair of arrays or files, and make it small RGB."""
    if not isinstance(reference, tuple | list) or len(reference) != 2:
        raise UnmurkError("a reference is a pair of pictures: (degraded, clean)")
    stills = [one_picture(each) for each in reference]
    degraded, clean = (still.pixels for still in stills)
    if degraded.shape[:2] != clean.shape[:2]:
        raise UnmurkError(
            "the reference pictures differ in size: the degraded one is {1}x{0} "
            "and the clean one {3}x{2}".format(*degraded.shape[:2], *clean.shape[:2])
        )
    # The dark half of a pair would pass for data of fewer bits.
    whites = [each.white_level or find_white_level(each.pixels) for each in stills]
    if degraded.dtype == clean.dtype:
        whites = [max(whites)] * 2
    size = guide_size(degraded.shape[0], degraded.shape[1], REFERENCE_PIXELS)
    return ReferencePair(
        shrink_samples(to_rgb_floats(degraded, whites[0]), size),
        shrink_samples(to_rgb_floats(clean, whites[1]), size),
    )


def one_picture(source: Any) -> Still:
    """Take a file, an array or a tensor that must hold a single picture."""
    still = read_still(source) if isinstance(source, str | Path) else Still(source)
    shape = np.shape(still.pixels)
    if Layout.of(shape).stack:
        raise UnmurkError(f"one picture is needed here, not a stack of shape {shape}")
    return replace(still, pixels=np.asarray(to_numpy(still.pixels)))
