"""Pictures and video frames as the networks see them, and the way back.

A surface shrinks its pixels to a `guide`: upright, display-like RGB from 0 to 1,
without letterbox bars. A correction of the guide then applies to the pixels themselves.
"""

from dataclasses import replace
from functools import cache
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from unmurk.correction import hdr
from unmurk.correction.field import (
    Correction,
    constant,
    limit_tint,
    mix_channels,
    tint_allowed,
)
from unmurk.correction.letterbox import Region, picture_region
from unmurk.correction.resample import GUIDE_PIXELS, Size, guide_size
from unmurk.correction.samples import (
    Samples,
    correct_samples,
    empty_like,
    holds_floats,
    shrink_samples,
    to_device,
    to_numpy,
)
from unmurk.frames import Coding, Frame

LUMA = np.array([[0.2126, 0.7152, 0.0722]])


class PictureSurface:
    """One (H, W, C) picture: grey or RGB, with or without alpha.

    A caller that gives the `region` inside any bars also vouches that all samples are
    finite. Nothing then waits for a GPU.
    """

    def __init__(
        self, samples: Samples, white: float, region: Region | None = None
    ) -> None:
        self.samples = samples
        self.white = white
        self.colours = 3 if samples.shape[2] >= 3 else 1
        self._is_finite = region is not None or not holds_floats(samples)
        self.region = region or picture_region(samples[..., : self.colours], 0, white)
        self.inside = samples[self.region]
        self.guide = self.view(GUIDE_PIXELS)

    def view(self, pixels: int) -> Tensor:
        """Return the picture as the guide is, but with up to this many pixels."""
        size = guide_size(*_region_size(self.region), pixels)
        small = shrink_samples(self.inside, size, 1 / self.white)[:, : self.colours]
        if not (self._is_finite or small.sum().isfinite()):
            small = self._shrink_around_holes(size) / self.white
        return small.clamp_(0, 1).expand(1, 3, *size).contiguous()

    def _shrink_around_holes(self, size: Size) -> Tensor:
        """Shrink a picture that has NaN or infinity in it, from its other pixels."""
        colours = torch.as_tensor(to_numpy(self.inside)[..., : self.colours].copy())
        valid = colours.isfinite()
        total, share = (
            shrink_samples(part.numpy(), size)
            for part in (colours.where(valid, 0).float(), valid.float())
        )
        usual = total.sum((2, 3), True) / share.sum((2, 3), True).clamp_min(1e-6)
        filled = (total + 1e-3 * usual) / (share + 1e-3)
        return filled.to(self.inside.device)

    def correct(self, correction: Correction, out: Any) -> None:
        """Write the corrected picture to `out`, of its shape, dtype and kind."""
        mixing = self.white * (np.eye(3) if self.colours == 3 else LUMA)
        offset = limit_tint(correction.offset, tint_allowed(self.guide))
        tinted = Correction(correction.gain, offset)
        _correct_inside(self.samples, self.region, tinted, (0, self.white), out, mixing)


class FrameSurface:
    """One video frame. Its planes are never converted to RGB at full size.

    Given its `frame_region`, the frame's planes may be tensors on the device.
    """

    def __init__(
        self, frame: Frame, device: torch.device, region: Region | None = None
    ) -> None:
        self.frame = frame
        self.planes = [to_device(plane[..., None], device) for plane in frame.planes]
        count = len(self.planes)
        matrix, black = frame.coding.from_rgb()
        self.matrix, self.black = matrix[:count], black[:count]
        self._to_rgb = np.linalg.inv(matrix)[:, :count]
        self.limits = _limits(frame.coding)
        self.region = region or frame_region(frame)
        self._coded = self._shrunk(GUIDE_PIXELS)
        self.guide = hdr.to_display(self._coded, frame.coding.transfer)

    def view(self, pixels: int) -> Tensor:
        """Return the frame as the guide is, but with up to this many pixels."""
        return hdr.to_display(self._shrunk(pixels), self.frame.coding.transfer)

    def _shrunk(self, pixels: int) -> Tensor:
        size = guide_size(*_region_size(self.region), pixels)
        small = torch.cat(
            [shrink_samples(p[self._region_of(p)], size) for p in self.planes], dim=1
        )
        small -= constant(self.black, small).view(1, -1, 1, 1)
        return self._upright(mix_channels(self._to_rgb, small).clamp_(0, 1))

    def corrected(self, correction: Correction) -> Frame:
        planes = tuple(map(to_numpy, self.corrected_planes(correction)))
        return replace(self.frame, planes=planes)

    def corrected_planes(self, correction: Correction) -> list[Samples]:
        """Return the corrected planes, still on the device."""
        offset = limit_tint(correction.offset, tint_allowed(self.guide))
        correction = Correction(correction.gain, offset)
        transfer = self.frame.coding.transfer
        if transfer != "sdr":
            correction = hdr.in_hdr(correction, self._coded, self.guide, transfer)
        coded = correction.recoded(self.matrix, self.black)
        gain, offsets = self._stored(coded.gain), self._stored(coded.offset)
        planes = []
        for index, plane in enumerate(self.planes):
            own = Correction(gain, offsets[:, index : index + 1])
            out = empty_like(plane)
            _correct_inside(plane, self._region_of(plane), own, self.limits[index], out)
            planes.append(out[..., 0])
        return planes

    def _region_of(self, plane: Samples) -> Region:
        def scaled(axis: int) -> slice:
            step = round(self.planes[0].shape[axis] / plane.shape[axis])
            span, whole = self.region[axis], self.planes[0].shape[axis]
            stop = plane.shape[axis] if span.stop == whole else span.stop // step
            return slice(-(-span.start // step), stop)

        return scaled(0), scaled(1)

    def _upright(self, stored: Tensor) -> Tensor:
        orientation = self.frame.orientation
        turned = stored.rot90(orientation.quarter_turns, (2, 3))
        return (turned.flip(3) if orientation.mirrored else turned).contiguous()

    def _stored(self, upright: Tensor) -> Tensor:
        orientation = self.frame.orientation
        unmirrored = upright.flip(3) if orientation.mirrored else upright
        return unmirrored.rot90(-orientation.quarter_turns, (2, 3)).contiguous()


def frame_region(frame: Frame) -> Region:
    """Return the rows and columns of the first plane that lie inside any bars."""
    return picture_region(frame.planes[0][..., None], *_limits(frame.coding)[0])


@cache
def _limits(coding: Coding) -> list[tuple[float, float]]:
    """Return the lowest and highest code that RGB colours give, for each plane."""
    matrix, black = coding.from_rgb()
    lowest = black + np.minimum(matrix, 0).sum(axis=1)
    highest = np.minimum(black + np.maximum(matrix, 0).sum(axis=1), 2**coding.bits - 1)
    return list(zip(lowest.tolist(), highest.tolist(), strict=True))


def _region_size(region: Region) -> Size:
    rows, columns = region
    return rows.stop - rows.start, columns.stop - columns.start


def _correct_inside(
    samples: Samples,
    region: Region,
    correction: Correction,
    limits: tuple[float, float],
    out: Any,
    mixing: NDArray[Any] | None = None,
) -> None:
    rows, columns = region
    for bar in (
        np.s_[: rows.start],
        np.s_[rows.stop :],
        np.s_[rows, : columns.start],
        np.s_[rows, columns.stop :],
    ):
        out[bar] = samples[bar]
    correct_samples(samples[region], correction, *limits, out[region], mixing)
