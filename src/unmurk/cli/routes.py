"""Telling what INPUT and OUTPUT are, and so which way the work goes."""

import os
from pathlib import Path

from unmurk.cli.bars import make_bars
from unmurk.cli.files import output_name, treat_file
from unmurk.cli.folders import treat_folder
from unmurk.cli.treatments import Treatment
from unmurk.errors import UnmurkError
from unmurk.media.address import is_live
from unmurk.media.output import naming_os_errors, refuse_url


def treat(
    treatment: Treatment,
    source: str,
    output: str,
    duration: float | None,
    reconnect: float | None,
    scheduler: str | None,
) -> None:
    path, destination = Path(source), Path(output)
    # A file may be called "camera:1.mp4".
    is_stream = is_live(source) and not (
        not path.is_absolute() and os.path.lexists(path)
    )
    refuse_url(destination)
    is_folder = False
    if not is_stream and source != "-":
        refuse_url(path)
        with naming_os_errors(path, "read"):
            is_folder = path.is_dir()
    _refuse_unless(
        is_stream, "a camera or a URL", duration=duration, reconnect=reconnect
    )
    _refuse_unless(is_folder, "a folder", scheduler=scheduler)

    if is_stream:
        from unmurk.cli.streams import treat_live

        treat_live(treatment, source, output, duration, reconnect)
        return
    if "-" in (source, output):
        from unmurk.cli.streams import treat_piped

        treat_piped(treatment, source, output)
        return

    with naming_os_errors(destination, "write"):
        if not is_folder and (output.endswith(("/", os.sep)) or destination.is_dir()):
            destination /= output_name(path)
    with make_bars() as bars:
        if is_folder:
            treat_folder(treatment, path, destination, bars, scheduler)
        else:
            treat_file(treatment, path, destination, bars)


def _refuse_unless(is_suited: bool, needed: str, **options: object) -> None:
    for name, value in options.items():
        if value is not None and not is_suited:
            raise UnmurkError(f"--{name} needs {needed} as INPUT")
