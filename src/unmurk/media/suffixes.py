"""Tell a video from a still by its name, without loading a codec."""

from os import PathLike
from pathlib import Path

VIDEO_SUFFIXES = frozenset(
    {".mp4", ".m4v", ".mov", ".mkv", ".webm", ".avi", ".3gp", ".flv", ".wmv", ".asf"}
    | {".ts", ".mts", ".m2ts", ".mpg", ".mpeg", ".vob", ".mxf", ".dv", ".ogv", ".gif"}
    | {".ivf", ".y4m", ".h264", ".264", ".h265", ".265", ".hevc"}
)
STILL_SUFFIXES = frozenset(
    {".jpg", ".jpeg", ".png", ".tif", ".tiff", ".webp", ".bmp", ".heic", ".heif"}
    | {".avif"}
)


def is_video(path: str | PathLike[str]) -> bool:
    """Say whether the name is a video's. Case does not matter."""
    return Path(path).suffix.lower() in VIDEO_SUFFIXES


def is_still(path: str | PathLike[str]) -> bool:
    """Say whether the name is a still picture's. Case does not matter."""
    return Path(path).suffix.lower() in STILL_SUFFIXES
