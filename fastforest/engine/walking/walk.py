"""Send rows of ranks down the trees, for their leaves or the sum of their predictions.

A task's rows enter each tree as one group, which is divided at node after node. Where few are left,
they go on as walkers, in lockstep with others. Shallow trees and many sparse rows have quicker methods of
their own. A row's values are always added in tree order, so neither method nor batch size changes a result.
"""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
from numba import int64

from fastforest.engine.dtypes import RANK, ROW
from fastforest.engine.ranks.inputs import SparseRanks
from fastforest.engine.runtime.compiling import step
from fastforest.engine.runtime.launch_cache import BoundLaunch, LaunchCache
from fastforest.engine.runtime.pointers import Pointer, rows_of
from fastforest.engine.runtime.simd.lanes import LANES, count_bits, lane_numbers, mask_bits, reinterpret
from fastforest.engine.runtime.simd.shuffles import store_some
from fastforest.engine.runtime.simd.transfers import load
from fastforest.engine.runtime.tasks import divide_rows
from fastforest.engine.runtime.threads import Kernel
from fastforest.engine.trees.forest import Forest
from fastforest.engine.trees.leaf_values import Values, values_of
from fastforest.engine.trees.nodes import Routes
from fastforest.engine.walking.arrivals import (
    Answers,
    Record,
    clear_means,
    divide_means,
    record_group,
    record_walkers,
)
from fastforest.engine.walking.lockstep import WALKERS, Walkers, add_walkers, new_walkers, walk_to_leaves
from fastforest.engine.walking.reading_ahead import NODES_PER_ROW, read_ahead
from fastforest.engine.walking.row_formats import Compressed, Ranked, Raw, new_source, take_block
from fastforest.engine.walking.row_groups import (
    FEW_ROWS,
    RowGroup,
    Stacks,
    clear_stacks,
    new_stacks,
    next_group,
    push,
)
from fastforest.engine.walking.shallow import suits_heaps, walk_shallow
from fastforest.engine.walking.sparse_groups import suits_columns, walk_sparse

_WALKS_PER_LAUNCH = 2**24  # under a second, so that Python sees Ctrl-C
_WALKS_PER_WORKER = 2**11  # fewer do not repay waking a thread
_TASK_ROWS = 4096  # enough for the groups of a small tree
_TASK_CELLS, _SPARSE_CELLS = 5 * 2**18, 2**18  # ranks that stay in the last cache, and in a core's own
_TILE_CELLS = 2**19  # shallow trees read a task's ranks in order, so these may overflow a core's own cache
_SPARSE_TASK_ROWS = 2**14  # each task passes through most nodes, whatever its size
_NODES_PER_TASK_ROW = 8  # past this, reading the tree again costs more than rows that miss the cache
_COLUMNS_PER_TREE = 32  # copying more into columns costs a tree more than it saves


class _Walk(NamedTuple):
    """What a caller asks for. `rows` are ranks, dense or sparse, or raw floats with their `edges`."""

    forest: Forest
    rows: np.ndarray | SparseRanks
    out: Answers
    edges: tuple[np.ndarray, ...] = ()
    in_bag: np.ndarray | None = None


class _Job(NamedTuple):
    routes: Routes
    values: Values
    n_trees: int
    walkers: Walkers
    stacks: Stacks
    rows: Ranked | Compressed | Raw
    first_row: int
    stop_row: int
    rows_per_task: int
    reads_ahead: bool
    skips_in_bag: bool
    in_bag: Pointer
    out: Answers


@step
def _list_rows(job: _Job, tree: int, first: int, n_rows: int, rows: Pointer) -> int:
    """List the rows of a task that enter a tree, and return their number."""
    if not job.skips_in_bag:
        for row in range(n_rows):
            rows[row] = row
        return n_rows
    in_bag, size, whole = job.in_bag[tree] + first, int64(0), n_rows & -LANES
    for row in range(0, whole, LANES):
        unseen = mask_bits(load(in_bag, row) == 0)
        store_some(rows, size, reinterpret(lane_numbers(), ROW) + row, unseen)
        size += count_bits(unseen)
    for row in range(whole, n_rows):
        rows[size], size = row, size + (in_bag[row] == 0)
    return size


