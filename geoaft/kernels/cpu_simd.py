"""A float32 vector type for numba, with the few operations that the kernels need.

LLVM's loop vectoriser gives up on rows of 10 or 16 keys and on calls to libm. Explicit vectors
avoid both, and LLVM splits them to fit whatever registers the machine has.
"""

import math
import operator
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, overload, register_model

from geoaft.kernels.cpu_jit import inline

LANES = 16
_LOG2_E = np.float32(math.log2(math.e))

Vector = Any
"""A vector inside compiled code. Scalars mix with vectors, and are copied to every lane."""

_FLOAT, _INT = ir.FloatType(), ir.IntType(32)
_FUSE = ("contract",)  # allow fused multiply-adds, and no other rewriting


class _VectorType(types.Type):
    def __init__(self, width: int) -> None:
        self.width = width
        super().__init__(f"float32x{width}")


@register_model(_VectorType)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: _VectorType) -> None:
        super().__init__(manager, kind, ir.VectorType(_FLOAT, kind.width))


def _splat(builder: Any, scalar: Any, width: int) -> Any:
    empty = ir.Constant(ir.VectorType(scalar.type, width), None)
    first = builder.insert_element(empty, scalar, _INT(0))
    return builder.shuffle_vector(first, empty, ir.Constant(ir.VectorType(_INT, width), None))


def _call(builder: Any, name: str, result: Any, *values: Any) -> Any:
    kind = ir.FunctionType(result, [value.type for value in values])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), values)


def _lanewise(emit: Callable[..., Any]) -> Any:
    """Make `emit(builder, *vectors)` a function that compiled code calls on vectors or scalars."""

    def typing(context: Any, *kinds: Any) -> Any:
        vector = next(kind for kind in kinds if isinstance(kind, _VectorType))

        def generate(target: Any, builder: Any, signature: Any, packed: Any) -> Any:
            values = cgutils.unpack_tuple(builder, packed[0])
            for at, kind in enumerate(kinds):
                if not isinstance(kind, _VectorType):
                    scalar = target.cast(builder, values[at], kind, types.float32)
                    values[at] = _splat(builder, scalar, vector.width)
            return emit(builder, *values)

        return vector(types.StarArgTuple.from_types(kinds)), generate

    return intrinsic(typing)


def _define_operator(symbols: tuple[Any, ...], instruction: str) -> None:
    apply = _lanewise(lambda builder, a, b: getattr(builder, instruction)(a, b, flags=_FUSE))

    def implement(a: Any, b: Any) -> Any:
        return apply(a, b)

    def choose(a: Any, b: Any) -> Any:
        return implement if isinstance(a, _VectorType) or isinstance(b, _VectorType) else None

    for symbol in symbols:
        overload(symbol, jit_options={"forceinline": True})(choose)


_define_operator((operator.add, operator.iadd), "fadd")
_define_operator((operator.sub, operator.isub), "fsub")
_define_operator((operator.mul, operator.imul), "fmul")
_define_operator((operator.truediv,), "fdiv")


def _llvm(name: str) -> Any:
    return _lanewise(
        lambda builder, x, *rest: _call(
            builder, f"llvm.{name}.v{x.type.count}f32", x.type, x, *rest
        )
    )


def _maximum(builder: Any, a: Any, b: Any) -> Any:
    return builder.select(builder.fcmp_ordered("<", a, b), b, a)


absolute = _llvm("fabs")
copysign = _llvm("copysign")
sqrt = _llvm("sqrt")
maximum = _lanewise(_maximum)
"""max(a, b), which keeps a NaN in a."""
if_less = _lanewise(
    lambda builder, a, b, x, y: builder.select(builder.fcmp_ordered("<", a, b), x, y)
)
"""if_less(a, b, x, y) is x where a < b, and y elsewhere."""


def _integers(width: int, value: Any) -> Any:
    return ir.Constant(ir.VectorType(_INT, width), value)


def _quotient(builder: Any, x: Any, f: Any, low: float, high: float, degree: int) -> Any:
    """f(x)/x on [low, high], as the polynomial through the Chebyshev points."""
    series = np.polynomial.Chebyshev.interpolate(lambda t: f(t) / t, degree, (low, high))
    *rest, top = series.convert(kind=np.polynomial.Polynomial).coef
    value = x.type(float(top))
    for coefficient in reversed(rest):
        product = builder.fmul(value, x, flags=_FUSE)
        value = builder.fadd(product, x.type(float(coefficient)), flags=_FUSE)
    return value


