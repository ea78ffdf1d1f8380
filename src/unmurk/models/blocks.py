"""The U-Net that every model is built from."""

from collections.abc import Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn

from unmurk.correction.resample import resize, size_of


class Block(nn.Module):
    """3x3 convolutions with ReLU; all but the first are residual."""

    def __init__(
        self, inputs: int, width: int, depth: int, groups: int, stride: int = 1
    ) -> None:
        super().__init__()
        reach = max(1, stride - 1)
        first = nn.Conv2d(inputs, width, 2 * reach + 1, stride, reach)
        rest = [nn.Conv2d(width, width, 3, padding=1) for _ in range(depth - 1)]
        self.convs = nn.ModuleList([first, *rest])
        self.norms = nn.ModuleList(
            nn.GroupNorm(groups, width) if groups else nn.Identity()
            for _ in range(depth)
        )

    def forward(self, features: Tensor) -> Tensor:
        for index, (conv, norm) in enumerate(zip(self.convs, self.norms, strict=True)):
            change = norm(conv(features)).relu_()
            features = features + change if index else change
        return features


class Context(nn.Module):
    """Lets the whole picture, and an optional hint vector, steer every position."""

    def __init__(self, width: int, hints: int) -> None:
        super().__init__()
        self.summarise = nn.Linear(width, width)
        self.hint = nn.Linear(hints, width) if hints else None
        self.steer = nn.Linear(width, 2 * width)

    def forward(self, features: Tensor, hint: Tensor | None) -> Tensor:
        summary = self.summarise(features.mean((2, 3)))
        if self.hint is not None:
            summary = summary + self.hint(hint)
        scale, shift = self.steer(summary.relu())[:, :, None, None].chunk(2, dim=1)
        return torch.addcmul(shift, features, 1 + scale.tanh())


class UNet(nn.Module):
    """A U-Net for any size from 1x1 up, whose output starts at zero.

    Parameters
    ----------
    widths
        Channels at each level. Each level halves the size.
    stride
        The first level, and so the output, is this many times smaller than the input.
    depth, decoder_depth
        Convolutions per block on the way down and on the way up.
    groups
        GroupNorm's groups. With 0 there is no norm, so tiles can be run apart.
    hints
        Length of the hint vector of a global `Context` block. None leaves it out.
    """

    def __init__(
        self,
        inputs: int,
        outputs: int,
        widths: Sequence[int],
        *,
        stride: int = 1,
        depth: int = 2,
        decoder_depth: int = 1,
        groups: int = 0,
        hints: int | None = None,
    ) -> None:
        super().__init__()
        self.encoder = nn.ModuleList(
            Block(before, width, depth, groups, 2 if level else stride)
            for level, (before, width) in enumerate(pairwise([inputs, *widths]))
        )
        self.context = None if hints is None else Context(widths[-1], hints)
        rising = list(pairwise(reversed(widths)))
        self.narrow = nn.ModuleList(nn.Conv2d(wide, slim, 1) for wide, slim in rising)
        self.decoder = nn.ModuleList(
            Block(slim, slim, decoder_depth, groups) for _, slim in rising
        )
        self.head = zeroed(nn.Conv2d(widths[0], outputs, 1))

    def features(
        self, batch: Tensor, hint: Tensor | None = None, added: Sequence[Tensor] = ()
    ) -> Tensor:
        """Return the last features. `added` go into the first levels, one into each."""
        features = batch.contiguous(memory_format=torch.channels_last)
        skips: list[Tensor] = []
        for level, block in enumerate(self.encoder):
            features = block(features)
            if level < len(added):
                features = features + added[level]
            skips.append(features)
        features = skips.pop()
        if self.context is not None:
            features = self.context(features, hint)
        for narrow, block in zip(self.narrow, self.decoder, strict=True):
            skip = skips.pop()
            features = block(skip + resize(narrow(features), size_of(skip)))
        return features

    def forward(
        self, batch: Tensor, hint: Tensor | None = None, added: Sequence[Tensor] = ()
    ) -> Tensor:
        return planar(self.head(self.features(batch, hint, added)))


def planar(features: Tensor) -> Tensor:
    """Leave the convolutions' layout and precision for the one pictures use."""
    return features.contiguous().float()


def zeroed(conv: nn.Conv2d) -> nn.Conv2d:
    """Zero a last layer, so that its network starts by changing nothing."""
    for parameter in conv.parameters():
        nn.init.zeros_(parameter)
    return conv
