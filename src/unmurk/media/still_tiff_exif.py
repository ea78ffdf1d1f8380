"""Move EXIF between a block, as other formats hold it, and a TIFF's own directories."""

import os
import struct
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO, cast

from PIL import Image
from PIL.ExifTags import IFD, Base
from PIL.TiffImagePlugin import ImageFileDirectory_v2
from tifffile import TiffFile, TiffPage

from unmurk.errors import UnmurkWarning
from unmurk.media.still_exif import ENTRY_BYTES, EXIF_PREFIX, byte_order

# The other tags of the first directory say how the pixels are stored.
_DESCRIPTIVE_TAGS = (
    Base.DocumentName,
    Base.ImageDescription,
    Base.Make,
    Base.Model,
    Base.Software,
    Base.DateTime,
    Base.Artist,
    Base.HostComputer,
    Base.Copyright,
)
_DIRECTORIES = (IFD.Exif, IFD.GPSInfo)


def extract_exif(tiff: TiffFile, page: TiffPage) -> bytes:
    """Return a page's descriptive, camera and GPS tags as an EXIF block."""
    if not any(tag in page.tags for tag in (*_DESCRIPTIVE_TAGS, *_DIRECTORIES)):
        return b""
    found, block = Image.Exif(), Image.Exif()
    found.bigtiff, found.endian = tiff.is_bigtiff, tiff.byteorder
    with _sparing_the_picture():
        found.load_from_fp(cast(BinaryIO, tiff.filehandle), page.offset)
        block.update(_portable_tags(found))
        # These descriptions spell out a sample layout, which is about to change.
        if page.is_shaped or (page.is_ome and page.samplesperpixel > 1):
            block.pop(Base.ImageDescription, None)
        if block:
            return block.tobytes().removeprefix(EXIF_PREFIX)
    return b""


def append_exif(path: Path, exif: bytes) -> None:
    """Add an EXIF block's tags to a finished TIFF, which tifffile cannot do.

    Their values go at the end of the file, followed by a new first directory that
    lists them along with the old one's entries.
    """
    with path.open("r+b") as file, _sparing_the_picture():
        header = file.read(8)
        order = byte_order(header)
        (first,) = struct.unpack(order + "4xI", header)
        entries, next_page = _entries(file, first, order)

        block, added = Image.Exif(), ImageFileDirectory_v2(header)
        block.load(exif)
        added.update(_portable_tags(block))
        start = _seek_aligned_end(file)
        file.write(added.tobytes(start))
        entries |= _entries(file, start, order)[0]

        merged = _seek_aligned_end(file)
        file.write(struct.pack(order + "H", len(entries)))
        file.write(b"".join(entries[tag] for tag in sorted(entries)) + next_page)
        file.seek(4)
        file.write(struct.pack(order + "I", merged))


@contextmanager
def _sparing_the_picture() -> Iterator[None]:
    try:
        yield
    except (SyntaxError, TypeError, ValueError, AttributeError, struct.error) as error:
        message = f"the EXIF cannot be read and is left out ({error})"
        warnings.warn(message, UnmurkWarning, stacklevel=2)


def _portable_tags(exif: Image.Exif) -> dict[int, Any]:
    tags: dict[int, Any] = {
        # Pillow reads text as Latin-1 but writes it as ASCII; bytes pass unchanged.
        tag: exif[tag].encode("latin-1")
        for tag in _DESCRIPTIVE_TAGS
        if isinstance(exif.get(tag), str)
    }
    for directory in _DIRECTORIES:
        if directory in exif:
            # An offset means nothing once the directory has moved.
            tags[directory] = {
                tag: value
                for tag, value in exif.get_ifd(directory).items()
                if tag != IFD.Interop
            }
    return tags


def _entries(file: BinaryIO, start: int, order: str) -> tuple[dict[int, bytes], bytes]:
    """Return a directory's entries by tag, and its link to the next page."""
    file.seek(start)
    (count,) = struct.unpack(order + "H", file.read(2))
    entries = [file.read(ENTRY_BYTES) for _ in range(count)]
    by_tag = {struct.unpack_from(order + "H", entry)[0]: entry for entry in entries}
    return by_tag, file.read(4)


def _seek_aligned_end(file: BinaryIO) -> int:
    file.write(bytes(file.seek(0, os.SEEK_END) % 2))
    return file.tell()
