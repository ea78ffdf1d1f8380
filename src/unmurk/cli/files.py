"""Treating one picture or video."""

import shutil
import time
from contextlib import AbstractContextManager
from dataclasses import replace
from pathlib import Path

import numpy as np
from rich.progress import Progress

from unmurk.cli.bars import Report, bar
from unmurk.cli.terminal import counted, say
from unmurk.cli.treatments import Notify, Treatment
from unmurk.errors import UnmurkError
from unmurk.media.containers import writable_name
from unmurk.media.output import check_input, check_output, complete_file
from unmurk.media.stills import (
    can_write_still,
    check_still_fits,
    read_still,
    write_still,
)
from unmurk.media.suffixes import is_still, is_video


def output_name(source: Path) -> str:
    """Return an input's own name, with a suffix added if its format is only read."""
    if is_video(source):
        return writable_name(source).name
    return source.name if can_write_still(source) else f"{source.name}.jpg"


def treat_file(
    treatment: Treatment, source: Path, destination: Path, bars: Progress
) -> None:
    check_paths(treatment, source, destination)

    def notify(line: str) -> None:
        say(f"{source}: {line}")

    details = convert(treatment, source, destination, notify, bar(bars, source.name))
    say(f"wrote {destination}{details}")


def check_paths(treatment: Treatment, source: Path, destination: Path) -> None:
    check_input(source)
    for path in (source, *treatment.side_inputs()):
        check_output(destination, source=path, overwrite=treatment.overwrite)


def convert(
    treatment: Treatment,
    source: Path,
    destination: Path,
    notify: Notify,
    video_bar: AbstractContextManager[Report],
) -> str:
    """Write the result, and return what there is to say after its name."""
    # Where the input's name says nothing, the output's does.
    if is_still(source) or (not is_video(source) and can_write_still(destination)):
        _treat_picture(treatment, source, destination, notify)
        return ""
    treatment.encoding().container_for(destination)
    started = time.perf_counter()
    with video_bar as progress:
        frame_count = treatment.video(source, destination, progress, notify)
    return f": {speed_report(frame_count, time.perf_counter() - started)}"


def failure_report(source: Path, error: Exception) -> str:
    return str(error) if isinstance(error, UnmurkError) else f"{source}: {error!r}"


def speed_report(frame_count: int, seconds: float) -> str:
    return (
        f"{counted(frame_count, 'frame')} in {seconds:.1f} s, "
        f"{frame_count / seconds:.1f} fps"
    )


def _treat_picture(
    treatment: Treatment, source: Path, destination: Path, notify: Notify
) -> None:
    still = read_still(source)
    check_still_fits(destination, still)
    still = replace(still, white_level=treatment.white_level or still.white_level)
    treated = replace(still, pixels=treatment.picture(still, notify))
    overwrite = treatment.overwrite
    suffixes = {source.suffix.lower(), destination.suffix.lower()}
    if suffixes <= {".jpg", ".jpeg"} and np.array_equal(treated.pixels, still.pixels):
        # Encoding it again would be the only change.
        with complete_file(destination, source=source, overwrite=overwrite) as partial:
            shutil.copyfile(source, partial)
    else:
        write_still(destination, treated, source=source, overwrite=overwrite)
