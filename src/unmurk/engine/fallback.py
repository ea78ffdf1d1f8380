"""Carrying on when a GPU is full, too old for this torch, or lacks an operation."""

import logging
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from functools import cache
from typing import TypeVar

from unmurk.engine.devices import is_out_of_memory
from unmurk.engine.recording import free_memory

T = TypeVar("T")

_FULL = "it is out of memory"


def unless_gpu_fails(work: Callable[[], T]) -> T | None:
    """Return the work's result, or None if it must be done another way."""
    try:
        return work()
    except RuntimeError as error:
        cause = _cause(error)
    _recover(cause)
    return None


def until_gpu_fails(
    process: Callable[[Iterator[T]], Iterator[T]],
    fallback: Callable[[Iterator[T]], Iterator[T]],
    frames: Iterable[T],
) -> Iterator[T]:
    """Yield from `process`. If it fails, `fallback` gets every unfinished frame."""
    frames = iter(frames)
    unfinished: deque[T] = deque()
    is_source_at_fault = False

    def taken() -> Iterator[T]:
        nonlocal is_source_at_fault
        try:
            for frame in frames:
                unfinished.append(frame)
                yield frame
        except RuntimeError:
            is_source_at_fault = True
            raise

    def rest() -> Iterator[T]:
        while unfinished:
            yield unfinished.popleft()
        yield from frames

    try:
        for result in process(taken()):
            unfinished.popleft()
            yield result
        return
    except RuntimeError as error:
        if is_source_at_fault:
            raise
        cause = _cause(error)
    _recover(cause)
    yield from fallback(rest())


def _cause(error: RuntimeError) -> str:
    return _FULL if is_out_of_memory(error) else str(error).partition("\n")[0]


def _recover(cause: str) -> None:
    """Call this after the handler: a traceback holds on to the work's tensors."""
    _report(cause)
    if cause == _FULL:
        free_memory()


@cache
def _report(cause: str) -> None:
    logging.getLogger("unmurk").warning(
        "the GPU failed (%s): taking a slower way", cause
    )
