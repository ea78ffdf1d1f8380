"""Between a Frame's planes and the upright RGB picture that they stand for."""

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from unmurk.errors import UnmurkError
from unmurk.frames import Frame, Orientation, Plane
from unmurk.media.describe import alpha_of, origin_of

# Few enough that the steps of a conversion meet in the processor's cache.
_STRIP_ROWS = 64
_TURNS = {
    1: cv2.ROTATE_90_COUNTERCLOCKWISE,
    2: cv2.ROTATE_180,
    3: cv2.ROTATE_90_CLOCKWISE,
}


def upright_size(frame: Frame) -> tuple[int, int]:
    """Return the height and width of the frame as it is shown."""
    height, width = frame.orientation.upright(frame.planes[0]).shape
    return height, width


def to_rgb(frame: Frame, size: tuple[int, int] | None = None) -> NDArray[Any]:
    """Return a new upright RGB picture, or RGBA if the frame has alpha.

    It is uint8, or uint16 from 0 to 65535 if the frame has more than 8 bits. With
    `size`, an upright (height, width), the planes are resized first, which is quick.
    HLG and PQ stay code values.
    """
    planes, alpha = list(frame.planes), alpha_of(frame)
    if size is not None:
        stored = size[::-1] if frame.orientation.quarter_turns % 2 else size
        planes = [resize_plane(plane, stored) for plane in frame.planes]
        alpha = None if alpha is None else resize_plane(alpha, stored)
    white = np.iinfo(planes[0].dtype).max
    matrix, black = frame.coding.from_rgb()
    inverse = np.linalg.inv(matrix)[:, : len(planes)] * white
    affine = np.column_stack([inverse, -inverse @ black[: len(planes)]])
    shape = planes[0].shape
    picture = np.empty((*shape, 3), planes[0].dtype)
    for rows in _strips(shape[0]):
        codes = cv2.merge([_upsample_rows(plane, shape, rows) for plane in planes])
        cv2.transform(codes, affine, picture[rows])
    if alpha is not None:
        opacity = rescale(alpha, white / (2**frame.coding.bits - 1), alpha.dtype)
        picture = cv2.merge([picture, opacity])
    return _upright(picture, frame.orientation)


def with_rgb(frame: Frame, picture: NDArray[Any], white: float | None = None) -> Frame:
    """Return the frame with new planes that show an upright, full-size picture.

    The picture is grey, RGB or RGBA. Its alpha replaces the frame's, if both have one.
    `white` is 255 for uint8, 65535 for uint16 and 1 for floats, unless it is given.
    """
    if picture.shape[:2] != upright_size(frame):
        raise UnmurkError(
            "a picture of {1}x{0} pixels does not fit a video of {3}x{2}".format(
                *picture.shape[:2], *upright_size(frame)
            )
        )
    white = white or (np.iinfo(picture.dtype).max if picture.dtype.kind == "u" else 1)
    dtype, peak = frame.planes[0].dtype, 2**frame.coding.bits - 1
    if picture.dtype != dtype or white != np.iinfo(dtype).max:
        picture = np.nan_to_num(picture.astype(np.float32), copy=False)
        np.clip(picture, 0, white, out=picture)
    stored = _stored(np.ascontiguousarray(picture), frame.orientation)
    channels = np.atleast_3d(stored).shape[2]

    matrix, black = frame.coding.from_rgb()
    colours = matrix if channels >= 3 else matrix.sum(axis=1, keepdims=True)
    weights = np.zeros((3, channels))
    weights[:, : colours.shape[1]] = colours / white
    codes = cv2.split(cv2.transform(stored, np.column_stack([weights, black])))
    planes = tuple(
        rescale(_downsample(code, plane.shape), 1, dtype, peak)
        for code, plane in zip(codes, frame.planes, strict=False)
    )
    if channels in (2, 4) and alpha_of(frame) is not None:
        alpha = rescale(stored[..., -1], peak / white, dtype, peak)
        frame = replace(frame, origin=replace(origin_of(frame), alpha=alpha))
    return replace(frame, planes=planes)


