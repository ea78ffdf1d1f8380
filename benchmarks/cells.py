"""The measurements of table.py that need a process of their own.

Each returns the seconds from the process's launch to its first result, the peak memory
by then, and its steady times in milliseconds.
"""

import json
import subprocess
import sys
import time
from collections.abc import Callable
from functools import partial
from itertools import count
from statistics import median

import numpy as np
from measuring import peak_gigabytes, timed

import unmurk

Row = list[float | None]

# A call slower than this is made only once.
_PATIENCE_SECONDS = 10


def in_new_process(cell: Callable[..., Row], *arguments: object) -> Row:
    command = [sys.executable, __file__, cell.__name__, time.time(), *arguments]
    return json.loads(subprocess.check_output(list(map(str, command))))


def steadily(
    work: Callable[[], object], seconds: float = 0.4, most: int = 200
) -> float:
    """Return the median milliseconds of the calls that fit in about this long."""
    times = [timed(work)]
    # A quick call's first run may have loaded a kernel.
    if times[0] < 1000:
        times = [timed(work)]
    while sum(times) < 1000 * seconds and len(times) < most:
        times.append(timed(work))
    return median(times)


def picture(launched: str, method: str, path: str) -> Row:
    """Its steady times are for uint8, uint16 and float32."""
    pixels = np.load(path)
    treat = partial(getattr(unmurk, method), device="cpu")
    first = timed(lambda: treat(pixels))
    row = [time.time() - float(launched), peak_gigabytes()]
    if first > 1000 * _PATIENCE_SECONDS:
        return [*row, first, None, None]
    for scale in (np.uint8(1), np.uint16(257), np.float32(1 / 255)):
        row.append(steadily(partial(treat, pixels * scale)))
    return row


def layer(launched: str, method: str, path: str) -> Row:
    """Its steady times are for the next preview, and the next full frame."""
    from unmurk.plugin.recipes import Dehaze, Restore
    from unmurk.plugin.restored import RestoredStack
    from unmurk.plugin.sources import VideoStack

    recipe = {"dehaze": Dehaze, "restore": Restore}[method](device="cpu")
    stack, numbers = RestoredStack(VideoStack(path), recipe), count()

    def step(shrink: int) -> None:
        stack.picture((next(numbers),), shrink)

    step(stack.preview_shrink)
    cold = time.time() - float(launched)
    # The mean, since decoding and DRM-IR's keyframes come in bursts.
    steps = min(30, len(stack) // 2)
    preview = sum(timed(partial(step, stack.preview_shrink)) for _ in range(steps))
    full = steadily(partial(step, 1), most=len(stack) - steps - 2)
    return [cold, peak_gigabytes(), preview / steps, full]


if __name__ == "__main__":
    cell = {"picture": picture, "layer": layer}[sys.argv[1]]
    print(json.dumps(cell(*sys.argv[2:])))
