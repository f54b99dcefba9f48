"""Arrays as kernels see them: bare pointers.

A pointer has no length, no negative indices and no reference count, so a named tuple of twenty costs
no more than twenty integers. ``p[i]`` is an element, or a row if the array had two dimensions, and
``p + k`` starts `k` elements later. With ``NUMBA_BOUNDSCHECK=1`` every pointer also carries the limits
of its array (or row), and each access is checked.
"""

import operator
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils, config, errors
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable
from numpy.typing import DTypeLike

Pointer: TypeAlias = Any
"""A NumPy array in Python, and a pointer to its elements inside a kernel."""

Allocate: TypeAlias = Callable[[int, DTypeLike], np.ndarray]
"""`scratch` for a known number of workers: it takes a size and a type."""

_CHECKED = bool(config.BOUNDSCHECK)
_LINE_BYTES, _PAGE_BYTES = 64, 4096


class PointerType(types.Type):
    """The Numba type of a pointer."""

    def __init__(self, dtype: Any, ndim: int = 1) -> None:
        self.dtype, self.ndim = dtype, ndim
        super().__init__(f"pointer{ndim}d({dtype})")


@register_model(PointerType)
class _PointerModel(models.StructModel):
    def __init__(self, manager: Any, kind: PointerType) -> None:
        address = types.CPointer(kind.dtype)
        members = [("data", address)] + [("stride", types.intp)] * (kind.ndim == 2)
        super().__init__(manager, kind, members + [("first", address), ("end", address)] * _CHECKED)


def _build(context: Any, builder: Any, kind: PointerType, data: Any, size: Any, stride: Any = None) -> Any:
    members = [data] + [stride] * (kind.ndim == 2)
    if _CHECKED:
        members += [data, builder.gep(data, [size])]
    return cgutils.make_anonymous_struct(builder, members, context.get_value_type(kind))


def address(context: Any, builder: Any, kind: PointerType, pointer: Any, index: Any, count: Any = 1) -> Any:
    """Emit the address of ``pointer[index]``, from which `count` elements will be touched."""
    start = builder.gep(builder.extract_value(pointer, 0), [index])
    if _CHECKED:
        first, end = (builder.extract_value(pointer, kind.ndim + k) for k in (0, 1))
        stop = builder.gep(start, [cgutils.intp_t(count) if isinstance(count, int) else count])
        below, above = builder.icmp_unsigned("<", start, first), builder.icmp_unsigned(">", stop, end)
        with builder.if_then(builder.or_(below, above), likely=False):
            context.call_conv.return_user_exc(builder, IndexError, ("index is out of bounds",))
    return start


def _row(context: Any, builder: Any, kind: PointerType, pointer: Any, index: Any) -> Any:
    stride = builder.extract_value(pointer, 1)
    start = address(context, builder, kind, pointer, builder.mul(index, stride), stride)
    return _build(context, builder, PointerType(kind.dtype), start, stride)


def _is_indexed(pointer: Any, index: Any) -> bool:
    return isinstance(pointer, PointerType) and isinstance(index, types.Integer)


@type_callable(operator.getitem)
def _type_getitem(_: Any) -> Any:
    def typer(pointer: Any, index: Any) -> Any:
        if _is_indexed(pointer, index):
            return pointer.dtype if pointer.ndim == 1 else PointerType(pointer.dtype)

    return typer