def resize_plane(plane: Plane, shape: tuple[int, ...]) -> Plane:
    """Resize without aliasing. Halving first is many times quicker than one step."""
    height, width = shape
    while plane.shape[0] >= 2 * height and plane.shape[1] >= 2 * width:
        half = (plane.shape[1] // 2, plane.shape[0] // 2)
        plane = cv2.resize(plane, half, interpolation=cv2.INTER_LINEAR)
    return plane if plane.shape == shape else cv2.resize(plane, (width, height))


def rescale(
    plane: Plane, gain: float, dtype: np.dtype[Any], peak: int | None = None
) -> Plane:
    """Multiply, round and clip to `peak`, or else to the dtype's range."""
    peak = peak or np.iinfo(dtype).max
    if gain == 1 and plane.dtype == dtype:
        return plane if peak == np.iinfo(dtype).max else np.minimum(plane, peak)
    scaled = np.multiply(plane, gain, dtype=np.float32)
    rounded: Plane = np.rint(scaled, out=scaled).clip(0, peak).astype(dtype)
    return rounded


def _factors(luma: tuple[int, ...], chroma: tuple[int, ...]) -> tuple[int, int]:
    rows, columns = (
        2 ** math.ceil(math.log2(full / part))
        for full, part in zip(luma, chroma, strict=True)
    )
    return rows, columns


def _strips(height: int) -> Iterator[slice]:
    for top in range(0, height, _STRIP_ROWS):
        yield slice(top, min(top + _STRIP_ROWS, height))


def _upsample_rows(plane: Plane, shape: tuple[int, ...], rows: slice) -> Plane:
    """Return some rows of a plane that is enlarged bilinearly to the luma's shape."""
    if plane.shape == shape:
        return plane[rows]
    down, across = _factors(shape, plane.shape)
    first = max(rows.start // down - 1, 0)
    part = plane[first : rows.stop // down + 2]
    if (down, across) == (2, 2):
        # The same numbers as from cv2.resize, in a third of the time.
        doubled = cv2.merge([part, part]).reshape(len(part), -1).repeat(2, axis=0)
        large = cv2.GaussianBlur(doubled, (3, 3), 0, borderType=cv2.BORDER_REPLICATE)
    else:
        large = cv2.resize(part, None, fx=across, fy=down)
    return large[rows.start - first * down : rows.stop - first * down, : shape[1]]


def _downsample(plane: Plane, shape: tuple[int, ...]) -> Plane:
    if plane.shape == shape:
        return plane
    # Averaging and upsampling both blur. One correction step takes most of it back,
    # so that a trip through RGB does not soften coloured edges.
    mean = _average(plane, shape)
    seen = _upsample_rows(mean, plane.shape, slice(0, len(plane)))
    return cv2.addWeighted(mean, 2, _average(seen, shape), -1, 0)


def _average(plane: Plane, shape: tuple[int, ...]) -> Plane:
    rows, columns = _factors(plane.shape, shape)
    below, beside = -plane.shape[0] % rows, -plane.shape[1] % columns
    if below or beside:
        plane = cv2.copyMakeBorder(plane, 0, below, 0, beside, cv2.BORDER_REPLICATE)
    return cv2.resize(plane, (shape[1], shape[0]), interpolation=cv2.INTER_AREA)


# Orientation's own methods return views, which NumPy is slow to make contiguous.
def _upright(picture: NDArray[Any], orientation: Orientation) -> NDArray[Any]:
    if orientation.quarter_turns:
        picture = cv2.rotate(picture, _TURNS[orientation.quarter_turns])
    return cv2.flip(picture, 1) if orientation.mirrored else picture


def _stored(picture: NDArray[Any], orientation: Orientation) -> NDArray[Any]:
    # A mirroring is its own inverse.
    turns = orientation.quarter_turns
    inverse = orientation if orientation.mirrored else Orientation(-turns % 4)
    return _upright(picture, inverse)
