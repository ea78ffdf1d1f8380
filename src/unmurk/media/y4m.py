"""YUV4MPEG on pipes. FFmpeg's own reader cannot tell a cut from the end."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from fractions import Fraction
from io import BufferedIOBase
from itertools import count

import numpy as np
from av.video.reformatter import ColorRange

from unmurk.errors import UnmurkError
from unmurk.frames import Frame, Plane
from unmurk.media.describe import ColourTags, Origin, pass_through
from unmurk.media.encoding import StreamInfo
from unmurk.media.pixel_format import PixelFormat, wrap_planes
from unmurk.media.source import MAX_FRAME_PIXELS, OVER_LIMIT

MAGIC = b"YUV4MPEG2 "
SUBSAMPLINGS = {"420": (2, 2), "422": (1, 2), "444": (1, 1), "411": (1, 4)}
SITINGS = {"jpeg": "center", "mpeg2": "left", "paldv": "topleft"}
DEPTHS = (8, 9, 10, 12, 14, 16)

_LONGEST_LINE = 4096
_COLOURS = re.compile(r"(mono|420|422|444|411)(jpeg|mpeg2|paldv|alpha|p?(\d+))?")
_RANGES = {"FULL": ColorRange.JPEG, "LIMITED": ColorRange.MPEG}
_FIELD_ORDERS = {"t": "tff", "b": "bff"}
_USUAL_RATE = Fraction(25)
_LARGEST_TERM = 2**31 - 1


@dataclass(frozen=True)
class Header:
    """A stream's first line, and what it says."""

    line: bytes
    shape: tuple[int, int]
    layout: PixelFormat
    tags: ColourTags
    field_order: str | None
    info: StreamInfo

    @classmethod
    def of(cls, line: bytes) -> "Header":
        """Read the line. A ValueError says what is wrong with it."""
        words = line.decode("latin-1").split()[1:]
        fields = {word[0]: word[1:] for word in words}
        extras = dict(
            word[1:].split("=", 1) for word in words if re.match("X.*=", word)
        )
        if not all(re.fullmatch(r"0*[1-9][0-9]*", fields.get(key, "")) for key in "WH"):
            raise ValueError("the header gives no frame size")
        height, width = int(fields["H"]), int(fields["W"])
        if height * width > MAX_FRAME_PIXELS:
            raise ValueError(f"frames of {width}x{height} are {OVER_LIMIT}")

        name = fields.get("C") or extras.get("YSCSS", "420jpeg").lower()
        colours = _COLOURS.fullmatch(name)
        if colours is None or int(colours[3] or 8) not in DEPTHS:
            raise ValueError(f"the colour format {name!r} is not supported")
        layout = PixelFormat(
            "gray" if colours[1] == "mono" else "yuv",
            int(colours[3] or 8),
            SUBSAMPLINGS.get(colours[1], (1, 1)),
            has_alpha=colours[2] == "alpha",
        )
        rate = _ratio(fields, "F") or _USUAL_RATE
        info = StreamInfo(
            1 / rate,
            rate,
            pixel_aspect=_ratio(fields, "A") or Fraction(1),
            chroma_location=SITINGS.get(colours[2]),
        )
        span = _RANGES.get(extras.get("COLORRANGE", ""), ColorRange.UNSPECIFIED)
        order = _FIELD_ORDERS.get(fields.get("I", ""))
        return cls(line, (height, width), layout, ColourTags(range=span), order, info)


@dataclass(frozen=True)
class PipedOrigin(Origin):
    """With the line before the frame, which may say how this one is interlaced."""

    line: bytes = b"FRAME\n"


class Y4mReader:
    """Gives each frame as soon as its last byte has come."""

    def __init__(self, pipe: BufferedIOBase, name: str) -> None:
        self._pipe, self._name = pipe, name
        line = pipe.readline(_LONGEST_LINE)
        if not line:
            raise UnmurkError(f"{name}: it is empty; did the command before it fail?")
        if not MAGIC.startswith(line[: len(MAGIC)]):
            raise UnmurkError(
                f"{name}: this is not YUV4MPEG; give ffmpeg -f yuv4mpegpipe"
            )
        if not line.endswith(b"\n"):
            raise UnmurkError(f"{name}: the header is cut short")
        try:
            self.header = Header.of(line)
        except ValueError as error:
            raise UnmurkError(f"{name}: {error}") from None

    def __iter__(self) -> Iterator[Frame]:
        layout, shape = self.header.layout, self.header.shape
        shapes = layout.plane_shapes(shape) + [shape] * layout.has_alpha
        for number in count():
            if not (line := self._pipe.readline(_LONGEST_LINE)):
                if not number:
                    raise UnmurkError(f"{self._name}: the video has no frames")
                return
            if not b"FRAME".startswith(line[:5]):
                raise UnmurkError(
                    f"{self._name}: the video is damaged: frame {number} does not "
                    "start where the header's size and format say it should"
                )
            planes = [np.empty(each, layout.dtype) for each in shapes]
            if any(self._pipe.readinto(each.data) < each.nbytes for each in planes):
                raise UnmurkError(
                    f"{self._name}: the video is cut short: "
                    f"only the first {number} frames are whole"
                )
            if not number and self._has_short_rows(planes[-1]):
                raise UnmurkError(
                    f"{self._name}: its colour rows lack a byte, as FFmpeg writes them "
                    "for an odd width above 8 bits; give it -pix_fmt yuv444p16le"
                )
            yield self._frame(planes, number, line)

    def _has_short_rows(self, last: Plane) -> bool:
        """Then the next frame's first line is in the tail of this one."""
        layout, width = self.header.layout, self.header.shape[1]
        is_prone = layout.bits > 8 and width % layout.subsampling[1] > 0
        return is_prone and b"FRAME\n" in last.tobytes()[-2 * len(last) :]

    def _frame(self, planes: list[Plane], number: int, line: bytes) -> Frame:
        header = self.header
        origin = PipedOrigin(header.layout, header.tags, number, line=line)
        if not number:
            # An encoder learns from the first picture what it must keep.
            picture = wrap_planes(planes, header.layout)
            if header.field_order:
                picture = pass_through(picture, "setfield", header.field_order)
            origin = replace(origin, picture=picture)
        if header.layout.has_alpha:
            origin = replace(origin, alpha=planes.pop())
        return Frame(
            tuple(planes),
            header.tags.coding(header.layout, header.shape),
            seconds=float(number * header.info.time_base),
            is_interlaced=header.field_order is not None,
            origin=origin,
        )


def _ratio(fields: dict[str, str], key: str) -> Fraction | None:
    """Return a field such as F30000:1001, or None if it is 0:0, for unknown."""
    found = re.fullmatch(r"([0-9]+):([0-9]+)", fields.get(key, "0:0"))
    if found is None or max(map(int, found.groups())) > _LARGEST_TERM:
        raise ValueError(f"the header's {key}{fields[key]} is not a ratio")
    above, below = map(int, found.groups())
    return Fraction(above, below) if above and below else None
