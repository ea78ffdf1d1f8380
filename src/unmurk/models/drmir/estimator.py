"""The first estimate of T and D, which is trained by itself and then frozen."""

from dataclasses import dataclass

from torch import Tensor

from unmurk.correction.resample import halved, size_of
from unmurk.models.drmir.reference import SIGNATURE_LENGTH
from unmurk.models.laplacian import reduce
from unmurk.models.scattering import ScatteringNet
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

    def forward(self, guide: Tensor, signature: Tensor) -> tuple[Tensor, Tensor]:
        if self.config.reduced:
            guide = reduce(guide, halved(size_of(guide)))
        return self.net.forward(guide, signature)
