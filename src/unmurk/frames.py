"""A video frame as its codec stores it: the form that media and models exchange."""

from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

Plane = NDArray[Any]


@dataclass(frozen=True)
class Coding:
    """How the integers in a frame's planes stand for colours."""

    bits: int = 8
    full_range: bool = False
    # Red's and blue's share of luma. None when the planes are R, G and B.
    luma_weights: tuple[float, float] | None = (0.2126, 0.0722)
    transfer: Literal["sdr", "hlg", "pq"] = "sdr"

    def from_rgb(self) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
        """Return the matrix and black point of `codes = matrix @ rgb + black`."""
        step = 2 ** (self.bits - 8)
        peak = 2**self.bits - 1
        floor, span, chroma_span = (
            (0, peak, peak) if self.full_range else (16 * step, 219 * step, 224 * step)
        )
        if self.luma_weights is None:
            return np.eye(3) * span, np.full(3, float(floor))
        red, blue = self.luma_weights
        luma = np.array([red, 1 - red - blue, blue])
        matrix = np.stack(
            [
                luma * span,
                (np.array([0, 0, 1]) - luma) / (2 - 2 * blue) * chroma_span,
                (np.array([1, 0, 0]) - luma) / (2 - 2 * red) * chroma_span,
            ]
        )
        return matrix, np.array([floor, 128 * step, 128 * step], np.float64)


@dataclass(frozen=True)
class Orientation:
    """What makes a stored picture upright: turn anticlockwise, then mirror."""

    quarter_turns: int = 0
    mirrored: bool = False

    def upright(self, stored: NDArray[Any]) -> NDArray[Any]:
        """Return a view of a picture, rows first, as it is shown."""
        turned = np.rot90(stored, self.quarter_turns)
        return turned[:, ::-1] if self.mirrored else turned

    def stored(self, upright: NDArray[Any]) -> NDArray[Any]:
        """Undo `upright`."""
        unmirrored = upright[:, ::-1] if self.mirrored else upright
        return np.rot90(unmirrored, -self.quarter_turns)


@dataclass(frozen=True)
class Frame:
    """The colour planes of one frame, without alpha.

    The planes are Y, U and V; R, G and B; or Y alone. They are 2-D, uint8 or native
    uint16, and their rows may be padded. They can be a decoder's reference picture,
    so nobody writes to them: a changed frame is `replace(frame, planes=new_planes)`.
    """

    planes: tuple[Plane, ...]
    coding: Coding = Coding()
    orientation: Orientation = Orientation()
    seconds: float = 0.0
    is_keyframe: bool = False
    is_interlaced: bool = False
    # Whatever the writer needs to put the frame back: timestamps, alpha, side data.
    origin: object = None