@_lanewise
def exp2(builder: Any, x: Any) -> Any:
    """2^x for x < 128, to a relative 3e-7. It is exactly 0 from −127 down, and 1 at 0."""
    width = x.type.count
    x = _maximum(builder, x, x.type(-127.0))
    # Adding 1.5·2^23 rounds to an integer, and leaves it in the low bits with the exponent's bias.
    magic = x.type(1.5 * 2**23 + 127)
    shifted = builder.fadd(x, magic)
    fraction = builder.fsub(x, builder.fsub(shifted, magic))
    bits = builder.shl(builder.bitcast(shifted, _integers(width, 0).type), _integers(width, 23))
    slope = _quotient(builder, fraction, lambda t: np.expm1(t * math.log(2)), -0.5, 0.5 + 1e-6, 4)
    power = builder.fadd(builder.fmul(slope, fraction, flags=_FUSE), x.type(1.0), flags=_FUSE)
    return builder.fmul(power, builder.bitcast(bits, x.type))


@inline
def exp(x: Vector) -> Vector:
    return exp2(x * _LOG2_E)


@_lanewise
def log2(builder: Any, x: Any) -> Any:
    """log2(x) for x > 0, to an absolute 2e-7 plus rounding. It is −127 at 0, and 0 at 1."""
    width = x.type.count
    bits = builder.bitcast(x, _integers(width, 0).type)
    root_half = _integers(width, int(np.float32(0.5**0.5).view(np.int32)))
    exponent = builder.ashr(builder.sub(bits, root_half), _integers(width, 23))
    mantissa = builder.sub(bits, builder.shl(exponent, _integers(width, 23)))  # in [√½, √2)
    offset = builder.fsub(builder.bitcast(mantissa, x.type), x.type(1.0))
    slope = _quotient(builder, offset, lambda t: np.log2(1 + t), 0.5**0.5 - 1, 2**0.5 - 1, 7)
    whole = builder.sitofp(exponent, x.type)
    return builder.fadd(builder.fmul(slope, offset, flags=_FUSE), whole, flags=_FUSE)


def _across_lanes(combine: Callable[..., Any]) -> Any:
    def typing(context: Any, x: Any) -> Any:
        def generate(target: Any, builder: Any, signature: Any, values: Any) -> Any:
            (value,) = values
            while half := value.type.count // 2:
                halves = (_integers(half, list(range(at, at + half))) for at in (0, half))
                value = combine(builder, *(builder.shuffle_vector(value, value, h) for h in halves))
            return builder.extract_element(value, _INT(0))

        return types.float32(x), generate

    return intrinsic(typing)


total = _across_lanes(lambda builder, a, b: builder.fadd(a, b))
largest = _across_lanes(_maximum)


@intrinsic
def any_positive(context: Any, x: Any) -> Any:
    def generate(target: Any, builder: Any, signature: Any, values: Any) -> Any:
        positive = builder.fcmp_ordered(">", values[0], values[0].type(0.0))
        lanes = builder.bitcast(positive, ir.IntType(x.width))
        return builder.icmp_unsigned("!=", lanes, lanes.type(0))

    return types.boolean(x), generate


@intrinsic
def splat(context: Any, value: Any) -> Any:
    def generate(target: Any, builder: Any, signature: Any, values: Any) -> Any:
        return _splat(builder, target.cast(builder, values[0], value, types.float32), LANES)

    return _VectorType(LANES)(value), generate


@intrinsic
def lane_numbers(context: Any) -> Any:
    def generate(target: Any, builder: Any, signature: Any, values: Any) -> Any:
        return ir.Constant(ir.VectorType(_FLOAT, LANES), list(map(float, range(LANES))))

    return _VectorType(LANES)(), generate


def _address(target: Any, builder: Any, kinds: Any, values: Any, width: int) -> Any:
    """The pointer to `width` elements of the array values[0], from the index values[1]."""
    kind, index_kind = kinds[:2]
    array = target.make_array(kind)(target, builder, values[0])
    parts = zip(cgutils.unpack_tuple(builder, values[1]), index_kind, strict=True)
    index = [target.cast(builder, value, part, types.intp) for value, part in parts]
    pointer = cgutils.get_item_pointer(target, builder, kind, array, index)
    return builder.bitcast(
        pointer, ir.VectorType(target.get_data_type(kind.dtype), width).as_pointer()
    )


def _first(builder: Any, count: Any) -> Any:
    counts = _splat(builder, builder.trunc(count, _INT), LANES)
    return builder.icmp_signed("<", _integers(LANES, list(range(LANES))), counts)


def loader(width: int) -> Any:
    """`load(array, index)`, which reads `width` floats along the last axis."""

    def typing(context: Any, array: Any, index: Any) -> Any:
        def generate(target: Any, builder: Any, signature: Any, values: Any) -> Any:
            return builder.load(_address(target, builder, signature.args, values, width), align=4)

        return _VectorType(width)(array, index), generate

    return intrinsic(typing)


