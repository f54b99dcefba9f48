"""SIMD values for kernels, in portable LLVM vector IR that becomes AVX, SSE or NEON.

A vector has a *lane* for each of eight candidate features. Operators work lane by lane, a scalar
operand is spread over all lanes, and comparisons give masks for `where`. No operation is fused or
reordered, so every CPU computes the same bits.
"""

import operator
from typing import Any, TypeAlias

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

from fastforest.engine.runtime.pointers import address

Lanes: TypeAlias = Any

LANES = 8  # one AVX2 register of float32; wider vectors sit idle at the usual max_features
_I32 = ir.IntType(32)


class LanesType(types.Type):
    """The Numba type of a vector."""

    def __init__(self, dtype: Any, count: int = LANES) -> None:
        self.dtype, self.count = dtype, count
        super().__init__(f"{dtype}x{count}")


@register_model(LanesType)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: LanesType) -> None:
        element = manager.lookup(kind.dtype).get_value_type()
        super().__init__(manager, kind, ir.VectorType(element, kind.count))


def _indices(values: Any) -> Any:
    values = list(values)
    return ir.Constant(ir.VectorType(_I32, len(values)), values)


def _spread(context: Any, builder: Any, value: Any, kind: Any, result: LanesType) -> Any:
    if isinstance(kind, LanesType):
        return value
    empty = ir.Constant(context.get_value_type(result), None)
    first = builder.insert_element(empty, context.cast(builder, value, kind, result.dtype), _I32(0))
    return builder.shuffle_vector(first, first, _indices([0] * result.count))


def _common(*kinds: Any) -> Any:
    vectors = {kind for kind in kinds if isinstance(kind, LanesType)}
    return vectors.pop() if len(vectors) == 1 else None


def _compare(builder: Any, dtype: Any, symbol: str, a: Any, b: Any) -> Any:
    if isinstance(dtype, types.Float):
        return builder.fcmp_ordered(symbol, a, b)
    return (builder.icmp_signed if dtype.signed else builder.icmp_unsigned)(symbol, a, b)


def _define(function: Any, emit: Any, gives_mask: bool = False) -> None:
    def typer(a: Any, b: Any) -> Any:
        kind = _common(a, b)
        return LanesType(types.boolean, kind.count) if kind and gives_mask else kind

    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        kind = _common(*signature.args)
        a, b = (_spread(context, builder, *pair, kind) for pair in zip(args, signature.args, strict=True))
        return emit(builder, kind.dtype, a, b)

    type_callable(function)(lambda _: typer)
    for operands in (LanesType, LanesType), (LanesType, types.Number), (types.Number, LanesType):
        lower_builtin(function, *operands)(lower)


def _arithmetic(on_integers: str, on_floats: str = "") -> Any:
    return lambda builder, dtype, a, b: getattr(
        builder, on_floats if isinstance(dtype, types.Float) else on_integers
    )(a, b)


def _comparison(symbol: str) -> Any:
    return lambda builder, dtype, a, b: _compare(builder, dtype, symbol, a, b)


def _extreme(symbol: str) -> Any:
    return lambda builder, dtype, a, b: builder.select(_compare(builder, dtype, symbol, a, b), a, b)


def minimum(a: Lanes, b: Lanes) -> Lanes:
    """Return the smaller value in each lane."""


def maximum(a: Lanes, b: Lanes) -> Lanes:
    """Return the larger value in each lane."""


for _name, _instructions in {
    "add": ("add", "fadd"),
    "sub": ("sub", "fsub"),
    "mul": ("mul", "fmul"),
    "truediv": ("", "fdiv"),
    "and": ("and_",),
    "or": ("or_",),
    "xor": ("xor",),
    "lshift": ("shl",),
    "rshift": ("lshr",),
}.items():
    _define(getattr(operator, f"__{_name}__"), _arithmetic(*_instructions))
    _define(getattr(operator, f"__i{_name}__"), _arithmetic(*_instructions))
for _name, _symbol in {"lt": "<", "le": "<=", "gt": ">", "ge": ">=", "eq": "==", "ne": "!="}.items():
    _define(getattr(operator, _name), _comparison(_symbol), gives_mask=True)
_define(minimum, _extreme("<"))
_define(maximum, _extreme(">"))


@intrinsic
def spread(_: Any, scalar: Any) -> Any:
    """Put a scalar in every lane, keeping its type."""
    result = LanesType(types.unliteral(scalar))
    return result(scalar), lambda context, builder, _, args: _spread(
        context, builder, args[0], scalar, result
    )


