"""SIMD vectors for numba, whose own vectoriser gives up on most of our loops.

They are LLVM's portable vectors, so one kernel compiles for AVX-512, AVX2 and NEON.
A vector takes `+ - * /` with another or with a number. A place in an array is an index
or a tuple of them. Nothing checks bounds.

numba recompiles a kernel only when the kernel's own file changes. After changing a part
in another file, delete the `*.nbi` files in `__pycache__`.
"""

import math
import operator
from collections.abc import Callable
from typing import Any, Protocol, TypeVar

from llvmlite import ir
from numba import njit, types
from numba.core import cgutils, config
from numba.core.codegen import get_host_cpu_features
from numba.extending import (
    lower_builtin,
    models,
    register_model,
    type_callable,
)

_asked: str | None = config.CPU_FEATURES  # type: ignore[attr-defined]
_features = get_host_cpu_features() if _asked is None else _asked
CPU_FEATURES = {name[1:] for name in _features.split(",") if name.startswith("+")}
# The floats in a register, and the bytes.
LANES = 16 if "avx512f" in CPU_FEATURES else 8 if "avx2" in CPU_FEATURES else 4
RUN = 4 * LANES
_PERMUTATIONS = {16: "llvm.x86.avx512.permvar.sf.512", 8: "llvm.x86.avx2.permps"}

F = TypeVar("F", bound=Callable[..., Any])


class _Decorator(Protocol):
    def __call__(self, function: F, /) -> F: ...


# Kernels allocate nothing. Without numba's runtime they count no references either,
# which would cost an atomic operation for each array in each inner call.
_OPTIONS: Any = {"_nrt": False, "error_model": "numpy", "fastmath": {"contract"}}
kernel: _Decorator = njit(cache=True, nogil=True, **_OPTIONS)
_INNER = {"no_cpython_wrapper": True, "no_cfunc_wrapper": True, **_OPTIONS}
# Parts of kernels, which Python cannot call.
part: _Decorator = njit(**_INNER)
inlined: _Decorator = njit(forceinline=True, **_INNER)

INT = ir.IntType(32)
_LOG_2 = math.log(2)


class Vector(types.Type):
    def __init__(self, element: Any, count: int) -> None:
        self.element, self.count = element, count
        super().__init__(f"Vector({element} x {count})")


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Vector) -> None:
        element = manager.lookup(kind.element).get_value_type()
        vector = ir.VectorType(element, kind.count)
        super().__init__(manager, kind, vector)  # type: ignore[no-untyped-call]


class Emitter:
    """What an operation writes its LLVM code with."""

    def __init__(self, context: Any, builder: Any, signature: Any, values: Any) -> None:
        self.context, self.builder, self.values = context, builder, values
        self.kinds, self.result_kind = signature.args, signature.return_type
        self.result = context.get_value_type(self.result_kind)

    def number(self, argument: int, kind: Any = types.intp) -> Any:
        value, given = self.values[argument], self.kinds[argument]
        return self.context.cast(self.builder, value, given, kind)

    def vector(self, argument: int) -> Any:
        """Return an argument as the result's kind of vector, even if it is a number."""
        if isinstance(self.kinds[argument], Vector):
            return self.values[argument]
        number = self.number(argument, self.result_kind.element)
        return self.splat(number, self.result_kind.count)

    def splat(self, number: Any, count: int) -> Any:
        one = ir.VectorType(number.type, 1)(ir.Undefined)
        return self.shuffle(
            self.builder.insert_element(one, number, INT(0)), [0] * count
        )

    def shuffle(self, first: Any, lanes: Any, second: Any = None) -> Any:
        order = ir.VectorType(INT, len(lanes))(list(lanes))
        return self.builder.shuffle_vector(first, second or first.type(None), order)

    def address(self, array: int, place: int, pointee: Any = None) -> Any:
        context, builder, kind = self.context, self.builder, self.kinds[array]
        view = context.make_array(kind)(context, builder, self.values[array])
        if isinstance(self.kinds[place], types.BaseTuple):
            given = cgutils.unpack_tuple(builder, self.values[place])
            indices = [
                context.cast(builder, index, index_kind, types.intp)
                for index, index_kind in zip(given, self.kinds[place], strict=True)
            ]
        else:
            indices = [self.number(place)]
        pointer = cgutils.get_item_pointer(context, builder, kind, view, indices)
        return builder.bitcast(pointer, pointee.as_pointer()) if pointee else pointer

    def call(self, name: str, result: Any, *arguments: Any) -> Any:
        kind = ir.FunctionType(result, [each.type for each in arguments])
        callee = cgutils.get_or_insert_function(self.builder.module, kind, name)
        return self.builder.call(callee, arguments)


