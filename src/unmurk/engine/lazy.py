"""Lazy stacks, such as Dask, Zarr and videos, give lazy Dask results."""

import math
import sys
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any
from uuid import uuid4

import dask.array
import numpy as np
from dask.base import is_dask_collection
from dask.delayed import delayed

from unmurk.engine.carried import CarriedFile
from unmurk.engine.dask_workers import use_worker_threads
from unmurk.errors import UnmurkError
from unmurk.pixels import Layout, Pixels, check_dtype, find_white_level, sample_of

# Takes a job, pictures and their white level.
Work = Callable[[Any, Pixels, float], Pixels]

_BYTES_READ_AT_ONCE = 256 * 2**20


def map_lazily(work: Work, job: Any, image: Any, white: float | None) -> Any:
    """Return a Dask array of the job's results. Making it reads no pixels."""
    pictures = as_dask(image)
    if getattr(job, "weights", None) is not None:
        job = replace(job, weights=CarriedFile.of(job.weights))
    # As tasks of their own, these go to each worker once and not with every picture.
    shared = _as_task(_Sealed(job)), _white_level(pictures, white)
    meta = np.empty((0,) * pictures.ndim, pictures.dtype)
    name = f"unmurk-{uuid4().hex}"
    return pictures.map_blocks(_treat_block, work, *shared, meta=meta, name=name)


def read_sample(image: Any) -> Pixels:
    """Return a few pictures spread through a lazy stack."""
    sample = sample_of(as_dask(image))
    scheduler = None if _is_held_by_a_cluster(sample) else "synchronous"
    return np.asarray(sample.compute(scheduler=scheduler))


def as_dask(image: Any) -> Any:
    """Return a Dask array with one whole picture in each chunk."""
    check_dtype(np.dtype(image.dtype))
    if any(map(math.isnan, image.shape)):
        raise UnmurkError(
            "the size of this Dask array is unknown: call its compute_chunk_sizes()"
        )
    stacked = len(Layout.of(image.shape).stack)
    # The networks need the whole picture, however the input was chunked.
    chunks = (1,) * stacked + tuple(image.shape[stacked:])
    if is_dask_collection(image):
        array = dask.array.asarray(image)
    else:
        grouped = _stored_groups(image, stacked)
        source = image if math.prod(grouped) > 1 else _ByPicture(image, stacked)
        meta = np.empty((0,) * len(chunks), image.dtype)
        array = dask.array.from_array(
            source, grouped + chunks[stacked:], name=False, meta=meta
        )
    # The other method works only on the cluster that was there when it was chosen.
    return array.rechunk(chunks, method="tasks")


def _stored_groups(image: Any, stacked: int) -> tuple[int, ...]:
    """Return how many pictures to read at once, if a Zarr chunk cuts through many."""
    stored = getattr(image, "chunks", None) or (1,) * stacked
    picture_bytes = math.prod(image.shape[stacked:]) * np.dtype(image.dtype).itemsize
    room, groups = max(1, _BYTES_READ_AT_ONCE // picture_bytes), []
    for length in stored[:stacked]:
        groups.append(min(length, room) if isinstance(length, int) else 1)
        room //= groups[-1]
    return tuple(groups)


class _ByPicture:
    """Reads a lazy source one whole picture at a time, as even a VideoReader can."""

    def __init__(self, source: Any, stacked: int) -> None:
        self._source, self._stacked = source, stacked
        self.shape, self.dtype = tuple(source.shape), source.dtype
        self.ndim = len(self.shape)

    def __getitem__(self, key: tuple[Any, ...]) -> Pixels:
        key += (slice(None),) * (self._stacked - len(key))
        outer, inner = key[: self._stacked], key[self._stacked :]
        place = tuple(int(getattr(part, "start", part) or 0) for part in outer)
        picture = np.asarray(self._source[place[0] if len(place) == 1 else place])
        return picture[(*(None for part in outer if isinstance(part, slice)), *inner)]


class _Sealed:
    """Keeps Dask from taking a dataclass apart in search of tasks."""

    def __init__(self, job: Any) -> None:
        self.job = job


@dataclass
class _Sampler:
    """Remembers the white level, so that a later slice reads only its own pictures."""

    sample: Any

    @cached_property
    def white(self) -> float:
        return find_white_level(self.sample.compute(scheduler="synchronous"))

    def __call__(self) -> float:
        return self.white


def _white_level(pictures: Any, given: float | None) -> Any:
    if given or pictures.dtype == np.uint8:
        return given or 255
    sample = sample_of(pictures)
    if _is_held_by_a_cluster(sample):
        return delayed(find_white_level, pure=False)(sample)
    return delayed(_Sampler(sample), name=uuid4().hex, traverse=False)()


def _as_task(value: object) -> Any:
    return delayed(value, name=f"unmurk-job-{uuid4().hex}", traverse=False)


def _is_held_by_a_cluster(array: Any) -> bool:
    """A persisted or scattered array can be computed only by its own scheduler."""
    distributed = sys.modules.get("distributed")
    return bool(distributed and distributed.futures_of(array))


def _treat_block(block: Pixels, work: Work, sealed: _Sealed, white: float) -> Pixels:
    use_worker_threads()
    return work(sealed.job, np.asarray(block), white)
