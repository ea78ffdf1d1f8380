"""Showing HLG and PQ video to networks that know only ordinary pictures.

The transfer curves and the 203 cd/m2 reference white are ITU-R BT.2100's and BT.2408's.
"""

from functools import cache

import numpy as np
import torch
from torch import Tensor

from unmurk.correction.field import Correction, constant, mix_channels

_BT2020_TO_BT709 = np.array(
    [[1.6605, -0.5876, -0.0728], [-0.1246, 1.1329, -0.0083], [-0.0182, -0.1006, 1.1187]]
)
_CODES = np.linspace(0, 1, 1024)
_KNEE = 0.5


def to_display(coded: Tensor, transfer: str) -> Tensor:
    """Tone-map (N, 3, h, w) HDR code values to BT.709 colours with gamma 2.2."""
    if transfer == "sdr":
        return coded
    light = mix_channels(_BT2020_TO_BT709, _look_up(coded, _CODES, _light(transfer)))
    light = light.clamp_min(0)
    excess = (light - _KNEE).clamp_min(0)
    rolled_off = light - excess + (1 - _KNEE) * excess / (excess + 1 - _KNEE)
    return rolled_off ** (1 / 2.2)


def from_display(shown: Tensor, transfer: str) -> Tensor:
    """Undo `to_display`."""
    rolled_off = shown.clamp(0, 0.997) ** 2.2
    excess = (rolled_off - _KNEE).clamp_min(0)
    light = rolled_off - excess + (1 - _KNEE) * excess / (1 - _KNEE - excess)
    light = mix_channels(np.linalg.inv(_BT2020_TO_BT709), light)
    return _look_up(light, _light(transfer), _CODES)


def carry_change(coded: Tensor, before: Tensor, after: Tensor, transfer: str) -> Tensor:
    """Change code values as their tone-mapped picture went from `before` to `after`."""
    if transfer == "sdr":
        return coded + (after - before)
    # Near white the tone map is almost flat, and undoing it would turn a slight change
    # into a large one. Lamps and the sun keep their brightness.
    trust = ((0.99 - before.amax(1, keepdim=True)) / 0.1).clamp(0, 1)
    after = after.minimum(before.clamp_min(0.96))
    change = from_display(after, transfer) - from_display(before, transfer)
    return coded + trust * change


def in_hdr(
    correction: Correction, coded: Tensor, shown: Tensor, transfer: str
) -> Correction:
    """Turn a correction of the tone-mapped guide into one of its code values."""
    after = correction.apply(shown)
    result = carry_change(coded, shown, after, transfer)

    def slope(picture: Tensor) -> Tensor:
        grey = picture.mean(1, keepdim=True).clamp(0.15, 0.7).expand_as(picture)
        rise = from_display(grey + 0.1, transfer) - from_display(grey - 0.1, transfer)
        return rise[:, 1:2]

    return Correction.through(
        coded, result, correction.gain * slope(after) / slope(shown)
    )


@cache
def _light(transfer: str) -> np.ndarray:
    """Return the light of each of `_CODES`, with reference white at 1."""
    if transfer == "pq":
        power = _CODES ** (1 / 78.84375)
        ratio = np.maximum(power - 0.8359375, 0) / (18.8515625 - 18.6875 * power)
        nits = 10_000 * ratio ** (1 / 0.1593017578125)
    else:
        upper = (np.exp((_CODES - 0.55991073) / 0.17883277) + 0.28466892) / 12
        nits = 1000 * np.where(_CODES <= 0.5, _CODES**2 / 3, upper) ** 1.2
    return np.asarray(nits / 203)


def _look_up(values: Tensor, inputs: np.ndarray, outputs: np.ndarray) -> Tensor:
    if not values.is_cpu:
        return interpolate(values, constant(inputs, values), constant(outputs, values))
    found = np.interp(values.numpy(force=True), inputs, outputs)
    return torch.from_numpy(found).to(values)


def interpolate(values: Tensor, inputs: Tensor, outputs: Tensor) -> Tensor:
    """NumPy's `interp`, for values that should not leave their device."""
    above = torch.bucketize(values.contiguous(), inputs).clamp(1, len(inputs) - 1)
    below = above - 1
    start = inputs[below]
    share = ((values - start) / (inputs[above] - start)).clamp(0, 1)
    return torch.lerp(outputs[below], outputs[above], share)
