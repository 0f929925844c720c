"""A value of 16 float32 lanes for Numba, which LLVM lowers to AVX-512, AVX2 or NEON.

Wherever lanes are expected a number will do, and fills them all. Arrays are contiguous, are indexed as if flat, and
are not checked for bounds. Loops that are short of registers work on parts: as many lanes as one register holds.
"""

import operator
from collections.abc import Callable, Iterable
from typing import Any, TypeAlias

from llvmlite import ir
from numba import config, types
from numba.core import cgutils
from numba.core.codegen import get_host_cpu_features
from numba.extending import intrinsic, models, overload, register_model

Lanes: TypeAlias = Any
WIDTH = 16
PART = WIDTH if "+avx512f" in (get_host_cpu_features() if config.CPU_FEATURES is None else config.CPU_FEATURES) else 8
PARTS = WIDTH // PART

_FLOATS = ir.VectorType(ir.FloatType(), WIDTH)
_INTS = ir.VectorType(ir.IntType(32), WIDTH)
_BYTES = ir.VectorType(ir.IntType(8), WIDTH)
_FAST = ("contract", "nsz", "arcp")


class _LanesType(types.Type):  # type: ignore[misc]
    def __init__(self, count: int) -> None:
        super().__init__(f"float32x{count}")
        self.count = count


class _LanesModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, kind: Any) -> None:
        super().__init__(manager, kind, ir.VectorType(ir.FloatType(), kind.count))


register_model(_LanesType)(_LanesModel)
_LANES, _PART = _LanesType(WIDTH), _LanesType(PART)


def _shuffle(builder: Any, first: Any, second: Any, picks: Iterable[int]) -> Any:
    picks = list(picks)
    return builder.shuffle_vector(first, second, ir.VectorType(ir.IntType(32), len(picks))(picks))


def _lanes_among(kinds: Iterable[Any], otherwise: Any = _LANES) -> Any:
    return next((kind for kind in kinds if isinstance(kind, _LanesType)), otherwise)


def _spread(context: Any, builder: Any, value: Any, kind: Any, lanes: Any) -> Any:
    if kind == lanes:
        return value
    number = context.cast(builder, value, kind, types.float32)
    first = builder.insert_element(ir.Constant(_FLOATS, None), number, ir.IntType(32)(0))
    return _shuffle(builder, first, first, [0] * lanes.count)


