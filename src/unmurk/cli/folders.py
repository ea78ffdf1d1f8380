"""Treating a folder, and all that is below it, into a mirrored one."""

import os
from collections import Counter
from dataclasses import dataclass, field
from itertools import count
from pathlib import Path

import numpy as np
from rich.progress import Progress

from unmurk.cli.bars import bar
from unmurk.cli.files import output_name, treat_file
from unmurk.cli.terminal import complain, counted, say
from unmurk.cli.treatments import Treatment
from unmurk.errors import UnmurkError
from unmurk.media.output import check_folder
from unmurk.media.stills import Still
from unmurk.media.suffixes import is_still, is_video

# Hidden by Windows and by Synology disks, without a leading dot.
_SYSTEM_FOLDERS = {"$RECYCLE.BIN", "System Volume Information", "@eaDir"}


@dataclass
class _Survey:
    """What a folder holds, and where each input's result goes."""

    destinations: dict[Path, Path] = field(default_factory=dict)
    stray_suffixes: Counter[str] = field(default_factory=Counter)
    unreadable: list[OSError] = field(default_factory=list)


def treat_folder(
    treatment: Treatment, source: Path, destination: Path, bars: Progress
) -> None:
    """Treat every picture and video, then raise if any of them failed."""
    _check_folders(source, destination)
    survey = _survey(source, destination)
    failed = [str(error.filename) for error in survey.unreadable]
    for error in survey.unreadable:
        complain("error", f"{error.filename}: cannot read: {error.strerror}")
    if not survey.destinations:
        raise UnmurkError(f"{source}: found no pictures or videos")

    inputs = {_identity(path) for path in survey.destinations} - {None}
    waiting = {
        path: output
        for path, output in survey.destinations.items()
        if treatment.overwrite or _identity(output) in inputs or not _is_done(output)
    }
    if waiting:
        # A bad device or weights file fails once here, not again for every file.
        treatment.picture(Still(np.zeros((8, 8, 3), np.uint8)), lambda _: None)
    written = 0
    with bar(bars, source.name, "files/s") as progress:
        for done, (path, output) in enumerate(waiting.items()):
            progress(done, len(waiting))
            try:
                if _identity(output) in inputs:
                    raise UnmurkError(f"{path}: its output {output} is an input")
                treat_file(treatment, path, output, bars)
                written += 1
            except Exception as error:  # Whatever it is, the other files may be fine.
                is_named = isinstance(error, UnmurkError)
                complain("error", error if is_named else f"{path}: {error!r}")
                failed.append(str(path))

    say(_summary(written, len(survey.destinations) - len(waiting), survey))
    if failed:
        raise UnmurkError(f"{len(failed)} failed: {', '.join(failed)}")


def _check_folders(source: Path, destination: Path) -> None:
    if _identity(destination) == _identity(source):
        raise UnmurkError(
            f"{destination}: the output folder must differ from the input"
        )
    check_folder(destination)
    if (is_video(destination) or is_still(destination)) and not destination.is_dir():
        raise UnmurkError(f"{destination}: the input is a folder, so this must be one")


def _survey(source: Path, destination: Path) -> _Survey:
    survey = _Survey()
    visited = {_identity(source), _identity(destination)} - {None}
    for name, subfolders, files in os.walk(
        source, onerror=survey.unreadable.append, followlinks=True
    ):
        folder, found = Path(name), _visible(subfolders)
        subfolders.clear()
        # Real folders come before links, so that each is mirrored under its own name.
        for subfolder in sorted(found, key=lambda each: (folder / each).is_symlink()):
            if (identity := _identity(folder / subfolder)) not in visited:
                visited.add(identity)
                subfolders.append(subfolder)
        media = []
        for path in (folder / each for each in _visible(files)):
            if is_video(path) or is_still(path):
                media.append(path)
            else:
                survey.stray_suffixes[path.suffix.lower() or path.name] += 1
        mirror = destination / folder.relative_to(source)
        names = _distinct_names(media)
        survey.destinations |= {path: mirror / names[path] for path in media}
    return survey


def _visible(names: list[str]) -> list[str]:
    return sorted(
        name
        for name in names
        if not name.startswith(".") and name not in _SYSTEM_FOLDERS
    )


def _distinct_names(sources: list[Path]) -> dict[Path, str]:
    """Name the outputs so that none collide, even on a disk that ignores case."""
    names: dict[Path, str] = {}
    taken: set[str] = set()
    # Those that keep their own names choose first.
    for source in sorted(sources, key=lambda path: output_name(path) != path.name):
        wanted = Path(output_name(source))
        name, numbers = wanted.name, count(2)
        while name.casefold() in taken:
            name = f"{wanted.stem} ({next(numbers)}){wanted.suffix}"
        taken.add(name.casefold())
        names[source] = name
    return names


def _identity(path: Path) -> tuple[int, int] | None:
    """Return what is the same for every name of one file, links included."""
    try:
        status = path.stat()
    except OSError:
        return None
    return status.st_dev, status.st_ino


def _is_done(output: Path) -> bool:
    return _identity(output) is not None and output.is_file()


def _summary(written: int, skipped: int, survey: _Survey) -> str:
    parts = [f"{counted(written, 'file')} written"]
    if skipped:
        parts.append(f"{skipped} already done (--overwrite does them again)")
    if strays := survey.stray_suffixes:
        commonest = ", ".join(suffix for suffix, _ in strays.most_common(5))
        parts.append(f"{counted(strays.total(), 'other file')} ignored ({commonest})")
    return ", ".join(parts)