@Kernel
def _walk(job: _Job, task: int, worker: int) -> None:
    routes, walkers, stacks = job.routes, rows_of(job.walkers, worker), rows_of(job.stacks, worker)
    first, count, loaded = job.first_row + task * job.rows_per_task, int64(0), int64(0)
    n_rows, record = min(job.rows_per_task, job.stop_row - first), Record(routes, job.values, job.out, first)
    block = take_block(job.rows, first, n_rows, worker)
    clear_stacks(stacks)
    clear_means(record, n_rows)
    # Few rows must share the lockstep with other trees', and then cannot be recorded out of turn.
    mixes_trees = n_rows < WALKERS
    for tree in range(job.n_trees):
        n_waiting, root = int64(1), routes.node_start[tree]
        size = _list_rows(job, tree, first, n_rows, stacks.rows)
        push(stacks, int64(0), RowGroup(root, int64(0), size, stacks.half))
        while n_waiting:
            group, n_waiting = next_group(routes, tree, block, stacks, n_waiting)
            if job.reads_ahead:
                loaded = read_ahead(routes, job.values, tree, loaded, group.node)
            if group.size > FEW_ROWS and not mixes_trees:
                record_group(record, tree, group.node, stacks.rows + group.start, group.size)
            else:
                add_walkers(walkers, count, tree, group.node, stacks.rows + group.start, group.size)
                count += group.size
            if count >= WALKERS or not (n_waiting or (mixes_trees and tree < job.n_trees - 1)):
                walk_to_leaves(routes, block, walkers, count)
                record_walkers(record, walkers, count)
                count = int64(0)
    divide_means(record, n_rows, job.n_trees)


def _repays_columns(forest: Forest) -> bool:
    return forest.n_features <= _COLUMNS_PER_TREE * forest.n_trees


def _new_job(walk: _Walk, rows: range, n_workers: int) -> _Job:
    """Describe a walk of `rows`, in tasks of ``rows.step``."""
    forest = walk.forest
    has_columns = rows.step >= WALKERS and _repays_columns(forest)
    return _Job(
        routes=forest.routes,
        values=values_of(forest),
        n_trees=forest.n_trees,
        walkers=new_walkers(n_workers),
        stacks=new_stacks(n_workers, rows.step),
        rows=new_source(walk.rows, walk.edges, rows.step, has_columns, n_workers),
        first_row=rows.start,
        stop_row=rows.stop,
        rows_per_task=rows.step,
        reads_ahead=len(forest.child) <= NODES_PER_ROW * rows.step * forest.n_trees,
        skips_in_bag=walk.in_bag is not None,
        in_bag=np.empty((0, 0), np.bool_) if walk.in_bag is None else walk.in_bag,
        out=walk.out,
    )


