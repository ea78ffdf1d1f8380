"""Carrying what DRM-IR did on a keyframe to the frames that follow it."""

from __future__ import annotations

from dataclasses import dataclass, replace

import cv2
import numpy as np
import torch
from torch import Tensor

from unmurk.correction.field import Correction
from unmurk.correction.motion import Motion, Sketch, sketch
from unmurk.correction.resample import blur, resize, size_of

_TONES = 24
# In sketch pixels. Anything finer would outline objects that may move away.
_SMOOTHING = 7


@dataclass(frozen=True)
class Steering:
    """How one restoration of a picture differs from a better one.

    The difference is four log ratios: R, G, B and local contrast. Most of it depends on
    a pixel's tone, and so follows the content wherever that goes. The smooth rest
    belongs to places in the scene, and is moved along with the camera.
    """

    by_tone: Sketch
    by_place: Sketch
    # Added to both sides of a ratio, so that noise near black doesn't decide it.
    floor: float

    @classmethod
    def fit(cls, plain: Tensor, better: Tensor, floor: float) -> Steering:
        """Compare two (1, 3, h, w) versions of a keyframe."""
        plain, better = plain.clamp(0, 1), better.clamp(0, 1)
        colour = ((better + floor) / (plain + floor)).log()
        before, after = plain.mean(1, keepdim=True), better.mean(1, keepdim=True)
        detail, new_detail = before - blur(blur(before)), after - blur(blur(after))
        # Where there is no detail to compare, contrast goes with any brightening.
        faint = (0.1 * floor) ** 2
        usual = colour.mean(1, keepdim=True).clamp_min(0).exp()
        contrast = blur(detail * new_detail + faint * usual) / blur(detail**2 + faint)
        ratios = torch.cat([colour, contrast.clamp(0.5, 50).log()], dim=1)

        tones = _tones(plain).round().long().flatten().numpy(force=True)
        totals = [
            np.bincount(tones, weights, _TONES)
            for weights in (None, *ratios[0].flatten(1).numpy(force=True))
        ]
        counts, *sums = cv2.GaussianBlur(np.array(totals, np.float64), (5, 1), 0)
        seen = np.flatnonzero(counts > 0)
        by_tone = np.array(
            [
                np.interp(range(_TONES), seen, each[seen] / counts[seen])
                for each in sums
            ],
            np.float32,
        )
        # A tone brighter than any seen yet, a lamp perhaps, must not be blown out.
        levels = np.linspace(0, 1, _TONES, dtype=np.float32) ** 2
        by_tone[:3] = np.minimum(by_tone[:3], np.log((1 + floor) / (levels + floor)))
        rest = sketch(ratios - _look_up(by_tone, plain))
        return cls(
            by_tone, np.asarray(cv2.GaussianBlur(rest, (0, 0), _SMOOTHING), "f4"), floor
        )

    def moved(self, motion: Motion) -> Steering:
        return replace(self, by_place=motion.follow_camera(self.by_place))

    def towards(self, other: Steering, share: float) -> Steering:
        return Steering(
            self.by_tone + share * (other.by_tone - self.by_tone),
            self.by_place + share * (other.by_place - self.by_place),
            self.floor + share * (other.floor - self.floor),
        )

    def steer(self, correction: Correction | None, guide: Tensor) -> Correction:
        """Return a frame's correction, if any, changed as the keyframe's was."""
        result = correction.apply(guide) if correction else guide
        plain = result.clamp(0, 1)
        by_place = torch.from_numpy(self.by_place).permute(2, 0, 1)[None].contiguous()
        logs = _look_up(self.by_tone, plain) + resize(
            by_place.to(guide), size_of(guide)
        )
        ratios = logs.exp()
        result = torch.addcmul(result, plain + self.floor, ratios[:, :3] - 1)
        gain = correction.gain * ratios[:, 3:] if correction else ratios[:, 3:]
        return Correction.through(guide, result, gain)


def _tones(picture: Tensor) -> Tensor:
    """Place each pixel on a scale that is finer in the shadows."""
    return picture.mean(1).sqrt_().mul_(_TONES - 1)


def _look_up(by_tone: Sketch, picture: Tensor) -> Tensor:
    tones = _tones(picture)[0].numpy(force=True)
    places = tones, np.zeros_like(tones)
    found = [
        cv2.remap(curve[None], *places, cv2.INTER_LINEAR, None, cv2.BORDER_REPLICATE)
        for curve in by_tone
    ]
    return torch.from_numpy(np.stack(found))[None].to(picture)
