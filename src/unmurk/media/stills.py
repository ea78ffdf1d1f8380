"""Read and write still pictures with their depth, alpha, colour profile and EXIF."""

import os
import re
import warnings
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np
from PIL.AvifImagePlugin import AvifImageFile
from PIL.BmpImagePlugin import BmpImageFile
from PIL.JpegImagePlugin import JpegImageFile
from PIL.WebPImagePlugin import WebPImageFile

from unmurk.errors import UnmurkError, UnmurkWarning
from unmurk.media.output import check_input, complete_file
from unmurk.media.still_colour import full_scale, over_white, profile_space, quantise
from unmurk.media.still_exif import make_upright
from unmurk.media.still_heif import read_heif
from unmurk.media.still_pillow import (
    read_with_pillow,
    write_bmp,
    write_jpeg,
    write_webp,
)
from unmurk.media.still_png import read_png, write_png
from unmurk.media.still_tiff import read_tiff, write_tiff
from unmurk.media.still_types import Metadata, Still
from unmurk.pixels import Pixels, check_dtype, find_white_level

__all__ = [
    "Metadata",
    "Still",
    "can_write_still",
    "check_still_fits",
    "read_still",
    "write_still",
]

# Told by their first bytes, because downloads and phones misname files.
_READERS: dict[str, tuple[bytes, Callable[[Path], Still]]] = {
    "JPEG": (rb"\xff\xd8\xff", partial(read_with_pillow, JpegImageFile)),
    "PNG": (rb"\x89PNG", read_png),
    "TIFF": (rb"II[*+]\0|MM\0[*+]", read_tiff),
    "WebP": (rb"RIFF....WEBP", partial(read_with_pillow, WebPImageFile)),
    "BMP": (rb"BM", partial(read_with_pillow, BmpImageFile)),
    "AVIF": (rb"....ftypavi[fs]", partial(read_with_pillow, AvifImageFile)),
    "HEIC": (rb"....ftyp(hei[cxms]|hev[cxms]|m[is]f1)", read_heif),
}


@dataclass(frozen=True)
class _Format:
    """A format to write, and what it holds."""

    name: str
    write: Callable[[Path, Still], None]
    bits: int = 8
    alpha: bool = True
    grey: bool = True
    metadata: bool = True
    pages: bool = False
    longest_side: int = 2**31 - 1


_JPEG = _Format("JPEG", write_jpeg, alpha=False, longest_side=65500)
_TIFF = _Format("TIFF", write_tiff, bits=64, pages=True)
_FORMATS = {
    ".jpg": _JPEG,
    ".jpeg": _JPEG,
    ".png": _Format("PNG", write_png, bits=16, longest_side=1_000_000),
    ".tif": _TIFF,
    ".tiff": _TIFF,
    ".webp": _Format("WebP", write_webp, grey=False, longest_side=16383),
    ".bmp": _Format("BMP", write_bmp, alpha=False, metadata=False),
}


def read_still(path: str | os.PathLike[str]) -> Still:
    """Read a JPEG, PNG, TIFF, WebP, BMP, HEIC or AVIF file, whatever its name."""
    path = check_input(path)
    name, read = _reader_for(path)
    try:
        still = make_upright(read(path))
    except UnmurkError as error:
        raise UnmurkError(f"{path}: {error}") from error
    except MemoryError as error:
        raise UnmurkError(f"{path}: not enough memory to read it") from error
    except Exception as error:  # Decoders raise almost anything on damaged data.
        detail = " ".join(str(error).split())
        raise UnmurkError(
            f"{path}: the {name} file is truncated or damaged ({detail})"
        ) from error
    if still.metadata.icc_profile and still.pixels.dtype == np.uint16:
        # A profile describes the full range, so a dark picture is not sensor counts.
        return replace(still, white_level=65535)
    return still


