"""Giving up slow work part of the way through a picture."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

_is_unwanted: ContextVar[Callable[[], bool]] = ContextVar(
    "is_unwanted", default=lambda: False
)


class Abandoned(Exception):
    """The result was no longer wanted."""


@contextmanager
def abandon_when(is_unwanted: Callable[[], bool]) -> Iterator[None]:
    """Make this thread's work raise `Abandoned` once `is_unwanted()` is true."""
    token = _is_unwanted.set(is_unwanted)
    try:
        yield
    finally:
        _is_unwanted.reset(token)


def checkpoint() -> None:
    if _is_unwanted.get()():
        raise Abandoned
