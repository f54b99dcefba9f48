"""How predictions change when groups of features take their values from other rows.

A row that is given a *donor's* values of one group follows its old path down a tree until a split on
that group sends the donor the other way. So each row walks each tree once, trying its donors at every
split. Only where one parts from the path does a *walker* go on, from that node, in lockstep with others.
"""

from typing import NamedTuple

import numpy as np

from fastforest.engine.dtypes import RANK
from fastforest.engine.runtime.compiling import step
from fastforest.engine.runtime.pointers import Pointer, as_input, pick, rows_of, scratch
from fastforest.engine.runtime.tasks import divide_rows
from fastforest.engine.runtime.threads import Kernel
from fastforest.engine.trees.forest import Forest
from fastforest.engine.trees.leaf_values import Values, values_of
from fastforest.engine.trees.nodes import (
    Routes,
    feature_at,
    goes_right,
    is_leaf_at,
    leaf_at,
    left_child_at,
    left_child_or_self,
    with_levels,
)

_WALKERS = 256
_STEPS_BETWEEN_SWEEPS = 4
_ROWS_PER_TASK = 4096
_WALKS_PER_LAUNCH = 2**25  # about a second at most, so that Python sees Ctrl-C


class _Walkers(NamedTuple):
    """The walkers that are still moving, all by number, and the last walk in which each trial parted."""

    node: Pointer
    group: Pointer
    own_at: Pointer
    donor_at: Pointer
    number: Pointer
    change_at: Pointer
    old_leaf: Pointer
    new_leaf: Pointer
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
    donors_at: Pointer
    n_repeats: int
    in_bag: Pointer
    skips_in_bag: bool
    changes: Pointer
    first_row: int
    stop_row: int
    rows_per_task: int


@step
def _follow_path(job: _Job, routes: Routes, walkers: _Walkers, tree: int, row: int, count: int) -> int:
    """Walk a row down a tree, and add a walker for each group and repeat that parts from its path."""
    first, walk = count, tree * job.n_rows + row + 1
    node, own_at, donors_at = routes.node_start[tree], row * job.n_features, job.donors_at[row]
    while not is_leaf_at(routes, node):
        right = goes_right(routes, tree, node, job.ranks + own_at)
        group, left = job.group_of_feature[feature_at(routes, node)], left_child_at(routes, node)
        parted_in = walkers.parted_in + group * job.n_repeats
        for repeat in range(job.n_repeats if group >= 0 else 0):
            donor_right = goes_right(routes, tree, node, job.ranks + donors_at[repeat])
            parts = (donor_right != right) & (parted_in[repeat] != walk)
            parted_in[repeat] = pick(parts, walk, parted_in[repeat])
            walkers.node[count], walkers.group[count], walkers.number[count] = left + 1 - right, group, repeat
            count += parts
        node = left + right
    old_leaf = job.values.leaf_start[tree] + leaf_at(routes, node)
    for i in range(first, count):
        repeat = walkers.number[i]
        walkers.own_at[i], walkers.donor_at[i], walkers.number[i] = own_at, donors_at[repeat], i
        walkers.old_leaf[i] = old_leaf
        walkers.change_at[i] = (walkers.group[i] * job.n_repeats + repeat) * job.n_rows + row
    return count


@step
def _walk_on(job: _Job, routes: Routes, walkers: _Walkers, tree: int, count: int) -> None:
    while count:
        for _ in range(_STEPS_BETWEEN_SWEEPS):
            for i in range(count):
                node = walkers.node[i]
                is_permuted = job.group_of_feature[feature_at(routes, node)] == walkers.group[i]
                ranks_at = pick(is_permuted, walkers.donor_at[i], walkers.own_at[i])
                right = goes_right(routes, tree, node, job.ranks + ranks_at)
                walkers.node[i] = left_child_or_self(routes, node) + right
        kept = 0
        for i in range(count):
            node, number = walkers.node[i], walkers.number[i]
            leaf = walkers.new_leaf[number] = leaf_at(routes, node)
            walkers.node[kept], walkers.number[kept], walkers.group[kept] = node, number, walkers.group[i]
            walkers.own_at[kept], walkers.donor_at[kept] = walkers.own_at[i], walkers.donor_at[i]
            kept += leaf < 0
        count = kept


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


@step
def _permute_rows(job: _Job, walkers: _Walkers, tree: int, row: int, stop: int, has_levels: bool) -> None:
    routes = with_levels(job.routes, has_levels)
    while row < stop:
        count = np.int64(0)
        while count < _WALKERS and row < stop:
            if not (job.skips_in_bag and job.in_bag[tree][row] != 0):
                count = _follow_path(job, routes, walkers, tree, row, count)
            row += 1
        _walk_on(job, routes, walkers, tree, count)
        for i in range(count):
            new_leaf, change_at = job.values.leaf_start[tree] + walkers.new_leaf[i], walkers.change_at[i]
            _add_change(
                job.values, walkers.old_leaf[i], new_leaf, job.changes + change_at * job.values.n_values
            )


@Kernel
def _permute(job: _Job, task: int, worker: int) -> None:
    walkers, first = rows_of(job.walkers, worker), job.first_row + task * job.rows_per_task
    stop = min(first + job.rows_per_task, job.stop_row)
    for tree in range(job.n_trees):
        if job.routes.has_levels:
            _permute_rows(job, walkers, tree, first, stop, True)
        else:
            _permute_rows(job, walkers, tree, first, stop, False)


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
    trials = as_input(group_of_feature, np.int64), as_input(donors * n_features, np.int64), n_repeats
    skipped = as_input(np.empty((0, 0), bool) if in_bag is None else in_bag), in_bag is not None
    launch_rows = n_workers * max(1, _WALKS_PER_LAUNCH // (forest.n_trees * n_repeats * min(n_groups, 32)))
    for first in range(0, n_rows, launch_rows):
        tasks = divide_rows(first, min(first + launch_rows, n_rows), _ROWS_PER_TASK, n_workers)
        extent = tasks.start, tasks.stop, tasks.step
        _permute(_Job(*trees, *rows, *trials, *skipped, changes.ravel(), *extent), len(tasks), n_workers)
