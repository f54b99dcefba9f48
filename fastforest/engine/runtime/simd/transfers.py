"""Move values between memory and lanes."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from fastforest.engine.runtime.pointers import address
from fastforest.engine.runtime.simd.lanes import (
    I32,
    LANES,
    LanesType,
    call_avx2,
    has_avx2,
    lane_indices,
    spread_value,
)

_WORDS = ir.VectorType(ir.IntType(16), 2 * LANES)


def _vector_address(context: Any, builder: Any, signature: Any, args: Any, count: int) -> Any:
    start = address(context, builder, signature.args[0], args[0], args[1], count)
    return builder.bitcast(start, ir.VectorType(start.type.pointee, count).as_pointer())


def _loader(count: int) -> Any:
    @intrinsic
    def load(_: Any, pointer: Any, index: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            return builder.load(_vector_address(context, builder, signature, args, count), align=1)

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


def _emit_gather(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    pointer, indices = signature.args[:2]
    result = ir.Constant(context.get_value_type(signature.return_type), None)
    for k in map(I32, range(LANES)):
        index = context.cast(builder, builder.extract_element(args[1], k), indices.dtype, types.intp)
        result = builder.insert_element(
            result, builder.load(address(context, builder, pointer, args[0], index)), k
        )
    return result


@intrinsic
def gather(_: Any, pointer: Any, indices: Any) -> Any:
    """Load ``pointer[index]`` for the index in each lane."""
    return LanesType(pointer.dtype)(pointer, indices), _emit_gather


@intrinsic
def gather_near(_: Any, pointer: Any, indices: Any, width: Any, n_loads: Any) -> Any:
    """Gather uint16 values from the first `width`, which is at least 16 and at most ``16 * n_loads``.

    That is quicker than `gather` where `n_loads` is a constant, of 4 at most.
    """

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        if not has_avx2(context):
            return _emit_gather(context, builder, signature, args)
        found = cgutils.alloca_once_value(builder, _WORDS(None))
        last = builder.sub(args[2], cgutils.intp_t(16))
        wanted = builder.shuffle_vector(args[1], args[1], lane_indices(k % LANES for k in range(16)))
        for k in range(4):
            with builder.if_then(builder.icmp_signed(">", args[3], cgutils.intp_t(k))):
                first = cgutils.intp_t(16 * k)
                first = builder.select(builder.icmp_signed("<", first, last), first, last) if k else first
                start = builder.bitcast(
                    address(context, builder, pointer, args[0], first, 16), _WORDS.as_pointer()
                )
                shift = spread_value(context, builder, first, types.intp, LanesType(types.uint16, 16))
                picked = _pick_words(
                    builder, builder.load(start, align=1), builder.sub(builder.trunc(wanted, _WORDS), shift)
                )
                builder.store(builder.or_(builder.load(found), picked), found)
        halves = builder.load(found)
        return builder.or_(
            *(builder.shuffle_vector(halves, halves, lane_indices(range(k, k + 8))) for k in (0, 8))
        )

    return LanesType(pointer.dtype)(pointer, indices, types.intp, types.intp), emit


def _pick_words(builder: Any, values: Any, indices: Any) -> Any:
    """Emit ``values[indices]``, with zero wherever an index lies outside its own half of the vector."""
    offsets, octets = builder.sub(indices, _WORDS([0] * 8 + [8] * 8)), ir.VectorType(cgutils.int8_t, 32)
    pairs = builder.add(builder.mul(offsets, _WORDS([0x0202] * 16)), _WORDS([0x0100] * 16))
    control = builder.select(builder.icmp_unsigned("<", offsets, _WORDS([8] * 16)), pairs, _WORDS([-1] * 16))
    return builder.bitcast(
        call_avx2(builder, "pshuf.b", *(builder.bitcast(v, octets) for v in (values, control))), _WORDS
    )


@intrinsic
def gather_rows(_: Any, pointer: Any, rows: Any, stride: Any) -> Any:
    """Load ``pointer[rows[k] * stride]`` into lane `k`."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        result = ir.Constant(context.get_value_type(signature.return_type), None)
        for k in range(LANES):
            row = builder.load(address(context, builder, rows, args[1], cgutils.intp_t(k)))
            index = builder.mul(context.cast(builder, row, rows.dtype, types.intp), args[2])
            value = builder.load(address(context, builder, pointer, args[0], index))
            result = builder.insert_element(result, value, I32(k))
        return result

    return LanesType(pointer.dtype)(pointer, rows, types.intp), emit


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
                    lane_indices(k % 2 * half + j // 2 + j % 2 * LANES for j in range(LANES)),
                )
                for k in range(LANES)
            ]
        for k, vector in enumerate(vectors):
            builder.store(vector, vector_at(2, k), align=1)

    return types.void(source, types.intp, source, types.intp), emit


@intrinsic
def add_bits(_: Any, pointer: Any, index: Any, amount: Any, is_whole: Any) -> Any:
    """Add to an int32 or int64: as an integer, or else as the one or two float32 values with its bits."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        target = address(context, builder, pointer, args[0], args[1])
        with builder.if_else(args[3]) as (as_integer, as_floats):
            with as_integer:
                builder.store(builder.add(builder.load(target), args[2]), target)
            with as_floats:
                kind = ir.VectorType(ir.FloatType(), pointer.dtype.bitwidth // 32)
                floats = builder.bitcast(target, kind.as_pointer())
                builder.store(builder.fadd(builder.load(floats), builder.bitcast(args[2], kind)), floats)

    return types.void(pointer, types.intp, pointer.dtype, types.boolean), emit
