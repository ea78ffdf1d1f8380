"""A still picture in memory, and the limits on its size."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from unmurk.errors import UnmurkError
from unmurk.pixels import Layout, Pixels

MAX_PIXELS = 250_000_000
MAX_STACK_PIXELS = 2_000_000_000


@dataclass(frozen=True)
class Metadata:
    """What a file says besides its pixels. Empty bytes mean that it says nothing."""

    icc_profile: bytes = b""
    # Starts with its TIFF header, without JPEG's "Exif" prefix.
    exif: bytes = b""
    xmp: bytes = b""
    dpi: tuple[float, float] | None = None
    # Captions, comments and PNG's colour tags, ready to go back into the same format.
    jpeg_segments: bytes = b""
    png_chunks: bytes = b""
    # Where a GeoTIFF lies on the map and what its bands mean, by tag number.
    geotiff_tags: Mapping[int, tuple[int, int, object]] = field(default_factory=dict)
    # The last channel is a TIFF's extra band, such as near infrared, not opacity.
    has_extra_band: bool = False


@dataclass(frozen=True)
class Still:
    """An upright picture and the metadata to carry to the output.

    `pixels` is uint8, uint16 or float: (H, W) for grey, else (H, W, C) for grey and
    alpha, RGB or RGBA. The pages of a TIFF stack make (N, H, W, C), where grey has one
    channel. `white_level` is None where the file leaves it open.
    """

    pixels: Pixels
    metadata: Metadata = field(default_factory=Metadata)
    white_level: float | None = None

    @property
    def layout(self) -> Layout:
        return Layout.of(self.pixels.shape)

    @property
    def has_alpha(self) -> bool:
        return self.layout.channels in (2, 4)


def check_size(width: int, height: int, pages: int = 1) -> None:
    """Refuse a size, read from a header, before any memory is spent on it."""
    if width * height > MAX_PIXELS:
        raise UnmurkError(
            f"{width}x{height} is above the limit of {MAX_PIXELS // 10**6} megapixels"
        )
    if pages * width * height > MAX_STACK_PIXELS:
        raise UnmurkError(
            f"{pages} pages of {width}x{height} are above the limit of "
            f"{MAX_STACK_PIXELS // 10**6} megapixels for a stack"
        )
