"""Writing a layer as a video, one frame at a time."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
from napari.layers import Image

import unmurk
from unmurk.errors import UnmurkError
from unmurk.media.output import check_output
from unmurk.media.reader import VideoReader
from unmurk.media.rewrite import Progress, rewrite_video
from unmurk.media.writer import VideoWriter, write_like
from unmurk.pixels import Pixels
from unmurk.plugin.recipes import Restore
from unmurk.plugin.restored import RestoredStack, with_fixed_weights
from unmurk.plugin.sources import VideoStack, levels_of, metadata_of
from unmurk.plugin.stack import Stack
from unmurk.plugin.startup import load_engine
from unmurk.plugin.windows import unwrapped

DEFAULT_FPS = 30


@dataclass(frozen=True)
class Footage:
    """All that an export needs of a layer, so that the layer may change meanwhile."""

    stack: Stack
    contrast_limits: tuple[float, float]
    fps: float
    #: The file that the frames came from, if any.
    video: Path | None

    @classmethod
    def of(cls, layer: Image) -> "Footage":
        stack = levels_of(layer)[0]
        return cls.described(stack, layer.contrast_limits, metadata_of(layer))

    @classmethod
    def described(
        cls, stack: Stack, limits: list[float], metadata: dict[str, Any]
    ) -> "Footage":
        root = stack
        while isinstance(root, RestoredStack):
            root = root.source
        video = (
            root.video.path if isinstance(root, VideoStack) else metadata.get("video")
        )
        return cls(
            stack,
            (limits[0], limits[1]),
            metadata.get("fps") or DEFAULT_FPS,
            Path(video) if isinstance(video, str | Path) else None,
        )

    @property
    def frame_count(self) -> int:
        return math.prod(self.stack.lengths)

    def export(self, path: str | PathLike[str], **options: Any) -> int:
        with with_fixed_weights(self.stack) as stack:
            return replace(self, stack=stack)._write(path, **options)

    def _write(
        self,
        path: str | PathLike[str],
        *,
        frame_range: range | None = None,
        progress: Progress | None = None,
        overwrite: bool = False,
        **encoding: Any,
    ) -> int:
        check_output(Path(path), source=self.video, overwrite=overwrite)
        every = range(self.frame_count)
        numbers = every if frame_range is None else frame_range
        if (
            not numbers
            or numbers.step != 1
            or numbers[0] < 0
            or numbers[-1] > every[-1]
        ):
            raise UnmurkError(
                f"{numbers} is not a run of frames in a layer of {len(every)}"
            )
        stack = self.stack
        source = stack.source if isinstance(stack, RestoredStack) else stack
        # What is left of a truncated video is saved only when asked for by number.
        is_cut = isinstance(source, VideoStack) and source.video.is_truncated
        options = {
            "frame_range": frame_range if is_cut or numbers != every else None,
            "progress": progress,
            "overwrite": overwrite,
            **encoding,
        }
        # A matrix of the user's choosing is known only to the layer's own reader.
        if isinstance(source, VideoStack) and source.matrix is None:
            return _rewrite(stack, source.video.path, path, options)
        pictures = self._pictures(numbers)
        if self.video and self._fits(self.video):
            return write_like(self.video, path, pictures, **options)
        with VideoWriter(path, self.fps, overwrite=overwrite, **encoding) as writer:
            for done, picture in enumerate(pictures, 1):
                writer.write(picture)
                if progress:
                    progress(done, len(numbers))
        return len(numbers)

    def _fits(self, video: Path) -> bool:
        """Say whether the file is still there, with a frame for each picture."""
        if not video.is_file():
            return False
        with VideoReader(video, cache_bytes=0) as reader:
            size = *self.stack.lengths, self.stack.height, self.stack.width
            return reader.shape[:3] == size

    def _pictures(self, numbers: range) -> Iterator[Pixels]:
        stack = self.stack
        is_photographic = stack.dtype in (np.uint8, np.uint16) or (
            stack.dtype.kind == "f" and self.contrast_limits[0] >= 0
        )
        black, white = (
            (0, stack.white_level) if is_photographic else self.contrast_limits
        )
        for number in numbers:
            picture = stack.picture(stack.place_of(number))
            if stack.dtype != np.uint8:
                shares = (picture.astype(np.float32) - black) / (white - black)
                picture = np.nan_to_num(shares).clip(0, 1)
            if stack.dtype == np.uint16:
                picture = np.rint(picture * 65535).astype(np.uint16)
            yield picture


def _rewrite(
    stack: Stack, video: Path, path: str | PathLike[str], options: dict[str, Any]
) -> int:
    if not isinstance(stack, RestoredStack):
        return rewrite_video(video, path, lambda frames: frames, **options)
    load_engine()
    settings = {**stack.recipe.settings(), **options}
    if isinstance(stack.recipe, Restore):
        # The progress shows how slow it is.
        return unmurk.restore_video(video, path, notify=lambda _line: None, **settings)
    return unmurk.dehaze_video(video, path, **settings)


def export_layer(layer: Image, path: str | PathLike[str], **options: Any) -> int:
    """Write an image layer as a video, and return the number of frames.

    A layer that came from a video keeps its timing and sound. Any other plays at its
    `metadata["fps"]`, or at 30. The options are `frame_range`, `codec`, `crf`,
    `preset`, `overwrite` and `progress`, as in `unmurk.dehaze_video`.
    """
    return Footage.of(unwrapped(layer)).export(path, **options)
