"""ResNet-18's first stages, which bring what ImageNet taught them about pictures."""

from collections.abc import Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional


class ResidualBlock(nn.Module):
    """ResNet's basic block, with its batch norms folded into the convolutions."""

    def __init__(self, inputs: int, width: int) -> None:
        super().__init__()
        stride = 1 if inputs == width else 2
        self.conv1 = nn.Conv2d(inputs, width, 3, stride, 1)
        self.conv2 = nn.Conv2d(width, width, 3, 1, 1)
        self.downsample = (
            nn.Conv2d(inputs, width, 1, 2) if stride == 2 else nn.Identity()
        )

    def forward(self, features: Tensor) -> Tensor:
        change = self.conv2(self.conv1(features).relu_())
        return torch.relu_(change + self.downsample(features))


class HasResNet(nn.Module):
    """A model with a ResNet in it, which is never trained here."""

    def add_resnet(self, widths: Sequence[int]) -> None:
        self.stem = nn.Conv2d(3, widths[0], 7, 2, 3).requires_grad_(False)
        self.stages = nn.ModuleList(
            nn.Sequential(ResidualBlock(before, width), ResidualBlock(width, width))
            for before, width in pairwise([widths[0], *widths])
        ).requires_grad_(False)

    @torch.no_grad()
    def resnet_features(self, standardised: Tensor) -> list[Tensor]:
        """Return the stem's features, at 1/4 size, then each stage's."""
        batch = standardised.contiguous(memory_format=torch.channels_last)
        features = [functional.max_pool2d(self.stem(batch).relu_(), 3, 2, 1)]
        for stage in self.stages:
            features.append(stage(features[-1]))
        return features
