"""Work on other threads, and its results and errors back on the window's."""

import threading
from collections.abc import Callable
from functools import cache, partial
from typing import Generic, TypeVar

from napari.utils.notifications import notification_manager, show_error
from qtpy.QtCore import QCoreApplication, QObject, Qt, Signal

from unmurk.engine.interrupts import Abandoned, abandon_when
from unmurk.errors import UnmurkError

T = TypeVar("T")


class _Post(QObject):
    posted = Signal(object)

    def __init__(self) -> None:
        super().__init__()
        self.posted.connect(self._call, Qt.ConnectionType.QueuedConnection)

    def _call(self, call: Callable[[], object]) -> None:
        call()


@cache
def gui_caller() -> Callable[[Callable[[], object]], None]:
    """Return a function with which any thread can have this one make a call."""
    post = _Post()
    return lambda call: post.posted.emit(call)


class Job(Generic[T]):
    """Runs `work` on a thread, then `on_done` or `on_error` on this one.

    Cancelled work stops at its next checkpoint, and `on_error` gets `Abandoned`.
    """

    def __init__(
        self,
        work: Callable[[], T],
        on_done: Callable[[T], object],
        on_error: Callable[[Exception], object],
    ) -> None:
        self.is_cancelled = False
        post = gui_caller()

        def is_unwanted() -> bool:
            return self.is_cancelled or not threading.main_thread().is_alive()

        def run() -> None:
            try:
                with abandon_when(is_unwanted):
                    outcome = partial(on_done, work())
            except Exception as error:
                outcome = partial(on_error, error)
            if threading.main_thread().is_alive() and QCoreApplication.instance():
                post(outcome)

        # Not a daemon, so that an unfinished file is removed even on the way out.
        threading.Thread(target=run, name="unmurk-job").start()

    def cancel(self) -> None:
        self.is_cancelled = True


def describe(error: Exception) -> str:
    """Return one line that tells a user what went wrong."""
    if isinstance(error, UnmurkError):
        return str(error)
    if _is_out_of_memory(error):
        return (
            "Not enough memory. Close other layers or programs, "
            "or choose another device under More."
        )
    return f"{type(error).__name__}: {error}"


def report(error: Exception) -> None:
    """Show an error as a notification. Only an unforeseen one has a traceback."""
    if isinstance(error, UnmurkError) or _is_out_of_memory(error):
        show_error(as_plain_text(describe(error)))
    elif not isinstance(error, Abandoned):
        notification_manager.receive_error(type(error), error, error.__traceback__)


def as_plain_text(text: str) -> str:
    """Keep Qt from taking a name for markup, in a label that we cannot configure."""
    return text.replace("<", "<\N{WORD JOINER}").replace("&", "&\N{WORD JOINER}")


def _is_out_of_memory(error: Exception) -> bool:
    # Torch and OpenCV say it only in words, and differently for each device.
    phrases = (
        "out of memory",
        "can't allocate",
        "not enough memory",
        "failed to allocate",
    )
    words = str(error).lower()
    return isinstance(error, MemoryError) or any(each in words for each in phrases)
