"""The one vector operation that numba's own vectoriser cannot find."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic

LANES = 16


def _write_ramp(
    _typing: Any, out: Any, weights: Any, at: Any, small: Any, left: Any, pixel: Any
) -> Any:
    """Blend two neighbouring pixels of `small` into `LANES` samples of `out`.

    For each lane i, with C channels and c = left + i % C:

        out[at + i] = small[c] + weights[at + i] * (small[c + C] - small[c])

    All three are float32 arrays that must have `LANES` items to spare.
    """
    channels = len(pixel)
    vector = ir.VectorType(ir.FloatType(), LANES)

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        def address(array: int, index: int) -> Any:
            view = context.make_array(signature.args[array])
            data = view(context, builder, arguments[array]).data
            return builder.bitcast(
                builder.gep(data, [arguments[index]]), vector.as_pointer()
            )

        def repeated(first: int) -> Any:
            lanes = [first + lane % channels for lane in range(LANES)]
            mask = ir.Constant(ir.VectorType(ir.IntType(32), LANES), lanes)
            return builder.shuffle_vector(pixels, pixels, mask)

        pixels = builder.load(address(3, 4), align=4)
        start, end = repeated(0), repeated(channels)
        rise = builder.fmul(
            builder.load(address(1, 2), align=4), builder.fsub(end, start)
        )
        builder.store(builder.fadd(start, rise), address(0, 2), align=4)

    return types.void(out, weights, at, small, left, pixel), generate


write_ramp: Any = intrinsic(_write_ramp)
