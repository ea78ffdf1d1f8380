"""Lazy stacks, such as Dask, Zarr and videos, give lazy Dask results."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any
from uuid import uuid4

import dask.array
import numpy as np

from unmurk.pixels import Layout, Pixels, check_dtype, find_white_level, sample_of

Work = Callable[[Pixels, float], Pixels]


def as_dask(image: Any) -> Any:
    """Return a Dask array with one whole picture in each chunk."""
    check_dtype(np.dtype(image.dtype))
    stacked = len(Layout.of(image.shape).stack)
    # The networks need the whole picture, however the input was chunked.
    chunks = (1,) * stacked + tuple(image.shape[stacked:])
    meta = np.empty((0,) * len(chunks), image.dtype)
    if isinstance(image, dask.array.Array):
        return image.rechunk(chunks)
    source = _ByPicture(image, stacked)
    return dask.array.from_array(source, chunks, name=False, meta=meta)


def map_lazily(work: Work, image: Any, white: float | None) -> Any:
    pictures = as_dask(image)
    meta = np.empty((0,) * pictures.ndim, pictures.dtype)
    name = f"unmurk-{uuid4().hex}"
    return pictures.map_blocks(_Block(work, pictures, white), meta=meta, name=name)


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


@dataclass
class _Block:
    work: Work
    stack: Any
    given_white: float | None

    @cached_property
    def white(self) -> float:
        """Found on first use, so that making the lazy result reads nothing."""
        if self.given_white or self.stack.dtype == np.uint8:
            return self.given_white or 255
        return find_white_level(sample_of(self.stack).compute(scheduler="synchronous"))

    def __call__(self, block: Pixels) -> Pixels:
        return self.work(np.asarray(block), self.white)
