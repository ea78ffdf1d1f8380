"""PNG at 8 and 16 bits. Pillow would cut 16-bit colour to 8."""

import io
import struct
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import imagecodecs
from PIL import Image
from PIL.PngImagePlugin import PngImageFile, PngInfo

from unmurk.errors import UnmurkError
from unmurk.media.still_pillow import check_header, metadata_of, save_options
from unmurk.media.still_types import Still

_SIGNATURE_BYTES = 8
_COLOUR_CHUNKS = {b"gAMA", b"cHRM", b"sRGB", b"cICP", b"mDCV", b"cLLI"}
_TEXT_CHUNKS = {b"tEXt", b"zTXt", b"iTXt"}
_XMP_KEYWORD = b"XML:com.adobe.xmp"


def read_png(path: Path) -> Still:
    with PngImageFile(path) as header:
        check_header(header)
    chunks = list(_chunks(path.read_bytes()))
    is_pixels = {b"IDAT", b"IEND"}
    described = b"".join(chunk for kind, chunk in chunks if kind not in is_pixels)
    encoded = b"".join(chunk for kind, chunk in chunks if kind in is_pixels)
    # Metadata may follow the pixels. Put first, Pillow finds it without decoding them.
    reordered = b"\x89PNG\r\n\x1a\n" + described + encoded
    with PngImageFile(io.BytesIO(reordered)) as image:
        metadata = metadata_of(image)
    kept = b"".join(chunk for kind, chunk in chunks if _is_kept_as_it_is(kind, chunk))
    pixels = imagecodecs.png_decode(reordered)
    has_colour_tags = any(kind in _COLOUR_CHUNKS for kind, _ in chunks)
    return Still(
        pixels,
        replace(metadata, png_chunks=kept),
        white_level=65535 if has_colour_tags and pixels.itemsize == 2 else None,
    )


def write_png(path: Path, still: Still) -> None:
    # On photographs this is as small as zlib's low levels, in half the time.
    encoded = imagecodecs.png_encode(
        still.pixels,
        level=1,
        strategy=imagecodecs.PNG.STRATEGY.RLE,
        filter=imagecodecs.PNG.FILTER.PAETH,
    )
    header_end = _SIGNATURE_BYTES + len(next(_chunks(encoded))[1])
    with path.open("wb") as file:
        file.write(encoded[:header_end])
        file.write(_metadata_chunks(still) + still.metadata.png_chunks)
        file.write(encoded[header_end:])


def _metadata_chunks(still: Still) -> bytes:
    """Let Pillow encode the metadata, around a single pixel that is left behind."""
    text = PngInfo()
    if still.metadata.xmp:
        text.add_itxt(_XMP_KEYWORD, still.metadata.xmp)
    carrier = io.BytesIO()
    Image.new("L", (1, 1)).save(carrier, "PNG", pnginfo=text, **save_options(still))
    return b"".join(
        chunk
        for kind, chunk in _chunks(carrier.getvalue())
        if kind not in (b"IHDR", b"IDAT", b"IEND")
    )


def _is_kept_as_it_is(kind: bytes, chunk: memoryview) -> bool:
    # EXIF and XMP in text chunks hold the old orientation; they are written afresh.
    rewritten = (_XMP_KEYWORD, b"Raw profile type exif", b"exif:")
    keyword = bytes(chunk[8:40])
    return kind in _COLOUR_CHUNKS or (
        kind in _TEXT_CHUNKS and not keyword.startswith(rewritten)
    )


def _chunks(png: bytes | bytearray) -> Iterator[tuple[bytes, memoryview]]:
    """Yield each chunk's type, and the whole chunk with its length and checksum."""
    start, kind = _SIGNATURE_BYTES, b""
    while kind != b"IEND":
        if start + 12 > len(png):
            raise UnmurkError("the PNG file is truncated")
        length, kind = struct.unpack_from(">I4s", png, start)
        yield kind, memoryview(png)[start : start + length + 12]
        start += length + 12
