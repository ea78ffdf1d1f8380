"""Spreading a folder's files over a `dask.distributed` scheduler."""

import json
import logging
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import islice
from pathlib import Path
from typing import Any

from unmurk.cli.errands import Commission, Outcome, rehearse, run_errand
from unmurk.cli.files import check_paths
from unmurk.cli.terminal import complain, say
from unmurk.cli.treatments import Treatment
from unmurk.errors import UnmurkError
from unmurk.media.address import safe_name
from unmurk.media.output import check_input, complete_file, naming_os_errors

try:
    import distributed
except ImportError:
    raise UnmurkError(
        "--scheduler needs dask.distributed: pip install 'napari-unmurk[cluster]'"
    ) from None

_CONNECT_SECONDS = 10
_PATIENCE_SECONDS = 5
_BAD_ADDRESS = "use tcp://HOST:PORT, or tls:// with certificates in Dask's settings"
# Enough to keep every worker busy and to make an adaptive cluster grow.
_FILES_AHEAD, _FILES_AHEAD_PER_THREAD = 64, 3


def treat_on_cluster(
    treatment: Treatment, work: dict[Path, Path], destination: Path, scheduler: str
) -> Iterator[tuple[Path, Exception | None]]:
    """Write each input's output, and yield the input with its failure, if any."""
    commission = Commission.of(treatment, destination)
    with _Cluster(scheduler) as cluster, _staging(commission):
        # As a task it reaches each worker once, and outlives any of them.
        shared = cluster.submit(_Constant(commission))
        cluster.check(cluster.submit(rehearse, shared), commission)
        waiting, running = iter(work), dict[Any, Path]()
        while True:
            for path in islice(waiting, max(0, cluster.capacity - len(running))):
                name = work[path].name
                running[cluster.submit(run_errand, shared, path.absolute(), name)] = (
                    path
                )
            if not running:
                return
            for future in cluster.wait_for_any(list(running)):
                path = running.pop(future)
                outcome = cluster.outcome_of(future, path)
                try:
                    _deliver(outcome, commission, path, work[path])
                except UnmurkError as error:
                    yield path, error
                else:
                    yield path, None


class _Constant:
    def __init__(self, value: object) -> None:
        self._value = value

    def __call__(self) -> object:
        return self._value


class _Cluster:
    """A client whose failures are one line each."""

    def __init__(self, scheduler: str) -> None:
        self._name = safe_name(scheduler)
        for logger in ("distributed", "distributed.client"):
            logging.getLogger(logger).setLevel(logging.CRITICAL)
        address = _address_of(scheduler)
        try:
            self._client = distributed.Client(address, timeout=_CONNECT_SECONDS)
        except (OSError, ValueError, RuntimeError, TypeError) as error:
            cause = "no answer" if isinstance(error, OSError) else _BAD_ADDRESS
            raise UnmurkError(
                f"{self._name}: cannot reach the scheduler: {cause}"
            ) from None
        self._is_empty = False
        self._count_workers()

    def __enter__(self) -> "_Cluster":
        return self

    def __exit__(self, *_: object) -> None:
        with suppress(OSError):
            self._client.close()

    def submit(self, function: Any, *arguments: object) -> Any:
        if self._client.status != "running":
            raise self._lost()
        return self._client.submit(function, *arguments, pure=False)

    def wait_for_any(self, futures: list[Any]) -> list[Any]:
        while not (done := [future for future in futures if future.done()]):
            try:
                distributed.wait(futures, _PATIENCE_SECONDS, "FIRST_COMPLETED")
            except TimeoutError:
                self._count_workers()
            except distributed.CancelledError:
                raise self._lost() from None
        return done

    def check(self, rehearsal: Any, commission: Commission) -> None:
        self.wait_for_any([rehearsal])
        try:
            failure = rehearsal.result()
        except distributed.CancelledError:
            raise self._lost() from None
        except Exception as error:
            raise UnmurkError(
                f"{self._name}: the cluster cannot run unmurk, which the scheduler and "
                f"each worker must have installed ({error!r})"
            ) from None
        if failure:
            raise UnmurkError(_as_named(failure, _side_names(commission)))

    def outcome_of(self, future: Any, source: Path) -> Outcome:
        try:
            outcome: Outcome = future.result()
        except (distributed.CancelledError, OSError):
            raise self._lost() from None
        except distributed.KilledWorker:
            cause = "each worker that took it died, perhaps for lack of memory"
            outcome = Outcome(Path(), failure=f"{source}: {cause}")
        except Exception as error:
            outcome = Outcome(Path(), failure=f"{source}: {error!r}")
        future.release()
        return outcome

    def _count_workers(self) -> None:
        try:
            threads = sum(self._client.nthreads().values())
        except (OSError, RuntimeError, AttributeError):
            raise self._lost() from None
        if not threads and not self._is_empty:
            complain("warning", f"{self._name}: there are no workers; waiting for one")
        self._is_empty = not threads
        self.capacity = max(_FILES_AHEAD, _FILES_AHEAD_PER_THREAD * threads)

    def _lost(self) -> UnmurkError:
        return UnmurkError(
            f"{self._name}: the scheduler has gone; run this again to do the rest"
        )


def _address_of(scheduler: str) -> str:
    """Return an address as it is, or the one that a scheduler file holds."""
    name, is_file = safe_name(scheduler), scheduler.lower().endswith(".json")
    if not scheduler or (is_file and not Path(scheduler).exists()):
        raise UnmurkError(f"--scheduler {name!r}: no such address or file")
    if not is_file:
        return scheduler
    with suppress(ValueError, LookupError, TypeError):
        address = json.loads(check_input(scheduler).read_bytes())["address"]
        if address and isinstance(address, str):
            return address
    raise UnmurkError(
        f"{name}: it holds no address; dask scheduler --scheduler-file writes one"
    )


@contextmanager
def _staging(commission: Commission) -> Iterator[None]:
    destination = commission.staging.parent
    made = [each for each in (destination, *destination.parents) if not each.exists()]
    try:
        with naming_os_errors(destination, "write"):
            commission.staging.mkdir(parents=True)
            commission.permit.touch()
        yield
    finally:
        with suppress(OSError):
            commission.permit.unlink()
        shutil.rmtree(commission.staging, ignore_errors=True)
        for folder in made:
            with suppress(OSError):
                folder.rmdir()  # Only if nothing came of the run.


def _deliver(
    outcome: Outcome, commission: Commission, source: Path, output: Path
) -> None:
    """Move a result into its place, and say what a local run would have."""
    names = _side_names(commission) | {source.absolute(): source}
    if outcome.staged.name:
        names[outcome.staged] = output
    treatment = commission.treatment
    check_paths(treatment, source, output)
    for notice in outcome.notices:
        say(f"{source}: {notice}")
    for warning in outcome.warnings:
        complain("warning", _as_named(warning, names))
    if outcome.failure:
        raise UnmurkError(_as_named(outcome.failure, names))
    with complete_file(output, source=source, overwrite=treatment.overwrite) as partial:
        shutil.move(outcome.staged, partial)
    shutil.rmtree(outcome.staged.parent, ignore_errors=True)
    say(f"wrote {output}{outcome.details}")


def _side_names(commission: Commission) -> dict[Path, Path]:
    return {file.original: path for path, file in commission.side_inputs.items()}


def _as_named(message: str, names: dict[Path, Path]) -> str:
    """Give a worker's absolute and staged paths the names that the user knows."""
    for theirs, ours in names.items():
        message = message.replace(str(theirs), str(ours))
    return message
