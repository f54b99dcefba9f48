"""A binary heap, heap sort and bisection, which allocate nothing and compile in a moment."""

import numpy as np

from fastforest.engine.runtime.compiling import step
from fastforest.engine.runtime.pointers import Pointer, pick
from fastforest.engine.runtime.simd.lanes import Lanes, mask_bits, where
from fastforest.engine.runtime.simd.transfers import gather


@step
def sift_down(heap: Pointer, size: int, keys: Pointer, position: int) -> None:
    """Restore a heap of indices, largest key first, below `position`."""
    item = heap[position]
    while 2 * position + 1 < size:
        child = 2 * position + 1
        if child + 1 < size and keys[heap[child + 1]] > keys[heap[child]]:
            child += 1
        if keys[heap[child]] <= keys[item]:
            break
        heap[position], position = heap[child], child
    heap[position] = item


@step
def push(heap: Pointer, size: int, keys: Pointer, item: int) -> None:
    """Add an index to a heap of `size` indices."""
    position = size
    while position and keys[heap[(position - 1) >> 1]] < keys[item]:
        heap[position] = heap[(position - 1) >> 1]
        position = (position - 1) >> 1
    heap[position] = item


@step
def pop(heap: Pointer, size: int, keys: Pointer) -> int:
    """Remove and return the index with the largest key."""
    top = heap[0]
    heap[0] = heap[size - 1]
    sift_down(heap, size - 1, keys, size - size)
    return top


@step
def argsort(keys: Pointer, count: int, order: Pointer) -> None:
    """Write the indices that sort ``keys[:count]`` to `order`."""
    for item in range(count):
        push(order, item, keys, item)
    for size in range(count, 1, -1):
        order[size - 1] = pop(order, size, keys)


@step
def last_at_most(values: Pointer, start: int, stop: int, limit: float) -> int:
    """Return the last index in [start, stop) whose sorted value is at most `limit`, or else `start`."""
    size = stop - start
    while size > 1:
        half = size >> 1
        start = pick(values[start + half] <= limit, start + half, start)
        size -= half
    return start


@step
def last_at_most_in_lanes(values: Pointer, start: Lanes, size: Lanes, limit: Lanes) -> Lanes:
    """Do as `last_at_most` for eight ranges at once, so that their cache misses overlap."""
    while mask_bits(size > 1):
        middle = start + (size >> 1)
        start, size = where(gather(values, middle) <= limit, middle, start), size - (size >> 1)
    return start


def starts_of(sizes: np.ndarray) -> np.ndarray:
    """Return where consecutive runs of the given sizes begin, and where the last one ends."""
    starts = np.zeros(len(sizes) + 1, np.int64)
    np.cumsum(sizes, out=starts[1:])
    return starts
