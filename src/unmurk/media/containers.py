"""The files and codecs that can be written. Loads no codec, so a menu can list them."""

from pathlib import Path
from typing import NamedTuple

CODECS = (
    *("h264", "hevc", "av1", "vp9", "prores", "ffv1"),
    *("h264-hardware", "hevc-hardware", "av1-hardware"),
)
PRESETS = (
    *("ultrafast", "superfast", "veryfast", "faster", "fast"),
    *("medium", "slow", "slower", "veryslow"),
)


class Container(NamedTuple):
    """FFmpeg's name for a file format, and its codecs, the most playable first."""

    muxer: str
    codecs: tuple[str, ...]


_MP4 = Container("mp4", ("h264", "hevc", "av1", "vp9"))
_TS = Container("mpegts", ("h264", "hevc"))
CONTAINERS = {
    ".mp4": _MP4,
    ".m4v": _MP4,
    ".mov": Container("mov", ("h264", "hevc", "prores")),
    ".mkv": Container("matroska", ("h264", "hevc", "vp9", "av1", "ffv1", "prores")),
    ".webm": Container("webm", ("vp9", "av1")),
    ".avi": Container("avi", ("h264", "ffv1")),
    ".ts": _TS,
    ".mts": _TS,
    ".m2ts": _TS,
    ".flv": Container("flv", ("h264",)),
    ".gif": Container("gif", ("gif",)),
    ".ivf": Container("ivf", ("vp9", "av1")),
    **dict.fromkeys((".h264", ".264"), Container("h264", ("h264",))),
    **dict.fromkeys((".hevc", ".h265", ".265"), Container("hevc", ("hevc",))),
}


def writable_name(path: Path) -> Path:
    """Return a video's name, with .mkv added if its own format is only read."""
    if path.suffix.lower() in CONTAINERS:
        return path
    return path.with_name(f"{path.name}.mkv")
