"""The innermost loop of a convolution, in float32 or bfloat16.

Features are an array of float32, or of uint16 that holds bfloat16. Sums are float32.
"""

from typing import Any

import numpy as np
import torch
from llvmlite import ir
from numba import types
from numba.core import cgutils

from unmurk.correction.stretching import Floats
from unmurk.correction.vectors import (
    CPU_FEATURES,
    INT,
    LANES,
    Emitter,
    Vector,
    operation,
)

# A tile is this many channels of this many pixels. Its sums fill the registers.
SLAB = 16
PIXELS = 12 if LANES == 16 else 6
# The gain is known only on AMD's CPUs, which SSE4a tells apart.
HAS_FAST_BFLOAT16 = {"avx512bf16", "sse4a"} <= CPU_FEATURES

_SLAB = ir.VectorType(ir.FloatType(), SLAB)


class _BrainFloat(ir.Type):  # type: ignore[misc]
    """llvmlite has no name for it."""

    def _to_string(self) -> str:
        return "bfloat"


_BFLOAT = _BrainFloat()


def packed_slabs(bias: Floats, weights: Floats, in_bfloat16: bool) -> Floats:
    """Lay out (outputs,) and (outputs, rows, run) as `tile_sums` reads them."""
    if in_bfloat16:
        even = np.pad(weights, ((0, 0), (0, 0), (0, weights.shape[2] % 2)))
        pairs = torch.from_numpy(even).bfloat16().contiguous()
        weights = pairs.view(torch.float32).numpy()
    rows = np.hstack([bias[:, None], weights.reshape(len(bias), -1)])
    return rows.reshape(-1, SLAB, rows.shape[1]).transpose(0, 2, 1)


@operation(lambda vector: Vector(types.float32, vector.count))
def unpacked(code: Emitter) -> Any:
    """unpacked(features), as float32."""
    builder, vector, count = code.builder, code.values[0], code.result.count
    if code.kinds[0] == code.result_kind:
        return vector
    wide = builder.zext(vector, ir.VectorType(INT, count))
    return builder.bitcast(builder.shl(wide, code.splat(INT(16), count)), code.result)


@operation(lambda vector, memory: Vector(memory.dtype, vector.count))
def packed(code: Emitter) -> Any:
    """packed(floats, memory), as that memory holds them."""
    builder, vector = code.builder, code.values[0]
    if code.kinds[0] == code.result_kind:
        return vector
    short = builder.fptrunc(vector, ir.VectorType(_BFLOAT, code.result.count))
    return builder.bitcast(short, code.result)


def _on_stack(code: Emitter, count: int) -> Any:
    context, kind = code.context, code.result_kind
    element = context.get_data_type(kind.dtype)
    data = cgutils.alloca_once(code.builder, element, count)
    data.align = 64
    length, size = (
        context.get_constant(types.intp, number)
        for number in (count, context.get_abi_sizeof(element))
    )
    array = context.make_array(kind)(context, code.builder)
    return context.populate_array(
        array, data=data, shape=[length], strides=[size], itemsize=size, meminfo=None
    )


@operation(lambda: types.int64[::1])
def tile_places(code: Emitter) -> Any:
    """tile_places(): an array with an item for each pixel, for the caller alone."""
    return _on_stack(code, PIXELS)._getvalue()


def _add_product(code: Emitter, total: Any, weights: Any, address: Any) -> Any:
    builder = code.builder
    word = builder.load(builder.bitcast(address, _SLAB.element.as_pointer()), align=2)
    features = code.splat(word, SLAB)
    if code.kinds[0].dtype == types.float32:
        return code.call(f"llvm.fmuladd.v{SLAB}f32", _SLAB, weights, features, total)
    pairs = ir.VectorType(_BFLOAT, 2 * SLAB)
    factors = (builder.bitcast(each, pairs) for each in (weights, features))
    return code.call("llvm.x86.avx512bf16.dpbf16ps.512", _SLAB, total, *factors)


@operation(lambda memory, shift, places, weights, start, rows, pitch, words: weights)
def tile_sums(code: Emitter) -> Any:
    """Return one slab's sums for a tile, pixel by pixel, until the next call.

    Each pixel reads `rows` runs of 32-bit `words`, from `shift` past its place.
    """
    builder, origin = code.builder, code.address(0, 1)
    bias, (rows, pitch, words) = code.address(3, 4, _SLAB), map(code.number, (5, 6, 7))
    places = code.context.make_array(code.kinds[2])(
        code.context, builder, code.values[2]
    ).data
    starts = [
        builder.gep(origin, [builder.load(cgutils.gep(builder, places, pixel))])
        for pixel in range(PIXELS)
    ]
    sums = [cgutils.alloca_once_value(builder, builder.load(bias)) for _ in starts]
    with cgutils.for_range(builder, rows) as row:
        down = builder.mul(row.index, pitch)
        runs = [
            builder.bitcast(builder.gep(s, [down]), INT.as_pointer()) for s in starts
        ]
        taps = builder.gep(
            cgutils.gep(builder, bias, 1), [builder.mul(row.index, words)]
        )
        with cgutils.for_range(builder, words) as word:
            weights = builder.load(builder.gep(taps, [word.index]))
            for total, run in zip(sums, runs, strict=True):
                address = builder.gep(run, [word.index])
                added = _add_product(code, builder.load(total), weights, address)
                builder.store(added, total)
    result = _on_stack(code, PIXELS * SLAB)
    slabs = builder.bitcast(result.data, _SLAB.as_pointer())
    for pixel, total in enumerate(sums):
        builder.store(builder.load(total), cgutils.gep(builder, slabs, pixel))
    return result._getvalue()