@intrinsic
def lane_numbers(_: Any) -> Any:
    """Return 0, 1, 2... as int32."""
    return LanesType(types.int32)(), lambda *_: _indices(range(LANES))


@intrinsic
def where(_: Any, mask: Any, then: Any, otherwise: Any) -> Any:
    """Choose lane by lane."""
    result = _common(then, otherwise)

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        choices = [_spread(context, builder, args[k], signature.args[k], result) for k in (1, 2)]
        return builder.select(args[0], *choices)

    return result(mask, then, otherwise), emit


@intrinsic
def convert(_: Any, vector: Any, dtype: Any) -> Any:
    """Convert each lane as ``astype`` would."""
    source, target = vector.dtype, dtype.instance_type
    widens = target.bitwidth > getattr(source, "bitwidth", 1)  # a mask widens to -1 and 0
    instruction = {
        (True, True): "fpext" if widens else "fptrunc",
        (True, False): "fptosi",
        (False, True): "sitofp",
        (False, False): ("sext" if getattr(source, "signed", True) else "zext") if widens else "trunc",
    }[isinstance(source, types.Float), isinstance(target, types.Float)]

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return getattr(builder, instruction)(args[0], context.get_value_type(signature.return_type))

    return LanesType(target)(vector, dtype), emit


@intrinsic
def reinterpret(_: Any, vector: Any, dtype: Any) -> Any:
    """Read the bits of each lane as another type of the same width."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.bitcast(args[0], context.get_value_type(signature.return_type))

    return LanesType(dtype.instance_type)(vector, dtype), emit


@intrinsic
def lane(_: Any, vector: Any, index: Any) -> Any:
    """Return the value in one lane."""
    return vector.dtype(vector, types.intp), lambda _, builder, __, args: builder.extract_element(*args)


@intrinsic
def mask_bits(_: Any, mask: Any) -> Any:
    """Return a mask as an integer with a bit per lane, which is zero if no lane is set."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.zext(builder.bitcast(args[0], ir.IntType(LANES)), cgutils.intp_t)

    return types.intp(mask), emit


