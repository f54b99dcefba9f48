"""Walkers, each a row in a tree, that step down together.

One step waits for memory, so a few hundred take theirs side by side and their cache misses overlap.
"""

from typing import Any, NamedTuple

import numpy as np
from numba import int64

from fastforest.engine.dtypes import ROW
from fastforest.engine.forest import Routes, with_levels
from fastforest.engine.questions import ask_row
from fastforest.engine.runtime.compiling import step
from fastforest.engine.runtime.lanes import LANES, spread
from fastforest.engine.runtime.pointers import Pointer, scratch
from fastforest.engine.runtime.transfers import load, store

WALKERS = 512


class Walkers(NamedTuple):
    """Walkers by number, and the numbers of those still on their way."""

    node: Pointer
    tree: Pointer
    row: Pointer
    moving: Pointer


def new_walkers(n_workers: int) -> Walkers:
    """Return each worker's space: for `WALKERS`, and for a last crowd of as many."""
    kinds = np.int64, ROW, ROW, ROW
    return Walkers(*(scratch(n_workers, 2 * WALKERS + LANES, kind) for kind in kinds))


@step
def add_walkers(walkers: Walkers, count: int, tree: int, node: int, rows: Pointer, size: int) -> None:
    """Put rows at a node, after `count` other walkers."""
    for first in range(0, size, LANES):
        store(walkers.node, count + first, spread(node))
        store(walkers.tree, count + first, spread(ROW(tree)))
        store(walkers.row, count + first, load(rows, first))


@step
def _step_all(routes: Routes, block: Any, walkers: Walkers, n_moving: int) -> None:
    for i in range(n_moving):
        walker = walkers.moving[i]
        node, tree, row = walkers.node[walker], walkers.tree[walker], walkers.row[walker]
        walkers.node[walker] = node + routes.child[node] + ask_row(block, routes, tree, node, row)


@step
def _drop_arrivals(routes: Routes, walkers: Walkers, n_moving: int) -> int:
    kept = int64(0)
    for i in range(n_moving):
        walker = walkers.moving[kept] = walkers.moving[i]
        kept += routes.child[walkers.node[walker]] >= 0
    return kept


@step
def walk_to_leaves(routes: Routes, block: Any, walkers: Walkers, count: int) -> None:
    """Move the first `count` walkers to their leaves."""
    for walker in range(count):
        walkers.moving[walker] = walker
    while count:
        count = _drop_arrivals(routes, walkers, count)
        if routes.has_levels:
            _step_all(with_levels(routes, True), block, walkers, count)
        else:
            _step_all(with_levels(routes, False), block, walkers, count)
