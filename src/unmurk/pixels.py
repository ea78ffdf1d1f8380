"""The convention for arrays of pixels: their axes, their dtypes and what white is."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from unmurk.errors import UnmurkError

Pixels = NDArray[Any]

_GREY_WHITES = (1023, 4095, 16383, 65535)
# Colour data below 16384 is far more often a dark 16-bit photograph than 14 bits.
_COLOUR_WHITES = (1023, 4095, 65535)
# Floats overshoot 1 after filtering or in highlights. Beyond this they are counts.
_BRIGHTEST_OVERSHOOT = 4


@dataclass(frozen=True)
class Layout:
    """What an array's axes mean: any stack axes, rows, columns, perhaps channels."""

    stack: tuple[int, ...]
    height: int
    width: int
    channels: int | None

    @classmethod
    def of(cls, shape: tuple[int, ...]) -> "Layout":
        """Read a shape. From three axes up, a last one of 1 to 4 holds channels."""
        shape = tuple(shape)
        if len(shape) < 2 or 0 in shape:
            raise UnmurkError(f"an array of shape {shape} is not a picture")
        if len(shape) > 2 and shape[-1] <= 4:
            return cls(shape[:-3], shape[-3], shape[-2], shape[-1])
        return cls(shape[:-2], shape[-2], shape[-1], None)

    @property
    def colours(self) -> int:
        """3 for RGB and RGBA; 1 for grey, with or without alpha."""
        return 3 if (self.channels or 1) >= 3 else 1


def check_dtype(dtype: np.dtype[Any]) -> None:
    if dtype.kind != "f" and not (dtype.kind == "u" and dtype.itemsize <= 2):
        raise UnmurkError(
            f"pixels of type {dtype} are not supported: use uint8, uint16 or floats"
        )


def find_white_level(pixels: Pixels) -> float:
    """Return the value that stands for white in a picture, or in a whole stack.

    uint8 has 255. uint16 has the top of the fewest bits, of 10, 12, 16 and, for
    grey, 14, that hold its values; if it is an 8-bit picture widened, 65535. Floats
    have 1, unless they go above 4: then they are counts, and 8 bits are a choice too.
    """
    check_dtype(pixels.dtype)
    if pixels.dtype == np.uint8:
        return 255
    layout = Layout.of(pixels.shape)
    colours = pixels[..., : layout.colours] if layout.channels else pixels
    peak = float(colours.max())
    whites: tuple[int, ...] = _GREY_WHITES if layout.colours == 1 else _COLOUR_WHITES
    if pixels.dtype.kind == "f":
        if not np.isfinite(peak):
            peak = float(colours.max(where=np.isfinite(colours), initial=0))
        if peak <= _BRIGHTEST_OVERSHOOT:
            return 1
        whites = (255, *whites)
    elif peak <= whites[-2] and any(
        peak % step == 0 and not (colours % step).any() for step in (257, 256)
    ):
        return 65535
    return next((white for white in whites if peak <= white), peak)


def sample_of(stack: Any) -> Any:
    """Return at most 8 evenly spaced pictures along each axis of a stack, unread."""
    lengths = Layout.of(stack.shape).stack
    return stack[tuple(slice(None, None, -(-length // 8)) for length in lengths)]


def to_rgb_floats(picture: Pixels, white: float | None = None) -> NDArray[np.float32]:
    """Return one picture as (H, W, 3) from 0 to 1, without alpha; NaN is black."""
    white = white or find_white_level(picture)
    colours = np.atleast_3d(picture)[..., : Layout.of(picture.shape).colours]
    scaled = np.multiply(colours, 1 / white, dtype=np.float32)
    if picture.dtype.kind == "f":
        np.nan_to_num(scaled, copy=False)
    np.clip(scaled, 0, 1, out=scaled)
    return scaled if scaled.shape[2] == 3 else np.repeat(scaled, 3, axis=2)
