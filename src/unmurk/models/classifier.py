"""The degradation classifier: ResNet-18's first three stages, and a small head."""

from dataclasses import dataclass
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional

from unmurk.models.weights import Model
from unmurk.tasks import CONDITIONS

# Pictures are judged at this size, at which rain still shows.
CLASSIFIER_PIXELS = 448 * 336

_LEVELS = 12


@dataclass(frozen=True)
class ClassifierConfig:
    widths: tuple[int, ...] = (64, 128, 256)
    hidden: int = 128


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


class Classifier(Model):
    """Scores each of `CONDITIONS`.

    Weather shows in the statistics of a picture's textures and tones, not in its
    objects, so the head reads those from every stage.
    """

    name = "classifier"
    config_type = ClassifierConfig

    def __init__(self, config: ClassifierConfig) -> None:
        super().__init__(config)
        widths = [config.widths[0], *config.widths]
        self.stem = nn.Conv2d(3, widths[0], 7, 2, 3)
        self.stages = nn.ModuleList(
            nn.Sequential(ResidualBlock(before, width), ResidualBlock(width, width))
            for before, width in pairwise(widths)
        )
        self.head = nn.Sequential(
            nn.Linear(2 * sum(widths) + 4 * _LEVELS, config.hidden),
            nn.ReLU(),
            nn.Linear(config.hidden, len(CONDITIONS)),
        )

    def describe(self, picture: Tensor) -> Tensor:
        """Return the statistics of (N, 3, H, W) pictures that the head reads."""
        mean = picture.new_tensor([0.485, 0.456, 0.406]).view(1, 3, 1, 1)
        spread = picture.new_tensor([0.229, 0.224, 0.225]).view(1, 3, 1, 1)
        batch = ((picture - mean) / spread).contiguous(
            memory_format=torch.channels_last
        )
        features = functional.max_pool2d(self.stem(batch).relu_(), 3, 2, 1)
        statistics = [_moments(features)]
        for stage in self.stages:
            features = stage(features)
            statistics.append(_moments(features))
        return torch.cat([*statistics, _tones(picture)], dim=1)

    def forward(self, picture: Tensor) -> Tensor:
        scores: Tensor = self.head(self.describe(picture))
        return scores


def _moments(features: Tensor) -> Tensor:
    features = features.float()
    mean = features.mean((2, 3))
    spread = (features.square().mean((2, 3)) - mean.square()).clamp_min(0).sqrt()
    return 0.5 * (torch.cat([mean, spread], dim=1) + 0.02).log() + 0.5


def _tones(picture: Tensor) -> Tensor:
    """Return quantiles of the extreme channels, everywhere and below the sky."""
    sparse = picture[:, :, ::4, ::4].float()
    levels = torch.linspace(0.01, 0.99, _LEVELS, device=picture.device)
    quantiles = [
        extreme.flatten(1).quantile(levels, dim=1).T
        for part in (sparse, sparse[:, :, sparse.shape[2] // 3 :])
        for extreme in (part.amin(1), part.amax(1))
    ]
    return 8 * torch.cat(quantiles, dim=1).sqrt() - 4
