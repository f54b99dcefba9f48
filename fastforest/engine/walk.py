"""Send rows of ranks down the trees.

One step waits for memory, so a few hundred *walkers*, each a row in a tree, step in lockstep and
their cache misses overlap. Many rows walk one tree at a time; a few rows walk many trees at a time.
In a tree too large for the cache, rows pause part of the way down and are sorted by where they are,
so that each subtree is read from memory once.

Each row's values are always added in tree order, so the batch size never changes a result.
"""

import threading
from typing import NamedTuple

import numpy as np
from numba import int64

from fastforest.engine.dtypes import RANK
from fastforest.engine.forest import Forest, Routes, goes_right
from fastforest.engine.runtime.compiling import step
from fastforest.engine.runtime.pointers import Pointer, as_input, prefetch, rows_of, scratch
from fastforest.engine.runtime.threads import Kernel

WALKERS = 256
_STEPS_BETWEEN_SWEEPS = 5
_TOP_STEPS = 12
_BUCKETS = 2048
_SORTED_NODES = 2**17  # a smaller tree stays in the cache
_SORTED_ROWS = 2**13  # fewer rows share little of a subtree
_WALKS_PER_LAUNCH = 2**23  # under a second, so that Python sees Ctrl-C
_WALKS_PER_WORKER = 2**11  # fewer do not repay waking a thread
_NO_NODES, _NO_TOTALS = np.empty((0, 0), np.int32), np.empty((0, 0))
_NO_BAGS = np.empty((0, 0), np.bool_)
_per_thread = threading.local()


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
def _advance(routes: Routes, ranks: Pointer, walkers: Walkers, count: int, n_steps: int) -> None:
    for _ in range(n_steps):
        # Each call gets a constant, so that numeric forests pay nothing for categories.
        if routes.has_levels:
            _step_all(routes, ranks, walkers, count, True)
        else:
            _step_all(routes, ranks, walkers, count, False)


@step
def _set_off(walkers: Walkers, count: int) -> None:
    for i in range(count):
        walkers.moving[i], walkers.moving_ranks_at[i] = i, walkers.ranks_at[i]


@step
def walk_to_leaves(routes: Routes, ranks: Pointer, walkers: Walkers, count: int) -> None:
    """Take `count` walkers, whose `node`, `tree` and `ranks_at` are set, to their leaves in `end`."""
    _set_off(walkers, count)
    n_started, n_steps = count, max(1, walkers.first_steps[0])
    n_taken, n_without_sweep = 0, n_steps - 1
    while count:
        _advance(routes, ranks, walkers, count, n_steps)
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


class _Job(NamedTuple):
    routes: Routes
    values: Values
    walkers: Walkers
    queue: _Queue
    sorts_rows: bool
    ranks: Pointer
    n_features: int
    n_trees: int
    first_row: int
    stop_row: int
    rows_per_task: int
    in_bag: Pointer
    skips_in_bag: bool
    totals: Pointer
    nodes: Pointer
    wants_nodes: bool


@step
def _record(job: _Job, walkers: Walkers, count: int) -> None:
    if job.wants_nodes:
        for i in range(count):
            tree = walkers.tree[i]
            job.nodes[walkers.row[i]][tree] = walkers.end[i] - job.routes.node_start[tree]
        return
    for i in range(count):
        leaf = job.values.leaf_start[walkers.tree[i]] + ~job.routes.child[walkers.end[i]]
        prefetch(job.values.value, leaf)
        walkers.end[i] = leaf
    for i in range(count):
        add_leaf(job.values, walkers.end[i], job.totals[walkers.row[i]])


@step
def _fill(job: _Job, walkers: Walkers, tree: int, first: int, stop: int, count: int) -> int:
    """Put rows [first, stop) at a tree's root, after `count` other walkers; return the new count."""
    root = job.routes.node_start[tree]
    for row in range(first, stop):
        walkers.node[count], walkers.tree[count] = root, tree
        walkers.row[count], walkers.ranks_at[count] = row, row * job.n_features
        count += job.in_bag[tree][row] == 0 if job.skips_in_bag else True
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
        _set_off(walkers, count)
        _advance(job.routes, job.ranks, walkers, count, _TOP_STEPS)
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


def _reused_walkers(n_workers: int) -> Walkers:
    walkers = getattr(_per_thread, "walkers", None)
    if walkers is None or len(walkers.node) < n_workers:
        walkers = _per_thread.walkers = new_walkers(n_workers)
    return walkers


def _run(
    forest: Forest,
    ranks: np.ndarray,
    n_workers: int,
    totals: np.ndarray,
    nodes: np.ndarray,
    in_bag: np.ndarray,
) -> None:
    n_rows, n_features = ranks.shape
    if n_features != forest.n_features:
        raise ValueError(f"The forest takes {forest.n_features} features, not {n_features}.")
    n_trees = forest.n_trees
    n_workers = max(1, min(n_workers, n_rows * n_trees // _WALKS_PER_WORKER))
    shared = forest.routes, values_of(forest), _reused_walkers(n_workers)
    # A large tree is worth keeping in the cache for many rows; with small trees the rows are.
    task_rows = max(WALKERS, 8 * len(forest.child) // (n_trees * n_features))
    launch_rows = max(WALKERS, _WALKS_PER_LAUNCH // n_trees) * n_workers
    for first in range(0, n_rows, launch_rows):
        count = min(launch_rows, n_rows - first)
        n_tasks = n_workers * -(-count // (task_rows * n_workers))
        rows_per_task = -(-count // n_tasks)
        sorts_rows = len(forest.child) > _SORTED_NODES * n_trees and rows_per_task > _SORTED_ROWS
        sizes = rows_per_task, rows_per_task, _BUCKETS + 1
        queue = _Queue._make(np.empty((n_workers, size * sorts_rows), np.int64) for size in sizes)
        extent = (
            queue,
            sorts_rows,
            as_input(ranks, RANK).ravel(),
            n_features,
            n_trees,
            first,
            first + count,
            rows_per_task,
        )
        job = _Job._make(
            [*shared, *extent, in_bag, in_bag is not _NO_BAGS, totals, nodes, nodes is not _NO_NODES]
        )
        _walk(job, -(-count // rows_per_task), n_workers)


def add_predictions(
    forest: Forest, ranks: np.ndarray, totals: np.ndarray, n_workers: int, in_bag: np.ndarray = _NO_BAGS
) -> None:
    """Add every tree's prediction to `totals`, of shape (n_rows, n_values).

    Where `in_bag`, a boolean array of shape (n_trees, n_rows), is given, a tree skips its own rows.
    """
    _run(forest, ranks, n_workers, totals, _NO_NODES, in_bag)


def find_leaves(forest: Forest, ranks: np.ndarray, n_workers: int) -> np.ndarray:
    """Return the node, numbered within its tree, at which each row ends: shape (n_rows, n_trees)."""
    nodes = np.empty((len(ranks), forest.n_trees), np.int32)
    _run(forest, ranks, n_workers, _NO_TOTALS, nodes, _NO_BAGS)
    return nodes
