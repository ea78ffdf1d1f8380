"""Shrinking and correcting full-size (H, W, C) samples, in their own dtype.

NumPy arrays go through the fused CPU kernels. Tensors stay on their device, and go
through its fused kernels or else the torch form.
"""

from functools import partial
from typing import Any

import numpy as np
import torch
from numpy.lib.stride_tricks import as_strided
from numpy.typing import NDArray
from torch import Tensor

from unmurk.correction import kernels
from unmurk.correction.field import Correction
from unmurk.correction.fused import fused_kernels
from unmurk.correction.resample import Size, shrink
from unmurk.correction.transfers import download, upload
from unmurk.correction.workers import in_bands

Samples = NDArray[Any] | Tensor


def working_dtype(dtype: np.dtype[Any]) -> np.dtype[Any]:
    """Return the nearest dtype that the kernels take."""
    native = dtype.newbyteorder("=")
    return (
        np.dtype(np.float32)
        if native.kind == "f" and native.itemsize not in (4, 8)
        else native
    )


def to_device(samples: Samples, device: torch.device) -> Samples:
    """Return samples as that device takes them. A tensor is taken to be there."""
    if isinstance(samples, Tensor):
        return samples
    if device.type == "cpu":
        return samples.astype(working_dtype(samples.dtype), copy=False)
    return upload(samples, device)


def to_numpy(samples: Samples) -> NDArray[Any]:
    if not isinstance(samples, Tensor):
        return samples
    known = samples.float() if samples.dtype == torch.bfloat16 else samples
    return download(known)


def empty_like(samples: Samples) -> Any:
    if isinstance(samples, Tensor):
        return samples.new_empty(samples.shape)
    return np.empty(samples.shape, samples.dtype)


def shrink_samples(samples: Samples, size: Size) -> Tensor:
    """Return (1, C, h, w) area means, in the samples' own units."""
    if isinstance(samples, Tensor):
        if fused := fused_kernels(samples.device, samples.dtype):
            return fused.shrink(samples, size)
        return shrink(as_batch(samples), size)
    height, width, channels = samples.shape
    small = np.empty((channels, *size), np.float32)
    work = partial(
        kernels.shrink_rows, *_readable(samples), height, width, (0,) * channels, small
    )
    in_bands(work, size[0], samples.size)
    return torch.from_numpy(small)[None]


def correct_samples(
    samples: Samples, correction: Correction, black: float, white: float, out: Any
) -> None:
    """Write the corrected samples to `out`, which has their shape, dtype and kind.

    Results are clipped to black and white, or to the sample itself where that lies
    beyond them: legal overshoots survive, and none is made.
    """
    if isinstance(samples, Tensor):
        if fused := fused_kernels(samples.device, samples.dtype):
            fused.correct(samples, correction, black, white, out)
        else:
            batch = as_batch(samples)
            store(clip_like(correction.apply(batch), batch, black, white), out)
        return
    height, width, channels = samples.shape
    rounding = 0.0 if samples.dtype.kind == "f" else 0.5
    work = partial(
        kernels.correct_rows,
        *_readable(samples),
        *_flat(out),
        height,
        width,
        (0,) * channels,
        correction.gain[0, 0].contiguous().numpy(),
        correction.offset[0].contiguous().numpy(),
        (float(black), float(white), rounding),
    )
    in_bands(work, height, samples.size)


def as_batch(samples: Samples) -> Tensor:
    """Return (H, W, C) samples as planar float32, (1, C, H, W)."""
    if isinstance(samples, Tensor):
        return samples.permute(2, 0, 1)[None].float().contiguous()
    return torch.from_numpy(np.moveaxis(samples, 2, 0).astype(np.float32, order="C"))[
        None
    ]


def clip_like(result: Tensor, source: Tensor, black: float, white: float) -> Tensor:
    return result.clamp(source.clamp(max=black), source.clamp(min=white))


def store(batch: Tensor, out: Any) -> None:
    """Write a (1, C, H, W) result to (H, W, C) samples, rounding for integers."""
    is_tensor = isinstance(out, Tensor)
    is_float = out.is_floating_point() if is_tensor else out.dtype.kind == "f"
    values = (batch if is_float else batch.round())[0].permute(1, 2, 0)
    out[...] = values.to(out.dtype) if is_tensor else values.numpy()


def _flat(array: NDArray[Any]) -> tuple[NDArray[Any], int]:
    """View an array whose rows are contiguous as a flat buffer and a row stride."""
    stride = array.strides[0] // array.itemsize
    length = (len(array) - 1) * stride + array[0].size
    return as_strided(array, (length,), (array.itemsize,)), stride


def _readable(array: NDArray[Any]) -> tuple[NDArray[Any], int]:
    has_plain_rows = array[0].flags.c_contiguous and array.strides[0] >= 0
    if not (has_plain_rows and array.flags.aligned):
        array = array.copy(order="C")
    flat, stride = _flat(array)
    flat.flags.writeable = False  # One compiled kernel then serves both kinds.
    return flat, stride
