"""The sample pictures and video that ship with the package."""

from collections.abc import Iterator
from importlib.resources import files
from pathlib import Path

import cv2
import numpy as np

from unmurk.media.stills import read_still
from unmurk.pixels import Pixels

CREDIT = "Photograph by Aitzol Berasategi, CC BY 4.0, with synthetic weather added"

_FILES = {
    "haze": "haze.jpg",
    "rain": "rain.jpg",
    "low-light": "low-light.jpg",
    "hazy-video": "hazy-video.mp4",
}


def sample_path(name: str) -> Path:
    """Return the file of "haze", "rain", "low-light" or "hazy-video"."""
    return Path(str(files("unmurk_data") / "sample_data" / _FILES[name]))


def hazy_pan(width: int, height: int, frame_count: int) -> Iterator[Pixels]:
    """Yield RGB frames of a pan over the hazy sample."""
    return pan(read_still(sample_path("haze")).pixels, width, height, frame_count)


def pan(picture: Pixels, width: int, height: int, frame_count: int) -> Iterator[Pixels]:
    """Yield frames of a camera that swings left to right and back over a picture."""
    scale = max(1.25 * width / picture.shape[1], height / picture.shape[0])
    scene = cv2.resize(
        picture,
        None,
        fx=scale,
        fy=scale,
        interpolation=cv2.INTER_AREA if scale < 1 else cv2.INTER_CUBIC,
    )
    top, room = (len(scene) - height) // 4, scene.shape[1] - width
    for index in range(frame_count):
        left = round(room * (1 - np.cos(index / 48)) / 2)
        yield np.ascontiguousarray(scene[top : top + height, left : left + width])
