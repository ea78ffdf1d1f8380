"""Turn a picture upright, and keep its EXIF and XMP true of the result."""

import re
import struct
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace

import numpy as np
from PIL.ExifTags import IFD, Base

from unmurk.frames import Orientation
from unmurk.media.still_types import Still

EXIF_PREFIX = b"Exif\0\0"
ENTRY_BYTES = 12

_SHORT, _LONG = 3, 4
_ORIENTATIONS = {
    2: Orientation(0, mirrored=True),
    3: Orientation(2),
    4: Orientation(2, mirrored=True),
    5: Orientation(3, mirrored=True),
    6: Orientation(3),
    7: Orientation(1, mirrored=True),
    8: Orientation(1),
}
_XMP_ORIENTATION = re.compile(rb"""(tiff:Orientation(?:=["']|>))(\d)""")
# A phone's pointers to a clip or an HDR gain map stored behind the picture.
_XMP_ATTACHMENTS = re.compile(
    rb"<Container:Directory\b.*?(?:</Container:Directory>|\Z)"
    rb"""|\b(?:G?Camera:(?:MotionPhoto|MicroVideo)\w*|hdrgm:\w+)=["'][^"']*["']""",
    re.DOTALL,
)


def make_upright(stored: Still, orientation: int | None = None) -> Still:
    """Apply an EXIF orientation, by default the picture's own, and reset the tags."""
    metadata = stored.metadata
    exif = _ExifEditor(metadata.exif)
    in_xmp = _XMP_ORIENTATION.search(metadata.xmp)
    orientation = (
        orientation or exif.get(Base.Orientation) or (int(in_xmp[2]) if in_xmp else 1)
    )
    pixels = stored.pixels
    if turn := _ORIENTATIONS.get(orientation):
        pages_last = np.moveaxis(pixels, 0, -1) if pixels.ndim == 4 else pixels
        turned = turn.upright(pages_last)
        pixels = np.moveaxis(turned, -1, 0) if pixels.ndim == 4 else turned
    upright = replace(stored, pixels=np.require(pixels, requirements=["C", "W"]))

    exif.update(Base.Orientation, 1)
    for tag in (Base.ImageWidth, Base.ExifImageWidth):
        exif.update(tag, upright.layout.width)
    for tag in (Base.ImageLength, Base.ExifImageHeight):
        exif.update(tag, upright.layout.height)
    xmp = _XMP_ATTACHMENTS.sub(b"", _XMP_ORIENTATION.sub(rb"\g<1>1", metadata.xmp))
    return replace(upright, metadata=replace(metadata, exif=bytes(exif.block), xmp=xmp))


def byte_order(tiff_header: bytes) -> str:
    """Return the `struct` prefix for a TIFF file or an EXIF block."""
    return "<" if tiff_header.startswith(b"II") else ">"


class _ExifEditor:
    """Changes numbers in place: a rewrite would break the offsets in maker notes.

    The thumbnail is unlinked, or file browsers would go on showing the murky picture.
    """

    def __init__(self, exif: bytes) -> None:
        self.block = bytearray(exif.removeprefix(EXIF_PREFIX))
        self._order = byte_order(bytes(self.block[:2]))
        self._numbers: dict[int, tuple[str, int]] = {}
        # Viewers show a picture whose EXIF is cut short, so take what there is.
        with suppress(struct.error):
            first = self._unpack("I", 4)
            self._index(first)
            next_link = first + 2 + ENTRY_BYTES * self._unpack("H", first)
            struct.pack_into("I", self.block, next_link, 0)
            if camera_settings := self.get(IFD.Exif):
                self._index(camera_settings)

    def get(self, tag: int) -> int | None:
        return self._unpack(*self._numbers[tag]) if tag in self._numbers else None

    def update(self, tag: int, value: int) -> None:
        if tag in self._numbers:
            code, position = self._numbers[tag]
            with suppress(struct.error):
                number = struct.pack(self._order + code, value)
                self.block[position : position + len(number)] = number

    def _index(self, directory: int) -> None:
        for entry in self._entries(directory):
            tag, kind, count, _ = struct.unpack_from(
                self._order + "HHII", self.block, entry
            )
            if count == 1 and kind in (_SHORT, _LONG):
                self._numbers[tag] = ("H" if kind == _SHORT else "I", entry + 8)

    def _entries(self, directory: int) -> Iterator[int]:
        for index in range(self._unpack("H", directory)):
            yield directory + 2 + ENTRY_BYTES * index

    def _unpack(self, code: str, position: int) -> int:
        return int(struct.unpack_from(self._order + code, self.block, position)[0])
