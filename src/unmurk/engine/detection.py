"""Telling what is wrong with a picture."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from unmurk.correction.field import constant
from unmurk.correction.samples import to_device, to_numpy
from unmurk.correction.surfaces import FrameSurface, PictureSurface
from unmurk.engine.arrays import Device, as_pictures, is_lazy, is_list_of_images
from unmurk.engine.devices import choose_device, half_precision
from unmurk.engine.gpu_pictures import white_level_of
from unmurk.engine.loading import loaded
from unmurk.engine.recording import replayed
from unmurk.models.classifier import CLASSIFIER_PIXELS, Classifier
from unmurk.pixels import Layout, find_white_level, sample_of
from unmurk.tasks import CONDITIONS, Condition

# A clean picture taken for hazy or rainy is harmed. Faint weather left in is not.
_CAUTION = [{"haze": -0.5, "rain": -0.25}.get(each, 0) for each in CONDITIONS]


@torch.inference_mode()
def chances_of(surface: PictureSurface | FrameSurface) -> Tensor:
    """Return how likely each of CONDITIONS is."""
    picture = surface.view(CLASSIFIER_PIXELS)
    model = loaded(Classifier, None, picture.device)

    def chances(picture: Tensor) -> Tensor:
        with half_precision(picture.device):
            scores = model.forward(picture)
        return (scores[0].float() + constant(_CAUTION, picture)).softmax(0)

    return replayed(model, chances, picture).cpu()


def is_blank(guide: Tensor) -> bool:
    """Tell whether a picture is black, with nothing in it to bring out."""
    return float(guide.max()) < 2 / 255


def condition_of(*surfaces: PictureSurface | FrameSurface) -> Condition:
    chances = torch.stack([chances_of(surface) for surface in surfaces]).sum(0)
    return CONDITIONS[int(chances.argmax())]


def detect(
    image: Any, *, device: Device = "auto", white_level: float | None = None
) -> Condition:
    """Return "haze", "rain", "low-light" or "clean".

    A stack gets one answer, from a few pictures spread through it. The parameters are
    as in `dehaze`.
    """
    chosen = choose_device(device)
    if is_list_of_images(image):
        image = image[0]
    white_level = white_level or getattr(image, "white_level", None)
    if isinstance(image, Tensor) and image.device == chosen and not image.is_cpu:
        sample = sample_of(image.detach())
        white_level = white_level or white_level_of(sample)
    elif isinstance(image, Tensor):
        sample = to_numpy(sample_of(image))
    elif is_lazy(image):
        from unmurk.engine.lazy import read_sample  # Eager callers need no Dask.

        sample = read_sample(image)
    else:
        sample = sample_of(np.asarray(image))
    white = white_level or find_white_level(sample)
    layout = Layout.of(sample.shape)
    pictures = as_pictures(sample, layout)
    return condition_of(
        *(
            PictureSurface(to_device(pictures[index], chosen), white)
            for index in np.ndindex(layout.stack)
        )
    )
