"""The arguments and options that commands share."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from unmurk.media.containers import CODECS, PRESETS
from unmurk.settings import MAX_STRENGTH, RECONNECT_SECONDS

# Text, because a Path mangles a URL, and forgets the slash that marks a new folder.
Input = Annotated[
    str,
    Argument(
        metavar="INPUT",
        help="A picture, a video, a folder, a stream's URL, camera:0, "
        "or - for YUV4MPEG on standard input.",
    ),
]
Output = Annotated[
    str,
    Argument(
        metavar="OUTPUT",
        help="A folder, a file whose extension sets the format, "
        "or - for YUV4MPEG on standard output.",
    ),
]
Strength = Annotated[
    float, Option(help=f"From 0, which changes nothing, to {MAX_STRENGTH:g}.")
]
Device = Annotated[str, Option(help="auto, cpu, cuda, cuda:N or mps.")]
Weights = Annotated[
    Path | None, Option(help="A file from 'unmurk train', in place of the shipped one.")
]
WhiteLevel = Annotated[
    float | None,
    Option(help="Pictures: the value that stands for white, such as 4095 or 65535."),
]
Codec = Annotated[
    str | None,
    Option(help=f"Video: {', '.join(CODECS)}. By default one that suits the output."),
]
Crf = Annotated[
    int | None,
    Option(help="Video: quality, lower is better. By default visually lossless."),
]
Preset = Annotated[
    str | None, Option(help=f"Video: encoding speed, one of {', '.join(PRESETS)}.")
]
FrameRange = Annotated[
    tuple[int, int] | None,
    Option(
        metavar="START STOP",
        help="Video: only the frames from START, counted from 0, to before STOP.",
    ),
]
Duration = Annotated[
    float | None, Option(metavar="SECONDS", help="Live: end after this long.")
]
Reconnect = Annotated[
    float | None,
    Option(
        metavar="SECONDS",
        help="Live: how long to try again after a break, or inf. "
        f"By default {RECONNECT_SECONDS:g}.",
    ),
]
Scheduler = Annotated[
    str | None,
    Option(
        metavar="ADDRESS",
        help="Folder: spread the files over this dask.distributed scheduler.",
    ),
]
Overwrite = Annotated[
    bool, Option("--overwrite", help="Replace existing outputs, but never an input.")
]
