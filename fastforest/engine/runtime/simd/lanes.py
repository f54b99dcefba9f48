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

Lanes: TypeAlias = Any

LANES = 8  # one AVX2 register of float32; wider vectors sit idle at the usual max_features
I32 = ir.IntType(32)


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


def lane_indices(values: Any) -> Any:
    """Return the constant that a shuffle takes."""
    values = list(values)
    return ir.Constant(ir.VectorType(I32, len(values)), values)


def has_avx2(context: Any) -> bool:
    """Tell whether code is compiled for AVX2, some of whose instructions portable IR does not reach."""
    return "+avx2" in context.codegen().magic_tuple()[2]


def call_avx2(builder: Any, name: str, a: Any, b: Any) -> Any:
    """Emit an AVX2 instruction on two vectors of one type."""
    kind = ir.FunctionType(a.type, [a.type, a.type])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, f"llvm.x86.avx2.{name}"), [a, b])


def spread_value(context: Any, builder: Any, value: Any, kind: Any, result: LanesType) -> Any:
    """Emit a vector with a scalar in every lane; a vector stays as it is."""
    if isinstance(kind, LanesType):
        return value
    empty = ir.Constant(context.get_value_type(result), None)
    first = builder.insert_element(empty, context.cast(builder, value, kind, result.dtype), I32(0))
    return builder.shuffle_vector(first, first, lane_indices([0] * result.count))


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
        a, b = (
            spread_value(context, builder, *pair, kind) for pair in zip(args, signature.args, strict=True)
        )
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
    return result(scalar), lambda context, builder, _, args: spread_value(
        context, builder, args[0], scalar, result
    )


@intrinsic
def lane_numbers(_: Any) -> Any:
    """Return 0, 1, 2... as int32."""
    return LanesType(types.int32)(), lambda *_: lane_indices(range(LANES))


@intrinsic
def where(_: Any, mask: Any, then: Any, otherwise: Any) -> Any:
    """Choose lane by lane."""
    result = _common(then, otherwise)

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        choices = [spread_value(context, builder, args[k], signature.args[k], result) for k in (1, 2)]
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
        kind = context.get_value_type(signature.return_type)
        return args[0] if kind == args[0].type else getattr(builder, instruction)(args[0], kind)

    return LanesType(target, vector.count)(vector, dtype), emit


@intrinsic
def reinterpret(_: Any, vector: Any, dtype: Any) -> Any:
    """Read the bits of each lane as another type of the same width."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.bitcast(args[0], context.get_value_type(signature.return_type))

    return LanesType(dtype.instance_type, vector.count)(vector, dtype), emit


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
                other = builder.shuffle_vector(value, value, lane_indices(k ^ distance for k in range(LANES)))
                value = combine(builder, vector.dtype, value, other)
            return builder.extract_element(value, I32(0))

        return vector.dtype(vector), emit

    return reduce


largest = _reduction(_extreme(">"))
union = _reduction(_arithmetic("or_"))
total = _reduction(_arithmetic("add", "fadd"))


@intrinsic
def zero_pairs(_: Any) -> Any:
    """Return a float32 pair of zeros for each lane."""
    return LanesType(types.float32, 2 * LANES)(), lambda *_: ir.VectorType(ir.FloatType(), 2 * LANES)(None)


@intrinsic
def count_bits(_: Any, bits: Any) -> Any:
    """Return how many bits are set."""
    return types.intp(types.intp), lambda _, builder, __, args: builder.ctpop(args[0])


@intrinsic
def multiply_high(_: Any, a: Any, b: Any) -> Any:
    """Return ``a * b >> 16`` for sixteen uint16 lanes, as if nothing overflowed."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        if has_avx2(context):
            return call_avx2(builder, "pmulhu.w", *args)
        wide = ir.VectorType(I32, a.count)
        product = builder.mul(*(builder.zext(factor, wide) for factor in args))
        return builder.trunc(builder.lshr(product, wide([16] * a.count)), args[0].type)

    return a(a, b), emit


@intrinsic
def magnitude(_: Any, vector: Any) -> Any:
    """Return the absolute value of each float."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        name = f"llvm.fabs.v{vector.count}f{vector.dtype.bitwidth}"
        kind = ir.FunctionType(args[0].type, [args[0].type])
        return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), args)

    return vector(vector), emit


@intrinsic
def lowest_bit(_: Any, bits: Any) -> Any:
    """Return the number of the lowest bit that is set; one must be."""
    return types.intp(types.intp), lambda _, builder, __, args: builder.cttz(args[0], cgutils.true_bit)
