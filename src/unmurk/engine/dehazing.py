"""Dehazing pictures with the pyramid network."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import torch
from torch import Tensor

from unmurk.correction.field import Correction
from unmurk.correction.resample import size_of
from unmurk.correction.surfaces import PictureSurface
from unmurk.engine.arrays import Device, Job, map_pictures
from unmurk.engine.fused_pyramid import SMALLEST_SIDE, FusedPyramid
from unmurk.engine.loading import AnyPath, loaded
from unmurk.engine.recording import replayed
from unmurk.models.pyramid import PyramidNet
from unmurk.settings import check_strength

Corrector = Callable[[Tensor], Correction]

_fused = lru_cache(maxsize=8)(FusedPyramid)


def haze_corrector(weights: AnyPath | None, device: torch.device) -> Corrector:
    """Return `haze_correction` with the weights as they are now, for a whole video."""
    # The CPU takes over if a GPU runs out of memory.
    devices = device, torch.device("cpu")
    models = {each.type: loaded(PyramidNet, weights, each) for each in devices}
    return lambda guide: haze_correction(guide, models[guide.device.type])


def haze_correction(guide: Tensor, model: PyramidNet | None = None) -> Correction:
    """Return what the network, by default the one that ships, does to one guide."""
    model = model or loaded(PyramidNet, None, guide.device)
    if guide.is_cpu and min(size_of(guide)) >= SMALLEST_SIDE:
        return _fused(model)(guide)

    def fields(guide: Tensor) -> tuple[Tensor, Tensor]:
        correction = model.forward(guide).correction
        return correction.gain, correction.offset

    with torch.inference_mode():
        return Correction(*replayed(model, fields, guide))


@dataclass(frozen=True, kw_only=True)
class _Dehaze(Job):
    strength: float
    weights: AnyPath | None
    is_light = True

    def replay_key(self, device: torch.device) -> Hashable:
        return self.strength, loaded(PyramidNet, self.weights, device)

    def run(self, surface: PictureSurface, out: Any) -> None:
        if self.strength:
            model = loaded(PyramidNet, self.weights, surface.guide.device)
            correction = haze_correction(surface.guide, model)
            surface.correct(correction.scaled(self.strength), out)
        else:
            out[...] = surface.samples


def dehaze(
    image: Any,
    strength: float = 1.0,
    *,
    device: Device = "auto",
    weights: AnyPath | None = None,
    white_level: float | None = None,
) -> Any:
    """Clear the haze from a picture, or from each picture of a stack.

    Parameters
    ----------
    image
        Channels-last RGB, RGBA or grey, as uint8, uint16 or floats from 0 to 1.
    strength
        From 0, which changes nothing, to 2.
    device
        "auto", "cpu", "cuda", "cuda:N" or "mps".
    weights
        A file from `unmurk train`, in place of the weights that ship.
    white_level
        The value that stands for white, where the usual rule gets it wrong.

    Returns
    -------
    An array of the image's shape, dtype and kind, with its alpha. A lazy image gives a
    lazy Dask array.
    """
    job = _Dehaze(strength=check_strength(strength), device=device, weights=weights)
    return map_pictures(job, image, white_level)
