"""Running a job on every picture of an array, whatever kind of array it is."""

import math
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Hashable
from dataclasses import dataclass, replace
from os import PathLike
from typing import Any, ClassVar

import numpy as np
import torch
from torch import Tensor

from unmurk.correction.samples import empty_like, to_device, to_numpy, working_dtype
from unmurk.correction.surfaces import PictureSurface
from unmurk.correction.workers import in_order, worker_count
from unmurk.engine.devices import choose_device
from unmurk.engine.gpu_pictures import run_on_gpu, white_level_of
from unmurk.errors import UnmurkError
from unmurk.media.address import safe_name
from unmurk.pixels import Layout, Pixels, check_dtype, find_white_level

Device = str | torch.device


@dataclass(frozen=True, kw_only=True)
class Job(ABC):
    """What to do to a picture. It holds only settings, so Dask can send it anywhere."""

    device: Device = "auto"
    # A light job's torch operations are too small to share among threads. Idle torch
    # threads also spin, which would slow the kernels, so it runs on the workers.
    is_light: ClassVar[bool] = False

    @abstractmethod
    def run(self, surface: PictureSurface, out: Any) -> None:
        """Write the result for one picture to `out`."""

    def replay_key(self, device: torch.device) -> Hashable:
        """Return all that `run` depends on, if a GPU may record it, or else None."""
        return None


def map_pictures(job: Job, image: Any, white_level: float | None) -> Any:
    """Run the job on each picture, and keep the image's shape, dtype and kind."""
    choose_device(job.device)
    check_white_level(white_level)
    if isinstance(image, str | PathLike):
        raise UnmurkError(
            f"{safe_name(str(image))}: an array of pixels is needed here, "
            "not a file name"
        )
    if is_list_of_images(image):
        return [map_pictures(job, each, white_level) for each in image]
    if isinstance(image, Tensor):
        return _map_tensor(job, image.detach(), white_level)
    if is_lazy(image):
        from unmurk.engine.lazy import map_lazily  # Eager callers need no Dask.

        white = white_level or getattr(image, "white_level", None)
        return map_lazily(_map_array, job, image, white)
    return _map_array(job, np.asarray(image), white_level)


def check_white_level(white_level: float | None) -> None:
    if white_level is not None and not 0 < white_level < math.inf:
        raise UnmurkError(f"white_level must be above 0, not {white_level!r}")


def is_lazy(image: Any) -> bool:
    described = all(hasattr(image, name) for name in ("shape", "dtype", "__getitem__"))
    return described and not isinstance(image, np.ndarray | np.generic | Tensor)


def as_pictures(image: Any, layout: Layout) -> Any:
    """View an image with a channel axis, even if it is grey."""
    return image if layout.channels else image[..., None]


def is_list_of_images(image: Any) -> bool:
    # napari's multiscale data poses as one array, but is a list of them.
    listed = isinstance(image, list | tuple) or hasattr(image, "shapes")
    return listed and len(image) > 0 and len(getattr(image[0], "shape", ())) >= 2


def _map_array(job: Job, image: Pixels, white: float | None) -> Pixels:
    check_dtype(image.dtype)
    layout = Layout.of(image.shape)
    white = white or find_white_level(image)
    device = choose_device(job.device)
    result: Pixels = empty_like(image)
    pictures, results = as_pictures(image, layout), as_pictures(result, layout)
    if device.type != "cpu":
        run_on_gpu(job, pictures, results, white, device)
        return result
    in_place = working_dtype(image.dtype) == image.dtype

    def run(index: tuple[int, ...]) -> None:
        samples = to_device(pictures[index], device)
        out = results[index] if in_place else empty_like(samples)
        job.run(PictureSurface(samples, white), out)
        if not in_place:
            results[index] = out

    indices = np.ndindex(layout.stack)
    deque(
        in_order(run, indices, worker_count()) if job.is_light else map(run, indices), 0
    )
    return result


def _map_tensor(job: Job, image: Tensor, white: float | None) -> Tensor:
    """A tensor is worked on where it is, unless a device was asked for."""
    device = image.device if job.device == "auto" else choose_device(job.device)
    if device.type == "cpu" or image.is_cpu:
        result = _map_array(replace(job, device=device), to_numpy(image), white)
        return torch.from_numpy(result).to(image)
    check_dtype(to_numpy(torch.empty(0, dtype=image.dtype)).dtype)
    pictures = as_pictures(image.to(device), Layout.of(image.shape))
    results = empty_like(pictures)
    run_on_gpu(job, pictures, results, white or white_level_of(image), pictures.device)
    return torch.reshape(results, image.shape).to(image.device)
