"""The one training loop: seeded, resumable, and the same for every model."""

import copy
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import asdict, dataclass
from pathlib import Path
from pickle import UnpicklingError
from typing import Any, Generic

import numpy as np
import torch
from torch import Tensor

from unmurk.engine.devices import fast_precision
from unmurk.errors import UnmurkError
from unmurk.media.output import complete_file
from unmurk.models.weights import M, save_model
from unmurk.training.data import Library
from unmurk.training.optimiser import Optimiser
from unmurk.training.scenes import Random

_STEPS_PER_CHECKPOINT = 100
_STEPS_PER_SCORE = 1000
_WARM_UP_STEPS = 60


@dataclass(frozen=True)
class Schedule:
    steps: int
    learning_rate: float
    seed: int = 0

    def random(self, *place: int) -> Random:
        """Return the random numbers that belong to one place in the run."""
        return np.random.default_rng([self.seed, *place])

    def rate_at(self, step: int) -> float:
        """Warm up, hold, then fall to zero over the second half."""
        falling = 2 * (1 - step / self.steps)
        return self.learning_rate * min(1, (step + 1) / _WARM_UP_STEPS, falling)


class Course(ABC, Generic[M]):
    """What one model learns from, and how it is judged."""

    def __init__(self, model: M, library: Library, device: torch.device) -> None:
        self.model = model.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        self.library = library
        self.device = device

    def autocast(self) -> torch.autocast:
        return fast_precision(self.device)

    @abstractmethod
    def loss(self, schedule: Schedule, step: int) -> Tensor:
        """Draw a step's batch and return the model's loss on it."""

    @abstractmethod
    def scores(self, model: M) -> dict[str, float]:
        """Judge a model on the pictures that were held out."""


@dataclass(frozen=True)
class Report:
    step: int
    loss: float
    scores: dict[str, float] | None


def checkpoint_of(output: Path) -> Path:
    return output.with_name(output.name + ".resume")


def train(
    course: Course[Any],
    schedule: Schedule,
    output: Path,
    report: Callable[[Report], None] = lambda _: None,
) -> None:
    """Train, and write the averaged weights to `output`.

    A stopped run goes on from its checkpoint, and ends with the same weights as one
    that was never stopped.
    """
    model = course.model
    average = copy.deepcopy(model).eval()
    optimiser = Optimiser(model)
    checkpoint = checkpoint_of(output)
    run = {"course": type(course).__name__, "seed": schedule.seed}
    run |= asdict(model.config)
    first = 0
    if checkpoint.exists():
        state = _read_checkpoint(checkpoint, run)
        first = state["step"]
        model.load_state_dict(state["model"])
        average.load_state_dict(state["average"])
        optimiser.restore(state["optimiser"])

    model.train()
    for step in range(first, schedule.steps):
        loss = course.loss(schedule, step)
        optimiser.step(loss, schedule.rate_at(step))
        done = step + 1
        with torch.no_grad():
            for mean, new in zip(average.parameters(), model.parameters(), strict=True):
                mean.lerp_(new, max(0.005, 10 / (step + 10)))
        if done % _STEPS_PER_CHECKPOINT == 0:
            state = {"run": run, "step": done, "optimiser": optimiser.state()}
            state |= {"model": model.state_dict(), "average": average.state_dict()}
            with complete_file(checkpoint, overwrite=True) as partial:
                torch.save(state, partial)
        judged = done % _STEPS_PER_SCORE == 0 or done == schedule.steps
        with torch.no_grad():
            scores = course.scores(average) if judged else None
        report(Report(done, loss.item(), scores))
    save_model(average, output, overwrite=True)
    checkpoint.unlink(missing_ok=True)


def _read_checkpoint(path: Path, run: dict[str, Any]) -> dict[str, Any]:
    try:
        state: dict[str, Any] = torch.load(path, "cpu", weights_only=True)
    except (RuntimeError, UnpicklingError, EOFError, OSError) as error:
        raise UnmurkError(f"{path}: damaged; delete it to start afresh") from error
    if state.get("run") != run:
        raise UnmurkError(
            f"{path}: left by a run with another model or seed; "
            "delete it to start afresh"
        )
    return state
