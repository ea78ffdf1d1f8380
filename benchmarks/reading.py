"""Time VideoReader beside OpenCV's VideoCapture, and a rewrite beside plain ffmpeg.

    python benchmarks/reading.py [--video 4K.mp4] [--frames 300]

Without a video, ffmpeg makes a 4K H.264 clip with grain and a keyframe every 60 frames.
"""

import argparse
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterable
from pathlib import Path

import cv2
from rich import print
from rich.table import Table

from unmurk import VideoReader
from unmurk.media.rewrite import rewrite_video
from unmurk.media.rgb import to_rgb


def ffmpeg(*arguments: object) -> None:
    subprocess.run(["ffmpeg", "-v", "error", "-y", *map(str, arguments)], check=True)


def make_clip(path: Path, size: str, frames: int) -> Path:
    pattern = f"testsrc2=size={size}:rate=30,noise=alls=5:allf=t"
    encoding = ["-preset", "superfast", "-crf", 25, "-g", 60, "-pix_fmt", "yuv420p"]
    ffmpeg("-f", "lavfi", "-i", pattern, "-frames:v", frames, *encoding, path)
    return path


def milliseconds(action: Callable[[], object]) -> float:
    start = time.perf_counter()
    action()
    return (time.perf_counter() - start) * 1000


def opencv_reader(path: Path) -> Callable[[int], object]:
    capture = cv2.VideoCapture(str(path))

    def read(number: int) -> object:
        if capture.get(cv2.CAP_PROP_POS_FRAMES) != number:
            capture.set(cv2.CAP_PROP_POS_FRAMES, number)
        # Like ours, its answer has to be RGB.
        return cv2.cvtColor(capture.read()[1], cv2.COLOR_BGR2RGB)

    return read


def mean_read(read: Callable[[int], object], numbers: Iterable[int]) -> float:
    return statistics.mean(milliseconds(lambda n=n: read(n)) for n in numbers)


def time_access(path: Path, table: Table) -> None:
    length = min(len(VideoReader(path)), 120)
    patterns = {
        "next frame": range(length),
        "one frame back": range(length - 1, max(length - 31, 0), -1),
        "two frames forward": range(length // 2, length, 2),
    }
    for name, numbers in patterns.items():
        with VideoReader(path) as video:
            len(video)  # Opening is timed apart, for both.
            ours = mean_read(video.__getitem__, numbers)
        add_row(table, name, ours, mean_read(opencv_reader(path), numbers))
    with VideoReader(path) as video:
        length = len(video)
        ours = milliseconds(lambda: sum(1 for _ in video)) / length
        theirs = mean_read(opencv_reader(path), range(length))
        add_row(table, "iteration", ours, theirs)
        preview = mean_read(lambda _: to_rgb(video.frame(0), (720, 1280)), range(20))
        table.add_row("planes to a 1280x720 preview", f"{preview:.1f}")


def time_opening(folder: Path, table: Table) -> None:
    # Small frames: an hour of 4K has the same index, and fills a disk.
    clip = make_clip(folder / "small.mp4", "320x180", 60)
    for suffix in (".mp4", ".mkv"):
        hour = folder / f"hour{suffix}"
        ffmpeg("-stream_loop", 1799, "-i", clip, "-c", "copy", hour)

        def open_ours(path: Path = hour) -> object:
            with VideoReader(path) as video:
                return video.shape, video[0]

        theirs = milliseconds(lambda path=hour: opencv_reader(path)(0))
        name = f"open one hour of {suffix}: length and first frame"
        add_row(table, name, milliseconds(open_ours), theirs)


def time_rewriting(path: Path, folder: Path, table: Table) -> None:
    ours = milliseconds(
        lambda: rewrite_video(path, folder / "a.mp4", lambda f: f, preset="ultrafast")
    )
    settings = ["-c:a", "copy", "-preset", "ultrafast", "-crf", 16]
    theirs = milliseconds(lambda: ffmpeg("-i", path, *settings, folder / "b.mp4"))
    add_row(table, "rewrite the clip (peer: ffmpeg)", ours, theirs)


def add_row(table: Table, name: str, ours: float, theirs: float) -> None:
    table.add_row(name, f"{ours:.1f}", f"{theirs:.1f}", f"{theirs / ours:.2f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--video", type=Path)
    parser.add_argument("--frames", type=int, default=300)
    arguments = parser.parse_args()
    table = Table("", "unmurk, ms", "OpenCV, ms", "times faster")
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        path = arguments.video or make_clip(
            folder / "clip.mp4", "3840x2160", arguments.frames
        )
        time_access(path, table)
        time_opening(folder, table)
        time_rewriting(path, folder, table)
    print(table)


if __name__ == "__main__":
    main()