def _reduction(combine: Any) -> Any:
    @intrinsic
    def reduce(_: Any, vector: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            value = args[0]
            for distance in (4, 2, 1):
                other = builder.shuffle_vector(value, value, _indices(k ^ distance for k in range(LANES)))
                value = combine(builder, vector.dtype, value, other)
            return builder.extract_element(value, _I32(0))

        return vector.dtype(vector), emit

    return reduce


largest = _reduction(_extreme(">"))
total = _reduction(_arithmetic("add", "fadd"))


def _vector_address(context: Any, builder: Any, signature: Any, args: Any, count: int) -> Any:
    start = address(context, builder, signature.args[0], args[0], args[1], count)
    return builder.bitcast(start, ir.VectorType(start.type.pointee, count).as_pointer())


def _loader(count: int) -> Any:
    @intrinsic
    def load(_: Any, pointer: Any, index: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            size = count * pointer.step
            wide = builder.load(_vector_address(context, builder, signature, args, size), align=1)
            return builder.shuffle_vector(wide, wide, _indices(range(0, size, pointer.step)))

        return LanesType(pointer.dtype, count)(pointer, types.intp), emit

    return load


load = _loader(LANES)
load_pairs = _loader(2 * LANES)


@intrinsic
def store(_: Any, pointer: Any, index: Any, vector: Any) -> Any:
    """Write a vector from ``pointer[index]`` on."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        builder.store(args[2], _vector_address(context, builder, signature, args, vector.count), align=1)

    return types.void(pointer, types.intp, LanesType(pointer.dtype, vector.count)), emit


@intrinsic
def gather(_: Any, pointer: Any, indices: Any) -> Any:
    """Load ``pointer[index]`` for the index in each lane."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        result = ir.Constant(context.get_value_type(signature.return_type), None)
        for k in map(_I32, range(LANES)):
            index = context.cast(builder, builder.extract_element(args[1], k), indices.dtype, types.intp)
            value = builder.load(address(context, builder, pointer, args[0], index))
            result = builder.insert_element(result, value, k)
        return result

    return LanesType(pointer.dtype)(pointer, indices), emit


@intrinsic
def unzip(_: Any, pairs: Any) -> Any:
    """Split a vector of pairs into the first and the second members."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        halves = [builder.shuffle_vector(args[0], args[0], _indices(range(k, 2 * LANES, 2))) for k in (0, 1)]
        return context.make_tuple(builder, signature.return_type, halves)

    return types.UniTuple(LanesType(pairs.dtype), 2)(pairs), emit


@intrinsic
def with_zeros(_: Any, firsts: Any) -> Any:
    """Pair each lane with a zero."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        order = _indices(k // 2 + k % 2 * LANES for k in range(2 * LANES))
        return builder.shuffle_vector(args[0], args[0].type(None), order)

    return LanesType(firsts.dtype, 2 * LANES)(firsts), emit


@intrinsic
def zero_pairs(_: Any) -> Any:
    """Return a float32 pair of zeros for each lane."""
    return LanesType(types.float32, 2 * LANES)(), lambda *_: ir.VectorType(ir.FloatType(), 2 * LANES)(None)


@intrinsic
def add_together(_: Any, pointer: Any, index: Any, amounts: Any) -> Any:
    """Add a tuple of two or four float32 values to adjacent ones, with one load and one store."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        target = _vector_address(context, builder, signature, args, len(amounts))
        vector = target.type.pointee(None)
        for k, amount in enumerate(cgutils.unpack_tuple(builder, args[2])):
            vector = builder.insert_element(vector, amount, _I32(k))
        builder.store(builder.fadd(builder.load(target, align=4), vector), target, align=4)

    return types.void(pointer, types.intp, amounts), emit


@intrinsic
def halve_quads(_: Any, front: Any, back: Any) -> Any:
    """Split four values a lane, given as two vectors, into each lane's first and second pair."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        orders = (_indices(4 * (k // 2) + k % 2 + first for k in range(2 * LANES)) for first in (0, 2))
        return context.make_tuple(
            builder, signature.return_type, [builder.shuffle_vector(*args, o) for o in orders]
        )

    return types.UniTuple(front, 2)(front, back), emit


@intrinsic
def gather_rows(_: Any, pointer: Any, rows: Any, stride: Any) -> Any:
    """Load ``pointer[rows[k] * stride]`` into lane `k`."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        result = ir.Constant(context.get_value_type(signature.return_type), None)
        for k in range(LANES):
            row = builder.load(address(context, builder, rows, args[1], cgutils.intp_t(k)))
            index = builder.mul(context.cast(builder, row, rows.dtype, types.intp), args[2])
            value = builder.load(address(context, builder, pointer, args[0], index))
            result = builder.insert_element(result, value, _I32(k))
        return result

    return LanesType(pointer.dtype)(pointer, rows, types.intp), emit


@intrinsic
def compress(_: Any, vector: Any, bits: Any) -> Any:
    """Move the lanes whose bits are set to the front, in order; the others follow."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        orders = [sorted(range(LANES), key=lambda k: ~mask >> k & 1) for mask in range(2**LANES)]
        text = cgutils.make_bytearray(bytes(k for order in orders for k in order))
        kind = ir.VectorType(cgutils.int8_t, LANES)
        table = builder.bitcast(
            context.insert_unique_const(builder.module, "orders", text), kind.as_pointer()
        )
        order = builder.zext(builder.load(builder.gep(table, [args[1]]), align=1), ir.VectorType(_I32, LANES))
        result = args[0]
        for k in map(_I32, range(LANES)):  # LLVM turns this pattern into one instruction
            value = builder.extract_element(args[0], builder.extract_element(order, k))
            result = builder.insert_element(result, value, k)
        return result

    return vector(vector, types.intp), emit


@intrinsic
def count_bits(_: Any, bits: Any) -> Any:
    """Return how many bits are set."""
    return types.intp(types.intp), lambda _, builder, __, args: builder.ctpop(args[0])


@intrinsic
def transpose_square(_: Any, source: Any, source_stride: Any, target: Any, target_stride: Any) -> Any:
    """Copy eight vectors, `source_stride` apart, so that their lanes become vectors `target_stride` apart."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        def vector_at(side: int, k: int) -> Any:
            index = builder.mul(args[side + 1], cgutils.intp_t(k))
            start = address(context, builder, source, args[side], index, LANES)
            return builder.bitcast(start, ir.VectorType(start.type.pointee, LANES).as_pointer())

        vectors, half = [builder.load(vector_at(0, k), align=1) for k in range(LANES)], LANES // 2
        for _ in range(3):  # each round of interleaving swaps a bit of the row with one of the lane
            vectors = [
                builder.shuffle_vector(
                    vectors[k // 2],
                    vectors[k // 2 + half],
                    _indices(k % 2 * half + j // 2 + j % 2 * LANES for j in range(LANES)),
                )
                for k in range(LANES)
            ]
        for k, vector in enumerate(vectors):
            builder.store(vector, vector_at(2, k), align=1)

    return types.void(source, types.intp, source, types.intp), emit
