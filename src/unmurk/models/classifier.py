"""The degradation classifier: ResNet-18's first three stages, and a small head."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn

from unmurk.models.resnet import HasResNet
from unmurk.models.weights import Model
from unmurk.tasks import CONDITIONS

# Pictures are judged at this size, at which rain still shows.
CLASSIFIER_PIXELS = 448 * 336

_LEVELS = 12
_IMAGENET_MEAN, _IMAGENET_SPREAD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)


@dataclass(frozen=True)
class ClassifierConfig:
    widths: tuple[int, ...] = (64, 128, 256)
    hidden: int = 128


class Classifier(Model, HasResNet):
    """Scores each of `CONDITIONS`.

    Weather shows in the statistics of a picture's textures and tones, not in its
    objects, so the head reads those from every stage.
    """

    name = "classifier"
    config_type = ClassifierConfig

    def __init__(self, config: ClassifierConfig) -> None:
        super().__init__(config)
        self.add_resnet(config.widths)
        channels = config.widths[0] + sum(config.widths)
        self.head = nn.Sequential(
            nn.Linear(2 * channels + 4 * _LEVELS, config.hidden),
            nn.ReLU(),
            nn.Linear(config.hidden, len(CONDITIONS)),
        )

    def describe(self, picture: Tensor) -> Tensor:
        """Return the statistics of (N, 3, H, W) pictures that the head reads."""
        imagenet = zip(picture.unbind(1), _IMAGENET_MEAN, _IMAGENET_SPREAD, strict=True)
        planes = [(plane - mean) / spread for plane, mean, spread in imagenet]
        statistics = map(_moments, self.resnet_features(torch.stack(planes, dim=1)))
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

    def levels(values: Tensor) -> Tensor:
        # torch.quantile would wait for a GPU.
        ranked = values.flatten(1).sort().values
        shares = torch.linspace(0.01, 0.99, _LEVELS, device=values.device)
        return ranked[:, (shares * (ranked.shape[1] - 1)).round().long()]

    sparse = picture[:, :, ::4, ::4].float()
    quantiles = [
        levels(extreme)
        for part in (sparse, sparse[:, :, sparse.shape[2] // 3 :])
        for extreme in (part.amin(1), part.amax(1))
    ]
    return 8 * torch.cat(quantiles, dim=1).sqrt() - 4
