"""Resampling (N, C, H, W) batches.

Each operation has a torch form, for any device, and an OpenCV form that gives the same
values ten times sooner for planar float32 on the CPU.
"""

import math
from collections.abc import Callable
from functools import cache
from typing import Any

import cv2
import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

Size = tuple[int, int]

# The networks see every picture at this many pixels, whatever its own size, so
# that a 720p copy gets the look of its 4K original. The picture so shrunk is
# its "guide", and corrections have the guide's size.
GUIDE_PIXELS = 384 * 216


def guide_size(height: int, width: int, pixels: int = GUIDE_PIXELS) -> Size:
    """Return the size with a picture's shape and at most about `pixels` pixels."""
    scale = min(1.0, math.sqrt(pixels / (height * width)))
    return max(1, round(height * scale)), max(1, round(width * scale))


def size_of(batch: Tensor) -> Size:
    return batch.shape[-2], batch.shape[-1]


def halved(size: Size) -> Size:
    return (size[0] + 1) // 2, (size[1] + 1) // 2


def resize(batch: Tensor, size: Size) -> Tensor:
    """Resample bilinearly, with pixel centres aligned."""
    if size_of(batch) == size:
        return batch
    if not _suits_opencv(batch):
        return functional.interpolate(batch, size, mode="bilinear")
    if batch.requires_grad:
        resized: Tensor = _Resize.apply(batch, size)  # type: ignore[no-untyped-call]
        return resized
    return _resize_planes(batch, size, cv2.INTER_LINEAR)


def shrink(batch: Tensor, size: Size) -> Tensor:
    """Average over the exact area that each new pixel covers."""
    old = size_of(batch)
    if old == size:
        return batch
    smaller = old[0] >= size[0] and old[1] >= size[1]
    if smaller and _suits_opencv(batch) and not batch.requires_grad:
        return _resize_planes(batch, size, cv2.INTER_AREA)
    rows, columns = (
        _coverage(old[axis], size[axis], batch.device, batch.dtype) for axis in (0, 1)
    )
    with torch.autocast(batch.device.type, enabled=False):
        return rows @ batch @ columns.T


def blur(batch: Tensor) -> Tensor:
    """Filter with the 5x5 binomial kernel, reflecting at the borders."""
    # Reflection needs three pixels to work with.
    reflects = min(size_of(batch)) > 2
    if reflects and _suits_opencv(batch) and not batch.requires_grad:
        return _each_plane(
            batch,
            size_of(batch),
            lambda plane, out: cv2.GaussianBlur(plane, (5, 5), 0, out),
        )
    channels = batch.shape[1]
    padded = functional.pad(batch, (2,) * 4, "reflect" if reflects else "replicate")
    kernel = _binomial(batch.device, batch.dtype).expand(channels, 1, 5, 5)
    with torch.autocast(batch.device.type, enabled=False):
        return functional.conv2d(padded, kernel, groups=channels)


@cache
@torch.inference_mode(False)  # Training uses it too.
def _binomial(device: torch.device, dtype: torch.dtype) -> Tensor:
    """Kept on its device, because a CUDA graph can hold no copy from the host."""
    taps = torch.tensor([1, 4, 6, 4, 1]) / 16
    return torch.outer(taps, taps).to(device, dtype)


def _coverage(old: int, new: int, device: torch.device, dtype: torch.dtype) -> Tensor:
    """Return how much of each new pixel each old one makes up, in exact steps."""
    edges = torch.arange(new + 1, device=device) * old
    covered = (edges[:, None] - torch.arange(old, device=device) * new).clamp(0, new)
    return (covered.diff(dim=0) / old).to(dtype)


def _suits_opencv(batch: Tensor) -> bool:
    return batch.is_cpu and batch.dtype == torch.float32 and batch.stride(-1) == 1


def _each_plane(
    batch: Tensor, size: Size, operate: Callable[[np.ndarray, np.ndarray], object]
) -> Tensor:
    planes = batch.detach().numpy()
    result = np.empty((*planes.shape[:-2], *size), np.float32)
    for index in np.ndindex(planes.shape[:-2]):
        operate(planes[index], result[index])
    return torch.from_numpy(result)


def _resize_planes(batch: Tensor, size: Size, method: int) -> Tensor:
    return _each_plane(
        batch, size, lambda plane, out: cv2.resize(plane, size[::-1], out, 0, 0, method)
    )


class _Resize(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, batch: Tensor, size: Size) -> Tensor:
        context.size = size_of(batch)
        return _resize_planes(batch, size, cv2.INTER_LINEAR)

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> tuple[Tensor, None]:
        from unmurk.correction.kernels import resize_adjoint  # Only training needs it.

        return _each_plane(
            gradients[0].contiguous(), context.size, resize_adjoint
        ), None
