"""Fused GPU kernels. Each is tested against its torch form.

They take (H, W, C) samples of any dtype and strides. No size is compiled in, so that
one compilation serves every picture of a dtype.
"""

# Triton reads annotations as its own types.
# mypy: allow-untyped-defs, allow-untyped-calls, allow-untyped-decorators

import inspect

import torch
import triton
import triton.language as tl
from torch import Tensor

from unmurk.correction.field import Correction
from unmurk.correction.resample import Size, size_of

_BLOCK = tl.constexpr(256)


def _kernel(function):
    names = list(inspect.signature(function).parameters)
    return triton.jit(function, do_not_specialize=names)


def shrink(samples: Tensor, size: Size) -> Tensor:
    """Return (1, C, h, w) area means."""
    channels = samples.shape[2]
    out = samples.new_empty((1, channels, *size), dtype=torch.float32)
    grid = size[0], triton.cdiv(size[1] * channels, _BLOCK.value)
    with torch.cuda.device_of(samples):
        _shrink[grid](samples, *samples.stride(), *samples.shape, out, *size)
    return out


def correct(
    samples: Tensor, correction: Correction, black: float, white: float, out: Tensor
) -> None:
    """Write `up(gain) * samples + up(offset)`, clipped as `correct_samples` says."""
    size = size_of(correction.gain)
    grid = size[0], triton.cdiv(samples.shape[1] * samples.shape[2], _BLOCK.value)
    with torch.cuda.device_of(samples):
        _correct[grid](
            samples,
            *samples.stride(),
            out,
            *out.stride(),
            *samples.shape,
            correction.gain.contiguous(),
            correction.offset.contiguous(),
            *size,
            float(black),
            float(white),
            0.0 if out.is_floating_point() else 0.5,
        )


@_kernel
def _shrink(
    source,
    row_stride,
    pixel_stride,
    channel_stride,
    height,
    width,
    channels,
    out,
    small_height,
    small_width,
):
    """A program sums one block of one small row.

    A side is measured in steps of 1 / (large * small), in which all edges are whole.
    """
    row = tl.program_id(0).to(tl.int64)
    lanes = tl.program_id(1) * _BLOCK + tl.arange(0, _BLOCK)
    column, channel = (lanes // channels).to(tl.int64), (lanes % channels).to(tl.int64)
    is_inside = column < small_width
    first = column * width // small_width
    starts = source + first * pixel_stride + channel * channel_stride
    left = (column * width - first * small_width).to(tl.int32)
    right = tl.where(is_inside, left + width, 0)
    top, bottom = row * height, (row + 1) * height

    total = tl.zeros((_BLOCK,), tl.float32)
    y = top // small_height
    while y * small_height < bottom:
        edge = y * small_height
        tall = tl.minimum(edge + small_height, bottom) - tl.maximum(edge, top)
        line = tl.zeros((_BLOCK,), tl.float32)
        places = starts + y * row_stride
        at = 0
        while at < width + small_width:
            wide = tl.minimum(at + small_width, right) - tl.maximum(at, left)
            line += wide * tl.load(places, wide > 0, 0).to(tl.float32)
            places += pixel_stride
            at += small_width
        total += line / width * (tall.to(tl.float32) / height)
        y += 1
    place = (channel * small_height + row) * small_width + column
    tl.store(out + place, total, is_inside)


@triton.jit
def _between(position, fine, coarse):
    """Return the coarse sample before a fine one, and the weight of the next."""
    at = (position.to(tl.float32) + 0.5) * (coarse.to(tl.float32) / fine) - 0.5
    at = tl.minimum(tl.maximum(at, 0.0), coarse - 1.0)
    before = at.to(tl.int32)
    return before, at - before


@triton.jit
def _widened(row, left, right, weight):
    start = tl.load(row + left)
    return start + weight * (tl.load(row + right) - start)


@triton.jit
def _first_below(row, fine, coarse):
    """Return the first fine row whose centre is not above a coarse row's."""
    return ((2 * row.to(tl.int64) + 1) * fine + coarse - 1) // (2 * coarse)


@_kernel
def _correct(
    source,
    row_stride,
    pixel_stride,
    channel_stride,
    out,
    out_row_stride,
    out_pixel_stride,
    out_channel_stride,
    height,
    width,
    channels,
    gain,
    offset,
    small_height,
    small_width,
    black,
    white,
    rounding,
):
    """A program widens a block of two field rows, and serves the rows between them."""
    above = tl.program_id(0)
    below = tl.minimum(above + 1, small_height - 1)
    lanes = tl.program_id(1) * _BLOCK + tl.arange(0, _BLOCK)
    x, channel = (lanes // channels).to(tl.int64), (lanes % channels).to(tl.int64)
    is_inside = x < width
    left, across = _between(x, width, small_width)
    right = tl.minimum(left + 1, small_width - 1)
    offset += channel * small_height * small_width
    gain_above = _widened(gain + above * small_width, left, right, across)
    gain_rise = _widened(gain + below * small_width, left, right, across) - gain_above
    offset_above = _widened(offset + above * small_width, left, right, across)
    offset_below = _widened(offset + below * small_width, left, right, across)
    offset_rise = offset_below - offset_above

    source += x * pixel_stride + channel * channel_stride
    out += x * out_pixel_stride + channel * out_channel_stride
    y = tl.where(above == 0, 0, _first_below(above, height, small_height))
    end = tl.where(above == below, height, _first_below(below, height, small_height))
    scale = small_height.to(tl.float32) / height
    while y < end:
        down = tl.maximum((y.to(tl.float32) + 0.5) * scale - 0.5 - above, 0.0)
        value = tl.load(source + y * row_stride, is_inside, 0).to(tl.float32)
        new = (
            (gain_above + down * gain_rise) * value + offset_above + down * offset_rise
        )
        # In this order, NaN comes out as it went in.
        low = tl.where(black < value, black, value)
        high = tl.where(white > value, white, value)
        new = tl.where(new > low, new, low)
        new = tl.where(new < high, new, high)
        result = (new + rounding).to(out.dtype.element_ty)
        tl.store(out + y * out_row_stride, result, is_inside)
        y += 1
