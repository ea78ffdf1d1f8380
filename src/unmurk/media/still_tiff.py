"""TIFF: any depth, compression and sample layout, and stacks of pages."""

import math
import warnings
from dataclasses import replace
from pathlib import Path
from typing import Any, cast

import numpy as np
import tifffile
from PIL.ExifTags import Base
from tifffile import COMPRESSION, EXTRASAMPLE, PHOTOMETRIC, RESUNIT, TiffFile, TiffPage

from unmurk.errors import UnmurkError, UnmurkWarning
from unmurk.media.still_colour import cmyk_to_rgb, full_scale, quantise, unpremultiply
from unmurk.media.still_exif import make_upright
from unmurk.media.still_tiff_exif import append_exif, extract_exif
from unmurk.media.still_types import Metadata, Still, check_size
from unmurk.pixels import Pixels, check_dtype

_COLOUR_SAMPLES = {
    PHOTOMETRIC.MINISBLACK: 1,
    PHOTOMETRIC.MINISWHITE: 1,
    PHOTOMETRIC.PALETTE: 1,
    PHOTOMETRIC.RGB: 3,
    PHOTOMETRIC.YCBCR: 3,
    PHOTOMETRIC.SEPARATED: 4,
}
_JPEG_CODECS = (COMPRESSION.JPEG, COMPRESSION.OJPEG)
_GEOTIFF_TAGS = (33550, 33922, 34264, 34735, 34736, 34737, 42113, 50844)
# Classic TIFF ends at 4 GiB, and compression can make noise a little larger.
_CLASSIC_TIFF_BYTES = 4_000_000_000


def read_tiff(path: Path) -> Still:
    # Pages, not tifffile's series: those follow references into other files.
    with TiffFile(path) as tiff:
        pages = _picture_pages(tiff)
        first = pages[0]
        _check_header(first, len(pages))
        stack = np.stack([_decode(page) for page in pages])
        still = Still(stack if len(pages) > 1 else stack[0], _metadata(tiff, first))
        still = _as_rgb_or_grey(still, first)
        if still.pixels.ndim == 3 and still.layout.channels == 1:
            still = replace(still, pixels=still.pixels[..., 0])
        return make_upright(still, int(first.tags.valueof(Base.Orientation, 1)))


def write_tiff(path: Path, still: Still) -> None:
    metadata, layout = still.metadata, still.layout
    tags = [(code, *tag, False) for code, tag in metadata.geotiff_tags.items()]
    if metadata.xmp:
        tags.append((Base.XMLPacket, 1, len(metadata.xmp), metadata.xmp, True))
    extra = "unspecified" if metadata.has_extra_band else "unassalpha"
    is_big = still.pixels.nbytes > _CLASSIC_TIFF_BYTES
    tifffile.imwrite(
        path,
        still.pixels[..., 0] if layout.channels == 1 else still.pixels,
        bigtiff=is_big,
        photometric="rgb" if layout.colours == 3 else "minisblack",
        planarconfig="contig" if (layout.channels or 1) > 1 else None,
        extrasamples=[extra] if still.has_alpha else None,
        compression="zlib",
        compressionargs={"level": 1},
        predictor=still.pixels.dtype.kind == "u",
        iccprofile=metadata.icc_profile or None,
        resolution=metadata.dpi,
        extratags=tags,
        metadata=None,
        software=False,
    )
    if metadata.exif and is_big:
        message = "EXIF is left out of a TIFF above 4 GB"
        warnings.warn(message, UnmurkWarning, stacklevel=2)
    elif metadata.exif:
        append_exif(path, metadata.exif)


def _picture_pages(tiff: TiffFile) -> list[TiffPage]:
    """Return every page but previews and overviews, or refuse to lose one."""
    every_page = cast(list[TiffPage], list(tiff.pages))
    if not every_page or _has_broken_link(tiff):
        raise UnmurkError("the TIFF file is truncated or damaged: pages are missing")
    pages = [page for page in every_page if not page.is_reduced]
    if not pages or every_page[0].is_dng:
        raise UnmurkError("this is a camera raw file; export it as a 16-bit TIFF")
    kinds = {
        (page.shaped, page.dtype, page.photometric, page.bitspersample)
        for page in pages
    }
    if len(kinds) > 1:
        raise UnmurkError(
            f"its {len(pages)} pages differ in size or type; save each by itself"
        )
    if (declared := _declared_pages(tiff, pages[0])) > len(pages):
        raise UnmurkError(
            f"only {len(pages)} of its {declared} pictures are stored as TIFF pages"
        )
    return pages


