"""A reference pair, made ready for the network."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from unmurk.correction.resample import blur, shrink

SIGNATURE_LENGTH = 5
# Reference pairs are read at up to this size, at which rain still shows as streaks.
REFERENCE_PIXELS = 512 * 384


class Reference(NamedTuple):
    """Degraded and clean pictures of one scene, at the size of the T, D branch."""

    degraded: Tensor
    clean: Tensor
    signature: Tensor

    @classmethod
    def of(cls, degraded: Tensor, clean: Tensor, side: int) -> "Reference":
        """Prepare (N, 3, H, W) pictures of any size."""
        return cls(
            shrink(degraded, (side, side)),
            shrink(clean, (side, side)),
            _signature(degraded, clean),
        )

    @classmethod
    def joined(cls, references: Sequence["Reference"]) -> "Reference":
        return cls(*(torch.cat(parts) for parts in zip(*references, strict=True)))

    def blank(self) -> "Reference":
        """Return a reference that tells nothing: the clean picture, twice."""
        return Reference(self.clean, self.clean, torch.zeros_like(self.signature))


def _signature(degraded: Tensor, clean: Tensor) -> Tensor:
    """Sum up what was done to a picture: dimming, fading, veil, grain and streaks.

    All are zero for a pair of equal pictures.
    """

    def mean(values: Tensor) -> Tensor:
        return values.mean((2, 3), keepdim=True)

    def log_ratio(after: Tensor, before: Tensor) -> Tensor:
        return ((after + 0.01) / (before + 0.01)).log()

    after, before = degraded.mean(1, keepdim=True), clean.mean(1, keepdim=True)
    dimming = log_ratio(mean(after), mean(before))
    fading = log_ratio(*(mean((grey - mean(grey)).abs()) for grey in (after, before)))
    veil = mean(after) - fading.exp() * mean(before)
    fine_after, fine_before = after - blur(after), before - blur(before)
    kept = (mean(fine_after * fine_before) + 1e-7) / (mean(fine_before**2) + 1e-7)
    added = fine_after - kept * fine_before
    grain = mean(added.abs())
    streaks = mean((added - added.roll(1, 3)).abs() - (added - added.roll(1, 2)).abs())
    parts = [dimming, fading, 4 * veil, 100 * grain, 400 * streaks]
    return 2 * torch.tanh(torch.cat(parts, dim=1).flatten(1))
