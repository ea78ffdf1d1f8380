"""Restoring video files with DRM-IR."""

import logging
from collections.abc import Callable
from datetime import timedelta
from functools import partial
from math import ceil
from typing import Any

from unmurk.engine.arrays import Device
from unmurk.engine.devices import choose_device
from unmurk.engine.keyframes import restore_frames
from unmurk.engine.loading import AnyPath
from unmurk.engine.restoring import Restoration
from unmurk.media.rewrite import Progress, rewrite_video
from unmurk.settings import check_choice


def restore_video(
    source: AnyPath,
    destination: AnyPath,
    *,
    task: str = "auto",
    reference: Any = None,
    frames: str = "keyframes",
    strength: float = 1.0,
    steps: int | None = None,
    device: Device = "auto",
    weights: AnyPath | None = None,
    codec: str | None = None,
    crf: int | None = None,
    preset: str | None = None,
    overwrite: bool = False,
    frame_range: range | None = None,
    progress: Progress | None = None,
    notify: Callable[[str], None] | None = None,
) -> int:
    """Clear haze, rain or darkness from a video, and return the frames written.

    With `frames="keyframes"`, DRM-IR runs a few times a second at a small size, and its
    correction is carried to the frames between. Rain, and `frames="all"`, need it on
    every frame at full size; `notify` is then told how long that will take (by default
    the "unmurk" logger is). The rest is as in `restore` and `dehaze_video`.
    """
    check_choice("frames setting", frames, ["keyframes", "all"])
    job = Restoration.of(
        task,
        reference,
        strength=strength,
        steps=steps,
        device=choose_device(device),
        weights=weights,
    )
    frames_left = None

    def count(done: int, total: int | None) -> None:
        nonlocal frames_left
        frames_left = None if total is None else total - done
        if progress:
            progress(done, total)

    def tell(task: str, seconds: float) -> None:
        line = f"DRM-IR restores every frame ({task}), in {seconds:.2g} s each"
        if frames_left:
            line += f": about {timedelta(seconds=ceil(seconds * frames_left))} to go"
        (notify or logging.getLogger("unmurk").warning)(line)

    return rewrite_video(
        source,
        destination,
        partial(restore_frames, job=job, every_frame=frames == "all", on_slow=tell),
        codec=codec,
        crf=crf,
        preset=preset,
        overwrite=overwrite,
        frame_range=frame_range,
        progress=count,
    )
