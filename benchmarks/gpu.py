"""Speeds on a CUDA device, at 4K. Every time includes waiting for the device."""

from collections import deque
from collections.abc import Callable
from functools import partial
from itertools import cycle
from pathlib import Path

import numpy as np
import torch
from measuring import milliseconds, run_parts, sample_frames, sample_picture, swinging

import unmurk
from unmurk.engine.frames import dehaze_frames
from unmurk.frames import Frame

# Far more than the device's cache holds.
PICTURES = 32
VIDEO_FRAMES = 300


def settled(work: Callable[[], object], runs: int) -> float:
    """Return the median milliseconds, once the work has been recorded."""

    def finished() -> None:
        work()
        torch.cuda.synchronize()

    finished()
    return milliseconds(finished, runs)


def report(name: str, ms: float) -> None:
    print(f"{name:44} {ms:8.2f} ms {1000 / ms:8.0f} fps", flush=True)


def hazy_stack() -> np.ndarray:
    return np.stack(list(sample_frames("haze", "4K", PICTURES)))


def video(stack: np.ndarray, bits: int = 8) -> list[Frame]:
    return swinging(stack, bits, VIDEO_FRAMES)


def on_device(_folder: Path) -> None:
    stack = torch.tensor(hazy_stack(), device="cuda")
    for name, tensor in {"uint8": stack, "float16": stack.half() / 255}.items():
        whole = settled(partial(unmurk.dehaze, tensor), 9)
        report(f"dehaze, {name} stack of {PICTURES} on the device", whole / PICTURES)
        pictures = cycle(tensor)
        single = settled(lambda: unmurk.dehaze(next(pictures)), 100)  # noqa: B023
        report(f"dehaze, one {name} picture on the device", single)


def host_to_host(_folder: Path) -> None:
    stack = hazy_stack()
    for name, frames in {"yuv420p": video(stack), "10-bit": video(stack, 10)}.items():
        whole = milliseconds(lambda: deque(dehaze_frames(frames), 0), 3)  # noqa: B023
        report(f"video pipeline, {name} frames", whole / len(frames))
    dehazer, frames = unmurk.Dehazer(), iter(video(stack))
    report("Dehazer, one yuv420p frame", settled(lambda: dehazer(next(frames)), 30))
    report("dehaze, one uint8 array", settled(partial(unmurk.dehaze, stack[0]), 15))
    whole = milliseconds(partial(unmurk.dehaze, stack), 2)
    report(f"dehaze, uint8 array of {PICTURES}", whole / PICTURES)


def restoring(_folder: Path) -> None:
    for task in ("haze", "rain", "low-light"):
        array = sample_picture(task, "4K")
        tensor = torch.tensor(array, device="cuda")
        # "auto" would leave a picture alone that it took for clean.
        asked = "auto" if unmurk.detect(array) == task else task
        for name, picture in {"on the device": tensor, "array": array}.items():
            work = partial(unmurk.restore, picture, asked)
            report(f"restore, {task} as {asked}, {name}", settled(work, 5))


if __name__ == "__main__":
    if not torch.cuda.is_available():
        raise SystemExit("this benchmark needs a CUDA device")
    print(torch.cuda.get_device_name())
    run_parts([on_device, host_to_host, restoring])