def operation(typer: Callable[..., Any]) -> Callable[[Callable[[Emitter], Any]], Any]:
    """Make a function for kernels. `typer` gives its type from its arguments'."""

    def define(emit: Callable[[Emitter], Any]) -> Any:
        def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            result = emit(Emitter(context, builder, signature, values))
            return context.get_dummy_value() if result is None else result

        type_callable(emit)(lambda _context: typer)
        lower_builtin(emit, types.VarArg(types.Any))(lower)
        return emit

    return define


FLOATS = Vector(types.float32, LANES)


def _first_vector(*kinds: Any) -> Vector | None:
    return next((kind for kind in kinds if isinstance(kind, Vector)), None)


def _arithmetic(function: Any, instruction: str) -> None:
    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        code = Emitter(context, builder, signature, values)
        emit = getattr(builder, instruction)
        return emit(code.vector(0), code.vector(1), flags=["contract"])

    type_callable(function)(lambda _context: lambda a, b: _first_vector(a, b))
    for kinds in ((Vector, Vector), (Vector, types.Number), (types.Number, Vector)):
        lower_builtin(function, *kinds)(lower)


_arithmetic(operator.add, "fadd")
_arithmetic(operator.sub, "fsub")
_arithmetic(operator.mul, "fmul")
_arithmetic(operator.truediv, "fdiv")


def _chosen(code: Emitter, comparison: str) -> Any:
    builder, first, second = code.builder, code.vector(0), code.vector(1)
    is_float = isinstance(code.result_kind.element, types.Float)
    compare = builder.fcmp_ordered if is_float else builder.icmp_unsigned
    return builder.select(compare(comparison, first, second), first, second)


@operation(lambda a, b: _first_vector(a, b))
def minimum(code: Emitter) -> Any:
    """minimum(a, b). Where either is NaN, it is b."""
    return _chosen(code, "<")


@operation(lambda a, b: _first_vector(a, b))
def maximum(code: Emitter) -> Any:
    """maximum(a, b). Where either is NaN, it is b."""
    return _chosen(code, ">")


def _access(
    code: Emitter, kind: Any, count: int, whole: Callable[[], Any], masked: Any
) -> None:
    """Mask only a row's last vector: before AVX-512, masking is slow."""
    builder, wanted = code.builder, code.number(count, types.int32)
    is_whole = builder.icmp_signed(">=", wanted, INT(kind.count))
    with builder.if_else(is_whole, likely=True) as (then, otherwise):
        with then:
            whole()
        with otherwise:
            lanes = ir.VectorType(INT, kind.count)(list(range(kind.count)))
            masked(builder.icmp_signed("<", lanes, code.splat(wanted, kind.count)))


def loader(lanes: int) -> Any:
    """Return `load(array, place, count=lanes)`. Lanes past the count are zero."""

    @operation(lambda array, place, count=None: Vector(array.dtype, lanes))
    def load(code: Emitter) -> Any:
        builder, kind = code.builder, code.result
        address = code.address(0, 1, kind)
        if len(code.values) == 2:
            return builder.load(address, align=1)
        found = cgutils.alloca_once(builder, kind)
        name = f"llvm.masked.load.v{lanes}{kind.element.intrinsic_name}.p0"
        _access(
            code,
            kind,
            2,
            lambda: builder.store(builder.load(address, align=1), found),
            lambda mask: builder.store(
                code.call(name, kind, address, INT(1), mask, kind(None)), found
            ),
        )
        return builder.load(found)

    return load


