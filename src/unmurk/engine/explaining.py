"""The two papers' interpretable parts, as pictures."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from unmurk.correction.resample import resize, size_of
from unmurk.correction.samples import to_device, to_numpy
from unmurk.correction.surfaces import PictureSurface
from unmurk.engine.arrays import Device, as_pictures
from unmurk.engine.devices import choose_device
from unmurk.engine.loading import AnyPath, loaded
from unmurk.engine.references import one_picture
from unmurk.engine.restoring import Restoration
from unmurk.errors import UnmurkError
from unmurk.models.laplacian import gaussian_levels, taylor_terms
from unmurk.models.pyramid import PyramidNet
from unmurk.pixels import Layout, find_white_level
from unmurk.tasks import Task

Floats = NDArray[np.float32]

_PIXELS = 1280 * 800


@dataclass(frozen=True)
class Series:
    """A dehazed picture as a Taylor series.

    `terms` is (n, H, W, 3), lowest order first, and sums to the result. `attention` is
    K, (H, W). `region` is the rows and columns of the picture that they cover: all but
    its letterbox bars.
    """

    terms: Floats
    attention: Floats
    region: tuple[slice, slice]


@dataclass(frozen=True)
class Unfolding:
    """DRM-IR's steps, each (steps, H, W, 3): T, D and B of `O = T * B + D`."""

    task: Task
    transmission: Floats
    degradation: Floats
    clean: Floats
    region: tuple[slice, slice]


@torch.inference_mode()
def explain_dehaze(
    image: Any,
    *,
    max_pixels: int = _PIXELS,
    device: Device = "auto",
    weights: AnyPath | None = None,
    white_level: float | None = None,
) -> Series:
    """Return one picture's Taylor terms and K, with at most `max_pixels` pixels."""
    surface = _surface(image, device, white_level)
    picture = surface.view(max_pixels)
    model = loaded(PyramidNet, weights, picture.device)
    levels = gaussian_levels(picture, min(size_of(surface.guide), size_of(picture)))
    branches = model.forward(levels[-2])
    terms = taylor_terms(levels, branches.restored_base, branches.attention)
    attention = resize(branches.attention, size_of(picture))
    return Series(_stacked(terms), to_numpy(attention[0, 0]), surface.region)


@torch.inference_mode()
def explain_restore(
    image: Any,
    task: str = "auto",
    reference: Any = None,
    *,
    max_pixels: int = _PIXELS,
    steps: int | None = None,
    device: Device = "auto",
    weights: AnyPath | None = None,
    white_level: float | None = None,
) -> Unfolding:
    """Return one picture's T, D and B at each step, in at most `max_pixels` pixels."""
    job = Restoration.of(task, reference, steps=steps, weights=weights)
    surface = _surface(image, device, white_level)
    condition = job.condition(surface)
    if condition == "clean":
        raise UnmurkError(
            "this picture looks clean: name a task to see its steps anyway"
        )
    picture = surface.view(max_pixels)
    survey = job.survey(surface.guide, condition)
    run = list(survey.unfold(picture, (0, 0), size_of(picture), finish_each=True))
    return Unfolding(
        condition,
        _stacked([step.transmission for step in run]),
        _stacked([step.degradation for step in run]),
        _stacked([step.clean.clamp(0, 1) for step in run]),
        surface.region,
    )


def _surface(image: Any, device: Device, white: float | None) -> PictureSurface:
    picture = one_picture(image).pixels
    samples = as_pictures(picture, Layout.of(picture.shape))
    white = white or find_white_level(picture)
    return PictureSurface(to_device(samples, choose_device(device)), white)


def _stacked(batches: list[Tensor]) -> Floats:
    return to_numpy(torch.cat(batches).permute(0, 2, 3, 1).contiguous())
