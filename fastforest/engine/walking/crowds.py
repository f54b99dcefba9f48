"""Crowds: the rows that have reached the same node, which one pass divides between its children.

That costs a row a fraction of a step taken alone, and reads the tree from front to back, each node once.
Row numbers lie on two stacks. A crowd is always on top of one: its right rows stay there, and its left
rows go on top of the other.
"""

from typing import Any, NamedTuple

import numpy as np
from numba import int64

from fastforest.engine.dtypes import ROW
from fastforest.engine.runtime.compiling import step
from fastforest.engine.runtime.pointers import Pointer, scratch
from fastforest.engine.runtime.simd.lanes import LANES, count_bits
from fastforest.engine.runtime.simd.shuffles import store_some
from fastforest.engine.runtime.simd.transfers import load
from fastforest.engine.trees.forest import Routes
from fastforest.engine.walking.questions import ask_crowd

FEW_ROWS = 2 * LANES
"""A crowd this small does not repay a pass."""


class Stacks(NamedTuple):
    """Row numbers, a bit for each of a crowd's rows that goes left, and the crowds that wait."""

    rows: Pointer
    lefts: Pointer
    waiting: Pointer
    half: int
    """Where the second stack begins."""


class Crowd(NamedTuple):
    """A node, a run of `Stacks.rows`, and the top of the other stack."""

    node: int
    start: int
    size: int
    free: int


def new_stacks(n_workers: int, n_rows: int) -> Stacks:
    """Return each worker's space for up to `n_rows` rows."""
    half = n_rows + LANES
    shapes = (2 * half, ROW), (half // LANES, np.uint8), (len(Crowd._fields) * (n_rows + 2), np.int64)
    return Stacks._make([*(scratch(n_workers, size, kind, np.empty) for size, kind in shapes), half])


@step
def clear_stacks(stacks: Stacks) -> None:
    """Begin a task. Lanes past a crowd's end are read too, so all must be rows of the task."""
    for i in range(2 * stacks.half):
        stacks.rows[i] = 0


@step
def push(stacks: Stacks, n_waiting: int, crowd: Crowd) -> None:
    """Put a crowd after those that wait."""
    at = stacks.waiting + 4 * n_waiting
    at[0], at[1], at[2], at[3] = crowd


@step
def _divide(crowd: Crowd, stacks: Stacks) -> int:
    """Move the rows that go left to the other stack, and return their number."""
    left_stop, right_stop = crowd.free, crowd.start
    for vector in range((crowd.size + LANES - 1) >> 3):
        lefts, rows = int64(stacks.lefts[vector]), load(stacks.rows, crowd.start + vector * LANES)
        store_some(stacks.rows, left_stop, rows, lefts)
        store_some(stacks.rows, right_stop, rows, lefts ^ 255)
        left_stop, right_stop = left_stop + count_bits(lefts), right_stop + count_bits(lefts ^ 255)
    return left_stop - crowd.free


@step
def next_crowd(routes: Routes, tree: int, block: Any, stacks: Stacks, n_waiting: int) -> tuple[Crowd, int]:
    """Divide the last crowd until it is few or at a leaf; return that, and how many then wait."""
    n_waiting -= 1
    at = stacks.waiting + 4 * n_waiting
    crowd = Crowd(at[0], at[1], at[2], at[3])
    while crowd.size > FEW_ROWS and routes.child[crowd.node] >= 0:
        ask_crowd(block, routes, tree, crowd.node, stacks.rows + crowd.start, crowd.size, stacks.lefts)
        stacks.lefts[(crowd.size - 1) >> 3] &= 255 >> (-crowd.size & 7)
        left = crowd.node + routes.child[crowd.node]
        n_left = _divide(crowd, stacks)
        n_right = crowd.size - n_left
        push(stacks, n_waiting, Crowd(left + 1, crowd.start, n_right, crowd.free))
        n_waiting += n_right > 0
        crowd = Crowd(left, crowd.free, n_left, crowd.start + n_right)
    return crowd, n_waiting
