"""The first estimate of T and D, which is trained by itself and then frozen."""

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional

from unmurk.correction.resample import blur, halved, size_of
from unmurk.models.blocks import UNet
from unmurk.models.drmir.reference import SIGNATURE_LENGTH
from unmurk.models.laplacian import reduce
from unmurk.models.scattering import FIELDS, ScatteringNet
from unmurk.models.weights import Model


@dataclass(frozen=True)
class EstimatorConfig:
    widths: tuple[int, ...] = (16, 32, 64, 128)
    # Whether it sees the pyramid's base, as the dehazer does, or the picture as given.
    reduced: bool = True
    groups: int = 0


class Estimator(Model):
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
            self.fine_net = UNet(
                8, FIELDS, config.widths, stride=4, hints=SIGNATURE_LENGTH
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
        fine = self.fine_net(torch.cat(seen, dim=1), signature)
        return self.net.forward(reduce(guide, halved(size_of(guide))), signature, fine)
