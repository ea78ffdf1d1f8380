"""Shrinking and correcting full-size (H, W, C) samples, in their own dtype.

NumPy arrays go through the fused CPU kernels. Tensors stay on their device, and go
through its fused kernels or else the torch form.
"""

from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from unmurk.correction import full_size
from unmurk.correction.field import Correction, mix_channels
from unmurk.correction.fused import fused_kernels
from unmurk.correction.recycling import recycled
from unmurk.correction.resample import Size, shrink
from unmurk.correction.transfers import download, upload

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


def holds_floats(samples: Samples) -> bool:
    if isinstance(samples, Tensor):
        return samples.is_floating_point()
    return samples.dtype.kind == "f"


def empty_like(samples: Samples) -> Any:
    if isinstance(samples, Tensor):
        return samples.new_empty(samples.shape)
    return recycled(samples.shape, samples.dtype)


def shrink_samples(samples: Samples, size: Size, scale: float = 1) -> Tensor:
    """Return (1, C, h, w) area means, in the samples' own units times `scale`."""
    if not isinstance(samples, Tensor):
        return torch.from_numpy(full_size.shrink(samples, size, scale)[None])
    fused = fused_kernels(samples.device, samples.dtype)
    small = fused.shrink(samples, size) if fused else shrink(as_batch(samples), size)
    return small if scale == 1 else small * scale


def correct_samples(
    samples: Samples,
    correction: Correction,
    black: float,
    white: float,
    out: Any,
    mixing: NDArray[Any] | None = None,
) -> None:
    """Write the corrected samples to `out`, which has their shape, dtype and kind.

    Results are clipped to black and white, or to the sample itself where that lies
    beyond them: legal overshoots survive, and none is made. `mixing` is a matrix that
    makes the offset's channels into the samples'. Those it has no row for pass through.
    """
    channels = samples.shape[2]
    if not isinstance(samples, Tensor):
        mixing = np.eye(channels) if mixing is None else mixing
        full_size.correct(samples, correction, mixing, black, white, out)
        return
    if mixing is not None:
        padded = np.pad(mixing, ((0, channels - len(mixing)), (0, 0)))
        correction = Correction(
            correction.gain, mix_channels(padded, correction.offset)
        )
    if fused := fused_kernels(samples.device, samples.dtype):
        fused.correct(samples, correction, black, white, out)
    else:
        batch = as_batch(samples)
        store(clip_like(correction.apply(batch), batch, black, white), out)
    if mixing is not None:
        out[..., len(mixing) :] = samples[..., len(mixing) :]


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
    values = (batch if holds_floats(out) else batch.round())[0].permute(1, 2, 0)
    out[...] = values.to(out.dtype) if isinstance(out, Tensor) else values.numpy()
