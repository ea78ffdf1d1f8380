"""What every model's training has in common."""

from abc import ABC, abstractmethod
from collections.abc import Hashable, Sequence
from typing import Any, Generic, NamedTuple

import torch
from torch import Tensor
from torch.nn import Parameter

from unmurk.engine.devices import fast_precision
from unmurk.models.weights import M
from unmurk.training.data import Library
from unmurk.training.scenes import Random
from unmurk.training.views import unpacked

Batch = Sequence[Tensor]


class Exercise(NamedTuple):
    """The arguments of one step's loss.

    A GPU records its work once for each shape and setting, unless it `needs_cpu`.
    """

    tensors: Batch
    settings: tuple[Hashable, ...] = ()
    needs_cpu: bool = False


class Course(ABC, Generic[M]):
    """What one model learns from, and how it is judged."""

    def __init__(self, model: M, library: Library, device: torch.device) -> None:
        self.model = model.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        self.library = library
        self.device = device

    def autocast(self) -> torch.autocast:
        return fast_precision(self.device)

    def trainable(self) -> list[Parameter]:
        return [each for each in self.model.parameters() if each.requires_grad]

    @staticmethod
    @abstractmethod
    def batch(library: Library, rng: Random, count: int) -> Batch:
        """Make a batch on the CPU, perhaps in another process."""

    def prepare(self, batch: Batch) -> Batch:
        """Do, on the device, what all the uses of a batch share."""
        return batch

    @abstractmethod
    def exercise(self, batch: Batch, rng: Random, is_late: bool) -> Exercise:
        """Make one use of a prepared batch. It `is_late` once the rate falls."""

    @abstractmethod
    def loss(self, tensors: Batch, *settings: Any) -> Tensor: ...

    @abstractmethod
    def scores(self, model: M) -> dict[str, float]:
        """Judge a model on the pictures that were held out."""


def perhaps_mirrored(rng: Random, pictures: Batch) -> list[Tensor]:
    """Unpack pictures, and mirror all or none."""
    mirrored = rng.random() < 0.5
    return [unpacked(each.flip(2) if mirrored else each) for each in pictures]
