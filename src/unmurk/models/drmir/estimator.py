"""The first estimate of T and D, which is trained by itself and then frozen."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn import functional

from unmurk.correction.resample import blur, halved, size_of
from unmurk.models.blocks import UNet
from unmurk.models.drmir.reference import SIGNATURE_LENGTH
from unmurk.models.laplacian import reduce
from unmurk.models.resnet import HasResNet
from unmurk.models.scattering import FIELDS, ScatteringNet
from unmurk.models.weights import Model


@dataclass(frozen=True)
class EstimatorConfig:
    widths: tuple[int, ...] = (16, 32, 64, 128)
    # Whether it sees the pyramid's base, as the dehazer does, or the picture as given.
    reduced: bool = True
    groups: int = 0
    # Those of the U-Net that sees fine texture, if they are not `widths`.
    fine_widths: tuple[int, ...] = ()
    # Those of a ResNet whose features that U-Net also gets, if any.
    resnet_widths: tuple[int, ...] = ()


class Estimator(Model, HasResNet):
    """Gives T and D (equation 29) for a whole picture at a small size."""

    name = "estimator"
    config_type = EstimatorConfig

    def __init__(self, config: EstimatorConfig) -> None:
        super().__init__(config)
        self.net = ScatteringNet(
            config.widths,
            stride=2 if config.reduced else 1,
            groups=config.groups,
            hints=SIGNATURE_LENGTH,
        )
        if config.reduced:
            # The base is too coarse to show streaks, grain or fine texture.
            widths = config.fine_widths or config.widths
            self.fine_net = UNet(8, FIELDS, widths, stride=4, hints=SIGNATURE_LENGTH)
            if config.resnet_widths:
                self.add_resnet(config.resnet_widths)
                self.adapters = nn.ModuleList(
                    nn.Conv2d(*sides, 1)
                    for sides in zip(config.resnet_widths, widths, strict=False)
                )

    def forward(self, guide: Tensor, signature: Tensor) -> tuple[Tensor, Tensor]:
        if not self.config.reduced:
            return self.net.forward(guide, signature)
        grey = guide.mean(1, keepdim=True)
        brightness = grey.mean((2, 3), keepdim=True) + 0.01
        relative = guide / brightness
        texture = functional.softsign(20 * (relative - blur(relative)))
        seen = [
            relative.clamp(max=4) - 1,
            2 * texture,
            4 * grey - 2,
            (grey + 0.01).log() + 1,
        ]
        fine = self.fine_net(torch.cat(seen, dim=1), signature, self._content(guide))
        return self.net.forward(reduce(guide, halved(size_of(guide))), signature, fine)

    def _content(self, guide: Tensor) -> list[Tensor]:
        """Say what is in the picture. A grey wall and thick smoke look much alike."""
        if not self.config.resnet_widths:
            return []
        # Stretched, since the ResNet has seen few dark or faded pictures.
        spread, mean = torch.std_mean(guide, (1, 2, 3), correction=0, keepdim=True)
        _, *stages = self.resnet_features((guide - mean) / (spread + 0.005))
        return [
            adapter(features.log1p())
            for adapter, features in zip(self.adapters, stages, strict=True)
        ]
