"""The training pictures, held in memory, and random views of them."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import cv2
import numpy as np
import torch
from torch import Tensor

from unmurk.correction.resample import Size, guide_size
from unmurk.errors import UnmurkError
from unmurk.media.stills import read_still
from unmurk.pixels import to_rgb_floats
from unmurk.training.camera import as_bytes, as_floats
from unmurk.training.folders import paired_sets, pictures_in
from unmurk.training.scenes import Bytes, Photo, Picture, Random, resized

Pair = tuple[Picture, Picture]

_HELD_OUT_EVERY = 12
_KEPT_PIXELS = 800 * 600


def read_rgb(path: Path) -> Bytes:
    """Read a picture as 8-bit RGB, no larger than training has use for."""
    picture = to_rgb_floats(read_still(path).pixels)
    height, width = guide_size(picture.shape[0], picture.shape[1], _KEPT_PIXELS)
    small = cv2.resize(picture, (width, height), interpolation=cv2.INTER_AREA)
    return as_bytes(np.asarray(small, np.float32))


@dataclass(frozen=True)
class PairedSet:
    """Real pairs of one origin. A few are held out to judge training by."""

    name: str
    training: list[tuple[Bytes, Bytes]]
    held_out: list[tuple[Bytes, Bytes]]


class Library:
    """A data folder: `clean/` photographs, and pairs under each task's name."""

    def __init__(self, root: Path) -> None:
        self.root = root
        self._sets: dict[str, list[PairedSet]] = {}
        self._clean_paths = pictures_in(root / "clean")
        if len(self._clean_paths) < 2:
            raise UnmurkError(
                f"{root / 'clean'}: training needs two or more clean pictures here"
            )

    @cached_property
    def photos(self) -> list[Photo]:
        paths = self._clean_paths
        pictures = [read_rgb(p) for i, p in enumerate(paths) if not _held_out(i)]
        # Photographers shun bare walls and dull rooms. The paired sets have them, and
        # without them such scenes are taken for thick smoke and turned black.
        for pairs in (*self.sets("haze"), *self.sets("low-light")):
            pictures += [clean for _, clean in pairs.training]
        return [Photo(picture) for picture in pictures]

    @cached_property
    def held_out_photos(self) -> list[Photo]:
        paths = [p for i, p in enumerate(self._clean_paths) if _held_out(i)]
        return [Photo(read_rgb(path)) for path in paths[:: len(paths) // 16 + 1]]

    def sets(self, task: str) -> list[PairedSet]:
        if task not in self._sets:
            self._sets[task] = []
            for folder, paths in paired_sets(self.root / task).items():
                pairs = [_read_pair(*pair) for pair in paths]
                training = [p for i, p in enumerate(pairs) if not _held_out(i)]
                held_out = [p for i, p in enumerate(pairs) if _held_out(i)]
                self._sets[task].append(PairedSet(folder.name, training, held_out))
        return self._sets[task]

    def real_pair(self, rng: Random, task: str) -> tuple[Bytes, Bytes]:
        """Draw a real pair. Small sets get more than their share, for variety."""
        sets = self.sets(task)
        shares = np.array([len(each.training) ** 0.3 for each in sets])
        pairs = sets[rng.choice(len(sets), p=shares / shares.sum())].training
        return pairs[rng.integers(len(pairs))]

    def photo(self, rng: Random) -> Photo:
        return self.photos[rng.integers(len(self.photos))]


def _held_out(index: int) -> bool:
    return index % _HELD_OUT_EVERY == 1


def _read_pair(degraded: Path, clean: Path) -> tuple[Bytes, Bytes]:
    pair = read_rgb(degraded), read_rgb(clean)
    if pair[0].shape != pair[1].shape:
        raise UnmurkError(f"{degraded}: its size differs from that of {clean}")
    return pair


@dataclass(frozen=True)
class Window:
    """A part of a picture, in fractions of its sides, perhaps mirrored."""

    top: float
    left: float
    height: float
    width: float
    mirrored: bool

    @classmethod
    def random(
        cls, rng: Random, source: Sequence[int], size: Size, zoom: float
    ) -> "Window":
        """Choose a window of about `size`'s shape, `zoom` of the largest that fits."""
        stretch = size[0] / size[1] * source[1] / source[0]
        stretch *= math.exp(rng.uniform(-0.2, 0.2))
        height, width = zoom * min(1, stretch), zoom * min(1, 1 / stretch)
        # Enlarging would soften the detail and noise that models must learn to tell.
        height = max(height, min(1, size[0] / source[0]))
        width = max(width, min(1, size[1] / source[1]))
        top, left = rng.uniform(0, 1 - height), rng.uniform(0, 1 - width)
        return cls(top, left, height, width, bool(rng.integers(2)))

    def of(self, picture: Bytes | Picture) -> np.ndarray:
        rows, columns = picture.shape[:2]
        top, left = int(self.top * rows), int(self.left * columns)
        part = picture[
            top : top + max(1, round(self.height * rows)),
            left : left + max(1, round(self.width * columns)),
        ]
        return cv2.flip(part, 1) if self.mirrored else part

    def picture(self, pixels: Bytes, size: Size) -> Picture:
        part = self.of(pixels)
        if len(part) > 2 * size[0]:
            part = cv2.pyrDown(part)
        return as_floats(np.asarray(cv2.resize(part, size[::-1]), np.uint8))


def view_of_photo(rng: Random, photo: Photo, size: Size) -> Pair:
    """Return most of a photograph, and its layout."""
    window = Window.random(rng, photo.pixels.shape, size, rng.uniform(0.6, 1))
    layout = resized(window.of(photo.layout), size[0] // 2, size[1] // 2)
    return window.picture(photo.pixels, size), layout


def view_of_pair(rng: Random, pair: tuple[Bytes, Bytes], size: Size) -> Pair:
    """Return the same random part of both pictures."""
    window = Window.random(rng, pair[0].shape, size, rng.uniform(0.55, 1))
    return window.picture(pair[0], size), window.picture(pair[1], size)


def as_batch(pictures: Sequence[Picture], device: torch.device) -> Tensor:
    """Stack channels-last pictures into (N, C, H, W)."""
    planes = np.stack([np.moveaxis(picture, 2, 0) for picture in pictures])
    return torch.from_numpy(planes).to(device).contiguous()
