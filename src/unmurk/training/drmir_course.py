"""DRM-IR's two training stages: the estimator, then the unfolding around it."""

from collections.abc import Sequence
from itertools import cycle, islice
from typing import Any

import cv2
import numpy as np
import torch
from torch import Tensor
from torch.nn import Parameter, functional

from unmurk.correction.resample import guide_size, resize, shrink, size_of
from unmurk.models.drmir.estimator import Estimator
from unmurk.models.drmir.network import Drmir, DrmirConfig
from unmurk.models.drmir.reference import Reference
from unmurk.models.drmir.updates import invert
from unmurk.tasks import TASKS, Task
from unmurk.training.course import Batch, Course, Exercise, perhaps_mirrored
from unmurk.training.data import Library
from unmurk.training.examples import example
from unmurk.training.held_out import Restorer, held_out_scores
from unmurk.training.losses import (
    blemishes,
    charbonnier,
    detail,
    over_steps,
    ssim_loss,
)
from unmurk.training.pyramid_course import guide_of, random_framing
from unmurk.training.scenes import Random
from unmurk.training.views import Framing, Pair, as_batch, packed, unpacked

# The prior must see streaks and noise as a camera's own pixels have them.
_PICTURES = Framing((320, 384), unresized_share=0.6)
_CROP = 96
_BROAD = 16
_MOST_REFERENCES = 32
# Streaks are the prior's hardest work, and haze is nearly all the estimator's.
_FOR_THE_PRIOR: list[Task] = ["rain", "low-light", "rain", "haze", "rain", "low-light"]


class References:
    """Reference pairs for each task, drawn from the training data, and a blank one."""

    def __init__(self, library: Library, side: int, device: torch.device) -> None:
        rng = np.random.default_rng(0)
        pairs = (
            example(rng, library, task, _PICTURES)
            for task in TASKS
            for _ in range(self.per_task(library))
        )
        made = [
            Reference.of(as_batch(degraded, device), as_batch(clean, device), side)
            for degraded, clean in pairs
        ]
        self._all = Reference.joined([*made, made[0].blank()])
        # The reference tells the task, so an odd one would skew a whole score.
        self.typical = {
            task: self._most_typical(
                np.arange(len(made)).reshape(len(TASKS), -1)[index]
            )
            for index, task in enumerate(TASKS)
        }

    @staticmethod
    def per_task(library: Library) -> int:
        return min(_MOST_REFERENCES, len(library.photos))

    @classmethod
    def draw(cls, library: Library, rng: Random, tasks: Sequence[Task]) -> Tensor:
        """Choose by number. A few are blank, so that the model can also do without."""
        each = cls.per_task(library)
        numbers = [
            -1 if rng.random() < 0.02 else TASKS.index(task) * each + rng.integers(each)
            for task in tasks
        ]
        return torch.tensor(np.array(numbers))

    def numbered(self, numbers: Tensor) -> Reference:
        return Reference(*(part[numbers] for part in self._all))

    def _most_typical(self, numbers: np.ndarray) -> Reference:
        own = self.numbered(torch.from_numpy(numbers))
        distances = (own.signature - own.signature.median(0).values).norm(dim=1)
        return Reference(*(part[distances.argmin()][None] for part in own))


