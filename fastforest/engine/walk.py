"""Send rows of ranks down the trees, for their leaves or the sum of their predictions.

A task's rows enter each tree as one crowd, which is divided at node after node. Where few are left,
they go on as walkers, in lockstep with others. A row's values are always added in tree order, so batch
size never changes a result.
"""

from typing import Any, NamedTuple

import numpy as np
from numba import int64

from fastforest.engine.crowds import FEW_ROWS, Crowd, Stacks, new_stacks, next_crowd, push
from fastforest.engine.dtypes import RANK
from fastforest.engine.forest import Forest, Routes
from fastforest.engine.lockstep import WALKERS, Walkers, add_walkers, new_walkers, walk_to_leaves
from fastforest.engine.questions import Ranked, Raw, take_block
from fastforest.engine.ranking import strided
from fastforest.engine.reading_ahead import NODES_PER_ROW, read_ahead
from fastforest.engine.runtime.compiling import step
from fastforest.engine.runtime.pointers import Pointer, as_input, rows_of, scratch
from fastforest.engine.runtime.standby import Ready, Standby
from fastforest.engine.runtime.tasks import divide_rows
from fastforest.engine.runtime.threads import Kernel
from fastforest.engine.values import Values, add_leaf_to_rows, add_leaves, values_of

_WALKS_PER_LAUNCH = 2**24  # under a second, so that Python sees Ctrl-C
_WALKS_PER_WORKER = 2**11  # fewer do not repay waking a thread
_TASK_ROWS = 4096
_TASK_CELLS = 2**20
_COLUMNS_PER_TREE = 32  # copying more into columns costs a tree more than it saves


class _Outputs(NamedTuple):
    totals: Pointer = np.empty((0, 0))
    divisor: float = 1.0
    skips_in_bag: bool = False
    in_bag: Pointer = np.empty((0, 0), np.bool_)
    wants_nodes: bool = False
    nodes: Pointer = np.empty((0, 0), np.int32)


class _Job(NamedTuple):
    routes: Routes
    values: Values
    n_trees: int
    walkers: Walkers
    stacks: Stacks
    rows: Ranked | Raw
    first_row: int
    stop_row: int
    rows_per_task: int
    reads_ahead: bool
    out: _Outputs


@step
def _record_walkers(job: _Job, walkers: Walkers, count: int, first: int) -> None:
    if job.out.wants_nodes:
        for i in range(count):
            tree = walkers.tree[i]
            job.out.nodes[first + walkers.row[i]][tree] = walkers.node[i] - job.routes.node_start[tree]
        return
    for i in range(count):
        walkers.node[i] = job.values.leaf_start[walkers.tree[i]] + ~job.routes.child[walkers.node[i]]
    add_leaves(job.values, walkers.node, job.out.totals, first, walkers.row, count)


@step
def _record_crowd(job: _Job, tree: int, crowd: Crowd, rows: Pointer, first: int) -> None:
    if job.out.wants_nodes:
        for i in range(crowd.size):
            job.out.nodes[first + rows[i]][tree] = crowd.node - job.routes.node_start[tree]
    else:
        leaf = job.values.leaf_start[tree] + ~job.routes.child[crowd.node]
        add_leaf_to_rows(job.values, leaf, job.out.totals, first, rows, crowd.size)


@step
def _enter_tree(job: _Job, stacks: Stacks, tree: int, first: int, n_rows: int) -> None:
    size = 0 if job.out.skips_in_bag else n_rows
    for row in range(size):
        stacks.rows[row] = row
    for row in range(n_rows - size):
        stacks.rows[size] = row
        size += job.out.in_bag[tree][first + row] == 0
    push(stacks, int64(0), Crowd(job.routes.node_start[tree], int64(0), size, stacks.half))


@step
def _divide_totals(job: _Job, first: int, n_rows: int) -> None:
    if job.out.divisor != 1:
        for row in range(first, first + n_rows):
            for column in range(job.values.n_values):
                job.out.totals[row][column] /= job.out.divisor


@Kernel
def _walk(job: _Job, task: int, worker: int) -> None:
    routes, walkers, stacks = job.routes, rows_of(job.walkers, worker), rows_of(job.stacks, worker)
    first, count = job.first_row + task * job.rows_per_task, int64(0)
    n_rows = min(job.rows_per_task, job.stop_row - first)
    block = take_block(job.rows, first, n_rows, worker)
    for i in range(2 * stacks.half):  # lanes past a crowd's end are read too, so they must be rows
        stacks.rows[i] = 0
    # Few rows must share the lockstep with other trees', and then cannot be recorded out of turn.
    mixes_trees = n_rows < WALKERS
    for tree in range(job.n_trees):
        _enter_tree(job, stacks, tree, first, n_rows)
        n_waiting, loaded = int64(1), routes.node_start[tree]
        while n_waiting:
            crowd, n_waiting = next_crowd(routes, tree, block, stacks, n_waiting)
            if job.reads_ahead:
                loaded = read_ahead(routes, job.values, tree, loaded, crowd.node)
            if crowd.size > FEW_ROWS and not mixes_trees:
                _record_crowd(job, tree, crowd, stacks.rows + crowd.start, first)
            else:
                add_walkers(walkers, count, tree, crowd.node, stacks.rows + crowd.start, crowd.size)
                count += crowd.size
            if count >= WALKERS or not (n_waiting or (mixes_trees and tree < job.n_trees - 1)):
                walk_to_leaves(routes, block, walkers, count)
                _record_walkers(job, walkers, count, first)
                count = int64(0)
    _divide_totals(job, first, n_rows)


