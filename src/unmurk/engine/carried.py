"""A small file that travels with a Dask task, to workers whose disks may lack it."""

import hashlib
import os
import threading
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache, lru_cache
from pathlib import Path
from tempfile import TemporaryDirectory

from unmurk.media.output import check_input, naming_os_errors

_copying = threading.Lock()


@dataclass(frozen=True)
class CarriedFile(os.PathLike[str]):
    """A path that holds the same bytes on any computer, and at any later time.

    It is the original, wherever that is unchanged, or else one copy for each process.
    """

    original: Path
    digest: str
    contents: bytes = field(repr=False, compare=False)

    @classmethod
    def of(cls, path: str | os.PathLike[str]) -> "CarriedFile":
        path = check_input(path)
        with naming_os_errors(path, "read"):
            contents = path.read_bytes()
        return cls(path.absolute(), hashlib.sha256(contents).hexdigest(), contents)

    def __fspath__(self) -> str:
        with suppress(OSError):
            if (
                _digest_of(self.original, self.original.stat().st_mtime_ns)
                == self.digest
            ):
                return str(self.original)
        with _copying:
            copy = Path(_scratch().name, self.digest, self.original.name)
            if not copy.exists():
                copy.parent.mkdir(parents=True, exist_ok=True)
                copy.write_bytes(self.contents)
        return str(copy)


@lru_cache(maxsize=16)
def _digest_of(path: Path, _changed: int) -> str:
    return hashlib.sha256(path.read_bytes()).hexdigest()


@cache
def _scratch() -> TemporaryDirectory[str]:
    return TemporaryDirectory(prefix="unmurk-")
