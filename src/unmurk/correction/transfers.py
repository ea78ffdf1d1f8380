"""Moving samples between the host and a GPU, through page-locked memory.

CUDA copies such memory at the bus's full speed, while both sides do other work.
"""

from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

# Torch keeps what it has once locked, and the system cannot page it out.
_MOST_LOCKED_BYTES = 256 * 2**20


def host_buffer(
    shape: tuple[int, ...], dtype: torch.dtype, gpu: torch.device
) -> Tensor:
    """Return empty host memory that suits copies to and from this device."""
    size = torch.Size(shape).numel() * dtype.itemsize
    is_locked = gpu.type == "cuda" and size <= _MOST_LOCKED_BYTES
    return torch.empty(shape, dtype=dtype, pin_memory=is_locked)


def travelling_dtype(samples: NDArray[Any] | Tensor) -> torch.dtype:
    """Integers travel as integers, and floats as float32: Apple's GPUs have no more."""
    if isinstance(samples, Tensor):
        return samples.dtype
    if samples.dtype.kind == "f":
        return torch.float32
    return torch.uint8 if samples.itemsize == 1 else torch.uint16


def staged(array: NDArray[Any], gpu: torch.device) -> Tensor:
    """Return a copy that is ready to travel."""
    buffer = host_buffer(array.shape, travelling_dtype(array), gpu)
    np.copyto(buffer.numpy(), array)
    return buffer


def upload(array: NDArray[Any], gpu: torch.device) -> Tensor:
    return staged(array, gpu).to(gpu, non_blocking=gpu.type == "cuda")


def send(source: Tensor, target: Tensor) -> Tensor:
    """Queue a copy, and return its target. Only CUDA's is not complete on return."""
    return target.copy_(source, non_blocking=source.is_cuda or target.is_cuda)


def download(tensor: Tensor) -> NDArray[Any]:
    if not tensor.is_cuda:
        return tensor.numpy(force=True)
    buffer = host_buffer(tensor.shape, tensor.dtype, tensor.device)
    return buffer.copy_(tensor.detach()).numpy()
