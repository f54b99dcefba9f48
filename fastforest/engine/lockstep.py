"""Walkers, each a row in a tree, that step down together.

One step waits for memory, so a few hundred take theirs side by side and their cache misses overlap.
"""

from typing import NamedTuple

import numpy as np
from numba import int64

from fastforest.engine.forest import Routes, goes_right
from fastforest.engine.runtime.compiling import step
from fastforest.engine.runtime.pointers import Pointer, scratch

WALKERS = 256
_STEPS_BETWEEN_SWEEPS = 5


class Walkers(NamedTuple):
    """Walkers by number, and the numbers and nodes of those still on their way."""

    ranks_at: Pointer
    tree: Pointer
    row: Pointer
    end: Pointer
    moving: Pointer
    moving_ranks_at: Pointer
    first_steps: Pointer
    """How long a sweep for arrivals can wait, to judge by the last walkers."""
    node: Pointer


def new_walkers(n_workers: int) -> Walkers:
    """Return space for each worker's walkers."""
    return Walkers(*(scratch(n_workers, WALKERS, np.int64) for _ in Walkers._fields))


@step
def _step_all(routes: Routes, ranks: Pointer, walkers: Walkers, count: int, has_levels: bool) -> None:
    node_start, children, feature_code, threshold, level_start, level_order, _ = routes
    routes = Routes(node_start, children, feature_code, threshold, level_start, level_order, has_levels)
    for i in range(count):
        node, row = walkers.node[i], ranks + walkers.moving_ranks_at[i]
        right = goes_right(routes, walkers.tree[walkers.moving[i]], node, row)
        child = int64(routes.child[node])
        walkers.node[i] = node + (child & ~(child >> 63)) + right


@step
def advance(routes: Routes, ranks: Pointer, walkers: Walkers, count: int, n_steps: int) -> None:
    """Take steps with all moving walkers. One at a leaf stays there."""
    for _ in range(n_steps):
        # Each call gets a constant, so that numeric forests pay nothing for categories.
        if routes.has_levels:
            _step_all(routes, ranks, walkers, count, True)
        else:
            _step_all(routes, ranks, walkers, count, False)


@step
def set_off(walkers: Walkers, count: int) -> None:
    """Mark the first `count` walkers as moving."""
    for i in range(count):
        walkers.moving[i], walkers.moving_ranks_at[i] = i, walkers.ranks_at[i]


@step
def walk_to_leaves(routes: Routes, ranks: Pointer, walkers: Walkers, count: int) -> None:
    """Take `count` walkers, whose `node`, `tree` and `ranks_at` are set, to their leaves in `end`."""
    set_off(walkers, count)
    n_started, n_steps = count, max(1, walkers.first_steps[0])
    n_taken, n_without_sweep = 0, n_steps - 1
    while count:
        advance(routes, ranks, walkers, count, n_steps)
        n_taken, n_steps = n_taken + n_steps, _STEPS_BETWEEN_SWEEPS
        kept = 0
        for i in range(count):
            node, walker, ranks_at = walkers.node[i], walkers.moving[i], walkers.moving_ranks_at[i]
            walkers.end[walker], walkers.node[kept] = node, node
            walkers.moving[kept], walkers.moving_ranks_at[kept] = walker, ranks_at
            kept += routes.child[node] >= 0
        count = kept
        if 3 * count > 2 * n_started:
            n_without_sweep = n_taken + 1
    walkers.first_steps[0] = n_without_sweep
