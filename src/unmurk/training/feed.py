"""Making batches, in other processes while a GPU learns."""

import os
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import count
from typing import Any

import cv2
import torch
from torch.utils.data import DataLoader, Dataset

from unmurk.training.course import Batch, Course, Exercise
from unmurk.training.data import Library
from unmurk.training.scenes import Random
from unmurk.training.schedule import Schedule

_MOST_WORKERS = 14


@dataclass
class _Batches(Dataset[Batch]):
    make: Callable[[Library, Random, int], Batch]
    library: Library
    schedule: Schedule

    def __getitem__(self, index: int) -> Batch:
        return self.make(self.library, self.schedule.random(index), self.schedule.batch)


def exercises(
    course: Course[Any], schedule: Schedule, first: int
) -> Iterator[Exercise]:
    """Yield each step's exercise from `first` on. Workers make no difference to it."""
    numbers = count(schedule.batches_at_hand(first).start)
    spare_cores = min((os.cpu_count() or 1) - 2, _MOST_WORKERS)
    loader = DataLoader(
        _Batches(course.batch, course.library, schedule),
        batch_size=None,
        sampler=numbers,
        num_workers=0 if course.device.type == "cpu" else max(1, spare_cores),
        pin_memory=course.device.type == "cuda",
        worker_init_fn=_on_one_thread,
    )
    batches = iter(loader)
    held: dict[int, Batch] = {}
    for step in count(first):
        with torch.no_grad():
            held = {
                number: held.get(number)
                or course.prepare(
                    [
                        part.to(course.device, non_blocking=True)
                        for part in next(batches)
                    ]
                )
                for number in schedule.batches_at_hand(step)
            }
        batch = held[schedule.batch_at(step)]
        yield course.exercise(batch, schedule.random(step, 1), schedule.is_late(step))


def _on_one_thread(_worker: int) -> None:
    cv2.setNumThreads(0)
