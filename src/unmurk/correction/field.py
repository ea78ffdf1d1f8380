"""The correction `out = up(gain) * picture + up(offset)`, in readable torch form."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cache

import numpy as np
import torch
from numpy.typing import ArrayLike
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
        pivot = constant(black, offset).view(1, -1, 1, 1)
        return Correction(self.gain, torch.addcmul(offset, 1 - self.gain, pivot))


def tint_allowed(guide: Tensor) -> Tensor:
    """Return 0 for a grey picture, such as an infrared camera's, and 1 for colour."""
    lowest, highest = guide[0, :, ::8, ::8].aminmax(dim=0)
    return (highest - lowest).mean().mul(255).clamp(max=1)


def limit_tint(change: Tensor, allowed: Tensor) -> Tensor:
    """Scale the colour of a change to (N, 3, H, W) pictures, but not its brightness."""
    # Asking a GPU would take longer than the work that it might save.
    if allowed.is_cpu and allowed.item() == 1:
        return change
    return change.mean(1, keepdim=True).lerp(change, allowed)


def mix_channels(matrix: np.ndarray, batch: Tensor) -> Tensor:
    """Multiply every pixel of (N, C, H, W) by a colour matrix."""
    mixed = constant(matrix, batch) @ batch.flatten(2)
    return mixed.view(len(batch), -1, *size_of(batch))


def constant(values: ArrayLike, like: Tensor) -> Tensor:
    """Return a few numbers as a read-only tensor with another's dtype and device."""
    if like.is_cpu:
        return like.new_tensor(values)
    array = np.asarray(values, np.float64)
    return _resident(array.tobytes(), array.shape, like.dtype, like.device)


# Never evicted: a CUDA graph can hold no copy from the host, only the address.
@cache
@torch.inference_mode(False)
def _resident(
    values: bytes, shape: tuple[int, ...], dtype: torch.dtype, device: torch.device
) -> Tensor:
    return torch.tensor(np.frombuffer(values).reshape(shape), dtype=dtype).to(device)
