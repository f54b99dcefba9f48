"""The nodes that rows pass on their way to a leaf: one walk counts them, and a second writes them down."""

from typing import NamedTuple

import numpy as np
from numba import int64

from fastforest.engine.dtypes import RANK
from fastforest.engine.ordering import starts_of
from fastforest.engine.runtime.compiling import step
from fastforest.engine.runtime.pointers import Pointer, as_input, scratch
from fastforest.engine.runtime.threads import Kernel
from fastforest.engine.trees.forest import Forest
from fastforest.engine.trees.nodes import Routes, goes_right, left_child_or_self

_ROWS_PER_TASK, _ROWS_IN_STEP = 1024, 128


class _Job(NamedTuple):
    routes: Routes
    ranks: Pointer
    n_rows: int
    n_trees: int
    writes: bool
    place: Pointer
    """Where each row's next node goes in `nodes`."""
    nodes: Pointer
    reached: Pointer


@step
def _trace_tree(job: _Job, tree: int, first: int, n_rows: int, reached: Pointer) -> None:
    """Step rows down together, so that their cache misses overlap. A row at its leaf marks time."""
    routes, place, ranks, n_moved = job.routes, job.place + first, job.ranks, n_rows
    for i in range(n_rows):
        reached[i] = routes.node_start[tree]
    while n_moved:
        for i in range(n_rows * job.writes):
            job.nodes[place[i]] = reached[i]
        n_moved = int64(0)
        for i in range(n_rows):
            node = reached[i]
            left = left_child_or_self(routes, node)
            reached[i] = left + goes_right(routes, tree, node, ranks[first + i])
            place[i] += left != node
            n_moved += left != node
    for i in range(n_rows):
        place[i] += 1


@Kernel
def _trace(job: _Job, task: int, worker: int) -> None:
    stop = min((task + 1) * _ROWS_PER_TASK, job.n_rows)
    for tree in range(job.n_trees):
        for first in range(task * _ROWS_PER_TASK, stop, _ROWS_IN_STEP):
            _trace_tree(job, tree, first, min(_ROWS_IN_STEP, stop - first), job.reached[worker])


def paths_of(forest: Forest, ranks: np.ndarray, n_workers: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the nodes from each root down to each row's leaf, and where each row's begin.

    The nodes are numbered within the forest, in the narrowest type that SciPy takes for indices.
    """
    kind = np.int32 if len(forest.child) < 2**31 else np.int64
    counts, n_tasks = np.zeros(len(ranks), np.int64), -(-len(ranks) // _ROWS_PER_TASK)
    rows = as_input(ranks, RANK), len(ranks)
    reached = scratch(n_workers, _ROWS_IN_STEP, np.int64)
    job = _Job(forest.routes, *rows, forest.n_trees, False, counts, np.empty(0, kind), reached)
    _trace(job, n_tasks, n_workers)
    row_start = starts_of(counts)
    nodes = np.empty(row_start[-1], kind)
    _trace(job._replace(writes=True, place=row_start.copy(), nodes=nodes), n_tasks, n_workers)
    return nodes, row_start
