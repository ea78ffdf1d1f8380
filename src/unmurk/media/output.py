"""Checks on paths, and output that appears only when it is complete."""

import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from unmurk.errors import UnmurkError
from unmurk.media.address import has_scheme, safe_name


def check_input(path: str | os.PathLike[str]) -> Path:
    """Return `path` if it names a readable file with something in it."""
    path = Path(path)
    refuse_url(path)
    with naming_os_errors(path, "read"):
        if not path.exists():
            raise UnmurkError(f"{safe_name(str(path))}: no such file")
        _require_regular_file(path)
        with path.open("rb") as file:
            if not file.read(1):
                raise UnmurkError(f"{path}: the file is empty")
    return path


def check_output(
    destination: Path, *, source: Path | None = None, overwrite: bool = False
) -> None:
    """Refuse a destination that is the source, is taken or cannot be written."""
    refuse_url(destination)
    with naming_os_errors(destination, "write"):
        if destination.exists():
            if source is not None and source.exists() and destination.samefile(source):
                raise UnmurkError(
                    f"{destination}: the output would replace its input; "
                    "choose another name"
                )
            _require_regular_file(destination)
        if not overwrite and os.path.lexists(destination):
            raise UnmurkError(
                f"{destination}: the file exists; choose another name, "
                "or replace it with --overwrite (overwrite=True in Python)"
            )
    check_folder(destination.parent)


def check_folder(folder: Path) -> None:
    """Refuse a folder that can be neither written in nor made."""
    refuse_url(folder)
    with naming_os_errors(folder, "write"):
        nearest = next(
            (path for path in (folder, *folder.parents) if path.exists()), None
        )
        if nearest is None or not nearest.is_dir():
            raise UnmurkError(f"{nearest or folder}: this is not a folder")
        if not os.access(nearest, os.W_OK | os.X_OK):
            raise UnmurkError(f"{nearest}: no permission to write in this folder")


def refuse_url(path: Path) -> None:
    """Refuse a URL in place of a path, before any message can quote its password."""
    # A folder may really be called "take1:".
    if has_scheme(str(path)) and not os.path.lexists(path.parts[0]):
        raise UnmurkError(
            f"{safe_name(str(path))}: a file is needed here, not a URL; a stream, "
            "such as rtsp://host/path, can only be INPUT (unmurk.LiveVideo in Python)"
        )


@contextmanager
def complete_file(
    destination: Path, *, source: Path | None = None, overwrite: bool = False
) -> Iterator[Path]:
    """Yield an empty hidden file that becomes `destination` if the block succeeds.

    The file lies beside the destination, whose folder is made if need be. Its path is
    absolute and has the same suffix. It is removed if the block fails.
    """
    check_output(destination, source=source, overwrite=overwrite)
    # Not built on the destination's name, which may be as long as names can be.
    name = f".unmurk-partial-{secrets.token_hex(6)}{destination.suffix}"
    partial = destination.absolute().with_name(name)
    try:
        with naming_os_errors(destination, "write"):
            partial.parent.mkdir(parents=True, exist_ok=True)
            partial.touch(exist_ok=False)
            yield partial
            with partial.open("r+b") as file:
                os.fsync(file.fileno())
            if overwrite or not _link_if_free(partial, destination):
                check_output(destination, source=source, overwrite=overwrite)
                partial.replace(destination)
    finally:
        with suppress(OSError):
            partial.unlink()


@contextmanager
def naming_os_errors(
    path: Path, action: str, also: type[Exception] = OSError
) -> Iterator[None]:
    """Turn an OSError into an UnmurkError that names the file."""
    try:
        yield
    except (OSError, also) as error:
        cause = getattr(error, "strerror", None) or error
        raise UnmurkError(f"{path}: cannot {action}: {cause}") from error


def _link_if_free(partial: Path, destination: Path) -> bool:
    # Unlike a rename, a link fails if the name is taken. FAT memory cards have none.
    try:
        destination.hardlink_to(partial)
    except OSError:
        return False
    return True


def _require_regular_file(path: Path) -> None:
    if path.is_dir():
        raise UnmurkError(f"{path}: this is a folder, not a file")
    if not path.is_file():
        raise UnmurkError(f"{path}: this is not a regular file")
