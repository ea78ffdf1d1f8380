"""Time the pyramid dehazer beside its peers.

python benchmarks/dehazing.py [frames] [arrays] [files] [memory] [--folder CLIPS]
"""

from collections import deque
from functools import partial
from pathlib import Path

import numpy as np
from dark_channel import dark_channel_prior
from measuring import (
    FFMPEG,
    SIZES,
    UNMURK,
    milliseconds,
    run,
    run_parts,
    sample_clip,
    sample_picture,
)

import unmurk
from unmurk.engine.frames import dehaze_frames
from unmurk.frames import Coding, Frame


def frames(folder: Path) -> None:
    """Decoded frame in, corrected frame out, with the network on every frame."""
    for size in ("1080p", "4K"):
        with unmurk.VideoReader(sample_clip(folder, "haze", size, 60)) as video:
            eight = [video.frame(index) for index in range(40)]
        ten = [
            Frame(tuple(p.astype(np.uint16) * 4 for p in each.planes), Coding(10))
            for each in eight
        ]
        peer = milliseconds(partial(dark_channel_prior, sample_picture("haze", size)))
        for name, clip in (("yuv420p", eight), ("yuv420p10", ten)):
            played = (clip + clip[::-1]) * 2
            each = milliseconds(lambda c=played: deque(dehaze_frames(c), 0), 5) / 160
            print(f"{size} {name}: {1000 / each:.0f} fps, peer {1000 / peer:.0f} fps")


def arrays(_folder: Path) -> None:
    for size in SIZES:
        picture = sample_picture("haze", size)
        peer = milliseconds(partial(dark_channel_prior, picture), 25)
        kinds = {
            "uint8": picture,
            "uint16": picture.astype(np.uint16) * 257,
            "float32": picture.astype(np.float32) / 255,
        }
        times = {
            k: milliseconds(partial(unmurk.dehaze, v), 25) for k, v in kinds.items()
        }
        ours = ", ".join(f"{kind} {each:.1f} ms" for kind, each in times.items())
        print(
            f"{size}: {ours}; dark channel {peer:.1f} ms, {peer / times['uint8']:.2f}x"
        )


def _dehaze(clip: Path) -> tuple[float, float]:
    settings = "--preset", "ultrafast", "--crf", 18, "--overwrite"
    return run(*UNMURK, "dehaze", clip, clip.with_name("out.mp4"), *settings)


def files(folder: Path) -> None:
    """File to file, start-up included."""
    clip = sample_clip(folder, "haze", "4K", 300)
    settings = "-c:v", "libx264", "-preset", "ultrafast", "-crf", 18
    for _ in range(2):
        peer, _ = run(*FFMPEG, "-i", clip, *settings, folder / "peer.mp4")
        ours, peak = _dehaze(clip)
        print(
            f"300 4K frames: {ours:.1f} s and {peak:.2f} GB; "
            f"ffmpeg {peer:.1f} s, {peer / ours:.2f} of its speed"
        )
    print(f"unmurk --help: {run(*UNMURK, '--help')[0]:.2f} s")


def memory(folder: Path) -> None:
    seconds, peak = _dehaze(sample_clip(folder, "haze", "4K", 3000))
    print(f"3,000 4K frames: {seconds:.0f} s and {peak:.2f} GB")


if __name__ == "__main__":
    run_parts([frames, arrays, files, memory])
