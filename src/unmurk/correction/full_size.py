"""The two CPU kernels that touch every pixel. Each is tested against its torch form.

Pictures come as one flat buffer and a row stride, since decoders pad their rows.
Tuples with an item for each channel make their number known when compiling.
"""

import math
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import as_strided
from numpy.typing import NDArray

from unmurk.correction.field import Correction
from unmurk.correction.recycling import recycled
from unmurk.correction.resample import Size, resize, size_of
from unmurk.correction.stretching import (
    Floats,
    aligned_zeros,
    column_taps,
    padded,
    position,
    positions,
    taps_at,
    widened,
)
from unmurk.correction.teams import Team, as_team, shared_range
from unmurk.correction.vectors import (
    LANES,
    RUN,
    cast_like,
    channel_sums,
    floats,
    inlined,
    joined,
    kernel,
    lane_of,
    load,
    load_run,
    maximum,
    minimum,
    prefetch,
    store,
)

Rows = tuple[NDArray[Any], int]
Mixing = tuple[tuple[np.float32, ...], ...]

_SAMPLES_WORTH_A_THREAD = 400_000
# By then, memory is the limit.
_LARGEST_TEAM = 16
# The hardware does not foresee a walk along many rows at once.
_AHEAD = 384


def shrink(samples: NDArray[Any], size: Size, scale: float) -> Floats:
    """Return `scale` times the (C, h, w) area means of (H, W, C) samples."""
    height, width, channels = samples.shape
    out = recycled((channels, *size), np.float32)
    rows, areas = _readable(samples), _column_areas(width, size[1], channels)
    spare = RUN + areas[1][0].size

    def work(team: Team) -> None:
        sums = aligned_zeros((width * channels + spare,))
        pixel = (0,) * channels
        _shrink(*rows, height, width, pixel, *areas, float(scale), out, sums, team)

    as_team(work, _team_size(samples))
    return out


