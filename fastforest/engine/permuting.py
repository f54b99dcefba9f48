"""How predictions change when groups of features take their values from other rows.

A row that is given a *donor's* values of one group follows its old path down a tree until a split on
that group sends the donor the other way. So each row walks each tree once, trying its donors at every
split. Only where one parts from the path does a *walker* go on, from that node, in lockstep with others.
"""

from typing import NamedTuple

import numpy as np

from fastforest.engine.dtypes import RANK
from fastforest.engine.forest import Forest, Routes, goes_right
from fastforest.engine.runtime.compiling import step
from fastforest.engine.runtime.pointers import Pointer, as_input, pick, rows_of, scratch
from fastforest.engine.runtime.threads import Kernel
from fastforest.engine.walk import Values, values_of

_WALKERS = 256
_STEPS_BETWEEN_SWEEPS = 3
_ROWS_PER_TASK = 256
_WALKS_PER_LAUNCH = 2**25  # about a second at most, so that Python sees Ctrl-C


class _Walkers(NamedTuple):
    """Walkers by number, those still moving, and the last walk in which each trial parted."""

    tree: Pointer
    group: Pointer
    own_at: Pointer
    donor_at: Pointer
    change_at: Pointer
    old_leaf: Pointer
    end: Pointer
    moving: Pointer
    node: Pointer
    parted_in: Pointer


class _Job(NamedTuple):
    routes: Routes
    values: Values
    walkers: _Walkers
    n_trees: int
    ranks: Pointer
    n_features: int
    n_rows: int
    group_of_feature: Pointer
    donors: Pointer
    n_repeats: int
    in_bag: Pointer
    skips_in_bag: bool
    changes: Pointer
    first_row: int
    stop_row: int


@step
def _follow_path(job: _Job, walkers: _Walkers, tree: int, row: int, count: int) -> int:
    """Walk a row down a tree, and add a walker for each group and repeat that parts from its path."""
    routes, first, walk = job.routes, count, tree * job.n_rows + row + 1
    node, own_at = routes.node_start[tree], row * job.n_features
    while routes.child[node] > 0:
        right = goes_right(routes, tree, node, job.ranks + own_at)
        group, left = job.group_of_feature[routes.feature_code[node] >> 1], node + routes.child[node]
        for repeat in range(job.n_repeats if group >= 0 else 0):
            trial, donor_at = group * job.n_repeats + repeat, job.donors[row][repeat] * job.n_features
            parts = (goes_right(routes, tree, node, job.ranks + donor_at) != right) & (
                walkers.parted_in[trial] != walk
            )
            walkers.parted_in[trial] = pick(parts, walk, walkers.parted_in[trial])
            walkers.node[count], walkers.group[count] = left + 1 - right, group
            walkers.donor_at[count], walkers.change_at[count] = donor_at, trial
            count += parts
        node = left + right
    for i in range(first, count):
        walkers.tree[i], walkers.own_at[i], walkers.moving[i] = tree, own_at, i
        walkers.old_leaf[i] = job.values.leaf_start[tree] + ~routes.child[node]
        walkers.change_at[i] = (walkers.change_at[i] * job.n_rows + row) * job.values.n_values
    return count


@step
def _walk_on(job: _Job, walkers: _Walkers, count: int) -> None:
    routes = job.routes
    while count:
        for _ in range(_STEPS_BETWEEN_SWEEPS):
            for i in range(count):
                node, walker = walkers.node[i], walkers.moving[i]
                is_permuted = job.group_of_feature[routes.feature_code[node] >> 1] == walkers.group[walker]
                ranks_at = pick(is_permuted, walkers.donor_at[walker], walkers.own_at[walker])
                right = goes_right(routes, walkers.tree[walker], node, job.ranks + ranks_at)
                walkers.node[i] = node + max(routes.child[node], 0) + right
        n_moving = 0
        for i in range(count):
            child = routes.child[walkers.node[i]]
            walkers.end[walkers.moving[i]] = ~child
            walkers.node[n_moving], walkers.moving[n_moving] = walkers.node[i], walkers.moving[i]
            n_moving += child >= 0
        count = n_moving


@step
def _add_change(values: Values, old: int, new: int, changes: Pointer) -> None:
    if values.is_sparse:
        for entry in range(values.entry_start[old], values.entry_start[old + 1]):
            changes[values.entry_column[entry]] -= values.value[entry]
        for entry in range(values.entry_start[new], values.entry_start[new + 1]):
            changes[values.entry_column[entry]] += values.value[entry]
    elif values.n_values == 1:
        changes[0] += values.value[new] - values.value[old]
    else:
        for column in range(values.n_values):
            after = values.value[new * values.n_values + column]
            changes[column] += after - values.value[old * values.n_values + column]


@Kernel
def _permute(job: _Job, task: int, worker: int) -> None:
    walkers, first = rows_of(job.walkers, worker), job.first_row + task * _ROWS_PER_TASK
    stop = min(first + _ROWS_PER_TASK, job.stop_row)
    for tree in range(job.n_trees):
        row = first
        while row < stop:
            count = np.int64(0)
            while count < _WALKERS and row < stop:
                if not (job.skips_in_bag and job.in_bag[tree][row] != 0):
                    count = _follow_path(job, walkers, tree, row, count)
                row += 1
            _walk_on(job, walkers, count)
            for i in range(count):
                new_leaf = job.values.leaf_start[tree] + walkers.end[i]
                _add_change(job.values, walkers.old_leaf[i], new_leaf, job.changes + walkers.change_at[i])


def add_changes(
    forest: Forest,
    ranks: np.ndarray,
    group_of_feature: np.ndarray,
    donors: np.ndarray,
    changes: np.ndarray,
    n_workers: int,
    in_bag: np.ndarray | None = None,
) -> None:
    """Add to `changes` how the sum of the trees' predictions moves when each group is permuted.

    Parameters
    ----------
    group_of_feature : int array of shape (n_features,)
        Each feature's group, or -1.
    donors : int array of shape (n_rows, n_repeats)
        The row from which each row takes a group's values.
    changes : float64 array of shape (n_groups, n_repeats, n_rows, n_values)
    in_bag : bool array of shape (n_trees, n_rows), optional
        The rows that each tree skips.
    """
    (n_rows, n_features), (n_groups, n_repeats) = ranks.shape, changes.shape[:2]
    room = _WALKERS + n_groups * n_repeats
    walkers = _Walkers(*(scratch(n_workers, room, np.int64) for _ in _Walkers._fields))
    trees = forest.routes, values_of(forest), walkers, forest.n_trees
    rows = as_input(ranks, RANK).ravel(), n_features, n_rows
    trials = as_input(group_of_feature, np.int64), as_input(donors, np.int64), n_repeats
    skipped = as_input(np.empty((0, 0), bool) if in_bag is None else in_bag), in_bag is not None
    walks_per_task = _ROWS_PER_TASK * forest.n_trees * n_repeats * min(n_groups, 32)
    launch_rows = _ROWS_PER_TASK * n_workers * max(1, _WALKS_PER_LAUNCH // walks_per_task)
    for first in range(0, n_rows, launch_rows):
        stop = min(first + launch_rows, n_rows)
        job = _Job(*trees, *rows, *trials, *skipped, changes.ravel(), first, stop)
        _permute(job, -(-(stop - first) // _ROWS_PER_TASK), n_workers)
