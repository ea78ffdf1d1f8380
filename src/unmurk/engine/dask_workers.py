"""Fitting our threads to those of a `dask.distributed` worker."""

import sys
import threading

import torch

from unmurk.correction.workers import pool, worker_count

_sizing = threading.Lock()


def use_worker_threads() -> None:
    """Let all of a worker's tasks run at once, if this is a worker.

    Dask starts it with torch on one thread. Our shared pool would then have one too.
    """
    if (distributed := sys.modules.get("distributed")) is None:
        return
    try:
        wanted = distributed.get_worker().state.nthreads
    except ValueError:
        return
    with _sizing:
        given = torch.get_num_threads()
        if given < wanted and not pool.cache_info().currsize:
            torch.set_num_threads(wanted)
            worker_count.cache_clear()
            pool()
            torch.set_num_threads(given)
