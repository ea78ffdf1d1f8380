"""Choose a codec and pixel format that suit a file's name and lose nothing."""

from dataclasses import dataclass
from fractions import Fraction
from functools import cache
from pathlib import Path

import av

from unmurk.errors import UnmurkError
from unmurk.frames import Frame
from unmurk.media.containers import CODECS, CONTAINERS, PRESETS, Container
from unmurk.media.describe import origin_of
from unmurk.media.output import refuse_url
from unmurk.media.pixel_format import PixelFormat, planar_format

_DEFAULT_PRESET = "veryfast"
_LIBRARIES = {
    "h264": "libx264",
    "hevc": "libx265",
    "av1": "libsvtav1",
    "vp9": "libvpx-vp9",
    "prores": "prores_ks",
    "ffv1": "ffv1",
    "gif": "gif",
}
# The default is visually lossless; the limit is the coarsest that the encoder takes.
_CRFS = {"h264": (16, 51), "hevc": (17, 51), "av1": (18, 63), "vp9": (16, 63)}
# Each 4K frame that an encoder looks ahead takes about 40 MB.
_LARGE_PIXELS = 2560 * 1600
_SHORT_LOOKAHEAD = {
    "h264": {"x264-params": "rc-lookahead=3:sync-lookahead=0"},
    "hevc": {"x265-params": "rc-lookahead=3:bframes=2:frame-threads=1"},
    "av1": {"svtav1-params": "hierarchical-levels=2:lookahead=0:lp=2"},
    "vp9": {"lag-in-frames": "4"},
}
_HARDWARE = ("videotoolbox", "nvenc", "qsv", "amf")
# The encoders' own speed scales, from the fastest preset to the slowest.
_AV1_SPEEDS = (12, 11, 10, 9, 8, 7, 6, 4, 2)
_VP9_SPEEDS = (8, 7, 6, 5, 4, 3, 2, 1, 0)
_NVENC_SPEEDS = (1, 2, 3, 3, 4, 4, 5, 6, 7)


@dataclass(frozen=True)
class Settings:
    """What the user asks of the encoder. None leaves the choice to us."""

    codec: str | None = None
    crf: int | None = None
    preset: str | None = None

    def container_for(self, path: Path) -> Container:
        """Check the settings against the file's name, and return its format."""
        refuse_url(path)
        container = CONTAINERS.get(path.suffix.lower())
        if container is None:
            raise UnmurkError(
                f"{path}: cannot write a video with this extension; "
                f"use one of {', '.join(CONTAINERS)}"
            )
        if self.codec is not None and self.codec not in CODECS:
            raise UnmurkError(f"unknown codec {self.codec!r}: use {', '.join(CODECS)}")
        if self.family is not None and self.family not in container.codecs:
            raise UnmurkError(
                f"{path}: a {path.suffix} file cannot hold {self.family}; "
                f"use {', '.join(container.codecs)}"
            )
        if self.preset is not None and self.preset not in PRESETS:
            raise UnmurkError(
                f"unknown preset {self.preset!r}: use {', '.join(PRESETS)}"
            )
        return container

    @property
    def family(self) -> str | None:
        return self.codec and self.codec.removesuffix("-hardware")

    @property
    def wants_hardware(self) -> bool:
        return self.codec != self.family


@dataclass(frozen=True)
class Encoder:
    """A codec, the library or device that writes it, and the format that it is fed."""

    codec: str
    library: str
    layout: PixelFormat
    options: dict[str, str]
    # Hardware was asked for, and none opened.
    is_stand_in: bool = False

    @property
    def is_hardware(self) -> bool:
        return self.library != _LIBRARIES[self.codec]

    @property
    def pix_fmt(self) -> str:
        """The format in which the encoder takes pictures of `layout`."""
        if self.codec == "gif":
            return "pal8"
        if self.is_hardware:
            return "nv12" if self.layout.bits == 8 else "p010le"
        return _formats(self.codec)[self.layout]


def choose_encoder(
    path: Path,
    settings: Settings,
    frame: Frame,
    source_codec: str | None = None,
) -> Encoder:
    """Return the first codec for the file that holds the frame, or else loses least."""
    container = settings.container_for(path)
    wanted = origin_of(frame).layout
    shape = frame.planes[0].shape
    codecs = [settings.family] if settings.family else list(container.codecs)
    if settings.family is None:
        # An editing or archive codec was chosen for a reason, and few players decode
        # H.264 above 8 bits.
        needs_hevc = wanted.bits > 8 and not frame.is_interlaced
        favourites = [
            source_codec if source_codec in ("prores", "ffv1") else None,
            "hevc" if needs_hevc else None,
        ]
        codecs = [codec for codec in favourites if codec in codecs] + codecs
    codecs = [codec for codec in codecs if _is_large_enough(codec, shape)]
    if not codecs:
        raise UnmurkError(
            f"{path}: frames of {shape[1]}x{shape[0]} are too small for this codec"
        )
    fitted = {codec: _fit_layout(codec, wanted, shape, container) for codec in codecs}
    codec = min(fitted, key=lambda name: _losses(wanted, fitted[name]))
    crf = _checked_crf(codec, settings.crf)
    speed = PRESETS.index(settings.preset or _DEFAULT_PRESET)
    if settings.wants_hardware and (
        hardware := _hardware_encoder(codec, wanted, shape, crf, speed)
    ):
        return hardware
    layout = fitted[codec]
    options = _options(codec, layout, shape, crf, speed)
    if shape[0] * shape[1] > _LARGE_PIXELS:
        for key, value in _SHORT_LOOKAHEAD.get(codec, {}).items():
            options[key] = f"{options[key]}:{value}" if key in options else value
    return Encoder(codec, _LIBRARIES[codec], layout, options, settings.wants_hardware)


