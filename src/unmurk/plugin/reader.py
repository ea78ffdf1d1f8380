"""Opening videos. This needs neither torch nor Qt."""

from collections.abc import Callable
from os import PathLike
from pathlib import Path
from typing import Any

from napari.layers import Image

from unmurk.media.describe import MatrixName
from unmurk.media.suffixes import is_video
from unmurk.plugin.sources import VideoStack
from unmurk.plugin.windows import watch_windows

LayerData = tuple[Any, dict[str, Any], str]
Paths = str | list[str]


def get_reader(path: Paths) -> Callable[[Paths], list[LayerData]] | None:
    return _read if all(is_video(each) for each in _listed(path)) else None


def video_layer(
    path: str | PathLike[str], *, matrix: MatrixName | None = None
) -> Image:
    """Return a layer that reads a video's frames as they are viewed.

    `matrix` is as in `unmurk.VideoReader`.
    """
    stack, options, _ = layer_data(VideoStack(path, matrix))
    return Image(stack, **options)


def layer_data(stack: VideoStack) -> LayerData:
    watch_windows()
    video = stack.video
    options = {
        "name": video.path.stem,
        "rgb": True,
        "contrast_limits": (0, stack.white_level),
        "axis_labels": ("frame", "y", "x"),
        "scale": (1, 1, video.pixel_aspect),
        "projection_mode": "none",
        "interpolation2d": "linear",
        "metadata": {"fps": video.fps, "video": str(video.path)},
    }
    return stack, options, "image"


def _read(path: Paths) -> list[LayerData]:
    return [layer_data(VideoStack(each)) for each in _listed(path)]


def _listed(path: Paths) -> list[Path]:
    return [Path(each) for each in (path if isinstance(path, list) else [path])]
