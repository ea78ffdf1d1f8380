"""DRM-IR's two training stages: the estimator, then the unfolding around it."""

from functools import cached_property
from itertools import islice

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from unmurk.correction.resample import guide_size, resize, shrink, size_of
from unmurk.models.drmir.estimator import Estimator
from unmurk.models.drmir.network import Drmir, DrmirConfig
from unmurk.models.drmir.reference import Reference
from unmurk.models.drmir.updates import invert
from unmurk.tasks import TASKS, Task
from unmurk.training.data import Library, as_batch
from unmurk.training.examples import example
from unmurk.training.held_out import held_out_scores
from unmurk.training.loop import Course, Schedule
from unmurk.training.losses import blemishes, charbonnier, over_steps, ssim_loss
from unmurk.training.pyramid_course import random_sizes
from unmurk.training.scenes import Random

_PICTURE = (320, 400)
_CROP = 64
_STEPS_PER_PICTURE = 4
_CROPPED: list[list[Task]] = [
    ["rain", "rain", "low-light"],
    ["rain", "rain", "low-light"],
    ["rain", "haze", "low-light"],
    ["rain", "rain", "haze"],
]


class References:
    """Reference pairs for each task, drawn from the training data."""

    def __init__(self, library: Library, side: int, device: torch.device) -> None:
        self._library, self._side, self._device = library, side, device
        self._made: dict[tuple[str, int], Reference] = {}

    def numbered(self, task: str, number: int) -> Reference:
        if (task, number) not in self._made:
            rng = np.random.default_rng(number)
            pair = example(rng, self._library, task, _PICTURE)
            degraded, clean = (as_batch([side], self._device) for side in pair)
            self._made[task, number] = Reference.of(degraded, clean, self._side)
        return self._made[task, number]

    def random(self, rng: Random, task: str) -> Reference:
        """Draw one. A few are blank, so that the model can also do without."""
        reference = self.numbered(task, int(rng.integers(300)))
        return reference.blank() if rng.random() < 0.04 else reference