def correct(
    samples: NDArray[Any],
    correction: Correction,
    mixing: NDArray[Any],
    black: float,
    white: float,
    out: NDArray[Any],
) -> None:
    """Write `up(gain) * samples + up(mixing @ offset)` to `out`, clipped.

    Channels that `mixing` has no row for pass through.
    """
    height, width, channels = samples.shape
    small_height, small_width = size_of(correction.gain)
    small_width = min(small_width, width)  # The kernel can only widen.
    gain, offset = (
        resize(each, (small_height, small_width)).contiguous().numpy()[0]
        for each in (correction.gain, correction.offset)
    )
    rounding = 0.0 if samples.dtype.kind == "f" else 0.5
    bands = _bands(small_height, height)
    arguments = (
        *_readable(samples),
        *_flat(out),
        width,
        (0,) * channels,
        gain[0],
        offset,
        tuple(map(tuple, mixing.astype(np.float32))),
        (black + rounding, white + rounding, rounding),
        bands,
        column_taps(small_width, width, channels),
    )
    length = padded(width * channels) + RUN
    scratch = 5, max(length, 2 * height // small_height + 2)
    as_team(
        lambda team: _correct(*arguments, aligned_zeros(scratch), team),
        _team_size(samples),
    )
    if samples.itemsize > 4:  # The kernel would round them to float32.
        out[..., len(mixing) :] = samples[..., len(mixing) :]


def _team_size(samples: NDArray[Any]) -> int:
    return min(_LARGEST_TEAM, samples.size // _SAMPLES_WORTH_A_THREAD)


def _flat(array: NDArray[Any]) -> Rows:
    """View an array whose rows are contiguous as a flat buffer and a row stride."""
    if array.flags.c_contiguous:
        return array.reshape(-1), array[0].size
    stride = array.strides[0] // array.itemsize
    length = (len(array) - 1) * stride + array[0].size
    return as_strided(array, (length,), (array.itemsize,)), stride


def _readable(array: NDArray[Any]) -> Rows:
    has_plain_rows = array[0].flags.c_contiguous and array.strides[0] >= 0
    if not (has_plain_rows and array.flags.aligned):
        array = array.copy(order="C")
    flat, stride = _flat(array)
    flat.flags.writeable = False  # One compiled kernel then serves both kinds.
    return flat, stride


@lru_cache(maxsize=16)
def _bands(small_height: int, height: int) -> NDArray[np.int64]:
    """Return the first picture row at or below each of the field's, then the height."""
    above = positions(small_height, height).astype(np.int64)
    return np.searchsorted(above, np.arange(small_height + 1))


@lru_cache(maxsize=16)
def _column_areas(
    old: int, new: int, channels: int
) -> tuple[NDArray[np.int64], Floats]:
    """Return where each new pixel starts in a row, and its weights, in vectors."""
    edges = np.arange(new + 1) * old / new
    first = edges[:-1].astype(np.int64)
    at_once = LANES // channels
    vectors = -(-int((np.ceil(edges[1:]) - first).max()) // at_once)
    pixels = first[:, None] + np.arange(vectors * at_once)
    overlap = np.minimum(pixels + 1, edges[1:, None]) - np.maximum(
        pixels, edges[:-1, None]
    )
    shares = overlap.clip(0).reshape(new, vectors, at_once) * new / old
    weights = aligned_zeros((new, vectors, LANES))
    weights[..., : at_once * channels] = shares.repeat(channels, axis=2)
    return first * channels, weights


@kernel
def _shrink(
    source: NDArray[Any],
    stride: int,
    height: int,
    width: int,
    pixel: tuple[int, ...],
    starts: NDArray[np.int64],
    weights: Floats,
    scale: float,
    out: Floats,
    sums: Floats,
    team: Team,
) -> None:
    channels = len(pixel)
    _, small_height, small_width = out.shape
    length, tall = width * channels, height / small_height
    for row in shared_range(team, small_height):
        top, bottom = row * tall, (row + 1) * tall
        first, last = int(top), min(math.ceil(bottom), height) - 1
        share = np.float32(scale / tall)
        first_share = np.float32((min(first + 1, bottom) - top) * share)
        last_share = np.float32((bottom - last) * share)
        for x in range(0, length, RUN):
            count = length - x
            total = floats(load_run(source, first * stride + x, count)) * first_share
            for y in range(first + 1, last + 1):
                prefetch(source, y * stride + x + _AHEAD)
                line = floats(load_run(source, y * stride + x, count))
                total = total + line * (share if y < last else last_share)
            store(sums, x, total)
        for column in range(small_width):
            at = starts[column]
            means = load(sums, at) * load(weights, (column, 0, 0))
            for vector in range(1, weights.shape[1]):
                at += LANES - LANES % channels
                means = means + load(sums, at) * load(weights, (column, vector, 0))
            means = channel_sums(means, pixel)
            for channel in range(channels):
                out[channel, row, column] = lane_of(means, channel)


@inlined
def _interleave(
    gain: Floats,
    offset: Floats,
    row: int,
    pixel: tuple[int, ...],
    mixing: Mixing,
    gains: Floats,
    offsets: Floats,
) -> None:
    """Spread a row of the fields over the picture's channels."""
    channels = len(pixel)
    for x in range(gain.shape[1]):
        for channel in range(channels):
            scale, shift = np.float32(1), np.float32(0)
            if channel < len(mixing):
                scale = gain[row, x]
                for source in range(len(mixing[0])):
                    shift += mixing[channel][source] * offset[source, row, x]
            gains[x * channels + channel] = scale
            offsets[x * channels + channel] = shift


@inlined
def _widened_run(row: Floats, taps: Floats, x: int, channels: int) -> Any:
    return joined(
        (
            widened(row, taps_at(taps, x), channels),
            widened(row, taps_at(taps, x + LANES), channels),
            widened(row, taps_at(taps, x + 2 * LANES), channels),
            widened(row, taps_at(taps, x + 3 * LANES), channels),
        )
    )


@kernel
def _correct(
    source: NDArray[Any],
    stride: int,
    out: NDArray[Any],
    out_stride: int,
    width: int,
    pixel: tuple[int, ...],
    gain: Floats,
    offset: Floats,
    mixing: Mixing,
    limits: tuple[float, float, float],
    bands: NDArray[np.int64],
    taps: Floats,
    scratch: Floats,
    team: Team,
) -> None:
    """Go down each band between two field rows, with both in registers."""
    channels = len(pixel)
    small_height, length, height = len(gain), width * channels, bands[-1]
    black, white, rounding = limits
    gains, offsets, downs = scratch[0], scratch[1], scratch[2]
    # One field row at full width. A band's lower row is the next one's upper.
    wide_gains, wide_offsets, wide_row = scratch[3], scratch[4], -1
    for above in shared_range(team, small_height):
        top, bottom = bands[above], bands[above + 1]
        if top == bottom:
            continue
        if wide_row != above:
            _interleave(gain, offset, above, pixel, mixing, gains, offsets)
            for x in range(0, length, LANES):
                store(wide_gains, x, widened(gains, taps_at(taps, x), channels))
                store(wide_offsets, x, widened(offsets, taps_at(taps, x), channels))
        wide_row = min(above + 1, small_height - 1)
        _interleave(gain, offset, wide_row, pixel, mixing, gains, offsets)
        for y in range(top, bottom):
            downs[y - top] = position(y, small_height, height) - above
        for x in range(0, length, RUN):
            scale, shift = load_run(wide_gains, x), load_run(wide_offsets, x)
            next_scale = _widened_run(gains, taps, x, channels)
            next_shift = _widened_run(offsets, taps, x, channels)
            store(wide_gains, x, next_scale)
            store(wide_offsets, x, next_shift)
            scale_rise, shift_rise = next_scale - scale, next_shift - shift
            shift = shift + rounding
            for y in range(top, bottom):
                down = downs[y - top]
                prefetch(source, y * stride + x + _AHEAD)
                prefetch(out, y * out_stride + x + _AHEAD)
                old = load_run(source, y * stride + x, length - x)
                exact = (scale + down * scale_rise) * floats(old) + (
                    shift + down * shift_rise
                )
                # In this order, NaN comes out as it went in.
                new = maximum(cast_like(exact, old), minimum(black, old))
                new = minimum(new, maximum(white, old))
                store(out, y * out_stride + x, new, length - x)
