"""The pyramid dehazer.

Xiao et al., "Single UHD Image Dehazing via Interpretable Pyramid Network".
"""

from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor

from unmurk.correction.field import Correction
from unmurk.correction.resample import halved, resize, size_of
from unmurk.models.blocks import UNet
from unmurk.models.laplacian import reduce
from unmurk.models.scattering import ScatteringNet
from unmurk.models.weights import Model


@dataclass(frozen=True)
class PyramidConfig:
    base_widths: tuple[int, ...] = (16, 32, 64, 128)
    attention_widths: tuple[int, ...] = (16, 16)


class Branches(NamedTuple):
    """What the two U-Nets give, and the correction that it amounts to."""

    base: Tensor
    restored_base: Tensor
    attention: Tensor
    correction: Correction


class PyramidNet(Model):
    """Restores the pyramid's base and scales every detail band by one tensor K.

    The bands sum to `x - up(base)`, so the reconstruction is
    `up(restored_base) + up(K) * (x - up(base))`. That is a `Correction`, and no level
    above the guide ever has to exist.
    """

    name = "pyramid"
    config_type = PyramidConfig

    def __init__(self, config: PyramidConfig) -> None:
        super().__init__(config)
        self.base_net = ScatteringNet(config.base_widths)
        self.attention_net = UNet(3, 2, config.attention_widths, stride=4, depth=1)

    def forward(self, guide: Tensor) -> Branches:
        """Run on (N, 3, h, w) RGB from 0 to 1, one level above the base."""
        size = size_of(guide)
        base = reduce(guide, halved(size))
        transmission, veil = self.base_net(base)
        restored_base = (base - veil) / transmission
        log_gain = -transmission.mean(1, keepdim=True).log()

        before, after = resize(base, size), resize(restored_base, size)
        # K is shared by the channels, so their mean is all that its U-Net needs.
        grey, grey_before, grey_after = (
            picture.mean(1, keepdim=True) for picture in (guide, before, after)
        )
        band = torch.sigmoid(32 * (grey - grey_before)) - 0.5
        seen = torch.cat([4 * band, 4 * grey_before - 2, 4 * grey_after - 2], dim=1)
        level, slope = resize(self.attention_net(seen), size).chunk(2, dim=1)
        # K scales the base's own gain, so detail too fine for the guide to show is
        # never wiped out, and a picture that needs nothing is left alone.
        share = 2 * torch.sigmoid(torch.addcmul(level, slope, band))
        attention = torch.exp(resize(log_gain, size) * share)
        correction = Correction.through(before, after, attention)
        return Branches(base, restored_base, attention, correction)
