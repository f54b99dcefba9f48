"""Send rows of ranks down the trees, for their leaves or the sum of their predictions.

Many rows walk one tree at a time, and a few rows many trees at a time. In a tree too large for the
cache, rows pause part of the way down and are sorted by where they are, so that each subtree is read
from memory once. A row's values are always added in tree order, so batch size never changes a result.
"""

from typing import NamedTuple

import numpy as np
from numba import int64

from fastforest.engine.dtypes import RANK
from fastforest.engine.forest import Forest, Routes
from fastforest.engine.lockstep import WALKERS, Walkers, advance, new_walkers, set_off, walk_to_leaves
from fastforest.engine.runtime.compiling import step
from fastforest.engine.runtime.pointers import Pointer, as_input, prefetch, rows_of
from fastforest.engine.runtime.standby import Ready, Standby
from fastforest.engine.runtime.tasks import divide_rows
from fastforest.engine.runtime.threads import Kernel

_TOP_STEPS = 12
_BUCKETS = 2048
_SORTED_NODES = 2**17  # a smaller tree stays in the cache
_SORTED_ROWS = 2**13  # fewer rows share little of a subtree
_WALKS_PER_LAUNCH = 2**23  # under a second, so that Python sees Ctrl-C
_WALKS_PER_WORKER = 2**11  # fewer do not repay waking a thread
_ROW_CELLS_PER_NODE = 32


class Values(NamedTuple):
    """The leaves' predictions, as `Forest` holds them."""

    leaf_start: Pointer
    value: Pointer
    entry_start: Pointer
    entry_column: Pointer
    is_sparse: bool
    n_values: int


def values_of(forest: Forest) -> Values:
    """Return a forest's predictions, ready for a kernel."""
    arrays = forest.leaf_start, forest.value, forest.entry_start, forest.entry_column
    return Values._make([*map(as_input, arrays), len(forest.entry_start) > 0, forest.n_values])


@step
def add_leaf(values: Values, leaf: int, totals: Pointer) -> None:
    """Add the prediction of a leaf, numbered within the forest, to a row's totals."""
    if values.is_sparse:
        for entry in range(values.entry_start[leaf], values.entry_start[leaf + 1]):
            totals[values.entry_column[entry]] += values.value[entry]
    elif values.n_values == 1:
        totals[0] += values.value[leaf]
    else:
        for column in range(values.n_values):
            totals[column] += values.value[leaf * values.n_values + column]


class _Queue(NamedTuple):
    """A task's rows with the node that each has reached, in their own order and then by node."""

    arrived: Pointer
    in_order: Pointer
    bucket_start: Pointer


class _Outputs(NamedTuple):
    totals: Pointer = np.empty((0, 0))
    skips_in_bag: bool = False
    in_bag: Pointer = np.empty((0, 0), np.bool_)
    wants_nodes: bool = False
    nodes: Pointer = np.empty((0, 0), np.int32)


class _Job(NamedTuple):
    routes: Routes
    values: Values
    n_features: int
    n_trees: int
    walkers: Walkers
    queue: _Queue
    sorts_rows: bool
    ranks: Pointer
    first_row: int
    stop_row: int
    rows_per_task: int
    out: _Outputs


@step
def _record(job: _Job, walkers: Walkers, count: int) -> None:
    if job.out.wants_nodes:
        for i in range(count):
            tree = walkers.tree[i]
            job.out.nodes[walkers.row[i]][tree] = walkers.end[i] - job.routes.node_start[tree]
        return
    for i in range(count):
        leaf = job.values.leaf_start[walkers.tree[i]] + ~job.routes.child[walkers.end[i]]
        if job.values.is_sparse:
            prefetch(job.values.entry_start, leaf)
        else:
            prefetch(job.values.value, leaf)
        walkers.end[i] = leaf
    for i in range(count if job.values.is_sparse else 0):
        prefetch(job.values.value, job.values.entry_start[walkers.end[i]])
        prefetch(job.values.entry_column, job.values.entry_start[walkers.end[i]])
    for i in range(count):
        add_leaf(job.values, walkers.end[i], job.out.totals[walkers.row[i]])


@step
def _fill(job: _Job, walkers: Walkers, tree: int, first: int, stop: int, count: int) -> int:
    """Put rows [first, stop) at a tree's root, after `count` other walkers; return the new count."""
    root = job.routes.node_start[tree]
    for row in range(first, stop):
        walkers.node[count], walkers.tree[count] = root, tree
        walkers.row[count], walkers.ranks_at[count] = row, row * job.n_features
        count += job.out.in_bag[tree][row] == 0 if job.out.skips_in_bag else True
    return count


@step
def _sort_by_subtree(job: _Job, walkers: Walkers, queue: _Queue, tree: int, first: int, stop: int) -> int:
    """Take rows through the top of a tree, and queue them by the node reached; return their number."""
    root, size, shift = job.routes.node_start[tree], 0, 0
    while (job.routes.node_start[tree + 1] - root) >> shift >= _BUCKETS:
        shift += 1
    for bucket in range(_BUCKETS + 1):
        queue.bucket_start[bucket] = 0
    for start in range(first, stop, WALKERS):
        count = _fill(job, walkers, tree, start, min(start + WALKERS, stop), int64(0))
        set_off(walkers, count)
        advance(job.routes, job.ranks, walkers, count, _TOP_STEPS)
        for i in range(count):
            queue.arrived[size + i] = (walkers.node[i] - root) << 32 | walkers.row[i]
            queue.bucket_start[((walkers.node[i] - root) >> shift) + 1] += 1
        size += count
    for bucket in range(_BUCKETS):
        queue.bucket_start[bucket + 1] += queue.bucket_start[bucket]
    for i in range(size):
        bucket = queue.arrived[i] >> (32 + shift)
        queue.in_order[queue.bucket_start[bucket]] = queue.arrived[i]
        queue.bucket_start[bucket] += 1
    return size


