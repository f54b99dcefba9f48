"""Crowds: the rows that have reached the same node, which one pass divides between its children.

That costs a row a fraction of a step taken alone, and reads the tree from front to back, each node once.
Row numbers lie on two stacks. A crowd is always on top of one: its right rows stay there, and its left
rows go on top of the other.
"""

from typing import NamedTuple

import numpy as np
from numba import int64

from fastforest.engine.dtypes import MISSING, RANK, ROW
from fastforest.engine.forest import Routes
from fastforest.engine.runtime.compiling import step
from fastforest.engine.runtime.lanes import LANES, count_bits, mask_bits, where
from fastforest.engine.runtime.pointers import Pointer, scratch
from fastforest.engine.runtime.shuffles import store_some
from fastforest.engine.runtime.transfers import gather, gather_rows, load

FEW_ROWS = LANES
"""A crowd this small does not repay a pass."""

_ROWS_PER_COLUMN_READ = 32  # a crowd thinner than this has a cache line of a column to each row


class Stacks(NamedTuple):
    """Row numbers, the crowds that wait, and room for a task's ranks by column."""

    rows: Pointer
    lefts: Pointer
    waiting: Pointer
    columns: Pointer
    half: int
    """Where the second stack begins."""
    has_columns: bool


class Crowd(NamedTuple):
    """A node, a run of `Stacks.rows`, and the top of the other stack."""

    node: int
    start: int
    size: int
    free: int


class Block(NamedTuple):
    """A task's ranks, a row after another."""

    ranks: Pointer
    n_rows: int
    n_features: int


def new_stacks(n_workers: int, n_rows: int, n_columns: int) -> Stacks:
    """Return each worker's space for up to `n_rows` rows, and a copy of `n_columns`: all or none."""
    half = n_rows + FEW_ROWS
    shapes = (
        (2 * half, ROW),
        (half // LANES, np.uint8),
        (len(Crowd._fields) * (n_rows + 2), np.int64),
        (n_rows * n_columns, RANK),
    )
    return Stacks._make([*(scratch(n_workers, *shape) for shape in shapes), half, n_columns > 0])


@step
def push(stacks: Stacks, n_waiting: int, crowd: Crowd) -> None:
    """Put a crowd after those that wait."""
    at = stacks.waiting + 4 * n_waiting
    at[0], at[1], at[2], at[3] = crowd


@step
def _ask(routes: Routes, tree: int, crowd: Crowd, stacks: Stacks, ranks: Pointer, stride: int) -> None:
    """Set a bit of ``stacks.lefts`` for each row that goes left. `ranks` are those of the node's feature."""
    code, threshold = int64(routes.feature_code[crowd.node]), routes.threshold[crowd.node]
    levels = routes.level_start[code >> 1] if routes.has_levels else -1
    for vector in range((crowd.size + LANES - 1) >> 3):
        held = gather_rows(ranks, stacks.rows + (crowd.start + vector * LANES), stride)
        if levels >= 0:
            ordered = gather(routes.level_order[tree] + levels, where(held == MISSING, 0, held))
            held = where(held == MISSING, held, ordered)
        stacks.lefts[vector] = mask_bits(held + (code & 1) <= threshold)
    stacks.lefts[(crowd.size - 1) >> 3] &= 255 >> (-crowd.size & 7)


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
def next_crowd(routes: Routes, tree: int, block: Block, stacks: Stacks, n_waiting: int) -> tuple[Crowd, int]:
    """Divide the last crowd until it is few or at a leaf; return that, and how many then wait."""
    n_waiting -= 1
    at = stacks.waiting + 4 * n_waiting
    crowd = Crowd(at[0], at[1], at[2], at[3])
    while crowd.size > FEW_ROWS and routes.child[crowd.node] >= 0:
        left, feature = crowd.node + routes.child[crowd.node], int64(routes.feature_code[crowd.node] >> 1)
        if stacks.has_columns and crowd.size * _ROWS_PER_COLUMN_READ > block.n_rows:
            _ask(routes, tree, crowd, stacks, stacks.columns + feature * block.n_rows, 1)
        else:
            _ask(routes, tree, crowd, stacks, block.ranks + feature, block.n_features)
        n_left = _divide(crowd, stacks)
        n_right = crowd.size - n_left
        push(stacks, n_waiting, Crowd(left + 1, crowd.start, n_right, crowd.free))
        n_waiting += n_right > 0
        crowd = Crowd(left, crowd.free, n_left, crowd.start + n_right)
    return crowd, n_waiting
