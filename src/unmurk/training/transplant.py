"""Lifting the weather off a real pair and putting it on another picture.

There are few real pairs, and a long run would learn their scenes by heart.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np

from unmurk.training.camera import as_bytes, as_floats
from unmurk.training.scenes import Bytes, Picture, Random, resized, spread_over
from unmurk.training.views import Framing

_TONES = 16
_FIELD_STEP = 4


@dataclass
class RealPair:
    """A degraded picture and its clean counterpart."""

    degraded: Bytes
    clean: Bytes

    @property
    def pixels(self) -> tuple[Bytes, Bytes]:
        return self.degraded, self.clean

    def with_its_haze(self, rng: Random, framing: Framing, scene: Picture) -> Picture:
        window = framing.window(rng, self.clean.shape)
        fields = window.of(self._haze)
        transmission = spread_over(scene, fields[..., 3])
        return np.asarray(
            transmission * scene + resized(fields[..., :3], *framing.size)
        )

    def with_its_rain(self, rng: Random, framing: Framing, scene: Picture) -> Picture:
        # Rain is grey. What is coloured here is left over from the pair's own scene.
        grain = cv2.transform(self._grain(rng, framing), np.full((3, 3), 1 / 3))
        return self._imprinted(scene, grain)

    def with_its_dark(self, rng: Random, framing: Framing, scene: Picture) -> Picture:
        # Noise is fine. What is broad here is a change of the scene's lighting.
        grain = self._grain(rng, framing)
        return self._imprinted(scene, grain - cv2.blur(grain, (7, 7)))

    @cached_property
    def _haze(self) -> Picture:
        """Small fields of four channels: the veil, then the transmission."""

        def mean(values: Picture) -> Picture:
            return cv2.GaussianBlur(values, (0, 0), 3.5)

        size = [max(1, side // _FIELD_STEP) for side in self.clean.shape[1::-1]]
        hazy, clean = (
            cv2.resize(as_floats(each), size, interpolation=cv2.INTER_AREA)
            for each in self.pixels
        )
        seen, there = (each - cv2.blur(each, (5, 5)) for each in (hazy, clean))
        shared, power = (seen * there).mean(2), (there * there).mean(2)
        usual = shared.mean() / (power.mean() + 1e-6)
        transmission = np.clip(
            (mean(shared) + 1e-4 * usual) / (mean(power) + 1e-4), 0, 1
        )
        veil = mean(hazy - transmission[..., None] * clean)
        return np.dstack([veil, transmission]).astype(np.float32)

    @cached_property
    def _curves(self) -> tuple[Picture, Picture]:
        """For each clean level, the mean degraded level and the spread about it."""
        degraded, clean = (as_floats(each[::2, ::2]).ravel() for each in self.pixels)
        tones = (clean * (_TONES - 0.01)).astype(int)
        counts = np.bincount(tones, minlength=_TONES)
        seen = counts >= min(200, counts.max())

        def means(values: Picture) -> Picture:
            return np.bincount(tones, values, _TONES)[seen] / counts[seen]

        levels = np.linspace(0, 1, 256)
        slope = min(1, degraded.mean() / (clean.mean() + 1e-6))
        rest = np.interp(levels, means(clean), means(degraded - slope * clean))
        curve = slope * levels + rest
        errors = degraded - np.interp(clean, levels, curve)
        spread = np.interp(levels, means(clean), means(errors**2) ** 0.5) + 1e-3
        return curve.astype(np.float32), spread.astype(np.float32)

    @property
    def tone_curve(self) -> Picture:
        return self._curves[0]

    def _grain(self, rng: Random, framing: Framing) -> Picture:
        """Return a view of what the clean level does not explain, at unit spread."""
        degraded, clean = framing.of_pair(rng, self.pixels)
        usual, spread = (cv2.LUT(clean, curve) for curve in self._curves)
        return np.asarray((as_floats(degraded) - usual) / spread)

    def _imprinted(self, scene: Picture, grain: Picture) -> Picture:
        levels = as_bytes(scene)
        usual, spread = (cv2.LUT(levels, curve) for curve in self._curves)
        return np.asarray(usual + spread * grain)


def chances_by_rarity(pairs: Sequence[RealPair]) -> Picture:
    """Favour pairs whose weather changes the tones as few others do."""
    curves = np.stack([pair.tone_curve[::_TONES] for pair in pairs])
    distances = ((curves[:, None] - curves) ** 2).mean(2)
    rarity = np.exp(-distances / 0.03**2).sum(1, dtype=np.float64) ** -0.8
    return np.asarray(rarity / rarity.sum())