def _lanewise(emit: Callable[..., Any], result: Any = None) -> Any:
    """An intrinsic whose IR is emit(builder, *vectors). By default its result is as wide as its arguments."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        lanes, pairs = _lanes_among([*signature.args, result]), zip(values, signature.args, strict=True)
        return emit(builder, *(_spread(context, builder, *pair, lanes) for pair in pairs))

    def typed(*kinds: Any) -> Any:
        return (result or _lanes_among(kinds))(*kinds), generate

    typers: dict[int, Callable[..., Any]] = {
        1: lambda _, a: typed(a),
        2: lambda _, a, b: typed(a, b),
        4: lambda _, a, b, c, d: typed(a, b, c, d),
    }
    return intrinsic(typers[emit.__code__.co_argcount - 1])


def _call(builder: Any, name: str, result: Any, *values: Any, **options: Any) -> Any:
    kind = ir.FunctionType(result, [value.type for value in values])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), values, **options)


def _define_operator(instruction: str, *operators: Any) -> None:
    apply = _lanewise(lambda builder, a, b: getattr(builder, instruction)(a, b, flags=_FAST))
    for each in operators:
        overload(each, jit_options={"forceinline": True})(
            lambda a, b: (lambda a, b: apply(a, b)) if _lanes_among((a, b), None) else None
        )


_define_operator("fadd", operator.add, operator.iadd)
_define_operator("fsub", operator.sub, operator.isub)
_define_operator("fmul", operator.mul, operator.imul)
_define_operator("fdiv", operator.truediv)


def _unary(name: str) -> Any:
    return _lanewise(lambda builder, a: _call(builder, f"llvm.{name}.v16f32", _FLOATS, a))


def _reduction(name: str, *start: Any) -> Any:
    return _lanewise(
        lambda builder, a: _call(
            builder, f"llvm.vector.reduce.{name}.v16f32", ir.FloatType(), *start, a, fastmath=("reassoc", "nnan")
        ),
        types.float32,
    )


def _any_greater(builder: Any, a: Any, b: Any) -> Any:
    bits = builder.bitcast(builder.fcmp_ordered(">", a, b), ir.IntType(a.type.count))
    return builder.zext(builder.icmp_unsigned("!=", bits, bits.type(0)), ir.IntType(64))


def _times_power_of_two(builder: Any, value: Any, exponent: Any) -> Any:
    shifted = builder.shl(builder.fptosi(exponent, _INTS), _INTS([23] * WIDTH))
    return builder.bitcast(builder.add(builder.bitcast(value, _INTS), shifted), _FLOATS)


def _rough_log2(builder: Any, value: Any) -> Any:
    bits = builder.sub(builder.bitcast(value, _INTS), _INTS([127 << 23] * WIDTH))
    return builder.fmul(builder.sitofp(bits, _FLOATS), _FLOATS([2.0**-23] * WIDTH))


def _span_bits(builder: Any, bounds: Any) -> Any:
    ones = _INTS([1] * WIDTH)
    below = builder.trunc(builder.sub(builder.shl(ones, builder.fptosi(bounds, _INTS)), ones), _BYTES)
    halves = builder.bitcast(below, ir.VectorType(ir.IntType(64), 2))
    ends, starts = (builder.extract_element(halves, ir.IntType(32)(half)) for half in (0, 1))
    return builder.and_(ends, builder.not_(starts))


def _runs(builder: Any, a: Any, b: Any, length: int, parity: int) -> Any:
    """Every other run of lanes from a, then from b."""
    return _shuffle(builder, a, b, (lane for lane in range(2 * a.type.count) if lane // length % 2 == parity))


def _within_quads(builder: Any, a: Any, b: Any, parity: int) -> Any:
    """In each quad, every other lane from a, then from b. No shuffle is cheaper."""
    count = a.type.count
    return _shuffle(builder, a, b, (i // 4 * 4 + i // 2 % 2 * count + i % 2 * 2 + parity for i in range(count)))


fill, fill_part = (_lanewise(lambda builder, a: a, lanes) for lanes in (_LANES, _PART))
sqrt, floor, absolute = _unary("sqrt"), _unary("floor"), _unary("fabs")
total, largest = _reduction("fadd", ir.FloatType()(-0.0)), _reduction("fmax")
if_greater = _lanewise(lambda builder, a, b, yes, no: builder.select(builder.fcmp_ordered(">", a, b), yes, no))
# Given a NaN first, these two return the second.
larger = _lanewise(lambda builder, a, b: builder.select(builder.fcmp_ordered(">", a, b), a, b))
smaller = _lanewise(lambda builder, a, b: builder.select(builder.fcmp_ordered("<", a, b), a, b))
any_greater = _lanewise(_any_greater, types.int64)  # 1 or 0
times_power_of_two = _lanewise(_times_power_of_two)
rough_log2 = _lanewise(_rough_log2)  # exact at powers of two, and straight between them
span_bits = _lanewise(_span_bits, types.int64)  # byte i has the bits from lane 8 + i up to, but without, lane i
even_quads = _lanewise(lambda builder, a, b: _runs(builder, a, b, 4, 0))
odd_quads = _lanewise(lambda builder, a, b: _runs(builder, a, b, 4, 1))


def _totals(typing_context: Any, values: Any) -> Any:
    """Lane i is the total of the tuple's part i. One tree for all costs a third of separate totals."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        def halves(a: Any, b: Any, depth: int) -> list[Any]:
            return [_within_quads(builder, a, b, i) if depth < 2 else _runs(builder, a, b, 4, i) for i in (0, 1)]

        level = cgutils.unpack_tuple(builder, arguments[0])
        for depth in range(PART.bit_length() - 1):
            level += [level[0].type(None)] * (len(level) % 2)
            level = [builder.fadd(*halves(a, b, depth)) for a, b in zip(level[::2], level[1::2], strict=True)]
        return _shuffle(builder, level[0], level[-1], range(WIDTH))

    return _LANES(values), generate


