"""Dehazing a stream of video frames on a GPU, several at a time.

One thread queues everything and seldom waits. While it works out one frame's nudge, the
next ones are uploaded and analysed, and the last ones are corrected and downloaded.
"""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any, TypeVar

import torch
from torch import Tensor

from unmurk.correction.field import Correction
from unmurk.correction.letterbox import Region
from unmurk.correction.motion import sketch_field
from unmurk.correction.steady import Steadiness, effect_field, nudged
from unmurk.correction.surfaces import FrameSurface, frame_region
from unmurk.correction.transfers import host_buffer, send, staged
from unmurk.correction.workers import in_order
from unmurk.engine.recording import (
    LANES,
    Lane,
    Recording,
    borrow,
    lane,
    shelve,
)
from unmurk.frames import Frame
from unmurk.models.pyramid import PyramidNet

T = TypeVar("T")
Wait = Callable[[], None]


def dehaze_in_lanes(
    frames: Iterable[Frame], model: PyramidNet, strength: float, device: torch.device
) -> Iterator[Frame]:
    """Dehaze the frames of a video, steadily. The model is on the device."""
    steadiness = Steadiness()

    def packed(frame: Frame) -> _Packed:
        planes = [staged(plane, device) for plane in frame.planes]
        return _Packed(frame, planes, frame_region(frame))

    def analysed() -> Iterator[tuple[Frame, Any, _Bench, Wait]]:
        for turn, each in enumerate(in_order(packed, frames, 2 * LANES)):
            key = model, strength, lane(device, turn), each.format
            bench = borrow(key, lambda: _Bench(*key[:3]))  # noqa: B023
            yield each.frame, key, bench, bench.analyse(each)

    def finished() -> Iterator[tuple[Frame, Wait]]:
        for frame, key, bench, wait in _ahead(analysed(), LANES - 1):
            wait()
            sketches = bench.sketches.numpy()
            picture, effect = sketches[..., :3].copy(), sketches[..., 3:].copy()
            nudge = steadiness.follow(picture, effect, frame.seconds)
            planes, wait = bench.finish(staged(nudge, device))
            shelve(key, bench)
            yield replace(frame, planes=tuple(each.numpy() for each in planes)), wait

    for frame, wait in _ahead(finished(), 2):
        wait()
        yield frame


def _ahead(items: Iterable[T], count: int) -> Iterator[T]:
    """Yield each item only when `count` more have been made."""
    waiting: deque[T] = deque()
    for item in items:
        waiting.append(item)
        if len(waiting) > count:
            yield waiting.popleft()
    yield from waiting


@dataclass(frozen=True)
class _Packed:
    """A frame that is ready to travel."""

    frame: Frame
    planes: list[Tensor]
    region: Region

    @property
    def format(self) -> object:
        shapes = [(plane.shape, plane.dtype) for plane in self.planes]
        return shapes, self.frame.coding, self.frame.orientation, self.region


class _Bench:
    """The buffers and recordings for one frame at a time, of one format."""

    def __init__(self, model: PyramidNet, strength: float, own: Lane) -> None:
        self._model, self._strength, self._lane = model, strength, own
        self._analysis = Recording[tuple[FrameSurface, Correction, Tensor]](own)
        self._finish = Recording[list[Any]](own)
        self._planes: list[Any] = []
        self._nudge: list[Tensor] = []

    def analyse(self, packed: _Packed) -> Wait:
        """Queue the network. After the wait, `sketches` has its picture and effect."""

        def work() -> tuple[FrameSurface, Correction, Tensor]:
            source = packed.frame
            frame = Frame(tuple(self._planes), source.coding, source.orientation)
            surface = FrameSurface(frame, self._lane.device, packed.region)
            guide = surface.guide
            correction = self._model.forward(guide).correction
            both = torch.cat([sketch_field(guide), effect_field(correction, guide)], 1)
            return surface, correction, both[0].permute(1, 2, 0).contiguous()

        with self._lane.entered():
            self._upload(packed.planes, self._planes)
            self._surface, self._correction, sketches = self._analysis.run(work)
            self.sketches = self._download(sketches)
            return self._lane.mark()

    def finish(self, nudge: Tensor) -> tuple[list[Tensor], Wait]:
        """Queue the correction. After the wait, the planes are on the host."""

        def work() -> list[Any]:
            steady = nudged(self._correction, self._surface.guide, self._nudge[0])
            return self._surface.corrected_planes(steady.scaled(self._strength))

        with self._lane.entered():
            self._upload([nudge], self._nudge)
            # Only a recorded analysis leaves its results in the same place each time.
            planes = self._finish.run(work, may_record=self._analysis.is_recorded)
            return [self._download(plane) for plane in planes], self._lane.mark()

    def _upload(self, sources: list[Tensor], kept: list[Tensor]) -> None:
        if not kept:
            kept += (torch.empty_like(s, device=self._lane.device) for s in sources)
        for source, target in zip(sources, kept, strict=True):
            send(source, target)

    def _download(self, tensor: Tensor) -> Tensor:
        return send(tensor, host_buffer(tensor.shape, tensor.dtype, tensor.device))