@step
def _resume(job: _Job, walkers: Walkers, tree: int, queued: Pointer, count: int) -> None:
    for i in range(count):
        row = walkers.row[i] = queued[i] & 0xFFFFFFFF
        walkers.node[i], walkers.tree[i] = job.routes.node_start[tree] + (queued[i] >> 32), tree
        walkers.ranks_at[i] = row * job.n_features
        prefetch(job.ranks, row * job.n_features)
        prefetch(job.ranks, (row + 1) * job.n_features - 1)


@Kernel
def _walk(job: _Job, task: int, worker: int) -> None:
    walkers, queue = rows_of(job.walkers, worker), rows_of(job.queue, worker)
    first = job.first_row + task * job.rows_per_task
    size = min(job.rows_per_task, job.stop_row - first)
    tree, done, n_queued = int64(0), int64(0), size
    while tree < job.n_trees:
        count = int64(0)
        while count < WALKERS and tree < job.n_trees:
            if job.sorts_rows and done == 0:
                n_queued = _sort_by_subtree(job, walkers, queue, tree, first, first + size)
            taken = min(WALKERS - count, n_queued - done)
            if job.sorts_rows:
                _resume(job, walkers, tree, queue.in_order + done, taken)
                count = taken
            else:
                count = _fill(job, walkers, tree, first + done, first + done + taken, count)
            tree, done = (tree + 1, int64(0)) if done + taken == n_queued else (tree, done + taken)
            if job.sorts_rows:
                break
        walk_to_leaves(job.routes, job.ranks, walkers, count)
        _record(job, walkers, count)


def _new_job(forest: Forest, ranks: np.ndarray, rows: range, n_workers: int, outputs: _Outputs) -> _Job:
    """Describe a walk of `rows`, in tasks of ``rows.step``."""
    sorts_rows = len(forest.child) > _SORTED_NODES * forest.n_trees and rows.step > _SORTED_ROWS
    queue = _Queue._make(
        np.empty((n_workers, size * sorts_rows), np.int64) for size in (rows.step, rows.step, _BUCKETS + 1)
    )
    model = forest.routes, values_of(forest), forest.n_features, forest.n_trees
    return _Job(
        *model,
        new_walkers(n_workers),
        queue,
        sorts_rows,
        ranks.ravel(),
        rows.start,
        rows.stop,
        rows.step,
        outputs,
    )


def _run(forest: Forest, ranks: np.ndarray, n_workers: int, outputs: _Outputs) -> None:
    (n_rows, n_features), n_trees, ranks = ranks.shape, forest.n_trees, as_input(ranks, RANK)
    if n_features != forest.n_features:
        raise ValueError(f"The forest takes {forest.n_features} features, not {n_features}.")
    n_workers = max(1, min(n_workers, n_rows * n_trees // _WALKS_PER_WORKER))
    # A large tree is worth keeping in the cache for many rows; with small trees the rows are.
    task_rows = max(WALKERS, _ROW_CELLS_PER_NODE * len(forest.child) // (n_trees * n_features))
    launch_rows = max(WALKERS, _WALKS_PER_LAUNCH // n_trees) * n_workers
    for first in range(0, n_rows, launch_rows):
        rows = divide_rows(first, min(first + launch_rows, n_rows), task_rows, n_workers)
        _walk(_new_job(forest, ranks, rows, n_workers, outputs), len(rows), n_workers)


@Standby
def _sum_for_row(forest: Forest) -> Ready:
    ranks, totals = np.zeros((1, forest.n_features), RANK), np.zeros((1, forest.n_values))
    return Ready(_walk.bind(_new_job(forest, ranks, range(1), 1, _Outputs(totals))), ranks, totals)


def add_predictions(
    forest: Forest, ranks: np.ndarray, totals: np.ndarray, n_workers: int, in_bag: np.ndarray | None = None
) -> None:
    """Add every tree's prediction to `totals`, of shape (n_rows, n_values).

    Where `in_bag`, a boolean array of shape (n_trees, n_rows), is given, a tree skips its own rows.
    """
    _run(forest, ranks, n_workers, _Outputs(totals) if in_bag is None else _Outputs(totals, True, in_bag))


def sum_predictions(forest: Forest, ranks: np.ndarray, n_workers: int) -> np.ndarray:
    """Return the sum of the trees' predictions: shape (n_rows, n_values)."""
    if ranks.shape == (1, forest.n_features):
        return _sum_for_row(forest, ranks)
    totals = np.zeros((len(ranks), forest.n_values))
    add_predictions(forest, ranks, totals, n_workers)
    return totals


def find_leaves(forest: Forest, ranks: np.ndarray, n_workers: int) -> np.ndarray:
    """Return the node, numbered within its tree, at which each row ends: shape (n_rows, n_trees)."""
    nodes = np.empty((len(ranks), forest.n_trees), np.int32)
    _run(forest, ranks, n_workers, _Outputs(wants_nodes=True, nodes=nodes))
    return nodes
