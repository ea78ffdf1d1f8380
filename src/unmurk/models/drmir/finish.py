"""The last step's work at full size. At half size the prior misses the finest grain."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from unmurk.correction.resample import blur, size_of
from unmurk.models.blocks import Block, planar, zeroed

_HINTS = 6


def without_grain(clean: Tensor, transmission: Tensor, amounts: Tensor) -> Tensor:
    """Smooth by learnt `amounts`, more where T has amplified more noise."""
    slopes, levels = amounts[:, None, :, None, None]
    shares = torch.sigmoid(levels - slopes * transmission[:, 1:2].detach().log())
    grain = clean - blur(clean)
    grey = grain.mean(1, keepdim=True)
    return clean - shares[:, :1] * grey - shares[:, 1:] * (grain - grey)


class Finisher(nn.Module):
    """A slim network that tells grain from texture, pixel by pixel."""

    def __init__(self, width: int, prior_width: int, prior_stride: int) -> None:
        super().__init__()
        self.stride = prior_stride
        self.hints = nn.Conv2d(prior_width, _HINTS * prior_stride**2, 1)
        self.block = Block(10 + _HINTS, width, depth=2, groups=0)
        self.head = zeroed(nn.Conv2d(width, 3, 3, padding=1))

    def forward(
        self, clean: Tensor, first: Tensor, transmission: Tensor, features: Tensor
    ) -> Tensor:
        """`first` is B before any step, and `features` are the prior's last."""
        height, width = size_of(clean)
        hints = functional.pixel_shuffle(self.hints(features), self.stride)
        seen = [
            2 * clean.clamp(-0.5, 2) - 1,
            16 * (clean - blur(clean.detach())),
            8 * (first - clean),
            transmission[:, 1:2].detach().log(),
            hints[:, :, :height, :width],
        ]
        batch = torch.cat([each.to(hints.dtype) for each in seen], dim=1)
        found = self.block(batch.contiguous(memory_format=torch.channels_last))
        return clean.add(planar(self.head(found)), alpha=0.05)
