"""What a worker of a cluster does with one file of a folder."""

import secrets
import shutil
import socket
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from contextvars import ContextVar
from dataclasses import dataclass, field
from importlib.metadata import version
from pathlib import Path
from typing import Any

from unmurk.cli.files import convert, failure_report
from unmurk.cli.treatments import Treatment
from unmurk.engine.carried import CarriedFile
from unmurk.errors import UnmurkError, UnmurkWarning

_warned: ContextVar[list[str] | None] = ContextVar("warned", default=None)


@dataclass(frozen=True)
class Commission:
    """What all the files share. Workers write only inside `staging`.

    The command moves each result from there to its place, so a worker that dies, or
    does a file twice, leaves nothing among the outputs.
    """

    treatment: Treatment
    side_inputs: dict[Path, CarriedFile]
    staging: Path
    release: str

    @classmethod
    def of(cls, treatment: Treatment, destination: Path) -> "Commission":
        carried = {path: CarriedFile.of(path) for path in treatment.side_inputs()}
        staging = destination.absolute() / f".unmurk-partial-{secrets.token_hex(6)}"
        return cls(treatment, carried, staging, version("napari-unmurk"))

    @property
    def permit(self) -> Path:
        """A file that exists for as long as the command wants results."""
        return self.staging / "wanted"


@dataclass
class Outcome:
    """All that a run on this computer would have said, and where the result waits."""

    staged: Path
    notices: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    details: str = ""
    failure: str | None = None


def rehearse(commission: Commission) -> str | None:
    """Return what is wrong with this worker or with the settings, if anything."""
    try:
        _treatment_here(commission).rehearse()
    except UnmurkError as error:
        return str(error)
    return None


def run_errand(commission: Commission, source: Path, name: str) -> Outcome:
    """Treat `source` into a staged file of this name."""
    folder = commission.staging / secrets.token_hex(6)
    outcome = Outcome(folder / name)

    def check_wanted(_done: int, _total: int | None) -> None:
        if not commission.permit.exists():
            raise UnmurkError(f"{source}: no longer wanted")

    try:
        treatment = _treatment_here(commission)
        if not source.exists():
            raise UnmurkError(f"{source}: {_this_worker()} cannot see this file")
        with _collecting_warnings(outcome.warnings):
            notify, progress = outcome.notices.append, nullcontext(check_wanted)
            outcome.details = convert(
                treatment, source, outcome.staged, notify, progress
            )
    except Exception as error:  # Whatever it is, the other files may be fine.
        outcome.failure = failure_report(source, error)
    if not commission.permit.exists():
        # The command has stopped and tidied up, and this may have been written since.
        shutil.rmtree(folder, ignore_errors=True)
        with suppress(OSError):
            commission.staging.rmdir()
    return outcome


def _treatment_here(commission: Commission) -> Treatment:
    from unmurk.engine.dask_workers import use_worker_threads  # It loads torch.

    if (release := version("napari-unmurk")) != commission.release:
        raise UnmurkError(
            f"{_this_worker()} has unmurk {release}, and this is {commission.release}"
        )
    if not commission.permit.exists():
        raise UnmurkError(
            f"{commission.staging.parent}: {_this_worker()} cannot see this folder; "
            "INPUT and OUTPUT must be on a shared disk, under the same paths"
        )
    use_worker_threads()
    places = {path: Path(file) for path, file in commission.side_inputs.items()}
    return commission.treatment.relocated(places)


def _this_worker() -> str:
    return f"the worker on {socket.gethostname()}"


class _WarningRouter:
    """Gives each thread its own warnings, which `catch_warnings` cannot."""

    def __init__(self) -> None:
        self._show = warnings.showwarning

    def __call__(self, message: Warning | str, *others: Any, **named: Any) -> None:
        warned = _warned.get()
        if warned is not None and isinstance(message, UnmurkWarning):
            warned.append(str(message))
        else:
            self._show(message, *others, **named)


@contextmanager
def _collecting_warnings(warned: list[str]) -> Iterator[None]:
    if not isinstance(warnings.showwarning, _WarningRouter):
        warnings.showwarning = _WarningRouter()
        warnings.simplefilter("always", UnmurkWarning)
    token = _warned.set(warned)
    try:
        yield
    finally:
        _warned.reset(token)
