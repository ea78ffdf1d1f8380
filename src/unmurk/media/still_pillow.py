"""The 8-bit formats, through Pillow: JPEG, WebP, BMP and, for reading, AVIF."""

import struct
import warnings
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, ImageFile
from PIL.JpegImagePlugin import JpegImageFile

from unmurk.errors import UnmurkError, UnmurkWarning
from unmurk.media.still_colour import cmyk_to_rgb
from unmurk.media.still_exif import EXIF_PREFIX
from unmurk.media.still_types import Metadata, Still, check_size

_CAPTION_MARKERS = {"APP13": 0xFFED, "COM": 0xFFFE}
_XMP_PREFIX = b"http://ns.adobe.com/xap/1.0/\0"
_JPEG_SEGMENT_BYTES = 65533


def read_with_pillow(kind: type[ImageFile.ImageFile], path: Path) -> Still:
    # Image.open would apply Pillow's process-wide size limit, which is below ours.
    with kind(path) as image:
        check_header(image)
        metadata = metadata_of(image)
        if isinstance(image, JpegImageFile):
            metadata = replace(metadata, jpeg_segments=_captions(image))
        if image.mode == "CMYK":
            return cmyk_to_rgb(Still(np.asarray(image), metadata))
        mode = "L" if image.mode in ("1", "L") else "RGB"
        mode += "A" if image.has_transparency_data else ""
        pixels = np.asarray(image if image.mode == mode else image.convert(mode))
        return Still(pixels, metadata)


def check_header(image: Image.Image) -> None:
    check_size(*image.size)
    if (frame_count := getattr(image, "n_frames", 1)) > 1:
        raise UnmurkError(
            f"this is an animation of {frame_count} frames; "
            "convert it to a video or a TIFF stack first"
        )


def metadata_of(image: Image.Image) -> Metadata:
    info = image.info
    exif = info.get("exif") or b""
    if not exif and (hexadecimal := info.get("Raw profile type exif")):
        # ImageMagick's form: three lines of heading, then the block.
        exif = bytes.fromhex("".join(hexadecimal.split("\n")[3:]))
    dpi = tuple(float(value) for value in info.get("dpi", (0, 0)))
    return Metadata(
        icc_profile=info.get("icc_profile") or b"",
        exif=exif,
        xmp=info.get("xmp") or b"",
        dpi=(dpi[0], dpi[1]) if all(0 < value < 65535 for value in dpi) else None,
    )


def save_options(still: Still) -> dict[str, Any]:
    """Return the metadata as the keywords of Pillow's `save`."""
    metadata = still.metadata
    options = {
        "icc_profile": metadata.icc_profile,
        "exif": metadata.exif and EXIF_PREFIX + metadata.exif,
        "xmp": metadata.xmp,
        "dpi": metadata.dpi,
    }
    return {name: value for name, value in options.items() if value}


def write_jpeg(path: Path, still: Still) -> None:
    options = save_options(still)
    for name, prefix in (("exif", b""), ("xmp", _XMP_PREFIX)):
        if len(prefix) + len(options.get(name, b"")) > _JPEG_SEGMENT_BYTES:
            del options[name]
            warnings.warn(
                f"the {name.upper()} block is too long for JPEG and is left out; "
                "PNG keeps it",
                UnmurkWarning,
                stacklevel=2,
            )
    _save(
        path,
        still,
        "JPEG",
        quality=95,
        subsampling="4:4:4",
        extra=still.metadata.jpeg_segments,
        **options,
    )


def write_webp(path: Path, still: Still) -> None:
    # Lossy WebP always halves the colour resolution. Here quality means effort.
    effort = {"quality": 25, "method": 1}
    _save(
        path, still, "WEBP", lossless=True, exact=True, **effort, **save_options(still)
    )


def write_bmp(path: Path, still: Still) -> None:
    _save(path, still, "BMP", **save_options(still))


def _save(path: Path, still: Still, kind: str, **options: Any) -> None:
    Image.fromarray(still.pixels).save(path, kind, **options)


def _captions(image: JpegImageFile) -> bytes:
    return b"".join(
        struct.pack(">HH", _CAPTION_MARKERS[name], len(content) + 2) + content
        for name, content in image.applist
        if name in _CAPTION_MARKERS
    )
