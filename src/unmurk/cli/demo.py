"""Make a hazy 4K clip, dehaze it, and say how fast that went."""

import time
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np

import unmurk
from unmurk.cli.bars import bar, make_bars
from unmurk.cli.terminal import say
from unmurk.engine.devices import choose_device
from unmurk.engine.frames import dehaze_frames
from unmurk.media.output import check_folder
from unmurk.media.stills import Still, write_still
from unmurk.samples import CREDIT, hazy_pan

_WIDTH, _HEIGHT, _FRAME_COUNT, _FPS = 3840, 2160, 60, 30
_FRAMES_IN_MEMORY = 20
_PRESET = "ultrafast"


def run_demo(folder: Path, device: str) -> None:
    """Write three files. Their prefix is what makes it safe to replace them."""
    check_folder(folder)
    chosen = choose_device(device)
    hazy, clear = folder / "unmurk-hazy.mp4", folder / "unmurk-clear.mp4"
    comparison = folder / "unmurk-before-after.jpg"

    with make_bars() as bars:
        with (
            bar(bars, "Making a hazy 4K clip") as progress,
            unmurk.VideoWriter(hazy, _FPS, preset=_PRESET, overwrite=True) as writer,
        ):
            for done, picture in enumerate(hazy_pan(_WIDTH, _HEIGHT, _FRAME_COUNT), 1):
                writer.write(picture)
                progress(done, _FRAME_COUNT)
        with bar(bars, "Timing the dehazer"):
            alone_fps = _time_dehazing(hazy, device)
        with bar(bars, "Dehazing the clip") as progress:
            started = time.perf_counter()
            frame_count = unmurk.dehaze_video(
                hazy,
                clear,
                device=device,
                preset=_PRESET,
                overwrite=True,
                progress=progress,
            )
            file_fps = frame_count / (time.perf_counter() - started)
    _write_side_by_side(comparison, hazy, clear)

    say(f"Dehazed {frame_count} frames of {_WIDTH}x{_HEIGHT} on {chosen}")
    say(f"  dehazing alone:   {alone_fps:.1f} fps")
    say(f"  file to file:     {file_fps:.1f} fps, with H.264 decoding and encoding")
    say(f"  before and after: {comparison}")
    say(f"  clips:            {hazy}, {clear}")
    say(CREDIT)


def _time_dehazing(clip: Path, device: str) -> float:
    """Return the fps on decoded frames, once the model is loaded and compiled."""
    with unmurk.VideoReader(clip) as video:
        frames = list(video.frames(stop=_FRAMES_IN_MEMORY))
    list(dehaze_frames(frames[:3], device=device))
    # There and back again is a longer pan without a cut, in no more memory.
    pan = [
        replace(frame, seconds=number / _FPS)
        for number, frame in enumerate([*frames, *reversed(frames), *frames])
    ]
    started = time.perf_counter()
    frame_count = sum(1 for _ in dehaze_frames(pan, device=device))
    return frame_count / (time.perf_counter() - started)


def _write_side_by_side(path: Path, *clips: Path) -> None:
    halves = []
    for clip in clips:
        with unmurk.VideoReader(clip) as video:
            size = (_WIDTH // 2, _HEIGHT // 2)
            halves.append(cv2.resize(video[0], size, interpolation=cv2.INTER_AREA))
    write_still(path, Still(np.hstack(halves)), overwrite=True)