def _address(context: Any, builder: Any, kind: Any, array: Any, index: Any, vector: Any = _FLOATS) -> Any:
    first = context.make_array(kind)(context, builder, array).data
    return builder.bitcast(builder.gep(first, [index]), vector.as_pointer())


def _load(typing_context: Any, array: Any, index: Any) -> Any:
    """16 values of a float32 or uint8 array."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        vector = _BYTES if array.dtype == types.uint8 else _FLOATS
        values = builder.load(_address(context, builder, array, arguments[0], arguments[1], vector), align=1)
        return builder.uitofp(values, _FLOATS) if vector is _BYTES else values

    return _LANES(array, types.intp), generate


def _load_part(typing_context: Any, array: Any, index: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        vector = context.get_value_type(_PART)
        return builder.load(_address(context, builder, array, arguments[0], arguments[1], vector), align=4)

    return _PART(array, types.intp), generate


def _gather_bytes(typing_context: Any, array: Any, indices: Any) -> Any:
    """The four bytes, lowest first, of the uint32 at each lane's index."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        first = context.make_array(array)(context, builder, arguments[0]).data
        places, words = builder.fptosi(arguments[1], _INTS), _INTS(None)
        for lane in map(ir.IntType(32), range(WIDTH)):
            place = builder.zext(builder.extract_element(places, lane), ir.IntType(64))
            words = builder.insert_element(words, builder.load(builder.gep(first, [place])), lane)
        shifted = (builder.lshr(words, _INTS([8 * byte] * WIDTH)) for byte in range(4))
        values = [builder.sitofp(builder.and_(each, _INTS([255] * WIDTH)), _FLOATS) for each in shifted]
        return context.make_tuple(builder, signature.return_type, values)

    return types.UniTuple(_LANES, 4)(array, _LANES), generate


def _store(typing_context: Any, array: Any, index: Any, value: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        vector = _spread(context, builder, arguments[2], value, _lanes_among([value]))
        builder.store(vector, _address(context, builder, array, arguments[0], arguments[1], vector.type), align=4)

    return types.none(array, types.intp, value), generate


def _prefetch(typing_context: Any, array: Any, index: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        address = _address(context, builder, array, arguments[0], arguments[1])
        _call(builder, "llvm.prefetch.p0", ir.VoidType(), address, *(ir.IntType(32)(flag) for flag in (0, 3, 1)))

    return types.none(array, types.intp), generate


def _transpose(typing_context: Any, array: Any, index: Any) -> Any:
    """Transposes the 16 x 16 floats there, in place."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        first = _address(context, builder, array, arguments[0], arguments[1])
        addresses = [builder.gep(first, [ir.IntType(32)(row)]) for row in range(WIDTH)]
        rows = [builder.load(address, align=4) for address in addresses]
        for _ in range(4):
            rows = [_runs(builder, rows[i], rows[i + 1], 1, parity) for parity in (0, 1) for i in range(0, WIDTH, 2)]
        for row, address in zip(rows, addresses, strict=True):
            builder.store(row, address, align=4)

    return types.none(array, types.intp), generate


load, load_part, store, prefetch = map(intrinsic, (_load, _load_part, _store, _prefetch))
totals, transpose, gather_bytes = map(intrinsic, (_totals, _transpose, _gather_bytes))
