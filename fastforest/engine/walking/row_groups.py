"""Row groups: the rows that have reached the same node, which one pass divides between its children.

That costs a row a fraction of a step taken alone, and reads the tree from front to back, each node once.
Row numbers lie on two stacks. A group is always on top of one: its right rows stay there, and its left
rows go on top of the other.
"""

from typing import NamedTuple

import numpy as np
from numba import int64

from fastforest.engine.dtypes import ROW
from fastforest.engine.runtime.compiling import step
from fastforest.engine.runtime.pointers import Pointer, scratch
from fastforest.engine.runtime.simd.lanes import LANES, count_bits
from fastforest.engine.runtime.simd.shuffles import store_some
from fastforest.engine.runtime.simd.transfers import load
from fastforest.engine.trees.nodes import Routes, is_leaf_at, left_child_at
from fastforest.engine.walking.row_formats import Block, mark_left_rows

FEW_ROWS = 2 * LANES
"""A group this small does not repay a pass."""


class Stacks(NamedTuple):
    """Row numbers, a bit for each of a group's rows that goes left, and the groups that wait."""

    rows: Pointer
    lefts: Pointer
    waiting: Pointer
    half: int
    """Where the second stack begins."""


class RowGroup(NamedTuple):
    """A node, a run of `Stacks.rows`, and the top of the other stack."""

    node: int
    start: int
    size: int
    free: int


def new_stacks(n_workers: int, n_rows: int) -> Stacks:
    """Return each worker's space for up to `n_rows` rows."""
    half = n_rows + LANES
    shapes = (2 * half, ROW), (half // LANES, np.uint8), (len(RowGroup._fields) * (n_rows + 2), np.int64)
    return Stacks._make([*(scratch(n_workers, size, kind, np.empty) for size, kind in shapes), half])


@step
def clear_stacks(stacks: Stacks) -> None:
    """Begin a task. Lanes past a group's end are read too, so all must be rows of the task."""
    for i in range(2 * stacks.half):
        stacks.rows[i] = 0


@step
def push(stacks: Stacks, n_waiting: int, group: RowGroup) -> None:
    """Put a group after those that wait."""
    at = stacks.waiting + 4 * n_waiting
    at[0], at[1], at[2], at[3] = group


@step
def _divide(group: RowGroup, stacks: Stacks) -> int:
    """Move the rows that go left to the other stack, and return their number."""
    left_stop, right_stop = group.free, group.start
    for vector in range((group.size + LANES - 1) >> 3):
        lefts, rows = int64(stacks.lefts[vector]), load(stacks.rows, group.start + vector * LANES)
        store_some(stacks.rows, left_stop, rows, lefts)
        store_some(stacks.rows, right_stop, rows, lefts ^ 255)
        left_stop, right_stop = left_stop + count_bits(lefts), right_stop + count_bits(lefts ^ 255)
    return left_stop - group.free


@step
def next_group(
    routes: Routes, tree: int, block: Block, stacks: Stacks, n_waiting: int
) -> tuple[RowGroup, int]:
    """Divide the last group until it is few or at a leaf; return that, and how many then wait."""
    n_waiting -= 1
    at = stacks.waiting + 4 * n_waiting
    group = RowGroup(at[0], at[1], at[2], at[3])
    while group.size > FEW_ROWS and not is_leaf_at(routes, group.node):
        mark_left_rows(block, routes, tree, group.node, stacks.rows + group.start, group.size, stacks.lefts)
        stacks.lefts[(group.size - 1) >> 3] &= 255 >> (-group.size & 7)
        left = left_child_at(routes, group.node)
        n_left = _divide(group, stacks)
        n_right = group.size - n_left
        push(stacks, n_waiting, RowGroup(left + 1, group.start, n_right, group.free))
        n_waiting += n_right > 0
        group = RowGroup(left, group.free, n_left, group.start + n_right)
    return group, n_waiting
