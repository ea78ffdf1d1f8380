"""A layer that the plugin draws, as the wipe and the canvas's label see it."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any

import numpy as np

from unmurk.pixels import Pixels

_THUMBNAIL_SIDE = 64


class View(ABC):
    def __init__(self, layer: Any) -> None:
        self.layer = layer
        #: What is on the screen.
        self.shown: Any = None
        #: The share of the width, from the left, that shows the original.
        self.wipe: float | None = None
        self.is_wiping = False
        self.listeners: list[Callable[[], None]] = []

    @abstractmethod
    def status(self) -> str:
        """Say how the screen differs from what it should show, if it does."""

    def redraw(self) -> None:
        self.layer.refresh(extent=False, highlight=False)

    def wiped(self, picture: Pixels, original: Pixels | None) -> Pixels:
        if self.wipe is None or original is None:
            return picture
        edge = round(self.wipe * picture.shape[1])
        return np.hstack([original[:, :edge], picture[:, edge:]])

    def _tell_listeners(self) -> None:
        for listener in list(self.listeners):
            listener()


def thumbnail_of(picture: Pixels, white_level: float) -> Pixels:
    step = max(1, min(picture.shape[:2]) // _THUMBNAIL_SIDE)
    small = picture[::step, ::step]
    # napari takes every colour thumbnail that is not 8-bit to run from 0 to 1.
    if small.ndim == 3 and small.dtype != np.uint8:
        return np.divide(small, white_level, dtype=np.float32)
    return small
