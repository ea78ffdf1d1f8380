"""Describe a decoded picture as a Frame: its planes, colours and orientation."""

import math
from dataclasses import dataclass, replace
from fractions import Fraction
from typing import Literal, cast

import av
import numpy as np
from av.video.reformatter import ColorPrimaries, ColorRange, ColorTrc

from unmurk.errors import UnmurkError
from unmurk.frames import Coding, Frame, Orientation, Plane
from unmurk.media.pixel_format import PixelFormat, planar_format, view_planes

MatrixName = Literal["bt601", "bt709", "bt2020"]

# Matrix numbers are those of ITU-T H.273.
RGB_MATRIX = 0
UNSPECIFIED = 2
MATRICES: dict[MatrixName, int] = {"bt601": 6, "bt709": 1, "bt2020": 9}
_LUMA_WEIGHTS = {
    1: (0.2126, 0.0722),
    4: (0.30, 0.11),
    5: (0.299, 0.114),
    6: (0.299, 0.114),
    7: (0.212, 0.087),
    9: (0.2627, 0.0593),
    10: (0.2627, 0.0593),
}
_UNTAGGED = (RGB_MATRIX, UNSPECIFIED, 3)
_TRANSFERS: dict[int, Literal["sdr", "hlg", "pq"]] = {
    ColorTrc.SMPTE2084: "pq",
    ColorTrc.ARIB_STD_B67: "hlg",
}


@dataclass(frozen=True)
class ColourTags:
    """What a file says about its colours, which may be nothing."""

    matrix: int = UNSPECIFIED
    range: int = ColorRange.UNSPECIFIED
    transfer: int = UNSPECIFIED
    primaries: int = UNSPECIFIED

    def coding(
        self,
        layout: PixelFormat,
        shape: tuple[int, ...],
        untagged: MatrixName | None = None,
    ) -> Coding:
        """Return the meaning of the planes, filling gaps as players do."""
        transfer = _TRANSFERS.get(self.transfer, "sdr")
        if layout.family == "gbr":
            return Coding(layout.bits, True, None, transfer)
        full_range = self.range == ColorRange.JPEG or (
            layout.family == "gray" and self.range != ColorRange.MPEG
        )
        matrix = self.matrix
        if matrix in _UNTAGGED:
            matrix = MATRICES[untagged or self.usual_matrix(shape)]
        return Coding(layout.bits, full_range, _LUMA_WEIGHTS[matrix], transfer)

    def usual_matrix(self, shape: tuple[int, ...]) -> MatrixName:
        """Return the matrix that players assume when there is no tag."""
        if self.primaries == ColorPrimaries.BT2020:
            return "bt2020"
        is_hd = max(shape) >= 1280 or min(shape) > 576
        return "bt709" if is_hd else "bt601"


@dataclass(frozen=True)
class Origin:
    """The part of a frame that only the writer needs. Times are in stream ticks."""

    layout: PixelFormat
    tags: ColourTags
    pts: int = 0
    duration: int = 1
    alpha: Plane | None = None
    picture: av.VideoFrame | None = None


def origin_of(frame: Frame) -> Origin:
    return cast(Origin, frame.origin)


def alpha_of(frame: Frame) -> Plane | None:
    return frame.origin.alpha if isinstance(frame.origin, Origin) else None


def all_planes(frame: Frame) -> list[Plane]:
    """Return the colour planes, then any alpha."""
    alpha = alpha_of(frame)
    return [*frame.planes] if alpha is None else [*frame.planes, alpha]


def side_data(picture: av.VideoFrame | None, kind: str) -> bytes | None:
    found = None if picture is None else picture.side_data.get(kind)
    return None if found is None else bytes(found)


def display_matrix(picture: av.VideoFrame | None) -> list[int] | None:
    matrix = side_data(picture, "DISPLAYMATRIX")
    return None if matrix is None else np.frombuffer(matrix, np.int32).tolist()


def orientation_of(picture: av.VideoFrame) -> Orientation:
    """Return the picture's display matrix, to the nearest quarter turn."""
    matrix = display_matrix(picture)
    if matrix is None:
        return Orientation()
    a, b, _, c, d = matrix[:5]
    mirrored = a * d < b * c
    angle = math.atan2(-b, -a if mirrored else a)
    return Orientation(round(angle / (math.pi / 2)) % 4, mirrored)


@dataclass(frozen=True)
class Describer:
    """Turns the pictures of one stream into Frames."""

    name: str
    time_base: Fraction
    start: Fraction
    orientation: Orientation
    untagged: MatrixName | None = None

    def __call__(self, picture: av.VideoFrame, pts: int, duration: int) -> Frame:
        tags = self._tags(picture)
        layout = planar_format(picture.format.name)
        is_keyframe, is_interlaced = picture.key_frame, picture.interlaced_frame
        if picture.format.name.replace("yuvj", "yuv") != layout.name:
            picture = picture.reformat(format=layout.name)
        planes = view_planes(_top_down(picture))
        alpha = planes.pop() if layout.has_alpha else None
        return Frame(
            tuple(planes),
            tags.coding(layout, planes[0].shape, self.untagged),
            self.orientation,
            self.seconds(pts),
            is_keyframe,
            is_interlaced,
            Origin(layout, tags, pts, duration, alpha, picture),
        )

    def seconds(self, pts: int) -> float:
        return float(pts * self.time_base - self.start)

    def _tags(self, picture: av.VideoFrame) -> ColourTags:
        if picture.colorspace not in (*_LUMA_WEIGHTS, *_UNTAGGED):
            raise UnmurkError(
                f"{self.name}: colour matrix {picture.colorspace} of H.273 "
                "(such as YCgCo or ICtCp) is not supported"
            )
        tags = ColourTags(
            picture.colorspace,
            picture.color_range,
            picture.color_trc,
            picture.color_primaries,
        )
        if picture.format.name.startswith("yuvj"):
            return replace(tags, range=ColorRange.JPEG)
        return tags


def _top_down(picture: av.VideoFrame) -> av.VideoFrame:
    # Some AVI codecs store the last row first, which a buffer cannot express.
    if all(plane.line_size > 0 for plane in picture.planes):
        return picture
    return pass_through(picture, "copy")


def pass_through(
    picture: av.VideoFrame, name: str, arguments: str | None = None
) -> av.VideoFrame:
    """Return the first picture that one FFmpeg filter makes of this one."""
    graph = av.filter.Graph()
    graph.threads = 1
    graph.link_nodes(
        buffer_for(graph, picture), graph.add(name, arguments), graph.add("buffersink")
    ).configure()
    graph.vpush(picture)
    return graph.vpull()


def buffer_for(
    graph: av.filter.Graph, picture: av.VideoFrame
) -> av.filter.context.FilterContext:
    return graph.add_buffer(
        width=picture.width,
        height=picture.height,
        format=picture.format,
        time_base=picture.time_base or Fraction(1),
    )
