"""The training pictures, held in memory."""

import zlib
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TypeVar

import cv2
import numpy as np

from unmurk.correction.resample import guide_size
from unmurk.errors import UnmurkError
from unmurk.media.stills import read_still
from unmurk.pixels import to_rgb_floats
from unmurk.tasks import TASKS, Task
from unmurk.training.camera import as_bytes
from unmurk.training.contents import Contents
from unmurk.training.folders import PathPair
from unmurk.training.scenes import Bytes, Photo, Picture, Random
from unmurk.training.transplant import RealPair, chances_by_rarity

T = TypeVar("T")

_KEPT_PIXELS = 800 * 600
_SMALLEST_SIDE = 32
# A few pictures say little, so a small set holds out a larger share.
_HELD_OUT_EVERY, _IN_A_SMALL_SET = 12, 5
# Scoring takes time, and each held-out photograph is degraded once for each task.
_MOST_HELD_OUT, _MOST_DEGRADED = 24, 12


@dataclass(frozen=True)
class PairedSet:
    """Real pairs of one origin. A few are held out to judge training by."""

    name: str
    training: list[RealPair]
    held_out: list[RealPair]

    @cached_property
    def chances(self) -> Picture:
        return chances_by_rarity(self.training)


@dataclass(frozen=True)
class Library:
    """Clean photographs, and real pairs by task.

    When `fine_tuning`, the pairs are learnt as they are. Otherwise they are varied, to
    stand for all weather.
    """

    photos: list[Photo]
    held_out_photos: list[Photo]
    paired: dict[Task, list[PairedSet]]
    fine_tuning: bool

    @classmethod
    def read(cls, contents: Contents, *, fine_tuning: bool) -> "Library":
        every = _IN_A_SMALL_SET if fine_tuning else _HELD_OUT_EVERY
        paired: dict[Task, list[PairedSet]] = {task: [] for task in TASKS}
        with ThreadPoolExecutor(4) as readers:
            photos, held_out = (
                list(readers.map(_read_rgb, paths))
                for paths in _split(contents.photos, contents.photos, every)
            )
            for name, task, paths in contents.sets:
                # Several inputs can share a target, and must then stay on one side.
                sides = _split(paths, [clean for _, clean in paths], every)
                pairs = [list(readers.map(_read_pair, side)) for side in sides]
                paired[task].append(PairedSet(name, *pairs))
        sets = [each for task in TASKS for each in paired[task]]
        # Photographers shun bare walls and dull rooms. The paired sets have them, and
        # without them such scenes are taken for thick smoke and turned black.
        photos += [pair.clean for each in sets for pair in each.training]
        held_out = held_out or [pair.clean for each in sets for pair in each.held_out]
        if not held_out:
            raise UnmurkError(
                f"{contents.root}: training needs two or more clean pictures or pairs, "
                "since some are held out to judge it by"
            )
        return cls(
            [Photo(each) for each in photos],
            [Photo(each) for each in _some(held_out, _MOST_DEGRADED)],
            paired,
            fine_tuning,
        )

    def sets(self, task: str) -> list[PairedSet]:
        return next((sets for known, sets in self.paired.items() if known == task), [])

    def set_names(self) -> list[str]:
        return [each.name for sets in self.paired.values() for each in sets]

    def summary(self) -> str:
        counts = {
            task: sum(len(each.training) for each in sets)
            for task, sets in self.paired.items()
        }
        parts = [f"{count} {task} pairs" for task, count in counts.items() if count]
        photos = len(self.photos) - sum(counts.values())
        return ", ".join(parts + [f"{photos} clean pictures"] * (photos > 0))

    def checksum(self) -> int:
        """Return a number that changes with any picture, its order or its task."""
        pictures = [photo.pixels for photo in self.photos + self.held_out_photos]
        for sets in self.paired.values():
            pairs = [pair for each in sets for pair in each.training + each.held_out]
            pictures += [pair.degraded for pair in pairs]
        sums = [zlib.crc32(each.tobytes()) for each in pictures]
        return zlib.crc32(f"{self.summary()} {sums}".encode())

    def real_pair(self, rng: Random, task: str) -> RealPair:
        """Draw a real pair. Small sets get more than their share, for variety."""
        sets = self.sets(task)
        shares = np.array([len(each.training) ** 0.3 for each in sets])
        chosen = sets[rng.choice(len(sets), p=shares / shares.sum())]
        # Most rain leaves the tones alone, so the kinds that don't would go unlearnt.
        is_uneven = task == "rain" and not self.fine_tuning
        chances = chosen.chances if is_uneven else None
        return chosen.training[rng.choice(len(chosen.training), p=chances)]

    def photo(self, rng: Random) -> Photo:
        return self.photos[rng.integers(len(self.photos))]


def _split(
    items: Sequence[T], scenes: Sequence[Path], every: int
) -> tuple[list[T], list[T]]:
    """Return the items to train on and those held out, which share no scene."""
    held_out = set(_some(list(dict.fromkeys(scenes))[1::every], _MOST_HELD_OUT))
    sides: tuple[list[T], list[T]] = [], []
    for item, scene in zip(items, scenes, strict=True):
        sides[scene in held_out].append(item)
    return sides


def _some(items: list[T], most: int) -> list[T]:
    return items[:: len(items) // (most + 1) + 1]


def _read_rgb(path: Path) -> Bytes:
    return _kept(path, _floats(path))


def _floats(path: Path) -> np.ndarray:
    still = read_still(path)
    return to_rgb_floats(still.pixels, still.white_level)


def _kept(path: Path, picture: np.ndarray) -> Bytes:
    """Return a picture as 8-bit RGB, no larger than training has use for."""
    height, width = guide_size(picture.shape[0], picture.shape[1], _KEPT_PIXELS)
    if min(height, width) < _SMALLEST_SIDE:
        raise UnmurkError(f"{path}: too small or too narrow to learn from")
    return as_bytes(cv2.resize(picture, (width, height), interpolation=cv2.INTER_AREA))


def _read_pair(paths: PathPair) -> RealPair:
    degraded, clean = map(_floats, paths)
    if degraded.shape != clean.shape:
        raise UnmurkError(f"{paths[0]}: its size differs from that of {paths[1]}")
    return RealPair(_kept(paths[0], degraded), _kept(paths[1], clean))
