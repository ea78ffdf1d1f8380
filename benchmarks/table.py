"""Print the table of CPU speeds as Markdown.

    python benchmarks/table.py [PART ...] [--folder KEPT_CLIPS]

`limits` runs only when named. It needs ffmpeg on the PATH, and a quiet machine.
"""

from collections import deque
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest.mock import patch

import cells
import cv2
import numpy as np
from cells import in_new_process, steadily
from dark_channel import dark_channel_prior
from measuring import (
    FFMPEG,
    SIZES,
    UNMURK,
    run,
    run_parts,
    sample_clip,
    sample_frames,
    sample_picture,
    swinging,
    timed,
)

import unmurk
from unmurk.engine.frames import dehaze_frames
from unmurk.engine.keyframes import restore_frames
from unmurk.engine.restoring import Restoration

METHODS = {"Pyramid": "dehaze", "DRM-IR": "restore"}
CLIP_FRAMES = {"480p": 300, "1080p": 300, "4K": 300, "8K": 16}
ON_CPU = "--device", "cpu", "--overwrite"


def heading(title: str, *columns: str) -> None:
    print(f"\n### {title}\n")
    row(*columns)
    print("|---" * len(columns) + "|")


def row(*values: object) -> None:
    def shown(value: object) -> str:
        if isinstance(value, float):
            return f"{value:,.{0 if value >= 100 else 1 if value >= 10 else 2}f}"
        return "" if value is None else str(value)

    print("|", " | ".join(map(shown, values)), "|", flush=True)


def arrays(folder: Path) -> None:
    heading(
        "RGB arrays in Python",
        *("Model", "Size", "uint8, ms", "uint16, ms", "float32, ms"),
        *("Dark channel, uint8, ms", "Times its speed", "Cold start, s", "Peak, GB"),
    )
    path = folder / "picture.npy"
    for model, method in METHODS.items():
        for size in SIZES:
            picture = sample_picture("haze", size)
            np.save(path, picture)
            cold, peak, *times = in_new_process(cells.picture, method, path)
            peer = steadily(partial(dark_channel_prior, picture))
            beside = (peer, peer / times[0]) if model == "Pyramid" else (None, None)
            row(model, size, *times, *beside, cold, peak)


def frames(_folder: Path) -> None:
    heading(
        "Decoded frames in, frames out, with the network on every frame: fps",
        *("Size", "yuv420p", "yuv420p10", "`Dehazer`, yuv420p", "`Dehazer`, RGB"),
        "DRM-IR keyframes, yuv420p",
    )
    dehazed = partial(dehaze_frames, device="cpu")
    steered = partial(restore_frames, job=Restoration.of("haze", device="cpu"))

    def one_by_one(clip: list) -> map:
        return map(unmurk.Dehazer(device="cpu"), clip)

    def rate(method, clip: list) -> float:
        deque(method(clip[:2]), 0)
        return 1000 * len(clip) / timed(lambda: deque(method(clip), 0))

    for size in SIZES:
        count = 48 if size == "8K" else 144
        # Too many frames to stay in a cache.
        eight, ten = (
            swinging(sample_frames("haze", size, count // 6), bits, count)
            for bits in (8, 10)
        )
        rgb = list(sample_frames("haze", size, 6))
        rgb = (rgb + rgb[::-1]) * (count // 12)
        runs = (dehazed, eight), (dehazed, ten), (one_by_one, eight), (one_by_one, rgb)
        row(size, *(rate(*each) for each in (*runs, (steered, eight))))


def treat_video(method: str, clip: Path) -> tuple[float, float]:
    settings = "--codec", "h264", "--preset", "ultrafast", "--crf", 18, *ON_CPU
    return run(*UNMURK, method, clip, clip.with_name("out.mp4"), *settings)


def videos(folder: Path) -> None:
    heading(
        "The command on noisy H.264, `--preset ultrafast`, start-up included",
        *("Clip", "ffmpeg, s", "`dehaze`, s", "Of ffmpeg's speed", "Peak, GB"),
        *("`restore`, s", "Of `dehaze`'s speed", "Peak, GB"),
    )
    clips = [("haze", size, count, 8) for size, count in CLIP_FRAMES.items()]
    for name, size, count, bits in [*clips, ("haze", "1080p", 60, 10)]:
        clip = sample_clip(folder, name, size, count, bits)
        settings = "-c:v", "libx264", "-preset", "ultrafast", "-crf", 18
        peer, _ = run(*FFMPEG, "-i", clip, *settings, folder / "out.mp4")
        ours, peak = treat_video("dehaze", clip)
        steered, its_peak = treat_video("restore", clip)
        title = f"{count} frames, {size}, {bits}-bit"
        row(title, peer, ours, peer / ours, peak, steered, ours / steered, its_peak)


def pictures(folder: Path) -> None:
    heading(
        "The command on a JPEG, start-up included", "Model", "Size", "s", "Peak, GB"
    )
    for model, sizes in (("Pyramid", SIZES), ("DRM-IR", ("480p", "4K"))):
        for size in sizes:
            picture = sample_picture("haze", size)
            row(model, size, *treat_picture(METHODS[model], picture, folder))
    row("`--help`", None, *run(*UNMURK, "--help"))
    with TemporaryDirectory() as empty, patch.dict("os.environ", NUMBA_CACHE_DIR=empty):
        first = treat_picture("dehaze", sample_picture("haze", "480p"), folder)
    row("Pyramid, the first run after installing", "480p", *first)


def treat_picture(
    method: str, picture: np.ndarray, folder: Path
) -> tuple[float, float]:
    cv2.imwrite(str(folder / "in.jpg"), picture[..., ::-1])
    return run(*UNMURK, method, folder / "in.jpg", folder / "out.jpg", *ON_CPU)


def layers(folder: Path) -> None:
    heading(
        "A napari layer of video, with decoding and without drawing",
        *("Model", "Size", "Next preview, ms", "Next full frame, ms"),
        *("Cold start, s", "Peak, GB"),
    )
    for model, method in METHODS.items():
        for size, count in CLIP_FRAMES.items():
            clip = sample_clip(folder, "haze", size, count)
            cold, peak, *times = in_new_process(cells.layer, method, clip)
            row(model, size, *times, cold, peak)


def limits(folder: Path) -> None:
    heading("Other jobs", "Job", "s", "Peak, GB")
    restore = partial(unmurk.restore, device="cpu")
    small = cv2.resize(sample_picture("rain", "480p"), (600, 400))
    for title, work in {
        "with detection": partial(restore, small),
        "1 step": partial(restore, small, "rain", steps=1),
        "all steps": partial(restore, small, "rain"),
    }.items():
        row(f"DRM-IR, 600x400, {title}", steadily(work, 2) / 1000, None)
    huge = cv2.resize(sample_picture("low-light", "4K"), (12_144, 6832))
    row("DRM-IR, ten times 4K's pixels", *treat_picture("restore", huge, folder))
    night = sample_clip(folder, "low-light", "4K", 300)
    for method in METHODS.values():
        row(f"`{method}`, 300 dark 4K frames", *treat_video(method, night))
    long = sample_clip(folder, "haze", "4K", 3000)
    row("`dehaze`, 3,000 4K frames", *treat_video("dehaze", long))


if __name__ == "__main__":
    # No cold start is to include compiling, but for the row that says so.
    unmurk.dehaze(sample_picture("haze", "480p"), device="cpu")
    run_parts([arrays, frames, videos, pictures, layers], [limits])
