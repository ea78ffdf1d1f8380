"""The correction `out = up(gain) * picture + up(offset)`, in readable torch form."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from unmurk.correction.resample import resize, size_of


@dataclass(frozen=True)
class Correction:
    """Two small fields that correct a picture of any size.

    `gain` is (N, 1, h, w) and `offset` is (N, 3, h, w), for RGB from 0 to 1. The
    channels share the gain, so it commutes with any colour matrix and applies to Y, U
    and V as they are. Colour changes are the offset's job.
    """

    gain: Tensor
    offset: Tensor

    @classmethod
    def through(cls, before: Tensor, after: Tensor, gain: Tensor) -> Correction:
        """Return the correction that maps `before` to `after` with this gain."""
        return cls(gain, after - gain * before)

    def apply(self, batch: Tensor) -> Tensor:
        """Correct (N, C, H, W) pictures. The result is not clipped."""
        size = size_of(batch)
        return torch.addcmul(resize(self.offset, size), resize(self.gain, size), batch)

    def scaled(self, strength: float) -> Correction:
        """Return `strength` times the change: 0 does nothing, 1 is this correction."""
        if strength == 1:
            return self
        return Correction(1 + strength * (self.gain - 1), strength * self.offset)

    def recoded(self, matrix: np.ndarray, black: np.ndarray) -> Correction:
        """Return the same correction for values coded as `matrix @ rgb + black`."""
        offset = mix_channels(matrix, self.offset)
        pivot = offset.new_tensor(black).view(1, -1, 1, 1)
        return Correction(self.gain, torch.addcmul(offset, 1 - self.gain, pivot))


def tint_allowed(guide: Tensor) -> float:
    """Return 0 for a grey picture, such as an infrared camera's, and 1 for colour."""
    sparse = guide[0, :, ::8, ::8].numpy(force=True)
    return min(1.0, 255 * float(np.ptp(sparse, axis=0).mean()))


def limit_tint(change: Tensor, allowed: float) -> Tensor:
    """Scale the colour of a change to (N, 3, H, W) pictures, but not its brightness."""
    return (
        change if allowed == 1 else change.mean(1, keepdim=True).lerp(change, allowed)
    )


def mix_channels(matrix: np.ndarray, batch: Tensor) -> Tensor:
    """Multiply every pixel of (N, C, H, W) by a colour matrix."""
    mixed = batch.new_tensor(matrix) @ batch.flatten(2)
    return mixed.view(len(batch), -1, *size_of(batch))
