"""Shallow trees as *heaps*, down which all rows take the same number of steps, without a branch.

A heap is a complete tree in which slot ``s`` has children ``2s`` and ``2s + 1``, and a leaf fills every slot
below its own. Rows come in *tiles* of 32, column by column. While a level has few splits, a whole tile tries
each of them in vectors. Further down, each row fetches its own.
"""

from typing import NamedTuple

import numpy as np
from numba import int64

from fastforest.engine.dtypes import MISSING, RANK
from fastforest.engine.runtime.compiling import keep_apart, step
from fastforest.engine.runtime.pointers import Pointer, scratch
from fastforest.engine.runtime.simd.lanes import (
    LANES,
    Lanes,
    convert,
    lane_numbers,
    maximum,
    minimum,
    reinterpret,
    spread,
    where,
)
from fastforest.engine.runtime.simd.shuffles import join, twice
from fastforest.engine.runtime.simd.transfers import gather_rows, load_pairs, store
from fastforest.engine.trees.nodes import Routes, feature_at, is_leaf_at, left_child_or_self, missing_left_at

MAX_DEPTH = 12
TILE = 4 * LANES
MAX_FEATURES = 2**15 // TILE
"""A split has 15 bits for the place of its column in a tile."""

_HALF_TILE = 2 * LANES
_BATCH = 4 * TILE  # rows that step together, from the first cache
_FEW_SPLITS = 22  # trying more costs a tile as much as a step for each row
_SLOT, _COLUMN, _MISSING_LEFT, _THRESHOLD, _FIELDS = range(5)


class Heap(NamedTuple):
    """One tree, and room to walk it.

    Attributes
    ----------
    node, value : arrays by slot
        The node that a slot stands for, and room for its prediction.
    split : array by slot
        From the highest bit down: where its column is in a tile, whether missing values go left, and
        16 bits of threshold.
    top, top_start : arrays
        The splits of the top levels, `_FIELDS` numbers each, and where each level's begin.
    met, cell : arrays by row of a batch
        The split that a row meets in a step, and where the rank is that it asks about.
    """

    node: Pointer
    value: Pointer
    split: Pointer
    top: Pointer
    top_start: Pointer
    met: Pointer
    cell: Pointer


def new_heaps(n_workers: int, depth: int) -> Heap:
    """Return each worker's space for a tree of up to `depth` levels of splits."""
    by_slot = [(2 << depth, kind) for kind in (np.int64, np.float64, np.uint32)]
    top = (_FIELDS * _FEW_SPLITS * depth, RANK), (depth + 1, np.int64)
    shapes = *by_slot, *top, (_BATCH, np.uint32), (_BATCH, np.uint32)
    return Heap(*(scratch(n_workers, size, kind, np.empty) for size, kind in shapes))


@step
def _fill_level(routes: Routes, heap: Heap, level: int) -> int:
    """Fill in a level's splits and the next one's nodes; return how many of those are not leaves."""
    n_splits = int64(0)
    for slot in range(1 << level, 2 << level):
        node = heap.node[slot]
        column = TILE * feature_at(routes, node)
        heap.split[slot] = column << 17 | missing_left_at(routes, node) << 16 | routes.threshold[node]
        left = left_child_or_self(routes, node)
        right = left + (left != node)
        heap.node[2 * slot], heap.node[2 * slot + 1] = left, right
        n_splits += 2 - is_leaf_at(routes, left) - is_leaf_at(routes, right)
    return n_splits


@step
def _list_level(routes: Routes, heap: Heap, level: int) -> None:
    at = heap.top_start[level]
    for slot in range(1 << level, 2 << level):
        if not is_leaf_at(routes, heap.node[slot]):
            split, listed = heap.split[slot], heap.top + at
            listed[_SLOT], listed[_COLUMN] = slot, split >> 17
            listed[_MISSING_LEFT], listed[_THRESHOLD] = split >> 16 & 1, split & MISSING
            at += _FIELDS
    heap.top_start[level + 1] = at


@step
def lay_out(routes: Routes, tree: int, heap: Heap) -> tuple[int, int]:
    """Fill the heap with a tree. Return its depth, and the number of top levels with few splits."""
    heap.node[1], heap.top_start[0] = routes.node_start[tree], 0
    depth, n_top, n_splits = int64(0), int64(0), int64(not is_leaf_at(routes, heap.node[1]))
    while n_splits:
        n_below = _fill_level(routes, heap, depth)
        if n_top == depth and n_splits <= _FEW_SPLITS:
            _list_level(routes, heap, depth)
            n_top += 1
        depth, n_splits = depth + 1, n_below
    return depth, n_top


@step
def _try_split(listed: Pointer, slots: Lanes, ranks: Lanes, excess: Lanes) -> Lanes:
    """In the lanes that are at a listed split, set how far the rank is past it: zero if it goes left."""
    past = maximum(ranks + listed[_MISSING_LEFT], listed[_THRESHOLD]) - listed[_THRESHOLD]
    return where(slots == listed[_SLOT], past, excess)


@step
def _walk_top(heap: Heap, n_top: int, tile: Pointer, slots: Pointer) -> None:
    front = back = twice(spread(RANK(1)))
    for level in range(n_top):
        front_excess = back_excess = twice(spread(RANK(0)))
        for at in range(heap.top_start[level], heap.top_start[level + 1], _FIELDS):
            listed = heap.top + at
            column = tile + listed[_COLUMN]
            front_excess = _try_split(listed, front, load_pairs(column, 0), front_excess)
            back_excess = _try_split(listed, back, load_pairs(column, _HALF_TILE), back_excess)
        front, back = front + front + minimum(front_excess, 1), back + back + minimum(back_excess, 1)
    store(slots, 0, front)
    store(slots, _HALF_TILE, back)


@step
def _step_down(heap: Heap, tiles: Pointer, width: int, n_rows: int, slots: Pointer) -> None:
    """Move each row a level down, in short passes so that many loads are under way at once."""
    lanes = reinterpret(lane_numbers(), np.uint32)
    for row in range(0, n_rows, LANES):
        split, first_cell = gather_rows(heap.split, slots + row, 1), (row & -TILE) * width + row % TILE
        store(heap.met, row, split)
        store(heap.cell, row, (split >> 17) + (lanes + first_cell))
    for row in range(0, n_rows, _HALF_TILE):
        ranks = join(gather_rows(tiles, heap.cell + row, 1), gather_rows(tiles, heap.cell + (row + LANES), 1))
        split, reached = load_pairs(heap.met, row), load_pairs(slots, row)
        goes_right = ranks + (convert(split >> 16, RANK) & 1) > convert(split, RANK)
        store(slots, row, reached + reached - convert(goes_right, RANK))


@step
def walk_tiles(
    heap: Heap, levels: tuple[int, int], tiles: Pointer, width: int, n_rows: int, slots: Pointer
) -> None:
    """Write the slot at which each row of the tiles ends, given what `lay_out` returned."""
    keep_apart()
    depth, n_top = levels
    for first in range(0, n_rows, _BATCH):
        size = min(_BATCH, (n_rows - first + TILE - 1) & -TILE)
        for row in range(first, first + size, TILE):
            _walk_top(heap, n_top, tiles + row * width, slots + row)
        for _ in range(n_top, depth):
            _step_down(heap, tiles + first * width, width, size, slots + first)
