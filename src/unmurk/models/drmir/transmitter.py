"""The Degradation Prior Transmitter, and the CNRC block."""

from collections.abc import Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional

from unmurk.correction.resample import resize, size_of
from unmurk.models.blocks import Block, planar, zeroed

_HEADS = 4


class CNRC(nn.Module):
    """Convolution, norm, ReLU, convolution.

    With no `groups` the norm is over each pixel's channels, so tiles can be run apart.
    """

    def __init__(self, inputs: int, width: int, outputs: int, groups: int) -> None:
        super().__init__()
        self.first = nn.Conv2d(inputs, width, 3, padding=1)
        self.norm = nn.GroupNorm(groups, width) if groups else _PixelNorm(width)
        self.last = nn.Conv2d(width, outputs, 3, padding=1)

    def forward(self, batch: Tensor) -> Tensor:
        features = self.first(batch.contiguous(memory_format=torch.channels_last))
        result: Tensor = self.last(self.norm(features).relu())
        return result


class _PixelNorm(nn.LayerNorm):
    def forward(self, input: Tensor) -> Tensor:
        return super().forward(input.permute(0, 2, 3, 1)).permute(0, 3, 1, 2)


class Transmitter(nn.Module):
    """Carries what the reference's T and D have in general over to the picture's own.

    Each of `widths` is a halving of the reference. Queries come from the picture at
    1 / `query_stride` of the size that it is given at.
    """

    def __init__(self, widths: Sequence[int], query_stride: int, groups: int) -> None:
        super().__init__()
        slim, wide = widths[0], widths[-1]
        self.query_stride = query_stride
        self.encoder = nn.Sequential(
            *(Block(a, b, 1, groups, stride=2) for a, b in pairwise([6, *widths]))
        )
        self.picture_features = CNRC(3, slim, slim, groups)
        self.query = nn.Conv2d(slim, wide, 1)
        self.attention = nn.MultiheadAttention(wide, _HEADS, batch_first=True)
        self.decoder = Block(wide, slim, 1, groups)
        self.merge = CNRC(2 * slim + 6, slim, 6, groups)
        zeroed(self.merge.last)

    def encode(self, reference_matrices: Tensor) -> Tensor:
        """Return the reference's tokens, (N, L, C): the keys and values."""
        batch = reference_matrices.contiguous(memory_format=torch.channels_last)
        return _tokens(self.encoder(batch))

    def forward(self, tokens: Tensor, picture: Tensor, matrices: Tensor) -> Tensor:
        """Return the change to the picture's [T, D]."""
        features = self.picture_features(picture)
        pooled = functional.avg_pool2d(features, self.query_stride, ceil_mode=True)
        queries = self.query(pooled)
        heard, _ = self.attention(_tokens(queries), tokens, tokens, need_weights=False)
        decoded = self.decoder(heard.transpose(1, 2).unflatten(2, size_of(queries)))
        seen = [
            resize(decoded, size_of(picture)),
            features,
            matrices.to(features.dtype),
        ]
        return planar(self.merge(torch.cat(seen, dim=1)))


def _tokens(features: Tensor) -> Tensor:
    return features.flatten(2).transpose(1, 2)
