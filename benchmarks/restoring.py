"""Time DRM-IR on pictures and on video.

python benchmarks/restoring.py [pictures] [memory] [video] [--folder CLIPS]
"""

from functools import partial
from pathlib import Path

import cv2
from measuring import UNMURK, milliseconds, run, run_parts, sample_clip, sample_picture

import unmurk


def pictures(_folder: Path) -> None:
    for task in ("haze", "rain", "low-light"):
        picture = cv2.resize(sample_picture(task, "480p"), (600, 400))
        auto = milliseconds(partial(unmurk.restore, picture), 5)
        print(f"600x400 {task}, detection included: {auto:.0f} ms")
    for steps in range(1, 7):
        each = milliseconds(partial(unmurk.restore, picture, "rain", steps=steps), 5)
        print(f"600x400, {steps} steps: {each:.0f} ms")


def memory(folder: Path) -> None:
    """Through the command, start-up included."""
    source = folder / "dark.jpg"
    for width, height in ((3840, 2160), (12_144, 6832)):
        picture = cv2.resize(sample_picture("low-light", "4K"), (width, height))
        cv2.imwrite(str(source), picture[..., ::-1])
        seconds, peak = run(
            *UNMURK, "restore", source, folder / "lit.jpg", "--overwrite"
        )
        print(f"{width}x{height}: {seconds:.1f} s and {peak:.2f} GB")


def video(folder: Path) -> None:
    for task in ("haze", "low-light"):
        clip = sample_clip(folder, task, "4K", 300)
        settings = folder / "out.mp4", "--preset", "ultrafast", "--overwrite"
        dehazing, _ = run(*UNMURK, "dehaze", clip, *settings)
        restoring, peak = run(*UNMURK, "restore", clip, *settings)
        print(
            f"300 4K frames of {task}, keyframes: {restoring:.1f} s and {peak:.2f} GB; "
            f"dehaze {dehazing:.1f} s, {dehazing / restoring:.2f} of its speed"
        )


if __name__ == "__main__":
    run_parts([pictures, memory, video])
