"""Hand HDR10 metadata to the encoders, each of which takes it as text of its own."""

import struct

import av

from unmurk.media.describe import side_data

PARAMETER_OPTIONS = {
    "libx264": "x264-params",
    "libx265": "x265-params",
    "libsvtav1": "svtav1-params",
}


def hdr_parameters(picture: av.VideoFrame | None, library: str) -> list[str]:
    """Return the picture's mastering display and light levels as `name=value`."""
    display_key, light_key = {
        "libx265": ("master-display", "max-cll"),
        "libsvtav1": ("mastering-display", "content-light"),
    }.get(library, ("mastering-display", "cll"))
    parameters = []
    if display := side_data(picture, "MASTERING_DISPLAY_METADATA"):
        parameters.append(f"{display_key}={_mastering_display(display, library)}")
    if light := side_data(picture, "CONTENT_LIGHT_LEVEL"):
        parameters.append(
            "{}={},{}".format(light_key, *struct.unpack_from("2I", light))
        )
    return parameters


def _mastering_display(data: bytes, library: str) -> str:
    # Ten fractions: x and y of red, green, blue and white, then least and most nits.
    *points, darkest, brightest = (
        top / (bottom or 1) for top, bottom in struct.iter_unpack("2i", data[:80])
    )
    if library == "libsvtav1":
        numbers = [f"{value:.6f}" for value in (*points, brightest, darkest)]
    else:
        numbers = [str(round(value * 50_000)) for value in points]
        numbers += [str(round(value * 10_000)) for value in (brightest, darkest)]
    return "G({2},{3})B({4},{5})R({0},{1})WP({6},{7})L({8},{9})".format(*numbers)
