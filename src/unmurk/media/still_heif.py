"""Reading HEIC, through libheif, which joins the tiles that phones store."""

import warnings
from pathlib import Path

import imagecodecs
import numpy as np
import pillow_heif

from unmurk.errors import UnmurkError, UnmurkWarning
from unmurk.media.still_colour import full_scale, unpremultiply
from unmurk.media.still_exif import make_upright
from unmurk.media.still_types import Metadata, Still, check_size

# Code points of ITU-T H.273.
_HDR_TRANSFERS = {16: "PQ", 18: "HLG"}
_WIDE_PRIMARIES = {9, 11, 12}


def read_heif(path: Path) -> Still:
    heif = pillow_heif.open_heif(path, convert_hdr_to_8bit=False)
    check_size(*heif.size)
    info = heif.info
    colour = info.get("nclx_profile") or {}
    if transfer := _HDR_TRANSFERS.get(colour.get("transfer_characteristics", 0)):
        raise UnmurkError(
            f"HDR ({transfer}) pictures are not supported; export it as a 16-bit TIFF"
        )
    if len(heif) > 1:
        warnings.warn(
            f"{path}: only the main picture of its {len(heif)} is used",
            UnmurkWarning,
            stacklevel=2,
        )
    # Rows are padded, and the padding can show as extra columns.
    pixels = np.array(np.asarray(heif)[:, : heif.size[0]])
    if heif.premultiplied_alpha:
        pixels = unpremultiply(pixels)
    metadata = Metadata(
        icc_profile=info.get("icc_profile") or _profile_for(colour),
        exif=info.get("exif") or b"",
        xmp=info.get("xmp") or b"",
    )
    # libheif has turned the picture, and HEIF says to ignore EXIF's orientation.
    return make_upright(Still(pixels, metadata, full_scale(pixels.dtype)), 1)


def _profile_for(colour: dict[str, float]) -> bytes:
    """Describe a wide gamut given as code points in a form every format holds."""
    if colour.get("color_primaries") not in _WIDE_PRIMARIES:
        return b""

    def chromaticity(name: str) -> list[float]:
        return [colour[f"color_primary_{name}_{axis}"] for axis in "xy"] + [1.0]

    codes = np.linspace(0, 1, 1024, dtype=np.float32)
    srgb_curve = np.where(
        codes <= 0.04045, codes / 12.92, ((codes + 0.055) / 1.055) ** 2.4
    )
    return imagecodecs.cms_profile(
        "rgb",
        whitepoint=chromaticity("white"),
        primaries=chromaticity("red") + chromaticity("green") + chromaticity("blue"),
        transferfunction=srgb_curve,
    )
