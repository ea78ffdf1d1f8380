"""A video as a sequence of upright RGB pictures."""

import operator
import os
import threading
import warnings
from collections import OrderedDict
from collections.abc import Iterator
from functools import cached_property, partial
from pathlib import Path
from typing import Any, Self, SupportsIndex

import numpy as np
from numpy.typing import NDArray

from unmurk.errors import UnmurkError, UnmurkWarning
from unmurk.frames import Frame
from unmurk.media.cursor import Cursor, is_damaged
from unmurk.media.describe import MATRICES, MatrixName, all_planes, origin_of
from unmurk.media.index import FrameIndex
from unmurk.media.recode import recode
from unmurk.media.rgb import to_rgb, upright_size
from unmurk.media.source import VideoSource

DEFAULT_CACHE_BYTES = 512 * 2**20
# Reading in order grows the cache only to this, ten 4K frames. The decoder then reuses
# its buffers, and fresh memory costs a third as much as decoding into it.
_TRAIL_BYTES = 128 * 2**20


class VideoReader:
    """Exact random access to the frames of a video file.

    `video[i]` is upright RGB, or RGBA if the video has alpha: uint8, or uint16 from
    0 to 65535 above 8 bits. Threads can share a reader. A copy or an unpickled reader
    opens the file anew, and so does a closed one that is used again.

    Parameters
    ----------
    path
        The video file.
    matrix
        The colour matrix to assume if the file names none. The default is "bt709"
        for HD sizes and "bt601" below.
    cache_bytes
        The memory kept for recently decoded frames.
    """

    def __init__(
        self,
        path: str | os.PathLike[str],
        *,
        matrix: MatrixName | None = None,
        cache_bytes: int = DEFAULT_CACHE_BYTES,
    ) -> None:
        if matrix is not None and matrix not in MATRICES:
            raise UnmurkError(f"unknown matrix {matrix!r}: use {', '.join(MATRICES)}")
        self.path = Path(path).absolute()
        self._settings = {"matrix": matrix, "cache_bytes": cache_bytes}
        with VideoSource(path) as source:
            first = source.first_picture()
            self._describe = source.describer(first.picture, matrix)
            self._first = self._describe(
                first.picture, first.stamp or 0, first.duration
            )
            aspect = float(source.pixel_aspect())
        is_sideways = self._first.orientation.quarter_turns % 2
        #: The width of an upright pixel over its height.
        self.pixel_aspect = 1 / aspect if is_sideways else aspect
        layout = origin_of(self._first).layout
        self.dtype = layout.dtype
        self.white_level = np.iinfo(layout.dtype).max
        self.frame_shape = (*upright_size(self._first), 4 if layout.has_alpha else 3)
        frame_bytes = sum(plane.nbytes for plane in all_planes(self._first))
        self._capacity = cache_bytes // frame_bytes
        self._trail = min(self._capacity, max(2, _TRAIL_BYTES // frame_bytes))
        self._cache: OrderedDict[int, Frame] = OrderedDict()
        self._lock = threading.RLock()
        self._opened: tuple[FrameIndex, Cursor] | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __reduce__(self) -> tuple[Any, ...]:
        return partial(type(self), **self._settings), (self.path,)  # type: ignore[arg-type]

    def __repr__(self) -> str:
        return f"VideoReader({str(self.path)!r})"

    def __len__(self) -> int:
        return len(self._open()[0])

    def __getitem__(self, index: SupportsIndex) -> NDArray[Any]:
        return to_rgb(self.frame(index))

    def __iter__(self) -> Iterator[NDArray[Any]]:
        return map(to_rgb, self.frames())

    @property
    def shape(self) -> tuple[int, int, int, int]:
        """Frames, height, width and channels."""
        return (len(self), *self.frame_shape)

    @cached_property
    def fps(self) -> float:
        """Frames per second: the average, if the rate varies."""
        with self._lock:
            return float(self._open()[0].rate())

    @cached_property
    def times(self) -> NDArray[np.float64]:
        """The second at which each frame is shown. This reads the whole file."""
        with self._lock:
            index = self._open()[0]
            times = np.array([self._describe.seconds(entry.pts) for entry in index])
        times.flags.writeable = False
        return times

    @property
    def is_truncated(self) -> bool:
        """Whether the file breaks off. The length is then what is left of it."""
        return self._open()[0].truncation is not None

    def frame(self, index: SupportsIndex) -> Frame:
        """Return a frame's planes as they are stored. They must not be written to."""
        number = operator.index(index)
        if number == 0:
            return self._first
        with self._lock:
            length = len(self)
            if not -length <= number < length:
                raise IndexError(f"frame {number} is outside a video of {length}")
            number %= length
            if number in self._cache:
                self._cache.move_to_end(number)
                return self._cache[number]
            is_next = number - 1 in self._cache
            room = max(self._trail, len(self._cache)) if is_next else self._capacity
            for passed, frame in self._open()[1].walk_to(number):
                # Earlier frames would be pushed out before the walk ends.
                if passed == number or number - passed < room:
                    frame = self._like_first(frame, passed)
                    self._remember(passed, frame, room)
            return frame

    def frames(self, start: int = 0, stop: int | None = None) -> Iterator[Frame]:
        """Yield frames in order, with a decoder of their own and without the cache."""
        cursor = Cursor(self._open()[0], self._describe)
        try:
            for number in range(len(self))[start:stop]:
                with self._lock:
                    frame = cursor.frame(number)
                yield self._like_first(frame, number)
        finally:
            cursor.close()

    def close(self) -> None:
        """Let go of the file and the cache."""
        with self._lock:
            self._cache.clear()
            for part in self._opened or ():
                part.close()

    def _open(self) -> tuple[FrameIndex, Cursor]:
        with self._lock:
            if self._opened is None:
                index = FrameIndex(self.path)
                self._opened = index, Cursor(index, self._describe)
                if index.truncation:
                    warnings.warn(index.truncation, UnmurkWarning, stacklevel=3)
                if index.has_lost_packets:
                    message = f"{self.path}: the video is damaged: frames are missing"
                    warnings.warn(message, UnmurkWarning, stacklevel=3)
            return self._opened

    def _like_first(self, frame: Frame, number: int) -> Frame:
        if is_damaged(frame):
            message = f"{self.path}: frame {number} is damaged, and partly guessed"
            warnings.warn(message, UnmurkWarning, stacklevel=3)
        return recode(frame, self._first, self._first.planes[0].shape)

    def _remember(self, number: int, frame: Frame, room: int) -> None:
        self._cache[number] = frame
        self._cache.move_to_end(number)
        while len(self._cache) > room:
            self._cache.popitem(last=False)