def write_still(
    path: str | os.PathLike[str],
    still: Still,
    *,
    source: Path | None = None,
    overwrite: bool = False,
) -> None:
    """Write the format that the suffix names; warn of anything it cannot hold.

    The file appears only when complete and never replaces `source`.
    """
    path = Path(path)
    check_still_fits(path, still)
    kind = _FORMATS[path.suffix.lower()]
    with complete_file(path, source=source, overwrite=overwrite) as partial_file:
        kind.write(partial_file, _fit(still, kind, path))


def can_write_still(path: Path) -> bool:
    return path.suffix.lower() in _FORMATS


def check_still_fits(path: Path, still: Still) -> None:
    """Refuse an output name whose format cannot take this picture at all."""
    if not can_write_still(path):
        raise UnmurkError(
            f"{path}: a picture's output must end in one of {', '.join(_FORMATS)}"
        )
    check_dtype(still.pixels.dtype)
    kind, layout = _FORMATS[path.suffix.lower()], still.layout
    if layout.stack and not kind.pages:
        raise UnmurkError(
            f"{path}: {kind.name} holds one picture, not a stack; write a .tif"
        )
    if max(layout.width, layout.height) > kind.longest_side:
        raise UnmurkError(
            f"{path}: {kind.name} holds at most {kind.longest_side} pixels a side; "
            "write a .tif"
        )


def _reader_for(path: Path) -> tuple[str, Callable[[Path], Still]]:
    with path.open("rb") as file:
        start = file.read(16)
    for name, (signature, read) in _READERS.items():
        if re.match(signature, start, re.DOTALL):
            return name, read
    raise UnmurkError(f"{path}: not a picture in any of {', '.join(_READERS)}")


def _fit(still: Still, kind: _Format, path: Path) -> Still:
    """Convert what the format cannot hold, and name each loss."""

    def lose(what: str, instead: str) -> None:
        message = f"{path}: {kind.name} cannot hold {what}; {instead}"
        warnings.warn(message, UnmurkWarning, stacklevel=4)

    pixels, metadata = still.pixels, still.metadata
    is_float = pixels.dtype.kind == "f"
    if kind.bits < (32 if is_float else 8 * pixels.itemsize):
        lose("floats" if is_float else "16 bits", f"written with {kind.bits} bits")
        pixels = _reduce_depth(still, kind.bits)
    if still.has_alpha and metadata.has_extra_band and kind is not _TIFF:
        lose("an extra band", "it is left out")
        pixels = pixels[..., :-1]
    elif still.has_alpha and not kind.alpha:
        if pixels[..., -1].min() < 255:
            lose("transparency", "transparent parts are white")
        pixels = over_white(pixels)
    if pixels.ndim == 3 and pixels.shape[2] == 1:
        pixels = pixels[..., 0]

    if metadata.geotiff_tags and kind is not _TIFF:
        lose("a GeoTIFF's map position", "it is left out")
    if not kind.metadata and (metadata.icc_profile or metadata.exif or metadata.xmp):
        lose("a colour profile, EXIF or XMP", "they are left out")
    space = b"GRAY" if still.layout.colours == 1 and kind.grey else b"RGB"
    if metadata.icc_profile and profile_space(metadata.icc_profile) != space:
        lose("this colour profile with these channels", "it is left out")
        metadata = replace(metadata, icc_profile=b"")
    native = pixels.astype(pixels.dtype.newbyteorder("="), order="C")
    return Still(native, metadata)


def _reduce_depth(still: Still, bits: int) -> Pixels:
    dtype = np.dtype(f"uint{bits}")
    white = still.white_level or find_white_level(still.pixels)
    reduced = quantise(still.pixels, white, dtype)
    if still.has_alpha:
        alpha = still.pixels[..., -1]
        # Beside 12-bit colours, alpha may have 12 bits or all 16.
        opaque = white if alpha.max() <= white else full_scale(alpha.dtype)
        reduced[..., -1] = quantise(alpha, opaque, dtype)
    return reduced