def _fit_layout(
    codec: str, wanted: PixelFormat, shape: tuple[int, ...], container: Container
) -> PixelFormat:
    """Return the codec's format that is nearest to the one wanted."""
    if codec == "gif":
        return PixelFormat("gbr", has_alpha=wanted.has_alpha)
    usable = [
        layout
        for layout in _formats(codec)
        if (layout.divides(shape) or codec not in ("h264", "hevc"))
        and (not layout.has_alpha or _holds_alpha(codec, layout, container))
        # Players show lossy RGB and grey streams in the wrong colours, or not at all.
        and (layout.family == "yuv" or codec == "ffv1")
    ]
    return min(
        usable,
        key=lambda layout: (
            _losses(wanted, layout),
            layout.family != wanted.family,
            layout.has_alpha,
            layout.bits,
            -layout.subsampling[0] * layout.subsampling[1],
        ),
    )


def _is_large_enough(codec: str, shape: tuple[int, ...]) -> bool:
    # Below these sizes the encoders crash the process instead of refusing.
    height, width = {"hevc": (16, 64), "av1": (16, 16)}.get(codec, (1, 1))
    return shape[0] >= height and shape[1] >= width


def _holds_alpha(codec: str, layout: PixelFormat, container: Container) -> bool:
    if codec == "vp9":
        is_plain = layout.subsampling == (2, 2)
        return is_plain and container.muxer in ("webm", "matroska")
    return codec in ("prores", "ffv1")


def _losses(wanted: PixelFormat, layout: PixelFormat) -> tuple[bool, bool, int, bool]:
    """Return what a format would lose, worst first: colour, alpha, bits, chroma."""
    return (
        wanted.family != "gray" and layout.family == "gray",
        wanted.has_alpha and not layout.has_alpha,
        max(0, wanted.bits - layout.bits),
        layout.is_coarser_than(wanted),
    )


@cache
def _formats(codec: str) -> dict[PixelFormat, str]:
    names = [
        found.name for found in av.Codec(_LIBRARIES[codec], "w").video_formats or ()
    ]
    planar = {
        planar_format(name): name for name in names if planar_format(name).name == name
    }
    if codec == "ffv1":
        planar |= {planar_format(name): name for name in ("bgr0", "bgra")}
    return planar


def _checked_crf(codec: str, crf: int | None) -> int:
    if codec not in _CRFS:
        return 0
    default, limit = _CRFS[codec]
    if crf is not None and not 0 <= crf <= limit:
        raise UnmurkError(f"crf for {codec} must be from 0 to {limit}, not {crf}")
    return default if crf is None else crf


def _options(
    codec: str, layout: PixelFormat, shape: tuple[int, ...], crf: int, speed: int
) -> dict[str, str]:
    if codec == "h264":
        return {"preset": PRESETS[speed], "crf" if crf else "qp": str(crf)}
    if codec == "hevc":
        params = "log-level=none" + ("" if crf else ":lossless=1")
        return {"preset": PRESETS[speed], "crf": str(crf), "x265-params": params}
    if codec == "av1":
        # FFmpeg takes a crf of 0 to mean that none was given.
        return {"preset": str(_AV1_SPEEDS[speed]), "crf": str(max(crf, 1))}
    if codec == "vp9":
        return {
            "crf": str(crf),
            "lossless": str(int(crf == 0)),
            "deadline": "realtime" if _VP9_SPEEDS[speed] > 5 else "good",
            "cpu-used": str(_VP9_SPEEDS[speed]),
            "row-mt": "1",
        }
    if codec == "prores":
        return {"profile": "4444" if layout.subsampling == (1, 1) else "hq"}
    # Level 3 adds checksums and slices, for which a picture needs some size.
    level = "3" if min(shape) >= 16 else "1"
    return {"level": level, "g": "1"} if codec == "ffv1" else {}


def _hardware_encoder(
    codec: str, wanted: PixelFormat, shape: tuple[int, ...], crf: int, speed: int
) -> Encoder | None:
    bits = 10 if wanted.bits > 8 and codec != "h264" else 8
    layout = PixelFormat("yuv", bits, (2, 2))
    options = {
        "videotoolbox": {"flags": "+qscale", "global_quality": str((95 - crf) * 118)},
        "nvenc": {
            "rc": "vbr",
            "cq": str(max(crf, 1)),
            "preset": f"p{_NVENC_SPEEDS[speed]}",
        },
        "qsv": {"global_quality": str(max(crf, 1))},
        "amf": {"rc": "cqp", "qp_i": str(crf), "qp_p": str(crf)},
    }
    for maker in _HARDWARE if layout.divides(shape) else ():
        encoder = Encoder(codec, f"{codec}_{maker}", layout, options[maker])
        if _opens(encoder, shape):
            return encoder
    return None


def _opens(encoder: Encoder, shape: tuple[int, ...]) -> bool:
    # FFmpeg lists encoders for hardware that is not there.
    if encoder.library not in av.codecs_available:
        return False
    context = av.CodecContext.create(encoder.library, "w")
    assert isinstance(context, av.VideoCodecContext)
    context.height, context.width = shape
    context.pix_fmt, context.options = encoder.pix_fmt, dict(encoder.options)
    context.framerate, context.time_base = Fraction(30), Fraction(1, 30)
    try:
        context.open()
    except av.FFmpegError:
        return False
    return True
