"""Walkers, each a row in a tree, that step down together.

One step waits for memory, so a few hundred take theirs side by side and their cache misses overlap.
"""

from typing import NamedTuple

import numpy as np
from numba import int64

from fastforest.engine.dtypes import CHILD, ROW
from fastforest.engine.runtime.compiling import step
from fastforest.engine.runtime.pointers import Pointer, scratch
from fastforest.engine.runtime.simd.lanes import LANES, count_bits, lane_numbers, mask_bits, spread
from fastforest.engine.runtime.simd.shuffles import store_some
from fastforest.engine.runtime.simd.transfers import load, store
from fastforest.engine.trees.nodes import Routes, leaf_at, left_child_at, with_levels
from fastforest.engine.walking.row_formats import Block, prefetch_split, row_goes_right

WALKERS = 256


class Walkers(NamedTuple):
    """Walkers by number, and the numbers of those still on their way."""

    node: Pointer
    tree: Pointer
    row: Pointer
    moving: Pointer
    leaf: Pointer
    """Of each moving walker's node; negative at a split."""


def new_walkers(n_workers: int) -> Walkers:
    """Return each worker's space: for `WALKERS`, and for a last group of as many."""
    kinds = np.int64, ROW, ROW, ROW, CHILD
    return Walkers(*(scratch(n_workers, 2 * WALKERS + LANES, kind) for kind in kinds))


@step
def add_walkers(walkers: Walkers, count: int, tree: int, node: int, rows: Pointer, size: int) -> None:
    """Put rows at a node, after `count` other walkers."""
    for first in range(0, size, LANES):
        store(walkers.node, count + first, spread(node))
        store(walkers.tree, count + first, spread(ROW(tree)))
        store(walkers.row, count + first, load(rows, first))


@step
def _step_all(routes: Routes, block: Block, walkers: Walkers, n_moving: int) -> None:
    for i in range(n_moving):
        prefetch_split(block, routes, walkers.node[walkers.moving[i]])
    for i in range(n_moving):
        walker = walkers.moving[i]
        node, tree, row = walkers.node[walker], walkers.tree[walker], walkers.row[walker]
        node = left_child_at(routes, node) + row_goes_right(block, routes, tree, node, row)
        walkers.node[walker], walkers.leaf[i] = node, leaf_at(routes, node)


@step
def _drop_arrivals(walkers: Walkers, n_moving: int) -> int:
    """Close up the list in a pass of its own, since loads wait behind a store whose address is late."""
    kept = int64(0)
    for first in range(0, n_moving, LANES):
        go_on = mask_bits((load(walkers.leaf, first) < 0) & (lane_numbers() < n_moving - first))
        store_some(walkers.moving, kept, load(walkers.moving, first), go_on)
        kept += count_bits(go_on)
    return kept


@step
def walk_to_leaves(routes: Routes, block: Block, walkers: Walkers, count: int) -> None:
    """Move the first `count` walkers to their leaves."""
    for walker in range(count):
        walkers.moving[walker], walkers.leaf[walker] = walker, leaf_at(routes, walkers.node[walker])
    while count:
        count = _drop_arrivals(walkers, count)
        if routes.has_levels:
            _step_all(with_levels(routes, True), block, walkers, count)
        else:
            _step_all(with_levels(routes, False), block, walkers, count)
