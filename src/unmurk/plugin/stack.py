"""The lazy array behind each of the plugin's layers."""

import copy
import math
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Hashable
from time import perf_counter
from typing import Any, Self
from uuid import uuid4

import numpy as np
from numpy.typing import DTypeLike

from unmurk.errors import UnmurkError
from unmurk.pixels import Pixels
from unmurk.plugin import internals
from unmurk.plugin.cache import cache

# A picture's index along each axis of its stack. A lone picture's is ().
Place = tuple[int, ...]

MAX_READ_BYTES = 2 * 2**30


class Stack(ABC):
    """A read-only array whose pictures are made when they are read.

    Indexing always waits for the exact, full-size pixels. Only a window is ever given
    previews, and it gets them through `picture`.
    """

    preview_pixels = 960 * 540
    #: What a window says while it waits for a picture.
    activity = "Loading"

    def __init__(self, shape: tuple[int, ...], dtype: DTypeLike, is_rgb: bool) -> None:
        self.shape, self.dtype, self.is_rgb = tuple(shape), np.dtype(dtype), is_rgb
        self.ndim, self.size = len(shape), math.prod(shape)
        stacked = self.ndim - 2 - is_rgb
        self.lengths = self.shape[:stacked]
        self.height, self.width = self.shape[stacked : stacked + 2]
        #: The time that the last few full-size pictures took.
        self.full_seconds: deque[float] = deque(maxlen=5)
        #: Whether napari is building a duplicate layer, which no window has taken yet.
        self.awaits_window = False
        self._identity = uuid4()

    @property
    @abstractmethod
    def white_level(self) -> float:
        """The value that stands for white. Finding it may read pictures."""

    @abstractmethod
    def _render(self, place: Place, shrink: int) -> Pixels: ...

    @property
    def edition(self) -> Hashable:
        """Changes when the pictures do, as when weights are retrained in place."""
        return None

    @property
    def preview_shrink(self) -> int:
        return self.shrink_for(self.preview_pixels)

    def shrink_for(self, pixels: int) -> int:
        """Return the least shrinking that leaves at most about this many pixels."""
        return math.ceil(math.sqrt(self.height * self.width / pixels))

    def size_at(self, shrink: int) -> tuple[int, int]:
        return max(1, self.height // shrink), max(1, self.width // shrink)

    def place_of(self, number: int) -> Place:
        """Return the place of a picture, counting through all the stack's axes."""
        place = np.unravel_index(number, self.lengths) if self.lengths else ()
        return tuple(map(int, place))

    def picture(self, place: Place, shrink: int = 1) -> Pixels:
        """Return one picture with its sides divided by `shrink`. Do not write to it."""
        key = place, shrink, self.edition
        picture = cache.get(self._identity, key)
        if picture is None:
            started = perf_counter()
            picture = self._render(place, shrink)
            if shrink == 1:
                self.full_seconds.append(perf_counter() - started)
            cache.put(self._identity, key, picture)
        return picture

    def close(self) -> None:
        """Let go of memory and files. The stack still works afterwards."""
        cache.forget(self._identity)

    def __len__(self) -> int:
        return self.shape[0]

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.shape} {self.dtype}>"

    def __deepcopy__(self, memo: object) -> Self:
        twin = copy.copy(self)
        twin.awaits_window = internals.is_duplicating_in_a_window()
        return twin

    def __array__(self, dtype: DTypeLike | None = None, copy: object = None) -> Pixels:
        return np.asarray(self[...], dtype)

    def __getitem__(self, key: Any) -> Any:
        outer, inner = self._split(key)
        numbers = np.arange(math.prod(self.lengths)).reshape(self.lengths)[outer]
        blank = np.broadcast_to(self.dtype.type(0), self.shape[len(self.lengths) :])
        shape = numbers.shape + blank[inner].shape
        size = math.prod(shape) * self.dtype.itemsize
        if size > MAX_READ_BYTES and numbers.size > 1:
            raise UnmurkError(
                f"reading {numbers.size} pictures at once needs {size / 2**30:.1f} GB: "
                "read fewer at a time, or save the layer as a video"
            )
        result = np.zeros(shape, self.dtype)
        if not self.awaits_window:
            for at, number in np.ndenumerate(numbers):
                result[at] = self.picture(self.place_of(number))[inner]
        return result[()]

    def _split(self, key: Any) -> tuple[tuple[Any, ...], tuple[Any, ...]]:
        """Return the part of an index that picks pictures, and the part within them."""
        parts = list(key) if isinstance(key, tuple) else [key]
        rest = [slice(None)] * (
            self.ndim - sum(part is not None and part is not ... for part in parts)
        )
        gap = next((at for at, part in enumerate(parts) if part is ...), len(parts))
        parts[gap : gap + 1] = rest
        axes = [at for at, part in enumerate(parts) if part is not None]
        cut = axes[len(self.lengths)]
        return tuple(parts[:cut]), tuple(parts[cut:])
