"""The entries under File > Open Sample."""

from unmurk.media.stills import read_still
from unmurk.plugin.reader import LayerData, layer_data
from unmurk.plugin.sources import VideoStack
from unmurk.samples import CREDIT, sample_path


def haze() -> list[LayerData]:
    return _picture("haze")


def rain() -> list[LayerData]:
    return _picture("rain")


def low_light() -> list[LayerData]:
    return _picture("low-light")


def hazy_video() -> list[LayerData]:
    stack, options, kind = layer_data(VideoStack(sample_path("hazy-video")))
    options["metadata"]["credit"] = CREDIT
    return [(stack, options, kind)]


def _picture(name: str) -> list[LayerData]:
    options = {
        "name": name,
        "rgb": True,
        "interpolation2d": "linear",
        "metadata": {"credit": CREDIT},
    }
    return [(read_still(sample_path(name)).pixels, options, "image")]
