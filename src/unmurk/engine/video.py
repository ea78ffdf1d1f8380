"""Dehazing video files."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

from unmurk.frames import Frame
from unmurk.media.rewrite import Progress, rewrite_video
from unmurk.settings import check_strength

if TYPE_CHECKING:
    from unmurk.engine.arrays import Device
    from unmurk.engine.loading import AnyPath


def dehaze_video(
    source: AnyPath,
    destination: AnyPath,
    *,
    strength: float = 1.0,
    device: Device = "auto",
    weights: AnyPath | None = None,
    codec: str | None = None,
    crf: int | None = None,
    preset: str | None = None,
    overwrite: bool = False,
    frame_range: range | None = None,
    progress: Progress | None = None,
) -> int:
    """Dehaze every frame of a video, and return how many were written.

    Only the pixels change. The destination appears when it is complete. `progress` is
    called with the frames done and their total, if known; to cancel, raise from it.
    `strength`, `device` and `weights` are as in `dehaze`.
    """
    strength = check_strength(strength)

    def transform(frames: Iterator[Frame]) -> Iterator[Frame]:
        # Torch takes a second to load, and by now another core is decoding.
        from unmurk.engine.frames import dehaze_frames

        return dehaze_frames(frames, strength=strength, device=device, weights=weights)

    return rewrite_video(
        source,
        destination,
        transform,
        codec=codec,
        crf=crf,
        preset=preset,
        overwrite=overwrite,
        frame_range=frame_range,
        progress=progress,
    )
