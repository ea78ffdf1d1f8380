"""The arguments and options that commands share."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from unmurk.media.containers import CODECS, PRESETS
from unmurk.settings import MAX_STRENGTH

# readable=False leaves the paths to our own checks, whose messages name the cause.
Input = Annotated[
    Path,
    Argument(metavar="INPUT", readable=False, help="A picture, a video or a folder."),
]
# Text, because a Path forgets the closing slash that marks a new folder.
Output = Annotated[
    str,
    Argument(
        metavar="OUTPUT", help="A folder, or a file whose extension sets the format."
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
Overwrite = Annotated[
    bool, Option("--overwrite", help="Replace existing outputs, but never an input.")
]
