"""Running a job on a GPU, on pictures that are there already or come from the host."""

from __future__ import annotations

from collections import deque
from collections.abc import Hashable
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from torch import Tensor

from unmurk.correction.letterbox import Region, may_have_bars, picture_region
from unmurk.correction.samples import (
    Samples,
    empty_like,
    to_device,
    to_numpy,
)
from unmurk.correction.surfaces import PictureSurface
from unmurk.correction.transfers import host_buffer, send, staged
from unmurk.correction.workers import in_order
from unmurk.engine.fallback import unless_gpu_fails
from unmurk.engine.recording import (
    LANES,
    Lane,
    Recording,
    borrow,
    lane,
    shelve,
    suits_lanes,
)
from unmurk.pixels import Layout, Pixels, find_white_level, sample_of

if TYPE_CHECKING:
    from unmurk.engine.arrays import Job

Index = tuple[int, ...]


def run_on_gpu(
    job: Job, pictures: Any, results: Any, white: float, device: torch.device
) -> None:
    """Fill `results` from (..., H, W, C) arrays, or from tensors on the device.

    What the GPU cannot do, or has no memory for, the CPU does.
    """
    if unless_gpu_fails(lambda: _run_in_lanes(job, pictures, results, white, device)):
        return

    def run(picture: Samples, result: Any, where: torch.device) -> bool:
        samples = to_device(picture, where)
        if isinstance(samples, Tensor) and isinstance(result, Tensor):
            job.run(PictureSurface(samples, white), result)
            return True
        out = empty_like(samples)
        job.run(PictureSurface(samples, white), out)
        result[...] = (
            torch.as_tensor(out) if isinstance(result, Tensor) else to_numpy(out)
        )
        return True

    for index in np.ndindex(pictures.shape[:-3]):
        if not unless_gpu_fails(partial(run, pictures[index], results[index], device)):
            run(to_numpy(pictures[index]), results[index], torch.device("cpu"))


def white_level_of(image: Tensor) -> float:
    """Return `find_white_level`'s answer, as a rule from the brightest value alone."""
    if image.dtype == torch.uint8:
        return 255
    sample, layout = sample_of(image), Layout.of(image.shape)
    colours = sample[..., : layout.colours] if layout.channels else sample
    if image.is_floating_point():
        peak = to_numpy(colours.amax())
    elif image.dtype == torch.uint16:
        # GPUs can do little with uint16 but convert it.
        peak = to_numpy(colours.int().amax()).astype(np.uint16)
    else:
        return find_white_level(to_numpy(sample))  # Which refuses it.
    # Only other values can tell whether the picture was widened from 8 bits.
    stand_ins = (np.array([[peak], [other]], peak.dtype) for other in (0, 1))
    alone, mixed = (
        find_white_level(each[..., None].repeat(layout.colours, 2))
        for each in stand_ins
    )
    is_settled = alone == mixed and np.isfinite(peak)
    return alone if is_settled else find_white_level(to_numpy(sample))


def _run_in_lanes(
    job: Job, pictures: Any, results: Any, white: float, device: torch.device
) -> bool:
    """Replay the job on several pictures at once, if both allow it."""
    first = pictures[(0,) * (pictures.ndim - 3)]
    settings = job.replay_key(device)
    if settings is None or not suits_lanes(device, first) or _has_holes(pictures):
        return False
    replay = _Replay(job, settings, white, device)
    if isinstance(pictures, Tensor):
        replay.in_place(pictures, results)
    else:
        replay.from_host(pictures, results)
    return True


def _has_holes(pictures: Samples) -> bool:
    """NaN and infinity need decisions that a recording cannot make."""
    if not isinstance(pictures, Tensor):
        return pictures.dtype.kind == "f" and not (
            np.isfinite(pictures.min()) and np.isfinite(pictures.max())
        )
    wide = torch.promote_types(torch.float32, pictures.dtype)
    return pictures.is_floating_point() and not pictures.sum(dtype=wide).isfinite()


def _colours(pictures: Any) -> Any:
    return pictures[..., : Layout.of(pictures.shape).colours]


@dataclass(frozen=True)
class _Replay:
    job: Job
    settings: Hashable
    white: float
    device: torch.device

    def in_place(self, pictures: Tensor, results: Tensor) -> None:
        stack, (height, width, _) = pictures.shape[:-3], pictures.shape[-3:]
        colours = _colours(pictures)
        is_doubtful = may_have_bars(colours, 0, self.white)
        lanes = [lane(self.device, turn) for turn in range(min(stack.numel(), LANES))]
        for each in lanes:
            each.follow_caller()
        try:
            for turn, index in enumerate(np.ndindex(stack)):
                region = slice(0, height), slice(0, width)
                if is_doubtful[index]:
                    region = picture_region(colours[index], 0, self.white)
                self._queue(
                    lanes[turn % LANES], pictures[index], results[index], region
                )
        finally:
            for each in lanes:
                each.precede_caller()

    def from_host(self, pictures: Pixels, results: Pixels) -> None:
        colours = _colours(pictures)

        def there_and_back(numbered: tuple[int, Index]) -> None:
            turn, index = numbered
            own = lane(self.device, turn)
            source = staged(pictures[index], self.device)
            target = host_buffer(source.shape, source.dtype, self.device)
            region = picture_region(colours[index], 0, self.white)
            self._queue(own, source, target, region)
            own.mark()()
            results[index] = target.numpy()

        numbered = enumerate(np.ndindex(pictures.shape[:-3]))
        deque(in_order(there_and_back, numbered, 2 * LANES), 0)

    def _queue(self, own: Lane, source: Tensor, target: Tensor, region: Region) -> None:
        key = self.settings, self.white, own, source.shape, source.dtype, region

        def buffer() -> Tensor:
            return torch.empty(source.shape, dtype=source.dtype, device=own.device)

        with own.entered():
            kept = borrow(key, lambda: (Recording[None](own), buffer(), buffer()))
            recording, samples, out = kept
            send(source, samples)
            recording.run(
                lambda: self.job.run(PictureSurface(samples, self.white, region), out)
            )
            send(out, target)
            shelve(key, kept)
