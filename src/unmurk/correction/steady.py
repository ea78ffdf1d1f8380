"""Steadying a correction over time."""

import math

import numpy as np
import torch
from torch import Tensor

from unmurk.correction.field import Correction
from unmurk.correction.motion import (
    Motion,
    Sketch,
    Tracker,
    as_sketch,
    sketch,
    sketch_field,
    spread,
)
from unmurk.correction.resample import resize, size_of

_MEMORY_SECONDS = 0.8
_REACH = 15


def effect_of(correction: Correction, guide: Tensor) -> Sketch:
    """Sketch what a correction does: the change in R, G and B, then the log gain."""
    return as_sketch(effect_field(correction, guide))


def effect_field(correction: Correction, guide: Tensor) -> Tensor:
    change = correction.apply(guide) - guide
    effect = sketch_field(torch.cat([change, correction.gain], dim=1))
    effect[:, 3].clamp_(min=1e-3).log_()
    return effect


def nudged(correction: Correction, guide: Tensor, nudge: Sketch | Tensor) -> Correction:
    """Return the correction with `nudge` added to its effect."""
    planes = torch.as_tensor(nudge).permute(2, 0, 1)[None]
    planes = planes.to(guide, copy=True, memory_format=torch.contiguous_format)
    planes[:, 3].expm1_()
    fields = resize(planes, size_of(guide))
    extra_gain = correction.gain * fields[:, 3:]
    offset = torch.addcmul(
        correction.offset + fields[:, :3], extra_gain, guide, value=-1
    )
    return Correction(correction.gain + extra_gain, offset)


class Steadier:
    """Holds a correction's broad effect on each part of the scene steady.

    Corrections are never averaged, which would leave ghosts of old edges. Each frame
    keeps its own, and gets a very smooth nudge towards what its content had before.
    """

    def __init__(self) -> None:
        self._held: Sketch | None = None
        self._seconds = 0.0

    def nudge(self, effect: Sketch, motion: Motion | None, seconds: float) -> Sketch:
        """Take the next frame's effect, and return what to add to it."""
        nudge = np.zeros_like(effect)
        if motion is not None and self._held is not None:
            elapsed = max(seconds - self._seconds, 1 / 240)
            drift = spread(motion.follow(self._held) - effect, motion.trust, _REACH)
            nudge = drift * np.float32(math.exp(-elapsed / _MEMORY_SECONDS))
        self._held, self._seconds = effect + nudge, seconds
        return nudge


class Steadiness:
    """What dehazing a video remembers from one frame to the next."""

    def __init__(self) -> None:
        self._tracker, self._steadier = Tracker(), Steadier()

    def nudge(self, guide: Tensor, correction: Correction, seconds: float) -> Sketch:
        return self.follow(sketch(guide), effect_of(correction, guide), seconds)

    def follow(self, picture: Sketch, effect: Sketch, seconds: float) -> Sketch:
        """As `nudge`, from sketches that are already made."""
        return self._steadier.nudge(effect, self._tracker.track(picture), seconds)
