"""FFmpeg's planar pixel formats, and their planes as arrays."""

from dataclasses import dataclass
from functools import cache
from typing import Literal, cast

import av
import numpy as np

from unmurk.frames import Plane

# How many luma rows and columns share one chroma sample.
_SUBSAMPLINGS = {
    (1, 1): "444",
    (1, 2): "422",
    (2, 2): "420",
    (2, 1): "440",
    (1, 4): "411",
    (4, 4): "410",
}


@dataclass(frozen=True)
class PixelFormat:
    """A little-endian format with one plane for each component."""

    family: Literal["yuv", "gbr", "gray"]
    bits: int = 8
    subsampling: tuple[int, int] = (1, 1)
    has_alpha: bool = False

    @property
    def name(self) -> str:
        alpha = "a" if self.has_alpha else ""
        depth = f"{self.bits}le" if self.bits > 8 else ""
        if self.family == "gray":
            return f"gray{depth}"
        chroma = _SUBSAMPLINGS[self.subsampling] if self.family == "yuv" else ""
        return f"{self.family}{alpha}{chroma}p{depth}"

    @property
    def dtype(self) -> np.dtype[np.uint8] | np.dtype[np.uint16]:
        return np.dtype(np.uint8) if self.bits == 8 else np.dtype(np.uint16)

    def divides(self, shape: tuple[int, ...]) -> bool:
        """Say whether a picture is a whole number of chroma samples high and wide."""
        return not (shape[0] % self.subsampling[0] or shape[1] % self.subsampling[1])

    def is_coarser_than(self, other: "PixelFormat") -> bool:
        """Say whether this format would lose some of the other's colour detail."""
        steps = zip(self.subsampling, other.subsampling, strict=True)
        return other.family != "gray" and any(ours > theirs for ours, theirs in steps)

    def plane_shapes(self, shape: tuple[int, ...]) -> list[tuple[int, int]]:
        """Return the shapes of a picture's colour planes."""
        height, width = shape[:2]
        rows, columns = self.subsampling
        chroma = (-(-height // rows), -(-width // columns))
        return [(height, width)] + ([] if self.family == "gray" else [chroma] * 2)


@cache
def planar_format(name: str) -> PixelFormat:
    """Return the planar format that holds all that FFmpeg's named format does."""
    described = av.VideoFormat(name)
    components = described.components
    bits = min(max(8, *(component.bits for component in components)), 16)
    has_alpha = described.has_palette or len(components) in (2, 4)
    if described.is_bayer:
        return PixelFormat("gbr", 8 if described.bits_per_pixel == 8 else 16)
    if described.is_rgb or described.has_palette or len(components) == 2:
        return PixelFormat("gbr", bits, has_alpha=has_alpha)
    if len(components) == 1:
        return PixelFormat("gray", bits)
    subsampling = (4 // described.chroma_height(4), 4 // described.chroma_width(4))
    return PixelFormat("yuv", bits, subsampling, has_alpha)


def view_planes(picture: av.VideoFrame) -> list[Plane]:
    """Return views of a planar picture: Y, U, V or R, G, B, then any alpha."""
    layout = planar_format(picture.format.name)
    views = []
    for plane in picture.planes:
        rows = np.frombuffer(cast(bytes, plane), layout.dtype).reshape(plane.height, -1)
        views.append(rows[:, : plane.width])
    if layout.family == "gbr":
        views[:3] = views[2], views[0], views[1]
    return views


def wrap_planes(planes: list[Plane], layout: PixelFormat) -> av.VideoFrame:
    """Undo `view_planes`, with no copy if FFmpeg can read the arrays as they are."""
    height, width = planes[0].shape
    if layout.divides((height, width)) and all(map(_is_shareable, planes)):
        if layout.family == "gbr":
            planes = [planes[1], planes[2], planes[0], *planes[3:]]
        return av.VideoFrame.from_dlpack(tuple(planes), format=layout.name)
    return fill_planes(av.VideoFrame(width, height, layout.name), planes)


def fill_planes(picture: av.VideoFrame, planes: list[Plane]) -> av.VideoFrame:
    """Copy arrays into a picture that nothing else refers to."""
    for target, plane in zip(view_planes(picture), planes, strict=True):
        target[:] = plane
    return picture


def _is_shareable(plane: Plane) -> bool:
    row, step = plane.strides
    return (
        plane.flags.writeable
        and step == plane.itemsize
        and row >= plane.shape[1] * step
    )
