"""Write arrays as video."""

import math
import os
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from dataclasses import replace
from fractions import Fraction
from pathlib import Path
from types import TracebackType
from typing import Any, Self

import numpy as np
from av.video.reformatter import ColorPrimaries, ColorRange, ColorTrc
from numpy.typing import ArrayLike, NDArray

from unmurk.errors import UnmurkError
from unmurk.frames import Frame
from unmurk.media.describe import MATRICES, RGB_MATRIX, ColourTags, origin_of
from unmurk.media.encoders import Encoder, Settings, choose_encoder
from unmurk.media.encoding import StreamInfo
from unmurk.media.pixel_format import PixelFormat
from unmurk.media.recode import blank_frame, recode
from unmurk.media.rewrite import Progress, rewrite_video
from unmurk.media.rgb import with_rgb
from unmurk.media.sink import open_sink
from unmurk.media.source import MAX_FRAME_PIXELS, OVER_LIMIT
from unmurk.pixels import check_dtype

_BT709 = ColourTags(
    MATRICES["bt709"], ColorRange.MPEG, ColorTrc.BT709, ColorPrimaries.BT709
)


class VideoWriter:
    """Write pictures of one size as a video with a constant frame rate.

    Use it in a `with` block, or call `close`. The file appears only then, and not at
    all if the block fails.

    Parameters
    ----------
    path
        The file. Its extension sets the format and the default codec.
    fps
        Frames per second.
    codec, crf, preset
        "h264", "hevc", "av1", "vp9", "prores" or "ffv1"; the quality, where lower is
        better; and the speed, from "ultrafast" to "veryslow".
    overwrite
        Whether to replace an existing file.
    white
        The value of white, if not 255 for uint8, 65535 for uint16 and 1 for floats.
    """

    def __init__(
        self,
        path: str | os.PathLike[str],
        fps: float | Fraction = 30,
        *,
        codec: str | None = None,
        crf: int | None = None,
        preset: str | None = None,
        overwrite: bool = False,
        white: float | None = None,
    ) -> None:
        self.path = Path(path)
        self._settings = Settings(codec, crf, preset)
        self._settings.container_for(self.path)
        self._rate = _exact_rate(fps)
        self._white = white
        self._blank: Frame | None = None
        self._count = 0
        self._is_closed = False
        self._stack = ExitStack()
        self._sink = self._stack.enter_context(
            open_sink(self.path, overwrite=overwrite)
        )

    def __enter__(self) -> Self:
        return self

    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> None:
        if error is None:
            self.close()
        else:
            self._is_closed = True
            self._stack.__exit__(kind, error, traceback)

    def write(self, picture: ArrayLike) -> None:
        """Add a grey, RGB or RGBA picture of uint8, uint16 or floats."""
        if self._is_closed:
            raise UnmurkError(f"{self.path}: the video is already closed")
        pixels = _checked(picture)
        encoder, blank = (None, self._blank) if self._blank else self._plan(pixels)
        frame = with_rgb(blank, pixels, self._white)
        frame = replace(frame, origin=replace(origin_of(frame), pts=self._count))
        try:
            if encoder:
                info = StreamInfo(1 / self._rate, self._rate, chroma_location="center")
                self._sink.start(encoder, frame, info)
            self._sink.write(frame)
        except BaseException as error:
            # A video with a frame missing must not be completed by a later close().
            self.__exit__(type(error), error, error.__traceback__)
            raise
        self._blank, self._count = blank, self._count + 1
        self._sink.announce()

    def close(self) -> None:
        """Finish the file and give it its name."""
        if self._is_closed:
            return
        self._is_closed = True
        with self._stack:
            if not self._count:
                raise UnmurkError(f"{self.path}: no frames were written")

    def _plan(self, pixels: NDArray[Any]) -> tuple[Encoder, Frame]:
        shape, channels = pixels.shape[:2], pixels.shape[2]
        has_alpha = channels in (2, 4)
        if self._settings.family == "ffv1":
            bits = 8 if pixels.itemsize == 1 else 16
            wanted = PixelFormat("gray" if channels == 1 else "gbr", bits)
        else:
            is_deep = pixels.dtype.kind == "u" and pixels.itemsize == 2
            wanted = PixelFormat("yuv", 10 if is_deep else 8, (2, 2))
        wanted = replace(wanted, has_alpha=has_alpha)
        encoder = choose_encoder(
            self.path, self._settings, blank_frame(wanted, _BT709, shape)
        )
        layout = encoder.layout
        tags = _BT709
        if layout.family != "yuv":
            matrix = RGB_MATRIX if layout.family == "gbr" else tags.matrix
            tags = replace(tags, matrix=matrix, range=ColorRange.JPEG)
        # Alpha goes along even if the file cannot hold it, so that its loss is named.
        return encoder, blank_frame(replace(layout, has_alpha=has_alpha), tags, shape)


def write_like(
    source: str | os.PathLike[str],
    destination: str | os.PathLike[str],
    pictures: Iterable[ArrayLike],
    *,
    codec: str | None = None,
    crf: int | None = None,
    preset: str | None = None,
    overwrite: bool = False,
    frame_range: range | None = None,
    progress: Progress | None = None,
) -> int:
    """Write pictures in place of a video's frames, keeping its timing, sound and tags.

    There must be one picture for each frame, of the size that `VideoReader` gives.
    """

    def substitute(frames: Iterator[Frame]) -> Iterator[Frame]:
        remaining, first = iter(pictures), None
        for frame in frames:
            first = first or frame
            if (picture := next(remaining, None)) is None:
                raise UnmurkError(f"{source} has more frames than there are pictures")
            # The reader gives every frame the first one's size.
            sized = recode(frame, first, first.planes[0].shape)
            yield with_rgb(sized, _checked(picture))
        if next(remaining, None) is not None:
            raise UnmurkError(f"{source} has fewer frames than there are pictures")

    return rewrite_video(
        source,
        destination,
        substitute,
        codec=codec,
        crf=crf,
        preset=preset,
        overwrite=overwrite,
        frame_range=frame_range,
        progress=progress,
    )


def _checked(picture: ArrayLike) -> NDArray[Any]:
    pixels = np.asarray(picture)
    check_dtype(pixels.dtype)
    shape = pixels.shape
    if (
        pixels.ndim not in (2, 3)
        or not pixels.size
        or np.atleast_3d(pixels).shape[2] > 4
    ):
        raise UnmurkError(f"an array of shape {shape} is not one picture")
    if shape[0] * shape[1] > MAX_FRAME_PIXELS:
        raise UnmurkError(f"frames of {shape[1]}x{shape[0]} are {OVER_LIMIT}")
    return np.atleast_3d(pixels)


def _exact_rate(fps: float | Fraction) -> Fraction:
    if not (math.isfinite(fps) and fps >= 0.001):
        raise UnmurkError(f"fps must be at least 0.001, not {fps}")
    # 29.97 and its kin stand for 30000/1001.
    broadcast = Fraction(round(fps * 1.001) * 1000, 1001)
    if fps > 20 and fps != round(fps) and abs(float(broadcast) - float(fps)) < 0.001:
        return broadcast
    return Fraction(fps).limit_denominator(1001)