def _tasks(
    library: Library, rng: Random, usual: Sequence[Task], count: int
) -> list[Task]:
    """Take tasks in turn. A user's own pairs get at least half of the pictures."""
    own = [task for task in TASKS if library.fine_tuning and library.sets(task)]
    turns = [*usual, *own * (len(usual) // len(own) if own else 0)]
    order = cycle(turns[index] for index in rng.permutation(len(turns)))
    return list(islice(order, count))


def _has_only_streaks(task: Task, pair: Pair) -> bool:
    if task != "rain":
        return False
    change = cv2.blur(pair[0][..., 1] - pair[1][..., 1], (2, 2))
    return float(np.median(np.abs(change[::3, ::3]))) < 0.012


class EstimatorCourse(Course[Estimator]):
    def __init__(
        self, model: Estimator, library: Library, device: torch.device
    ) -> None:
        super().__init__(model, library, device)
        self.references = References(library, DrmirConfig.reference_side, device)

    @staticmethod
    def batch(library: Library, rng: Random, count: int) -> Batch:
        framing, count = random_framing(rng, count)
        tasks = _tasks(library, rng, TASKS, count)
        pairs = []
        for task in tasks:
            degraded, clean = pair = example(rng, library, task, framing)
            # Streaks are best left to the prior.
            pairs.append(
                (degraded, degraded if _has_only_streaks(task, pair) else clean)
            )
        pictures = [packed(side) for side in zip(*pairs, strict=True)]
        is_dark = torch.tensor([task == "low-light" for task in tasks])
        return [*pictures, References.draw(library, rng, tasks), is_dark]

    def exercise(self, batch: Batch, rng: Random, is_late: bool) -> Exercise:
        signature = self.references.numbered(batch[2]).signature
        return Exercise([*perhaps_mirrored(rng, batch[:2]), signature, batch[3]])

    def loss(self, tensors: Batch, *settings: Any) -> Tensor:
        small = guide_of(tensors[0])
        degraded, clean = (shrink(side, small) for side in tensors[:2])
        with self.autocast():
            matrices = self.model.forward(degraded, tensors[2])
        transmission, degradation = (resize(matrix, small) for matrix in matrices)
        result = invert(degraded, transmission, degradation)
        # How bright a photographer made a target is largely chance. Judged with the
        # rest, that error would drown those of colour and tone, so it is judged apart.
        found, true = (each.mean((1, 2, 3), True) + 0.02 for each in (result, clean))
        ratio = (true / found.clamp_min(0.02)).clamp(0.5, 2)
        ratio = torch.where(tensors[3][:, None, None, None], ratio, 1)
        relit = result * ratio
        exposure = (relit - result).mean((1, 2, 3)).abs().mean()
        # SSIM alone would shy from the gain that dark pictures need, for its noise.
        loss = charbonnier(relit, clean) + 0.15 * ssim_loss(relit, clean)
        loss = loss + 0.5 * (blemishes(relit, clean) + exposure)
        # Left alone, a large estimator paints the guide with T and D and turns detail
        # down, which blurs a picture of full size. So T must be smooth, and explain
        # the detail: noise biases `O - T B` far less than it does `O / T - B`.
        exposed = transmission / ratio.detach()
        unexplained = (detail(degraded) - exposed * detail(clean)) / exposed.detach()
        roughness = detail(matrices[0].log())
        return loss + 3 * unexplained.abs().mean() + 0.3 * roughness.abs().mean()

    def scores(self, model: Estimator) -> dict[str, float]:
        def restore(batch: Tensor, task: Any) -> Tensor:
            return invert(
                batch, *_estimate(model, batch, self.references.typical[task])
            )

        return held_out_scores(restore, self.library, TASKS, self.device)


class UnfoldingCourse(Course[Drmir]):
    """Trains on crops, with the T and D that the frozen estimator gave the whole."""

    def __init__(self, model: Drmir, library: Library, device: torch.device) -> None:
        super().__init__(model, library, device)
        self.references = References(library, model.config.reference_side, device)

    def trainable(self) -> list[Parameter]:
        frozen = set(self.model.estimator.parameters())
        return [each for each in super().trainable() if each not in frozen]

    @staticmethod
    def batch(library: Library, rng: Random, count: int) -> Batch:
        tasks = _tasks(library, rng, _FOR_THE_PRIOR, count)
        pairs = [example(rng, library, task, _PICTURES) for task in tasks]
        kinds = [
            [task == "low-light", task == "haze", _has_only_streaks(task, pair)]
            for task, pair in zip(tasks, pairs, strict=True)
        ]
        pictures = [packed(side) for side in zip(*pairs, strict=True)]
        return [*pictures, torch.tensor(kinds), References.draw(library, rng, tasks)]

    def prepare(self, batch: Batch) -> Batch:
        """Return the pictures as [O, B, T, D], then their references."""
        degraded, clean = unpacked(batch[0]), unpacked(batch[1])
        reference = self.references.numbered(batch[3])
        with self.autocast():
            matrices = _estimate(self.model.estimator, degraded, reference)
        estimated = invert(degraded, *matrices).clamp(0, 1)
        target = _in_tones_of(estimated, clean, *batch[2].T[..., None, None, None])
        return [torch.cat([degraded, target, *matrices], dim=1), *reference]

    def exercise(self, batch: Batch, rng: Random, is_late: bool) -> Exercise:
        top, left = (rng.integers(side - _CROP + 1) for side in size_of(batch[0]))
        crops = batch[0][..., top : top + _CROP, left : left + _CROP]
        crops = crops.flip(3) if rng.random() < 0.5 else crops
        # The steps share their weights, so short unfoldings teach them for less.
        most = self.model.config.steps
        count = most if rng.random() < (0.8 if is_late else 0.3) else min(3, most)
        parts = [part.contiguous() for part in crops.chunk(4, dim=1)]
        return Exercise([*parts, *batch[1:]], (count,))

    def loss(self, tensors: Batch, *settings: Any) -> Tensor:
        degraded, clean, transmission, degradation = tensors[:4]
        reference = Reference(*tensors[4:])
        with self.autocast():
            matrices = transmission, degradation
            steps = list(
                self.model.unfold(degraded, *matrices, reference, steps=settings[0])
            )
        restoring = over_steps([each.clean for each in steps], clean)
        # Unchecked, T and D drift until they explain nothing, for the prior to undo.
        implied = invert(degraded, steps[-1].transmission, steps[-1].degradation)
        drift = functional.avg_pool2d(implied.clamp(-0.1, 1.1) - clean, 4)
        loss = restoring + 4 * charbonnier(drift, torch.zeros_like(drift))
        redegraded = [each.lesson.redegraded for each in steps if each.lesson]
        return loss + over_steps(redegraded, reference.degraded) if redegraded else loss

    def scores(self, model: Drmir) -> dict[str, float]:
        return held_out_scores(self.restorer(model), self.library, TASKS, self.device)

    def restorer(self, model: Drmir) -> Restorer:
        def restore(batch: Tensor, task: Any) -> Tensor:
            reference = self.references.typical[task]
            with self.autocast():
                matrices = _estimate(model.estimator, batch, reference)
                return list(model.unfold(batch, *matrices, reference))[-1].clean

        return restore


def _estimate(
    model: Estimator, batch: Tensor, reference: Reference
) -> tuple[Tensor, Tensor]:
    size = size_of(batch)
    guide = shrink(batch, guide_size(*size))
    transmission, degradation = model.forward(guide, reference.signature)
    return resize(transmission, size), resize(degradation, size)


def _in_tones_of(
    estimated: Tensor,
    clean: Tensor,
    is_dark: Tensor,
    is_hazy: Tensor,
    has_only_streaks: Tensor,
) -> Tensor:
    """Give the target the estimate's broad tones.

    No crop can tell how far off those are. Left in the target, that error drowns the
    streaks and noise that the prior can mend, and teaches it to hedge by flattening.
    """

    def broad(values: Tensor) -> Tensor:
        means = functional.avg_pool2d(values, _BROAD)
        smooth = functional.avg_pool2d(means, 3, 1, 1, count_include_pad=False)
        return resize(smooth, size_of(values))

    found, true = broad(estimated), broad(clean)
    relit = clean * ((found + 0.03) / (true + 0.03)).clamp(0.4, 2.5) ** 0.92
    error = found - true
    shift = torch.where(is_hazy, 0.92 * error, functional.softshrink(error, 0.02))
    return torch.where(is_dark, relit, clean + shift * ~has_only_streaks).clamp(0, 1)
