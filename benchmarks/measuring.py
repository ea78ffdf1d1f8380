"""What the benchmarks share: timing, test clips and the machine's description."""

import argparse
import os
import platform
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from statistics import median
from time import perf_counter

import numpy as np
import torch

import unmurk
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
    capability = torch.backends.cpu.get_cpu_capability()
    print(f"{platform.platform()}, {os.cpu_count()} cores, {capability}")
    print(f"torch {torch.__version__}, CUDA: {torch.cuda.is_available()}")


def milliseconds(work: Callable[[], object], runs: int = 15) -> float:
    """Return the median time of `work`, after one call to warm up."""
    work()
    times = []
    for _ in range(runs):
        started = perf_counter()
        work()
        times.append(perf_counter() - started)
    return 1000 * median(times)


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


def sample_clip(folder: Path, name: str, size: str, count: int) -> Path:
    """Return a pan in H.264 with sensor noise, at about a phone's bit rate."""
    path = folder / f"{name}-{size}-{count}.mp4"
    if path.exists():
        return path
    clean, short = folder / "clean.mp4", folder / f"{name}-{size}.mp4"
    if not short.exists():
        with unmurk.VideoWriter(
            clean, fps=30, preset="ultrafast", overwrite=True
        ) as out:
            for frame in sample_frames(name, size, 60):
                out.write(frame)
        rate = f"{SIZES[size][0] * SIZES[size][1] * 6}"
        noisy = ["-vf", "noise=alls=3:allf=t", "-preset", "superfast", "-b:v", rate]
        run(*FFMPEG, "-i", clean, *noisy, "-g", 30, short)
    run(*FFMPEG, "-stream_loop", -(-count // 60) - 1, "-i", short, "-c", "copy", path)
    return path


def run_parts(parts: list[Callable[[Path], None]]) -> None:
    """Run the parts named on the command line, or all of them."""
    parser = argparse.ArgumentParser()
    parser.add_argument("parts", nargs="*", help=", ".join(p.__name__ for p in parts))
    parser.add_argument("--folder", type=Path, help="keep the test clips here")
    asked = parser.parse_args()
    describe_machine()
    with tempfile.TemporaryDirectory() as scratch:
        folder = asked.folder or Path(scratch)
        folder.mkdir(exist_ok=True)
        for part in parts:
            if not asked.parts or part.__name__ in asked.parts:
                part(folder)
