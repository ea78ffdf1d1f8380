"""Dehazing pictures with the pyramid network."""

from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from unmurk.correction.field import Correction
from unmurk.correction.surfaces import PictureSurface
from unmurk.engine.arrays import Device, Job, map_pictures
from unmurk.engine.loading import AnyPath, loaded
from unmurk.engine.recording import replayed
from unmurk.models.pyramid import PyramidNet
from unmurk.settings import check_strength


@torch.inference_mode()
def haze_correction(guide: Tensor, weights: AnyPath | None = None) -> Correction:
    model = loaded(PyramidNet, weights, guide.device)

    def fields(guide: Tensor) -> tuple[Tensor, Tensor]:
        correction = model.forward(guide).correction
        return correction.gain, correction.offset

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
            correction = haze_correction(surface.guide, self.weights)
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
