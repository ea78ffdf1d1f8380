"""Videos, and other people's arrays, as stacks."""

from collections.abc import Sequence
from functools import cached_property
from os import PathLike
from typing import TYPE_CHECKING, Any

import numpy as np

from unmurk.errors import UnmurkError
from unmurk.frames import Frame
from unmurk.media.describe import MatrixName
from unmurk.media.reader import VideoReader
from unmurk.media.recode import recode
from unmurk.media.rgb import resize_plane, to_rgb
from unmurk.media.still_types import MAX_PIXELS
from unmurk.media.suffixes import is_video
from unmurk.pixels import Pixels, find_white_level, sample_of
from unmurk.plugin.stack import Place, Stack

if TYPE_CHECKING:
    from napari.layers import Image

# Sixteen 4K frames: enough to step back, and for two layers to read ahead together.
_DECODED_BYTES = 192 * 2**20


class VideoStack(Stack):
    """The frames of a video file."""

    def __init__(
        self, path: str | PathLike[str], matrix: MatrixName | None = None
    ) -> None:
        self.video = VideoReader(path, matrix=matrix, cache_bytes=_DECODED_BYTES)
        self.matrix = matrix
        super().__init__(self.video.shape, self.video.dtype, is_rgb=True)

    @property
    def white_level(self) -> float:
        return 255 if self.dtype == np.uint8 else 65535

    def frame(self, place: Place, shrink: int = 1) -> Frame:
        frame = self.video.frame(place[0])
        size = self.size_at(shrink)
        is_sideways = frame.orientation.quarter_turns % 2
        return recode(frame, frame, size[::-1] if is_sideways else size)

    def close(self) -> None:
        super().close()
        self.video.close()

    def _render(self, place: Place, shrink: int) -> Pixels:
        return to_rgb(self.frame(place, shrink))


class ArrayStack(Stack):
    """A NumPy, Dask or Zarr array, with any coarser levels of its pyramid."""

    def __init__(self, array: Any, is_rgb: bool, coarser: Sequence[Any] = ()) -> None:
        super().__init__(array.shape, array.dtype, is_rgb)
        self.array = array
        self.coarser = ArrayStack(coarser[0], is_rgb, coarser[1:]) if coarser else None

    @cached_property
    def white_level(self) -> float:
        """As `unmurk.dehaze` finds it, but one for all the levels of a pyramid."""
        if self.dtype == np.uint8:
            return 255
        if self.coarser and self.height * self.width > MAX_PIXELS // 16:
            return self.coarser.white_level
        if isinstance(self.array, np.ndarray):
            return find_white_level(self.array)
        given = getattr(self.array, "white_level", None)
        return given or find_white_level(np.asarray(sample_of(self.array)))

    def picture(self, place: Place, shrink: int = 1) -> Pixels:
        if shrink == 1 and isinstance(self.array, np.ndarray):
            return self._render(place, shrink)
        return super().picture(place, shrink)

    def _render(self, place: Place, shrink: int) -> Pixels:
        if shrink == 1:
            if self.height * self.width > MAX_PIXELS:
                raise UnmurkError(
                    f"{self.width}x{self.height} is above the limit of "
                    f"{MAX_PIXELS // 10**6} megapixels for one picture"
                )
            return np.asarray(self.array[place or ...])
        size = self.size_at(shrink)
        level = self
        while (
            (coarser := level.coarser)
            and coarser.lengths == self.lengths
            and coarser.height >= size[0]
        ):
            level = coarser
        return resized(level.picture(place), size)


def resized(picture: Pixels, size: tuple[int, int]) -> Pixels:
    # OpenCV takes neither half floats nor foreign byte orders.
    is_usual = picture.dtype in (np.uint8, np.uint16, np.float32)
    usable = picture if is_usual else picture.astype(np.float32)
    return resize_plane(usable, size).astype(picture.dtype, copy=False)


def levels_of(layer: "Image") -> list[Stack]:
    """Return a layer's data as stacks: one for each level, the finest first."""
    return stacks_of(list(layer.data) if layer.multiscale else [layer.data], layer.rgb)


def is_same_array(one: Stack, other: Stack) -> bool:
    if isinstance(one, ArrayStack) and isinstance(other, ArrayStack):
        return one.array is other.array
    return one is other


def metadata_of(layer: "Image") -> dict[str, Any]:
    """Return a layer's metadata, with its video even if napari itself opened it."""
    opened = layer.source.path
    return {
        **({"video": opened} if opened and is_video(opened) else {}),
        **layer.metadata,
    }


def stacks_of(levels: list[Any], is_rgb: bool) -> list[Stack]:
    if all(isinstance(level, Stack) for level in levels):
        return levels
    stacks = [ArrayStack(levels[0], is_rgb, levels[1:])]
    while coarser := stacks[-1].coarser:
        stacks.append(coarser)
    return list(stacks)