load, load_run = loader(LANES), loader(RUN)


@operation(lambda array, place, vector, count=None: types.void)
def store(code: Emitter) -> None:
    """store(array, place, vector, count=all)."""
    builder, vector = code.builder, code.values[2]
    kind = vector.type
    address = code.address(0, 1, kind)
    if len(code.values) == 3:
        builder.store(vector, address, align=1)
        return
    name = f"llvm.masked.store.v{kind.count}{kind.element.intrinsic_name}.p0"
    _access(
        code,
        kind,
        3,
        lambda: builder.store(vector, address, align=1),
        lambda mask: code.call(name, ir.VoidType(), vector, address, INT(1), mask),
    )


@operation(lambda array, place: types.void)
def prefetch(code: Emitter) -> None:
    """prefetch(array, place), which may lie outside the array."""
    address = code.address(0, 1, ir.IntType(8))
    code.call("llvm.prefetch.p0", ir.VoidType(), address, INT(0), INT(3), INT(1))


@operation(lambda number: FLOATS)
def repeated(code: Emitter) -> Any:
    """repeated(number): it, in every lane."""
    return code.vector(0)


@operation(lambda vector, lane: vector.element)
def lane_of(code: Emitter) -> Any:
    """lane_of(vector, lane)."""
    return code.builder.extract_element(code.values[0], code.number(1))


@operation(lambda vector: Vector(types.float32, vector.count))
def floats(code: Emitter) -> Any:
    """floats(vector): unsigned integers or floats, as float32."""
    builder, vector = code.builder, code.values[0]
    if isinstance(code.kinds[0].element, types.Integer):
        return builder.uitofp(vector, code.result)
    return builder.fptrunc(vector, code.result)


@operation(lambda values, model: model)
def cast_like(code: Emitter) -> Any:
    """cast_like(floats, vector). For integers it drops the fraction, and saturates."""
    builder, values, element = code.builder, code.values[0], code.result_kind.element
    if isinstance(element, types.Float):
        return builder.fpext(values, code.result)
    whole = builder.fptosi(values, ir.VectorType(INT, code.result.count))
    if "avx512bw" in CPU_FEATURES and code.result_kind == Vector(types.uint8, RUN):
        return _packed_bytes(code, whole)
    for comparison, limit in ((">", 0), ("<", element.maxval)):
        limits = code.splat(INT(limit), code.result.count)
        is_inside = builder.icmp_signed(comparison, whole, limits)
        whole = builder.select(is_inside, whole, limits)
    return builder.trunc(whole, code.result)


