"""The U-Net that explains a small picture as `O = T * B + D`."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional

from unmurk.correction.resample import halved, resize, size_of
from unmurk.models.blocks import UNet

FIELDS = 9
USUAL_AIRLIGHT = 0.75


class ScatteringNet(nn.Module):
    """Estimates T and D, both (N, 3, H, W), from a whole picture.

    The outputs are physical: a haze transmission, its airlight and an illumination.
    Sky has the airlight's colour, so it stays as it is whatever the transmission says
    there, and no halo forms along the skyline. T starts at 1 and D at 0.
    """

    def __init__(
        self,
        widths: Sequence[int],
        *,
        stride: int = 2,
        groups: int = 0,
        hints: int = 0,
    ) -> None:
        super().__init__()
        self.unet = UNet(8, FIELDS, widths, stride=stride, groups=groups, hints=hints)

    def forward(
        self, picture: Tensor, hint: Tensor | None = None, extra: Tensor | float = 0
    ) -> tuple[Tensor, Tensor]:
        """`extra` is another network's opinion, added to the U-Net's output."""
        size = size_of(picture)
        darkest = picture.amin(1, keepdim=True)
        exposure = picture.mean(1, keepdim=True).clamp_min(0).add(0.01).log()
        tones = torch.cat([picture, exposure], dim=1)
        smooth = resize(resize(tones, halved(size)), size)
        detail, edges = torch.split(tones - smooth, [3, 1], dim=1)
        # Thick fog leaves only faint texture, which must still be seen.
        texture = functional.softsign(40 * detail)
        seen = [4 * picture - 2, 4 * darkest - 2, 2 * texture, exposure + 1]
        fields = resize(self.unet(torch.cat(seen, dim=1), hint) + extra, size)

        haze, airlight, dimming, slopes = torch.split(fields, [1, 3, 3, 2], dim=1)
        # The slopes tie the smooth fields to edges that are finer than they are.
        haze_slope, dimming_slope = (slopes * edges).chunk(2, dim=1)
        transmission = _at_most_two(haze + haze_slope)
        illumination = _at_most_two(dimming + dimming_slope)
        veil = (USUAL_AIRLIGHT + 0.25 * airlight) * (1 - transmission)
        return transmission * illumination, veil


def _at_most_two(logits: Tensor) -> Tensor:
    # Twice a sigmoid, so that "no change" is a logit of 0 and not of infinity.
    return 2 * torch.sigmoid(-logits.clamp(max=6))
