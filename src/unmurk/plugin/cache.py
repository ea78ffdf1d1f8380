"""Recently seen pictures, in one store of bounded size that all layers share."""

import threading
from collections.abc import Hashable

from cachetools import LRUCache

from unmurk.pixels import Pixels


class PictureCache:
    def __init__(self, max_bytes: int) -> None:
        self._lock = threading.Lock()
        self._pictures = _store(max_bytes)

    @property
    def bytes_used(self) -> int:
        return int(self._pictures.currsize)

    def get(self, owner: Hashable, key: Hashable) -> Pixels | None:
        with self._lock:
            return self._pictures.get((owner, key))

    def put(self, owner: Hashable, key: Hashable, picture: Pixels) -> None:
        with self._lock:
            if picture.nbytes <= self._pictures.maxsize:
                self._pictures[owner, key] = picture

    def forget(self, owner: Hashable) -> None:
        with self._lock:
            for key in [key for key in self._pictures if key[0] == owner]:
                del self._pictures[key]

    def resize(self, max_bytes: int) -> None:
        with self._lock:
            if max_bytes != self._pictures.maxsize:
                self._pictures = _store(max_bytes)


def _store(max_bytes: int) -> "LRUCache[tuple[Hashable, Hashable], Pixels]":
    return LRUCache(max_bytes, lambda picture: picture.nbytes)


cache = PictureCache(256 * 2**20)