class EstimatorCourse(Course[Estimator]):
    @cached_property
    def references(self) -> References:
        return References(self.library, DrmirConfig.reference_side, self.device)

    def loss(self, schedule: Schedule, step: int) -> Tensor:
        rng = schedule.random(step)
        size, small, count = random_sizes(rng)
        tasks = [*TASKS] * (count // 4 + 1)
        pairs = [example(rng, self.library, task, size) for task in tasks]
        degraded, clean = (
            shrink(as_batch(side, self.device), small)
            for side in zip(*pairs, strict=True)
        )
        for index, task in enumerate(tasks):
            if task == "rain" and _has_only_streaks(degraded[index], clean[index]):
                clean[index] = degraded[index]  # Streaks are best left to the prior.
        reference = Reference.joined([self.references.random(rng, t) for t in tasks])
        with self.autocast():
            matrices = self.model.forward(degraded, reference.signature)
        result = invert(degraded, *(resize(matrix, small) for matrix in matrices))
        # SSIM alone would shy from the gain that dark pictures need, for its noise.
        loss = charbonnier(result, clean) + 0.2 * ssim_loss(result, clean)
        return loss + 0.5 * blemishes(result, clean)

    def scores(self, model: Estimator) -> dict[str, float]:
        def restore(batch: Tensor, task: str) -> Tensor:
            return invert(
                batch, *_estimate(model, batch, self.references.numbered(task, 0))
            )

        return held_out_scores(restore, self.library, TASKS, self.device)


class UnfoldingCourse(Course[Drmir]):
    """Trains on crops, with the T and D that the frozen estimator gave the whole."""

    def __init__(self, model: Drmir, library: Library, device: torch.device) -> None:
        super().__init__(model, library, device)
        self.model.estimator.requires_grad_(False)
        self.references = References(library, model.config.reference_side, device)
        self._recent: dict[int, tuple[list[Tensor], list[Reference]]] = {}

    def loss(self, schedule: Schedule, step: int) -> Tensor:
        rng = schedule.random(step, 1)
        # A picture costs more to make than a crop to learn from, so several steps
        # share it.
        self._recent = {
            made: self._recent.get(made) or self._pictures(schedule.random(made))
            for made in range(step, step + _STEPS_PER_PICTURE)
        }
        # Streaks are the prior's hardest work, so rainy pictures give more crops.
        chosen = [(TASKS.index(task), task) for task in _CROPPED[step % len(_CROPPED)]]
        crops = [
            _crop(rng, [part[index] for part in pictures], task)
            for pictures, _ in self._recent.values()
            for index, task in chosen
        ]
        degraded, clean, transmission, degradation = (
            part.contiguous() for part in torch.stack(crops).chunk(4, dim=1)
        )
        reference = Reference.joined(
            [each[index] for _, each in self._recent.values() for index, _ in chosen]
        )

        # The steps share their weights, so short unfoldings teach them for less.
        most = self.model.config.steps
        whole = rng.random() < 0.15 + 0.85 * (step / schedule.steps) ** 3
        count = most if whole else int(rng.integers(2, 4))
        with self.autocast():
            unfolding = self.model.unfold(
                degraded, transmission, degradation, reference
            )
            steps = list(islice(unfolding, count))
        redegraded = [each.lesson.redegraded for each in steps if each.lesson]
        restoring = over_steps([each.clean for each in steps], clean)
        # Unchecked, T and D drift until they explain nothing, for the prior to undo.
        implied = invert(degraded, steps[-1].transmission, steps[-1].degradation)
        drift = functional.avg_pool2d(implied.clamp(-0.1, 1.1) - clean, 4)
        explaining = 4 * charbonnier(drift, torch.zeros_like(drift))
        return restoring + explaining + over_steps(redegraded, reference.degraded)

    @torch.no_grad()
    def _pictures(self, rng: Random) -> tuple[list[Tensor], list[Reference]]:
        """Make a picture for each task, as [O, B, T, D], and their references."""
        pairs = [example(rng, self.library, task, _PICTURE) for task in TASKS]
        degraded, clean = (
            as_batch(side, self.device) for side in zip(*pairs, strict=True)
        )
        references = [self.references.random(rng, task) for task in TASKS]
        with self.autocast():
            joined = Reference.joined(references)
            matrices = _estimate(self.model.estimator, degraded, joined)
        return [degraded, clean, *matrices], references

    def scores(self, model: Drmir) -> dict[str, float]:
        def restore(batch: Tensor, task: str) -> Tensor:
            reference = self.references.numbered(task, 0)
            with self.autocast():
                matrices = _estimate(model.estimator, batch, reference)
                return list(model.unfold(batch, *matrices, reference))[-1].clean

        return held_out_scores(restore, self.library, TASKS, self.device)


def _estimate(
    model: Estimator, batch: Tensor, reference: Reference
) -> tuple[Tensor, Tensor]:
    size = size_of(batch)
    guide = shrink(batch, guide_size(*size))
    transmission, degradation = model.forward(guide, reference.signature)
    return resize(transmission, size), resize(degradation, size)


def _crop(rng: Random, picture: list[Tensor], task: str) -> Tensor:
    top, left = (int(rng.integers(side - _CROP + 1)) for side in size_of(picture[0]))
    crop = torch.cat([p[:, top : top + _CROP, left : left + _CROP] for p in picture])
    degraded, clean, transmission, degradation = crop[None].chunk(4, dim=1)

    def broad(values: Tensor) -> Tensor:
        return resize(shrink(values, (4, 4)), size_of(values))

    # No crop can tell how far off the estimator's broad tones are. Left in the target,
    # that error drowns the streaks and noise that the prior can mend, and teaches it to
    # hedge by flattening the picture.
    estimated = broad(invert(degraded, transmission, degradation).clamp(0, 1))
    if task == "low-light":
        clean *= ((estimated + 0.03) / (broad(clean) + 0.03)).clamp(0.4, 2.5) ** 0.92
    elif task == "haze":
        clean += 0.92 * (estimated - broad(clean))
    elif not _has_only_streaks(degraded, clean):
        clean += functional.softshrink(estimated - broad(clean), 0.02)
    clean.clamp_(0, 1)
    return crop


def _has_only_streaks(degraded: Tensor, clean: Tensor) -> bool:
    return float((degraded - clean)[..., ::3, ::3].abs().median()) < 0.012