def _new_job(
    forest: Forest, matrix: np.ndarray, edges: Any, rows: range, n_workers: int, outputs: _Outputs
) -> _Job:
    """Describe a walk of `rows`, in tasks of ``rows.step``."""
    source: Ranked | Raw
    if matrix.dtype == RANK:
        has_columns = rows.step >= WALKERS and forest.n_features <= _COLUMNS_PER_TREE * forest.n_trees
        columns = scratch(n_workers, rows.step * forest.n_features * has_columns, RANK, np.empty)
        source = Ranked(as_input(matrix).ravel(), len(matrix), forest.n_features, columns, has_columns)
    else:
        source = Raw(strided(matrix), *map(as_input, edges))
    reads_ahead = len(forest.child) <= NODES_PER_ROW * rows.step * forest.n_trees
    model, space = (
        (forest.routes, values_of(forest), forest.n_trees),
        (new_walkers(n_workers), new_stacks(n_workers, rows.step)),
    )
    return _Job(*model, *space, source, rows.start, rows.stop, rows.step, reads_ahead, outputs)


def _run(forest: Forest, ranks: np.ndarray, n_workers: int, outputs: _Outputs, edges: Any = None) -> None:
    (n_rows, n_features), n_trees = ranks.shape, forest.n_trees
    ranks = as_input(ranks, RANK) if edges is None or ranks.dtype == RANK else ranks
    if n_features != forest.n_features:
        raise ValueError(f"The forest takes {forest.n_features} features, not {n_features}.")
    n_workers = max(1, min(n_workers, n_rows * n_trees // _WALKS_PER_WORKER))
    # A large tree needs many rows for crowds to get far; with small trees the rows should stay in the cache.
    task_rows = max(1, min(max(_TASK_ROWS, len(forest.child) // n_trees), _TASK_CELLS // n_features))
    launch_rows = max(WALKERS, _WALKS_PER_LAUNCH // n_trees) * n_workers
    for first in range(0, n_rows, launch_rows):
        rows = divide_rows(first, min(first + launch_rows, n_rows), task_rows, n_workers)
        _walk(_new_job(forest, ranks, edges, rows, n_workers, outputs), len(rows), n_workers)


@Standby
def _mean_for_row(forest: Forest) -> Ready:
    ranks, totals = np.zeros((1, forest.n_features), RANK), np.zeros((1, forest.n_values))
    outputs = _Outputs(totals, float(forest.n_trees))
    return Ready(_walk.bind(_new_job(forest, ranks, None, range(1), 1, outputs)), ranks, totals)


def add_predictions(
    forest: Forest, ranks: np.ndarray, totals: np.ndarray, n_workers: int, in_bag: np.ndarray | None = None
) -> None:
    """Add every tree's prediction to `totals`, of shape (n_rows, n_values).

    Where `in_bag`, a boolean array of shape (n_trees, n_rows), is given, a tree skips its own rows.
    """
    _run(
        forest, ranks, n_workers, _Outputs(totals) if in_bag is None else _Outputs(totals, 1.0, True, in_bag)
    )


def asks_few_values(forest: Forest) -> bool:
    """Tell whether a row's walks would cost less on its raw values than ranking all of those does."""
    n_steps = forest.n_trees * (len(forest.child) // forest.n_trees).bit_length()
    return n_steps < 2 * forest.n_features and not forest.routes.has_levels


def mean_predictions(forest: Forest, ranks: np.ndarray, n_workers: int, edges: Any = None) -> np.ndarray:
    """Return the mean of the trees' predictions: shape (n_rows, n_values).

    `ranks` may be raw floats if `edges` holds where each feature's edges start, and those.
    """
    if ranks.shape == (1, forest.n_features) and ranks.dtype == RANK:
        return _mean_for_row(forest, ranks)
    means = np.zeros((len(ranks), forest.n_values))
    _run(forest, ranks, n_workers, _Outputs(means, float(forest.n_trees)), edges)
    return means


def find_leaves(forest: Forest, ranks: np.ndarray, n_workers: int) -> np.ndarray:
    """Return the node, numbered within its tree, at which each row ends: shape (n_rows, n_trees)."""
    nodes = np.empty((len(ranks), forest.n_trees), np.int32)
    _run(forest, ranks, n_workers, _Outputs(wants_nodes=True, nodes=nodes))
    return nodes