def _packed_bytes(code: Emitter, whole: Any) -> Any:
    """Four instructions, where LLVM would choose eleven."""
    quarters = [code.shuffle(whole, range(at, at + 16)) for at in range(0, 64, 16)]
    words = ir.VectorType(ir.IntType(16), 32)
    halves = (
        code.call("llvm.x86.avx512.packssdw.512", words, *quarters[at : at + 2])
        for at in (0, 2)
    )
    mixed = code.call("llvm.x86.avx512.packuswb.512", code.result, *halves)
    fours = code.builder.bitcast(mixed, quarters[0].type)
    in_order = code.shuffle(fours, [at % 4 * 4 + at // 4 for at in range(16)])
    return code.builder.bitcast(in_order, code.result)


def _joined(code: Emitter) -> Any:
    parts = cgutils.unpack_tuple(code.builder, code.values[0])
    while len(parts) > 1:
        pairs = zip(parts[::2], [*parts[1::2], None], strict=False)
        parts = [code.shuffle(a, range(2 * a.type.count), b) for a, b in pairs]
    return parts[0]


def _all_of(vectors: Any) -> Vector:
    return Vector(vectors[0].element, len(vectors) * vectors[0].count)


@operation(_all_of)
def joined(code: Emitter) -> Any:
    """joined(vectors): a tuple of them, end to end."""
    return code.shuffle(_joined(code), range(code.result.count))


@operation(_all_of)
def interleaved(code: Emitter) -> Any:
    """interleaved(vectors): the first lane of each, then the second, and so on."""
    count, lanes = len(code.kinds[0]), code.kinds[0][0].count
    order = [each * lanes + lane for lane in range(lanes) for each in range(count)]
    return code.shuffle(_joined(code), order)


@operation(lambda vector, pixel: vector)
def channel_sums(code: Emitter) -> Any:
    """channel_sums(vector, pixel): in its first lanes, the sum of its whole pixels."""
    total, channels = code.values[0], len(code.kinds[1])
    pixels = LANES // channels
    while pixels > 1:
        kept = (pixels + 1) // 2
        moved = range(kept * channels, pixels * channels)
        order = [*moved, *[LANES] * (LANES - len(moved))]
        total, pixels = code.builder.fadd(total, code.shuffle(total, order)), kept
    return total


def _permuted(code: Emitter, register: Any, lanes: Any) -> Any:
    """Read a register's lanes, by numbers that wrap around."""
    if LANES in _PERMUTATIONS:
        return code.call(_PERMUTATIONS[LANES], register.type, register, lanes)
    builder, found = code.builder, register
    inside = builder.and_(lanes, code.splat(INT(LANES - 1), LANES))
    for lane in map(INT, range(LANES)):
        value = builder.extract_element(register, builder.extract_element(inside, lane))
        found = builder.insert_element(found, value, lane)
    return found


@operation(lambda vector, lanes: FLOATS)
def picked(code: Emitter) -> Any:
    """picked(vector, lanes): its lanes at these numbers, which are given as floats."""
    builder, whole = code.builder, code.values[0]
    lanes = builder.fptosi(code.values[1], ir.VectorType(INT, LANES))
    result = None
    for start in range(0, whole.type.count, LANES):
        register = code.shuffle(whole, range(start, start + LANES))
        found = _permuted(code, register, lanes)
        is_here = builder.icmp_signed(">=", lanes, code.splat(INT(start), LANES))
        result = builder.select(is_here, found, result) if start else found
    return result


@operation(lambda vector: vector)
def _nearest(code: Emitter) -> Any:
    return code.call(f"llvm.rint.v{code.result.count}f32", code.result, code.values[0])


@operation(lambda vector: vector)
def _two_to_the(code: Emitter) -> Any:
    builder, count = code.builder, code.result.count
    powers = builder.fptosi(code.values[0], ir.VectorType(INT, count))
    biased = builder.add(powers, code.splat(INT(127), count))
    return builder.bitcast(builder.shl(biased, code.splat(INT(23), count)), code.result)


@operation(lambda vector: vector)
def _exponent(code: Emitter) -> Any:
    builder, count = code.builder, code.result.count
    bits = builder.bitcast(code.values[0], ir.VectorType(INT, count))
    biased = builder.lshr(bits, code.splat(INT(23), count))
    return builder.sitofp(builder.sub(biased, code.splat(INT(127), count)), code.result)


@inlined
def exp(values: Any) -> Any:
    """Right to 4 parts in a million, from -80 to 80, and constant beyond."""
    values = minimum(80, maximum(-80, values))
    twos = _nearest(values * (1 / _LOG_2))
    x = values - twos * _LOG_2
    series = 1 + x * (1 + x * (1 / 2 + x * (1 / 6 + x * (1 / 24 + x * (1 / 120)))))
    return series * _two_to_the(twos)


@inlined
def log(values: Any) -> Any:
    """Right to 1e-6, for positive values."""
    twos = _exponent(values * 2**0.5)
    rest = values * _two_to_the(0 - twos)
    x = (rest - 1) / (rest + 1)
    square = x * x
    series = 2 + square * (2 / 3 + square * (2 / 5 + square * (2 / 7)))
    return twos * _LOG_2 + x * series


@inlined
def sigmoid(values: Any) -> Any:
    return 1 / (1 + exp(0 - values))


@inlined
def lerp(start: Any, end: Any, share: Any) -> Any:
    return start + share * (end - start)
