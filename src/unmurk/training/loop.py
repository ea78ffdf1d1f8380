"""The one training loop: seeded, resumable, and the same for every model."""

import copy
from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass
from pathlib import Path
from pickle import UnpicklingError
from time import monotonic
from typing import Any

import torch
from torch import Tensor
from torch.optim.swa_utils import get_ema_multi_avg_fn

from unmurk.errors import UnmurkError
from unmurk.media.output import complete_file
from unmurk.training.course import Course
from unmurk.training.feed import exercises
from unmurk.training.optimiser import Optimiser
from unmurk.training.schedule import Schedule
from unmurk.training.stepping import Stepper, recordable

_SECONDS_PER_CHECKPOINT = 20
_STEPS_PER_SCORE = 1000
_MOST_SCORES = 5


@dataclass(frozen=True)
class Report:
    """`loss` stays on its device, since reading it would stall a GPU."""

    step: int
    loss: Tensor
    scores: dict[str, float] | None


def train(
    course: Course[Any],
    schedule: Schedule,
    checkpoint: Path,
    report: Callable[[Report], None] = lambda _: None,
    origins: Mapping[str, int] | None = None,
) -> None:
    """Train the course's model, and leave it with the average of its last weights.

    A stopped run goes on from its checkpoint, and ends with the same weights as one
    that was never stopped. The last checkpoint is left for the caller to delete.
    `origins` are named checksums of what else the run must share with its checkpoint.
    """
    model = course.model
    average = copy.deepcopy(model).eval()
    first = [each.detach().clone() for each in model.parameters()]
    optimiser = Optimiser(course.trainable())
    run = {"course": type(course).__name__, "seed": schedule.seed}
    run |= asdict(model.config)
    done, origins = 0, dict(origins or {})
    if checkpoint.exists():
        state = _read_checkpoint(checkpoint, run, origins)
        done = state["step"]
        model.load_state_dict(state["model"])
        average.load_state_dict(state["average"])
        optimiser.restore(state["optimiser"])

    def save() -> None:
        state: dict[str, Any] = {"run": run, "origins": origins}
        state |= {"step": done, "optimiser": optimiser.state()}
        state |= {"model": model.state_dict(), "average": average.state_dict()}
        with complete_file(checkpoint, overwrite=True) as partial:
            torch.save(state, partial)

    stepper, saved = Stepper(course, optimiser), monotonic()
    means, weights = (list(each.parameters()) for each in (average, model))
    feed = exercises(course, schedule, done)
    model.train()
    with recordable(course.device):
        while done < schedule.steps:
            optimiser.rate.fill_(schedule.rate_at(done))
            loss = stepper.step(next(feed))
            kept = min(0.998, done / (done + 10))
            get_ema_multi_avg_fn(kept)(means, weights, None)  # type: ignore[no-untyped-call]
            done += 1
            if done == schedule.steps or monotonic() - saved > _SECONDS_PER_CHECKPOINT:
                save()
                saved = monotonic()
            every = max(_STEPS_PER_SCORE, schedule.steps // _MOST_SCORES)
            is_judged = done % every == 0 and done < schedule.steps
            with torch.no_grad():
                scores = course.scores(average) if is_judged else None
            report(Report(done, loss, scores))
    for mean, start in zip(means, first, strict=True):
        mean.detach().lerp_(start, schedule.kept)
    model.load_state_dict(average.state_dict())
    model.eval()


def _read_checkpoint(
    path: Path, run: dict[str, Any], origins: dict[str, int]
) -> dict[str, Any]:
    try:
        state: dict[str, Any] = torch.load(path, "cpu", weights_only=True)
    except (RuntimeError, UnpicklingError, EOFError, OSError) as error:
        raise UnmurkError(f"{path}: damaged; delete it to start afresh") from error
    # An earlier release's checkpoint has no origins.
    saved = origins | state.get("origins", {})
    changes = ["another model or seed"] * (state.get("run") != run)
    changes += [f"other {name}" for name in origins if saved[name] != origins[name]]
    if changes:
        raise UnmurkError(
            f"{path}: left by a run with {changes[0]}; "
            "repeat that run, or delete this file to start afresh"
        )
    return state