@lower_builtin(operator.getitem, PointerType, types.Integer)
def _getitem(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    kind, index = signature.args[0], context.cast(builder, args[1], signature.args[1], types.intp)
    if kind.ndim == 2:
        return _row(context, builder, kind, args[0], index)
    return builder.load(address(context, builder, kind, args[0], index))


@type_callable(operator.setitem)
def _type_setitem(_: Any) -> Any:
    return lambda pointer, index, value: types.none if _is_indexed(pointer, index) else None


@lower_builtin(operator.setitem, PointerType, types.Integer, types.Any)
def _setitem(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    kind, index = signature.args[0], context.cast(builder, args[1], signature.args[1], types.intp)
    value = context.cast(builder, args[2], signature.args[2], kind.dtype)
    builder.store(value, address(context, builder, kind, args[0], index))
    return context.get_dummy_value()


@type_callable(operator.add)
def _type_add(_: Any) -> Any:
    return lambda pointer, offset: pointer if _is_indexed(pointer, offset) else None


@lower_builtin(operator.add, PointerType, types.Integer)
def _add(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    offset = context.cast(builder, args[1], signature.args[1], types.intp)
    return builder.insert_value(args[0], builder.gep(builder.extract_value(args[0], 0), [offset]), 0)


def _map_type(kind: Any, change: Callable[[Any], Any]) -> Any:
    if isinstance(kind, types.BaseNamedTuple):
        return types.BaseTuple.from_types([_map_type(k, change) for k in kind], kind.instance_class)
    return change(kind)


def _map_value(context: Any, builder: Any, kind: Any, result: Any, value: Any, change: Any) -> Any:
    if kind == result:
        return value
    if not isinstance(kind, types.BaseNamedTuple):
        return change(kind, result, value)
    members = zip(kind, result, cgutils.unpack_tuple(builder, value), strict=True)
    return context.make_tuple(builder, result, [_map_value(context, builder, *m, change) for m in members])


@intrinsic
def as_pointers(_: Any, job: Any) -> Any:
    """Turn every array in a named tuple, at any depth, into a pointer."""

    def retype(kind: Any) -> Any:
        if not isinstance(kind, types.Array):
            return kind
        if kind.layout != "C" or kind.ndim not in (1, 2):
            raise errors.TypingError(f"Kernels take C-contiguous arrays of 1 or 2 dimensions, not {kind}.")
        return PointerType(types.uint8 if kind.dtype == types.boolean else kind.dtype, kind.ndim)

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        def convert(kind: Any, result: Any, value: Any) -> Any:
            array = context.make_array(kind)(context, builder, value)
            stride = builder.extract_value(array.shape, kind.ndim - 1)
            return _build(context, builder, result, array.data, array.nitems, stride)

        return _map_value(context, builder, job, signature.return_type, args[0], convert)

    return _map_type(job, retype)(job), emit


@intrinsic
def rows_of(_: Any, tables: Any, index: Any) -> Any:
    """Replace each two-dimensional pointer in a named tuple by its row `index`."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        def convert(kind: Any, result: Any, value: Any) -> Any:
            return _row(context, builder, kind, value, args[1])

        return _map_value(context, builder, tables, signature.return_type, args[0], convert)

    result = _map_type(tables, lambda k: PointerType(k.dtype) if isinstance(k, PointerType) else k)
    return result(tables, types.intp), emit


def _prefetcher(locality: int) -> Any:
    @intrinsic
    def prefetch(_: Any, pointer: Any, index: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
            start = builder.bitcast(
                builder.gep(builder.extract_value(args[0], 0), [args[1]]), cgutils.voidptr_t
            )
            kind = ir.FunctionType(ir.VoidType(), [start.type] + [cgutils.int32_t] * 3)
            hint = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
            builder.call(hint, [start, *map(cgutils.int32_t, (0, locality, 1))])

        return types.void(pointer, types.intp), emit

    return prefetch


prefetch, prefetch_early = _prefetcher(3), _prefetcher(2)
"""Start loading ``pointer[index]`` into the first cache, or only the second. Any index is safe."""


@intrinsic
def stream(_: Any, pointer: Any, start: Any, stop: Any) -> Any:
    """Load ``pointer[start:stop]`` into the cache. A CPU would drop most of as many prefetches."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        line = cgutils.intp_t(8 * _LINE_BYTES // pointer.dtype.bitwidth)
        with cgutils.for_range_slice(builder, args[1], args[2], line) as (index, _):
            byte = builder.bitcast(address(context, builder, pointer, args[0], index), cgutils.voidptr_t)
            builder.load_atomic(byte, "monotonic", 1)  # a plain load would be optimised away

    return types.void(pointer, types.intp, types.intp), emit


@intrinsic
def pick(_: Any, condition: Any, then: Any, otherwise: Any) -> Any:
    """Choose between two integers without a branch, for conditions that no predictor can learn."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        chosen = builder.select(*args)
        chosen.set_metadata("unpredictable", builder.module.add_metadata([]))
        return chosen

    return types.int64(types.boolean, types.int64, types.int64), emit


class _Alias:
    def __init__(self, array: np.ndarray) -> None:
        self.array = array
        self.__array_interface__ = {**array.__array_interface__, "data": (array.ctypes.data, False)}


def as_input(array: Any, dtype: Any = None) -> np.ndarray:
    """Return a contiguous array for a kernel to read.

    Numba would compile the kernel again for a read-only array, so the result is never marked as one.
    """
    array = np.ascontiguousarray(array, dtype)
    if not array.flags.aligned:
        return array.copy()
    return array if array.flags.writeable else np.asarray(_Alias(array))


def scratch(n_workers: int, size: int, dtype: Any, allocate: Any = np.zeros) -> np.ndarray:
    """Return space, zeroed by default, with a row of `size` or more per worker, each on a cache line."""
    itemsize = np.dtype(dtype).itemsize
    if _CHECKED:
        return np.zeros((n_workers, size), dtype)
    # A core that prefetched into its neighbour's row would keep taking those lines away from it.
    row_bytes = (size * itemsize + 63) // 64 * 64 + (_PAGE_BYTES if n_workers > 1 else 64)
    space = allocate(n_workers * row_bytes + 64, np.uint8)
    start = -space.__array_interface__["data"][0] % 64
    return space[start : start + n_workers * row_bytes].view(dtype).reshape(n_workers, -1)
