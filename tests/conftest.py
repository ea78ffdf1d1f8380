import os
from pathlib import Path

import cv2
import numpy as np
import pytest
from hypothesis import HealthCheck, settings

from unmurk.engine.references import BUILT_IN
from unmurk.frames import Coding, Frame, Orientation
from unmurk.media.stills import read_still
from unmurk.training import metrics

settings.register_profile(
    "quick",
    max_examples=25,
    derandomize=True,
    deadline=None,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.load_profile("quick")


@pytest.fixture(scope="session")
def shared_data():
    """The folder of real media and evaluation sets, too large for the repository."""
    if not os.environ.get("UNMURK_DATA"):
        pytest.skip("UNMURK_DATA is not set")
    return Path(os.environ["UNMURK_DATA"])


@pytest.fixture(scope="session")
def clean():
    picture = cv2.resize(read_still(BUILT_IN / "clean.webp").pixels, (480, 320))
    picture.flags.writeable = False
    return picture


@pytest.fixture(scope="session")
def hazy(clean):
    transmission = np.linspace(0.35, 0.7, len(clean))[:, None, None]
    picture = (transmission * clean + (1 - transmission) * 220).round().astype(np.uint8)
    picture.flags.writeable = False
    return picture


@pytest.fixture(scope="session")
def dark(clean):
    noise = np.random.default_rng(0).normal(0, 1.2, clean.shape)
    return (0.14 * clean + noise).clip(0).round().astype(np.uint8)


@pytest.fixture(scope="session")
def rainy(clean):
    rain = np.zeros_like(clean)
    rng = np.random.default_rng(0)
    for x, y, glint in rng.integers((0, -20, 50), (480, 320, 130), (420, 3)).tolist():
        cv2.line(rain, (x, y), (x + 6, y + 28), (glint,) * 3, 1, cv2.LINE_AA)
    return cv2.add(clean, rain)


@pytest.fixture(scope="session")
def psnr():
    def unit(picture):
        picture = np.asarray(picture)
        return picture / (
            np.iinfo(picture.dtype).max if picture.dtype.kind == "u" else 1
        )

    return lambda result, target: metrics.psnr(unit(result), unit(target))


@pytest.fixture(scope="session")
def as_frame():
    def as_frame(picture, coding=None, orientation=None, **details):
        """Code RGB from 0 to 255 as a frame: 4:2:0, unless its planes are RGB."""
        coding, orientation = coding or Coding(), orientation or Orientation()
        matrix, black = coding.from_rgb()
        planes = list(cv2.split(orientation.stored(picture) / 255 @ matrix.T + black))
        if coding.luma_weights:
            planes[1:] = [cv2.resize(each, None, fx=0.5, fy=0.5) for each in planes[1:]]
        dtype = np.uint8 if coding.bits == 8 else np.uint16
        coded = tuple(plane.round().astype(dtype) for plane in planes)
        return Frame(coded, coding, orientation, **details)

    return as_frame