load = loader(LANES)


@intrinsic
def store(context: Any, array: Any, index: Any, vector: Any) -> Any:
    def generate(target: Any, builder: Any, signature: Any, values: Any) -> None:
        builder.store(
            values[2], _address(target, builder, signature.args, values, vector.width), align=4
        )

    return types.void(array, index, vector), generate


@intrinsic
def prefetch(context: Any, array: Any, index: Any) -> Any:
    """Ask for an element's cache line, without waiting for it."""

    def generate(target: Any, builder: Any, signature: Any, values: Any) -> None:
        pointer = _address(target, builder, signature.args, values, LANES)
        to_read, into_level_2, as_data = _INT(0), _INT(2), _INT(1)
        _call(builder, "llvm.prefetch.p0", ir.VoidType(), pointer, to_read, into_level_2, as_data)

    return types.void(array, index), generate


@intrinsic
def load_first(context: Any, array: Any, index: Any, count: Any) -> Any:
    """Read at most `count` floats or booleans. The other lanes are 0 and touch no memory."""

    def generate(target: Any, builder: Any, signature: Any, values: Any) -> Any:
        pointer = _address(target, builder, signature.args, values, LANES)
        kind = ir.VectorType(target.get_data_type(array.dtype), LANES)
        boolean = array.dtype == types.boolean
        name = f"llvm.masked.load.v{LANES}{'i8' if boolean else 'f32'}.p0"
        value = _call(builder, name, kind, pointer, _INT(1), _first(builder, values[2]), kind(None))
        return builder.uitofp(value, ir.VectorType(_FLOAT, LANES)) if boolean else value

    return _VectorType(LANES)(array, index, types.intp), generate


@intrinsic
def store_first(context: Any, array: Any, index: Any, count: Any, vector: Any) -> Any:
    """Write at most `count` floats."""

    def generate(target: Any, builder: Any, signature: Any, values: Any) -> None:
        pointer = _address(target, builder, signature.args, values, LANES)
        name, lanes = f"llvm.masked.store.v{LANES}f32.p0", _first(builder, values[2])
        _call(builder, name, ir.VoidType(), values[3], pointer, _INT(1), lanes)

    return types.void(array, index, types.intp, vector), generate


@intrinsic
def transpose_square(context: Any, source: Any, index: Any, target: Any, mirrored: Any) -> Any:
    """Copy the LANES × LANES square at source[index], transposed, to target[mirrored]."""

    def generate(machine: Any, builder: Any, signature: Any, values: Any) -> None:
        def rows(at: int) -> Iterator[Any]:
            row = builder.extract_value(values[at + 1], 0)
            for offset in range(LANES):
                moved = builder.insert_value(values[at + 1], builder.add(row, row.type(offset)), 0)
                yield _address(machine, builder, signature.args[at:], (values[at], moved), LANES)

        vectors, half = [builder.load(row, align=4) for row in rows(0)], LANES // 2
        zips = [[start + n // 2 + n % 2 * LANES for n in range(LANES)] for start in (0, half)]
        for _ in range(LANES.bit_length() - 1):  # four perfect shuffles transpose a square of 16
            pairs = zip(vectors[:half], vectors[half:], strict=True)
            vectors = [
                builder.shuffle_vector(a, b, _integers(LANES, z)) for a, b in pairs for z in zips
            ]
        for vector, row in zip(vectors, rows(2), strict=True):
            builder.store(vector, row, align=4)

    return types.void(source, index, target, mirrored), generate


@intrinsic
def uniform(context: Any, key: Any, start: Any) -> Any:
    """Numbers in [0, 1) that depend only on the key and on start + lane, so they can be redrawn."""

    def generate(target: Any, builder: Any, signature: Any, values: Any) -> Any:
        keys, x = (_splat(builder, builder.trunc(value, _INT), LANES) for value in values)
        x = builder.add(x, _integers(LANES, list(range(LANES))))
        x = builder.xor(builder.mul(x, _integers(LANES, 0x61C88647)), keys)
        for shift, multiplier in ((16, 0x21F0AAAD), (15, 0x735A2D97)):
            x = builder.xor(x, builder.lshr(x, _integers(LANES, shift)))
            x = builder.mul(x, _integers(LANES, multiplier))
        floats = builder.sitofp(builder.lshr(x, _integers(LANES, 8)), ir.VectorType(_FLOAT, LANES))
        return builder.fmul(floats, floats.type(2.0**-24))

    return _VectorType(LANES)(types.int64, types.int64), generate
