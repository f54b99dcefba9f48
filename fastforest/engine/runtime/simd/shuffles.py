"""Rearrange the lanes of vectors."""

from collections.abc import Iterable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from fastforest.engine.runtime.compiling import step
from fastforest.engine.runtime.pointers import address
from fastforest.engine.runtime.simd.lanes import I32, LANES, Lanes, LanesType, lane_indices


def _splitter(first: Iterable[int], second: Iterable[int]) -> Any:
    @intrinsic
    def split(_: Any, pairs: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            parts = [builder.shuffle_vector(*args, *args, lane_indices(part)) for part in (first, second)]
            return context.make_tuple(builder, signature.return_type, parts)

        return types.UniTuple(LanesType(pairs.dtype), 2)(pairs), emit

    return split


def _joiner(order: Iterable[int]) -> Any:
    indices = lane_indices(order)

    @intrinsic
    def join(_: Any, first: Any, second: Any) -> Any:
        result = LanesType(first.dtype, 2 * LANES)
        return result(first, first), lambda _, builder, __, args: builder.shuffle_vector(*args, indices)

    return join


join, halves = _joiner(range(2 * LANES)), _splitter(range(LANES), range(LANES, 2 * LANES))
"""Put one vector after another, and take them apart."""

zip_lanes = _joiner(k // 2 + k % 2 * LANES for k in range(2 * LANES))
unzip = _splitter(range(0, 2 * LANES, 2), range(1, 2 * LANES, 2))
"""Make a pair of each lane of two vectors, and take the pairs apart."""

doubled_halves = _splitter([*range(LANES // 2)] * 2, [*range(LANES // 2, LANES)] * 2)
"""Return the first half of a vector twice over, and likewise the second."""


def _compress(context: Any, builder: Any, words: Any, bits: Any, size: int) -> Any:
    """Emit eight words, in which the items of `size` words whose bits are set have moved to the front."""
    masks = range(1 << LANES // size)
    orders = bytes(k for mask in masks for k in sorted(range(LANES), key=lambda k: ~mask >> k // size & 1))
    table = context.insert_unique_const(builder.module, f"orders{size}", cgutils.make_bytearray(orders))
    rows, result = builder.bitcast(table, ir.VectorType(cgutils.int8_t, LANES).as_pointer()), words
    order = builder.zext(builder.load(builder.gep(rows, [bits]), align=1), words.type)
    for k in map(I32, range(LANES)):  # LLVM turns this pattern into one instruction
        result = builder.insert_element(
            result, builder.extract_element(words, builder.extract_element(order, k)), k
        )
    return result


@intrinsic
def store_some(_: Any, pointer: Any, index: Any, vector: Any, bits: Any) -> Any:
    """Write the lanes whose bits are set, in order. The rest of a vector's room may be overwritten."""
    size = vector.dtype.bitwidth // 32
    count, words = LANES // size, ir.VectorType(I32, LANES)

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        at = args[1]
        for first in range(0, LANES, count):
            part = builder.shuffle_vector(args[2], args[2], lane_indices(range(first, first + count)))
            chosen = builder.and_(builder.lshr(args[3], at.type(first)), at.type(2**count - 1))
            target = builder.bitcast(
                address(context, builder, pointer, args[0], at, count), words.as_pointer()
            )
            builder.store(
                _compress(context, builder, builder.bitcast(part, words), chosen, size), target, align=1
            )
            at = builder.add(at, builder.ctpop(chosen))

    return types.void(pointer, types.intp, LanesType(pointer.dtype), types.intp), emit


@step
def twice(vector: Lanes) -> Lanes:
    """Return a vector followed by itself."""
    return join(vector, vector)