def _rows_per_task(forest: Forest, are_sparse: bool) -> int:
    # A large tree needs many rows for groups to get far, but the rows should stay in the cache.
    n_nodes, width = len(forest.child) // forest.n_trees, forest.n_features + forest.n_values
    if are_sparse:
        return max(1, min(_TASK_ROWS, _SPARSE_CELLS // width))
    cached = max(1, _TASK_CELLS // width)
    return max(min(max(_TASK_ROWS, n_nodes), cached), min(n_nodes // _NODES_PER_TASK_ROW, 4 * cached))


def _walk_groups(walk: _Walk, rows: range, n_workers: int) -> None:
    _walk(_new_job(walk, rows, n_workers), len(rows), n_workers)


def _choose_method(walk: _Walk, n_workers: int) -> tuple[Callable[[range, int], None], int]:
    """Return the quickest way to walk a range of rows on some threads, and the most rows for a task."""
    forest, rows, rows_per_worker = walk.forest, walk.rows, walk.rows.shape[0] // n_workers
    if isinstance(rows, SparseRanks):
        if suits_columns(forest, rows, rows_per_worker):
            return partial(walk_sparse, forest, rows, walk.out), _SPARSE_TASK_ROWS
    elif rows.dtype.kind != "f" and walk.in_bag is None and _repays_columns(forest):
        task_rows = min(_TASK_ROWS, _TILE_CELLS // forest.n_features)
        if suits_heaps(forest, walk.out, min(rows_per_worker, task_rows)):
            return partial(walk_shallow, forest, rows, walk.out), task_rows
    return partial(_walk_groups, walk), _rows_per_task(forest, isinstance(rows, SparseRanks))


def _run(walk: _Walk, n_workers: int) -> None:
    forest, (n_rows, n_features) = walk.forest, walk.rows.shape
    if n_features != forest.n_features:
        raise ValueError(f"The forest takes {forest.n_features} features, not {n_features}.")
    n_workers = max(1, min(n_workers, n_rows * forest.n_trees // _WALKS_PER_WORKER))
    walk_rows, task_rows = _choose_method(walk, n_workers)
    launch_rows = max(WALKERS, _WALKS_PER_LAUNCH // forest.n_trees) * n_workers
    for first in range(0, n_rows, launch_rows):
        walk_rows(divide_rows(first, min(first + launch_rows, n_rows), task_rows, n_workers), n_workers)


@LaunchCache
def mean_for_row(forest: Forest) -> BoundLaunch:
    """Return `mean_predictions` for one row, when called with the forest and its ranks."""
    ranks, means = np.zeros((1, forest.n_features), RANK), np.zeros((1, forest.n_values))
    job = _new_job(_Walk(forest, ranks, Answers(means, means.ravel(), True)), range(1), 1)
    return BoundLaunch(_walk.bind(job), ranks, means)


def add_predictions(
    forest: Forest, ranks: np.ndarray, totals: np.ndarray, n_workers: int, in_bag: np.ndarray | None = None
) -> None:
    """Add every tree's prediction to `totals`, of shape (n_rows, n_values).

    Where `in_bag`, a boolean array of shape (n_trees, n_rows), is given, a tree skips its own rows.
    """
    _run(_Walk(forest, ranks, Answers(totals, totals.ravel()), in_bag=in_bag), n_workers)


def asks_few_values(forest: Forest) -> bool:
    """Tell whether a row's walks would cost less on its raw values than ranking all of those does."""
    n_steps = forest.n_trees * (len(forest.child) // forest.n_trees).bit_length()
    return n_steps < 2 * forest.n_features and not forest.routes.has_levels


def mean_predictions(
    forest: Forest, ranks: np.ndarray | SparseRanks, n_workers: int, edges: tuple[np.ndarray, ...] = ()
) -> np.ndarray:
    """Return the mean of the trees' predictions: shape (n_rows, n_values).

    `ranks` may be sparse, or raw floats if `edges` holds where each feature's edges start, and those.
    """
    if isinstance(ranks, np.ndarray) and ranks.shape == (1, forest.n_features) and ranks.dtype == RANK:
        return mean_for_row(forest, ranks)
    means = np.empty((ranks.shape[0], forest.n_values))
    _run(_Walk(forest, ranks, Answers(means, means.ravel(), True), edges), n_workers)
    return means


def find_leaves(forest: Forest, ranks: np.ndarray, n_workers: int) -> np.ndarray:
    """Return the node, numbered within its tree, at which each row ends: shape (n_rows, n_trees)."""
    nodes = np.empty((len(ranks), forest.n_trees), np.int32)
    _run(_Walk(forest, ranks, Answers(wants_nodes=True, nodes=nodes)), n_workers)
    return nodes
