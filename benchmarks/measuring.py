"""What the benchmarks share: timing, test clips and the machine's description."""

import argparse
import os
import platform
import resource
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import cycle
from pathlib import Path
from statistics import median
from time import perf_counter

import numpy as np

import unmurk
from unmurk.frames import Coding, Frame
from unmurk.media.stills import read_still
from unmurk.samples import pan, sample_path

SIZES = {
    "480p": (854, 480),
    "1080p": (1920, 1080),
    "4K": (3840, 2160),
    "8K": (7680, 4320),
}
UNMURK = [sys.executable, "-m", "unmurk"]
FFMPEG = ["ffmpeg", "-v", "error", "-y"]


def describe_machine() -> None:
    # Imported here, since some benchmarks time their loading.
    import cv2
    import numba
    import torch
    from llvmlite.binding import get_host_cpu_name

    bfloat16 = ", bfloat16" * torch.cpu._is_avx512_bf16_supported()
    gpu = torch.cuda.get_device_name() if torch.cuda.is_available() else "no CUDA"
    print(
        f"{os.cpu_count()} cores of {get_host_cpu_name()} "
        f"({torch.backends.cpu.get_cpu_capability()}{bfloat16}), {gpu}, "
        f"{platform.system()}. Python {platform.python_version()}, "
        f"torch {torch.__version__}, numba {numba.__version__}, "
        f"OpenCV {cv2.__version__}.",
        flush=True,
    )


def timed(work: Callable[[], object]) -> float:
    """Return the milliseconds of one call."""
    started = perf_counter()
    work()
    return 1000 * (perf_counter() - started)


def milliseconds(work: Callable[[], object], runs: int = 15) -> float:
    """Return the median time of `work`, after one call to warm up."""
    work()
    return median(timed(work) for _ in range(runs))


def peak_gigabytes() -> float:
    status = Path("/proc/self/status")
    if status.exists():
        # On Linux a child's ru_maxrss starts from its parent's.
        return int(status.read_text().split("VmHWM:")[1].split()[0]) * 1024 / 1e9
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e9


def run(*command: object) -> tuple[float, float]:
    """Run a command, and return its seconds and its peak memory in GB."""
    started = perf_counter()
    # A fresh, small parent: a child's peak starts from its parent's.
    script = (
        "import resource, subprocess, sys;"
        "subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL);"
        "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
    )
    peak = subprocess.check_output(
        [sys.executable, "-S", "-c", script, *map(str, command)]
    )
    unit = 1 if sys.platform == "darwin" else 1024
    return perf_counter() - started, int(peak) * unit / 1e9


def sample_frames(name: str, size: str, count: int) -> Iterator[np.ndarray]:
    return pan(read_still(sample_path(name)).pixels, *SIZES[size], count)


def sample_picture(name: str, size: str) -> np.ndarray:
    return next(sample_frames(name, size, 1))


def swinging(pictures: Iterable[np.ndarray], bits: int, count: int) -> list[Frame]:
    """Return 4:2:0 frames that play the pictures to and fro."""
    import cv2

    coded = []
    for picture in pictures:
        height, width = picture.shape[:2]
        codes = cv2.cvtColor(picture, cv2.COLOR_RGB2YUV_I420)
        if bits > 8:
            codes = codes.astype(np.uint16) << (bits - 8)
        coded.append((codes[:height], *codes[height:].reshape(2, -1, width // 2)))
    swing = zip(range(count), cycle(coded + coded[::-1]))
    return [Frame(planes, Coding(bits), seconds=at / 30) for at, planes in swing]


def sample_clip(folder: Path, name: str, size: str, count: int, bits: int = 8) -> Path:
    """Return a pan in H.264 with sensor noise, at about a phone's bit rate."""
    path = folder / f"{name}-{size}-{count}-{bits}.mp4"
    if path.exists():
        return path
    length = min(count, 60)
    clean, short = folder / "clean.mp4", folder / f"{name}-{size}-{length}.mp4"
    rate = "-preset", "superfast", "-b:v", SIZES[size][0] * SIZES[size][1] * 6, "-g", 30
    if not short.exists():
        with unmurk.VideoWriter(
            clean, fps=30, preset="ultrafast", overwrite=True
        ) as out:
            for frame in sample_frames(name, size, length):
                out.write(frame)
        run(*FFMPEG, "-i", clean, "-vf", "noise=alls=3:allf=t", *rate, short)
    coding = ("-c", "copy") if bits == 8 else ("-pix_fmt", f"yuv420p{bits}", *rate)
    run(*FFMPEG, "-stream_loop", -(-count // length) - 1, "-i", short, *coding, path)
    return path


Part = Callable[[Path], None]


def run_parts(parts: Sequence[Part], extras: Sequence[Part] = ()) -> None:
    """Run the parts and extras named on the command line, or else all the parts."""
    known = {part.__name__: part for part in (*parts, *extras)}
    parser = argparse.ArgumentParser()
    parser.add_argument("parts", nargs="*", help=", ".join(known))
    parser.add_argument("--folder", type=Path, help="keep the test clips here")
    asked = parser.parse_args()
    if unknown := set(asked.parts) - set(known):
        parser.error(f"no such part: {', '.join(unknown)}")
    describe_machine()
    with tempfile.TemporaryDirectory() as scratch:
        folder = asked.folder or Path(scratch)
        folder.mkdir(exist_ok=True)
        for part in [known[name] for name in asked.parts] or parts:
            part(folder)
