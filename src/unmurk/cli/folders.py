"""Treating a folder, and all that is below it, into a mirrored one."""

import os
from collections import Counter
from collections.abc import Generator
from contextlib import closing
from dataclasses import dataclass, field
from itertools import chain, count
from pathlib import Path

from rich.progress import Progress

from unmurk.cli.bars import bar
from unmurk.cli.files import failure_report, output_name, treat_file
from unmurk.cli.terminal import complain, counted, say
from unmurk.cli.treatments import Treatment
from unmurk.errors import UnmurkError
from unmurk.media.output import check_folder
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
    treatment: Treatment,
    source: Path,
    destination: Path,
    bars: Progress,
    scheduler: str | None = None,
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
    clashes = {
        path: UnmurkError(f"{path}: its output {output} is an input")
        for path, output in waiting.items()
        if _identity(output) in inputs
    }
    work = {path: output for path, output in waiting.items() if path not in clashes}
    outcomes = _outcomes(treatment, work, destination, scheduler, bars)
    unwritten = set()
    with closing(outcomes), bar(bars, source.name, "files/s") as progress:
        progress(0, len(waiting))
        for done, (path, fault) in enumerate(chain(clashes.items(), outcomes), 1):
            progress(done, len(waiting))
            if fault is not None:
                complain("error", failure_report(path, fault))
                unwritten.add(path)

    failed += [str(path) for path in waiting if path in unwritten]
    written = len(waiting) - len(unwritten)
    say(_summary(written, len(survey.destinations) - len(waiting), survey))
    if failed:
        raise UnmurkError(f"{len(failed)} failed: {', '.join(failed)}")


def _outcomes(
    treatment: Treatment,
    work: dict[Path, Path],
    destination: Path,
    scheduler: str | None,
    bars: Progress,
) -> Generator[tuple[Path, Exception | None], None, None]:
    """Write each input's output, and yield the input with its failure, if any."""
    if not work:
        return
    if scheduler is not None:
        from unmurk.cli.cluster import treat_on_cluster

        yield from treat_on_cluster(treatment, work, destination, scheduler)
        return
    treatment.rehearse()
    for path, output in work.items():
        try:
            treat_file(treatment, path, output, bars)
        except Exception as error:  # Whatever it is, the other files may be fine.
            yield path, error
        else:
            yield path, None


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
