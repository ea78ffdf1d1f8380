"""The threads that CPU work is spread over."""

import os
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextvars import Context, ContextVar
from functools import cache
from typing import TypeVar

import torch

A = TypeVar("A")
B = TypeVar("B")

_in_flight = ContextVar("in_flight", default=1)


@cache
def worker_count() -> int:
    return torch.get_num_threads()


def workers_for_this_item() -> int:
    """Return its share of the workers. Items side by side need no help with each."""
    return max(1, worker_count() // _in_flight.get())


@cache
def pool() -> ThreadPoolExecutor:
    """Return the shared workers. Each runs torch on its own thread alone."""
    count, given = worker_count(), torch.get_num_threads()
    ready = threading.Barrier(count + 1)

    def settle() -> None:
        torch.get_num_threads()  # Torch sets up a thread on first use, undoing the 1.
        torch.set_num_threads(1)
        ready.wait()

    workers = ThreadPoolExecutor(count, "correction")
    try:
        for _ in range(count):
            workers.submit(settle)
        ready.wait()
    except BaseException:
        # After a Ctrl-C, workers left waiting would keep the process from ending.
        ready.abort()
        workers.shutdown(wait=False)
        raise
    finally:
        torch.set_num_threads(given)  # The workers also changed new threads' default.
    return workers


def in_order(work: Callable[[A], B], items: Iterable[A], ahead: int) -> Iterator[B]:
    """Map over the workers, with at most `ahead` items waiting to be yielded."""
    running: deque[Future[B]] = deque()
    try:
        for item in items:
            context = Context()
            context.run(_in_flight.set, len(running) + 1)
            running.append(pool().submit(context.run, work, item))
            if len(running) > ahead:
                yield running.popleft().result()
        while running:
            yield running.popleft().result()
    finally:
        for future in running:
            future.cancel()


def _forget_threads() -> None:
    """A forked child has none of its parent's, and OpenMP would wait for them."""
    pool.cache_clear()
    torch.set_num_threads(1)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget_threads)