def _has_broken_link(tiff: TiffFile) -> bool:
    # tifffile only logs a link that leads outside the file, and stops there.
    link = tiff.pages.next_page_offset
    if link is None:
        return True
    tiff.filehandle.seek(link)
    return tiff.filehandle.read(tiff.tiff.offsetsize) != bytes(tiff.tiff.offsetsize)


def _declared_pages(tiff: TiffFile, first: TiffPage) -> int:
    # ImageJ and tifffile can store a whole stack behind a single page.
    if first.is_imagej:
        return int((tiff.imagej_metadata or {}).get("images", 1))
    if '"truncated": true' in (first.shaped_description or ""):
        shape = (tiff.shaped_metadata or ())[0]["shape"]
        return int(math.prod(shape) // first.size)
    return 1


def _check_header(page: TiffPage, page_count: int) -> None:
    check_size(page.imagewidth, page.imagelength, page_count)
    # The JPEG decoder turns YCbCr into RGB; nothing else does.
    is_raw_ycbcr = (
        page.photometric == PHOTOMETRIC.YCBCR and page.compression not in _JPEG_CODECS
    )
    if page.photometric not in _COLOUR_SAMPLES or page.imagedepth > 1 or is_raw_ycbcr:
        kind = "volume" if page.imagedepth > 1 else PHOTOMETRIC(page.photometric).name
        raise UnmurkError(f"{kind} TIFF is not supported; save it as RGB or grey")
    if page.samplesperpixel > _COLOUR_SAMPLES[PHOTOMETRIC(page.photometric)] + 1:
        raise UnmurkError(
            f"it has {page.samplesperpixel} bands; "
            "save it as RGB or grey, with at most one more band"
        )
    if page.bitspersample != 1:
        check_dtype(np.dtype(page.dtype))


def _decode(page: TiffPage) -> Pixels:
    """Return a page's samples as (H, W, C), with palettes looked up."""
    ends = map(sum, zip(page.dataoffsets, page.databytecounts, strict=True))
    if max(ends) > page.parent.filehandle.size:
        raise UnmurkError("the TIFF file is truncated")
    planes = page.asarray(squeeze=False)[:, 0]
    samples = np.moveaxis(planes, 0, -1).reshape(*planes.shape[1:3], -1)
    if page.photometric == PHOTOMETRIC.PALETTE:
        return _look_up(samples, cast(Pixels, page.colormap))
    dtype = np.dtype(np.uint8) if samples.dtype == bool else samples.dtype
    if page.bitspersample != 8 * dtype.itemsize and dtype.kind == "u":
        return quantise(samples, 2**page.bitspersample - 1, dtype)
    return samples


def _look_up(samples: Pixels, colormap: Pixels) -> Pixels:
    # The standard asks for 16-bit entries, yet some programs write 8.
    palette = (colormap.T >> (8 if colormap.max() > 255 else 0)).astype(np.uint8)
    colours = palette[samples[..., 0].astype(np.uint16)]
    return np.concatenate([colours, samples[..., 1:]], axis=-1, dtype=np.uint8)


def _as_rgb_or_grey(still: Still, page: TiffPage) -> Still:
    pixels = still.pixels
    if page.photometric == PHOTOMETRIC.SEPARATED:
        still = cmyk_to_rgb(still)
    elif page.photometric == PHOTOMETRIC.MINISWHITE:
        pixels[..., 0] = full_scale(pixels.dtype) - pixels[..., 0]
    if EXTRASAMPLE.ASSOCALPHA in page.extrasamples:
        still = replace(still, pixels=unpremultiply(still.pixels))
    if page.bitspersample % 8:
        still = replace(still, white_level=full_scale(pixels.dtype))
    return still


def _metadata(tiff: TiffFile, page: TiffPage) -> Metadata:
    xmp: Any = page.tags.valueof(Base.XMLPacket, b"")
    has_dpi = page.resolutionunit != RESUNIT.NONE and min(page.resolution) > 0
    dpi = page.get_resolution(RESUNIT.INCH)
    return Metadata(
        icc_profile=page.iccprofile or b"",
        exif=extract_exif(tiff, page),
        xmp=xmp.encode() if isinstance(xmp, str) else bytes(xmp),
        dpi=(dpi[0], dpi[1]) if has_dpi else None,
        geotiff_tags={
            tag.code: (tag.dtype, tag.count, tag.value)
            for tag in page.tags.values()
            if tag.code in _GEOTIFF_TAGS
        },
        has_extra_band=EXTRASAMPLE.UNSPECIFIED in page.extrasamples,
    )
