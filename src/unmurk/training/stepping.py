"""Taking one step of training. On CUDA each kind of step is recorded and replayed."""

from collections.abc import Hashable, Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor

from unmurk.training.course import Course, Exercise
from unmurk.training.optimiser import Optimiser

_Recording = tuple[torch.cuda.CUDAGraph, list[Tensor], Tensor]


class Stepper:
    """The networks are small, so launching kernels would take longer than they run."""

    def __init__(self, course: Course[Any], optimiser: Optimiser) -> None:
        self._course, self._optimiser = course, optimiser
        self._recordings: dict[Hashable, _Recording | None] = {}
        self._pool: Any = None

    def step(self, exercise: Exercise) -> Tensor:
        """Learn from an exercise, and return its loss."""
        if exercise.needs_cpu or self._course.device.type != "cuda":
            return self._learn(exercise)
        kind = exercise.settings, *(each.shape for each in exercise.tensors)
        if kind not in self._recordings:
            # The first time sets up what a recording may not.
            self._recordings[kind] = None
            return self._learn(exercise)
        recording = self._recordings[kind] or self._record(exercise)
        self._recordings[kind] = graph, inputs, loss = recording
        for place, tensor in zip(inputs, exercise.tensors, strict=True):
            place.copy_(tensor)
        graph.replay()
        return loss.clone()

    def _learn(self, exercise: Exercise) -> Tensor:
        loss = self._course.loss(exercise.tensors, *exercise.settings)
        self._optimiser.step(loss)
        return loss.detach()

    def _record(self, exercise: Exercise) -> _Recording:
        graph = torch.cuda.CUDAGraph()
        inputs = [each.clone() for each in exercise.tensors]
        stream = torch.cuda.current_stream()
        # The loader's thread pins memory meanwhile, which only this mode allows.
        with torch.cuda.graph(graph, self._pool, stream, "thread_local"):
            loss = self._learn(exercise._replace(tensors=inputs))
        self._pool = graph.pool()
        return graph, inputs, loss


@contextmanager
def recordable(device: torch.device) -> Iterator[None]:
    """Leave CUDA's default stream, which can't be recorded."""
    if device.type != "cuda":
        yield
        return
    torch.cuda.synchronize(device)
    with torch.cuda.device(device), torch.cuda.stream(torch.cuda.Stream(device)):  # type: ignore[no-untyped-call]
        yield
    torch.cuda.synchronize(device)
