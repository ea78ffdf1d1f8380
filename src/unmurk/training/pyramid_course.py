"""How the pyramid dehazer is trained."""

from typing import Any

import torch
from torch import Tensor

from unmurk.correction.resample import Size, guide_size, shrink, size_of
from unmurk.models.pyramid import PyramidNet
from unmurk.training.camera import as_floats, streamed
from unmurk.training.course import Batch, Course, Exercise, perhaps_mirrored
from unmurk.training.data import Library
from unmurk.training.examples import example
from unmurk.training.held_out import held_out_scores
from unmurk.training.losses import (
    blemishes,
    charbonnier,
    gloom,
    halos,
    ssim_loss,
    tucker_penalty,
)
from unmurk.training.scenes import Random
from unmurk.training.views import Framing, Pair, packed

# The sides halve to odd and even lengths in many ways, or the networks would misjudge
# the borders of other sizes. Small guides teach more for their cost, and the large ones
# are those met in use.
_SMALL_GUIDES = [(160, 208), (150, 202), (138, 244), (212, 154)]
_LARGE_GUIDES = [(216, 384), (249, 332), (235, 353), (306, 262)]
_PICTURE_SCALE = 1.3


def random_framing(rng: Random, count: int) -> tuple[Framing, int]:
    """Return a picture size, and how many such cost as much as `count` small ones."""
    is_large = rng.random() < 0.55
    height, width = (_LARGE_GUIDES if is_large else _SMALL_GUIDES)[rng.integers(4)]
    size = round(height * _PICTURE_SCALE), round(width * _PICTURE_SCALE)
    return Framing(size), max(1, count // 2) if is_large else count


def guide_of(pictures: Tensor) -> Size:
    height, width = size_of(pictures)
    return round(height / _PICTURE_SCALE), round(width / _PICTURE_SCALE)


class PyramidCourse(Course[PyramidNet]):
    # A decomposition is slow, and leaves a GPU waiting, so few steps have one.
    tucker_share = 1 / 64
    shadow = 0.0
    tint_weight = 1

    @staticmethod
    def batch(library: Library, rng: Random, count: int) -> Batch:
        framing, count = random_framing(rng, count)

        def pair(chance: float) -> Pair:
            if chance < 0.02:  # Night is not haze, and is left as it is.
                dark, _ = example(rng, library, "low-light", framing)
                return dark, dark
            return example(rng, library, "clean" if chance < 0.17 else "haze", framing)

        pairs = map(pair, rng.random(count))
        return [packed(side) for side in zip(*pairs, strict=True)]

    def exercise(self, batch: Batch, rng: Random, is_late: bool) -> Exercise:
        pictures = perhaps_mirrored(rng, batch)
        with_tucker = rng.random() < self.tucker_share
        return Exercise(pictures, (with_tucker,), needs_cpu=with_tucker)

    def loss(self, tensors: Batch, *settings: Any) -> Tensor:
        (hazy, clean), (with_tucker,) = tensors, settings
        guide = shrink(hazy, guide_of(hazy))
        with self.autocast():
            branches = self.model.forward(guide)
        # The loss is taken above the guide's size, through the correction that ships.
        # Otherwise K would learn to paint single pixels, which goes wrong at 4K.
        result = branches.correction.apply(hazy)
        loss = charbonnier(result, clean)
        loss = loss + blemishes(result, clean, branches.attention, self.tint_weight)
        # Where K is unsure, Charbonnier alone prefers a blur.
        loss = loss + 0.3 * ssim_loss(result[:, 1:2], clean[:, 1:2])
        # Users' own targets are as dark as they want them.
        if not (self.library.fine_tuning and self.library.sets("haze")):
            loss = loss + 4 * gloom(result, hazy, self.shadow)
        loss = loss + 20 * halos(result, clean, hazy)
        if with_tucker:
            change = branches.restored_base[-1] - branches.base[-1]
            attention = shrink(branches.attention[-1].log(), size_of(change))
            loss = loss + 0.5 * tucker_penalty(torch.cat([change, attention / 4]))
        return loss

    def scores(self, model: PyramidNet) -> dict[str, float]:
        def dehaze(batch: Tensor, _task: str) -> Tensor:
            guide = shrink(batch, guide_size(*size_of(batch)))
            return model.forward(guide).correction.apply(batch)

        return held_out_scores(dehaze, self.library, ["haze", "clean"], self.device)


class FootageCourse(PyramidCourse):
    """Calms a trained network for video, whose faint tints are the codec's."""

    # A dashboard or a dark forest is no reason to leave the fog above it.
    shadow = 0.25
    tint_weight = 3

    @staticmethod
    def batch(library: Library, rng: Random, count: int) -> Batch:
        pairs = []
        sides = (
            as_floats(each.numpy()) for each in PyramidCourse.batch(library, rng, count)
        )
        for hazy, clean in zip(*sides, strict=True):
            if rng.random() < 0.2:  # A dashboard.
                top = int(len(hazy) * rng.uniform(0.45, 0.8))
                hazy[top:] = clean[top:] = clean[top:] ** 2 * rng.uniform(0.2, 0.6)
            pairs.append((streamed(rng, hazy) if rng.random() < 0.4 else hazy, clean))
        return [packed(side) for side in zip(*pairs, strict=True)]
