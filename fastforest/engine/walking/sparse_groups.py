"""Walk many sparse rows by column, so that a split costs only as much as the rows that have an entry for it.

Trees on sparse input are long chains, at each link of which a few rows leave and the rest go the way of zero.
A task's rows stand in one list, and those at a node are a run of it. The few are swapped to the end of the
run, and the rest are never touched.
"""

from typing import NamedTuple

import numpy as np
from numba import int64

from fastforest.engine.dtypes import RANK
from fastforest.engine.ordering import last_at_most
from fastforest.engine.ranks.inputs import SparseRanks
from fastforest.engine.runtime.compiling import step
from fastforest.engine.runtime.pointers import Pointer, as_input, rows_of, scratch
from fastforest.engine.runtime.threads import Kernel
from fastforest.engine.trees.forest import Forest
from fastforest.engine.trees.leaf_values import Values, values_of
from fastforest.engine.trees.nodes import Routes, feature_at, is_leaf_at, left_child_at, rank_goes_right
from fastforest.engine.walking.arrivals import Answers, Record, clear_means, divide_means, record_group
from fastforest.engine.walking.row_formats import Entries, entries_by_row

_LEAST_ROWS = 64  # fewer do not repay sorting their entries by column
_MOST_FILLED = 0.08  # where splits ask about fuller columns than this on average, dense rows are quicker
_SAMPLED_NODES = 1024
_ENTRIES_PER_SEARCH = 16  # passing over this many entries of a column takes as long as searching one row


class _Space(NamedTuple):
    """The list of rows, each row's place in it, the rows that leave a run, and the runs that wait."""

    rows: Pointer
    place: Pointer
    leaving: Pointer
    waiting: Pointer


class _Job(NamedTuple):
    routes: Routes
    values: Values
    n_trees: int
    by_row: Entries
    zero_rank: Pointer
    n_features: int
    first_row: int
    stop_row: int
    rows_per_task: int
    out: Answers
    by_column: Entries
    space: _Space


@step
def _sort_by_column(by_row: Entries, n_rows: int, by_column: Entries, n_features: int) -> None:
    start = by_column.start
    for feature in range(n_features + 1):
        start[feature] = 0
    for entry in range(by_row.start[0], by_row.start[n_rows]):
        start[by_row.indices[entry]] += 1
    for feature in range(n_features):
        start[feature + 1] += start[feature]
    for row in range(n_rows):
        for entry in range(by_row.start[row], by_row.start[row + 1]):
            at = start[by_row.indices[entry]] = start[by_row.indices[entry]] - 1
            by_column.indices[at], by_column.ranks[at] = row, by_row.ranks[entry]


class _Run(NamedTuple):
    """The rows at a node, as places in the list."""

    node: int
    start: int
    stop: int


@step
def _leavers_in_column(routes: Routes, run: _Run, zero_right: bool, by_column: Entries, space: _Space) -> int:
    """List the rows of a run that do not go the way of zero, and return their number."""
    feature, count = feature_at(routes, run.node), int64(0)
    for entry in range(by_column.start[feature], by_column.start[feature + 1]):
        row = by_column.indices[entry]
        if np.uint64(space.place[row] - run.start) < np.uint64(run.stop - run.start):
            space.leaving[count] = row
            count += rank_goes_right(routes, run.node, by_column.ranks[entry]) != zero_right
    return count


@step
def _leavers_in_rows(routes: Routes, run: _Run, zero_right: bool, by_row: Entries, space: _Space) -> int:
    """Do the same by a search of each row, which is quicker where the column is long."""
    feature, count = feature_at(routes, run.node), int64(0)
    for place in range(run.start, run.stop):
        row = space.rows[place]
        if by_row.start[row] < by_row.start[row + 1]:
            entry = last_at_most(by_row.indices, by_row.start[row], by_row.start[row + 1], feature)
            if by_row.indices[entry] == feature:
                space.leaving[count] = row
                count += rank_goes_right(routes, run.node, by_row.ranks[entry]) != zero_right
    return count


@step
def _move_to_end(space: _Space, n_leaving: int, stop: int) -> None:
    for i in range(n_leaving):
        row, end = space.leaving[i], stop - 1 - i
        place, other = space.place[row], space.rows[end]
        space.rows[place], space.place[other] = other, place
        space.rows[end], space.place[row] = row, end


@step
def _divide(job: _Job, run: _Run, by_row: Entries, by_column: Entries, space: _Space) -> tuple[_Run, _Run]:
    """Return the runs of the rows that go the way of zero, and of the others."""
    routes, feature = job.routes, feature_at(job.routes, run.node)
    zero_right = rank_goes_right(routes, run.node, job.zero_rank[feature])
    n_entries = by_column.start[feature + 1] - by_column.start[feature]
    if n_entries <= _ENTRIES_PER_SEARCH * (run.stop - run.start):
        n_leaving = _leavers_in_column(routes, run, zero_right, by_column, space)
    else:
        n_leaving = _leavers_in_rows(routes, run, zero_right, by_row, space)
    _move_to_end(space, n_leaving, run.stop)
    left, middle = left_child_at(routes, run.node), run.stop - n_leaving
    return _Run(left + zero_right, run.start, middle), _Run(left + 1 - zero_right, middle, run.stop)


@step
def _push(waiting: Pointer, n_waiting: int, run: _Run) -> int:
    """Put a run after those that wait, unless it is empty; return how many then do."""
    at = waiting + 3 * n_waiting
    at[0], at[1], at[2] = run
    return n_waiting + (run.start < run.stop)


@Kernel
def _walk_columns(job: _Job, task: int, worker: int) -> None:
    routes, by_column, space = job.routes, rows_of(job.by_column, worker), rows_of(job.space, worker)
    first = job.first_row + task * job.rows_per_task
    n_rows, record = min(job.rows_per_task, job.stop_row - first), Record(routes, job.values, job.out, first)
    by_row = Entries(job.by_row.start + first, job.by_row.indices, job.by_row.ranks)
    _sort_by_column(by_row, n_rows, by_column, job.n_features)
    clear_means(record, n_rows)
    for row in range(n_rows):
        space.rows[row] = space.place[row] = row
    for tree in range(job.n_trees):
        n_waiting = _push(space.waiting, int64(0), _Run(routes.node_start[tree], int64(0), n_rows))
        while n_waiting:
            n_waiting -= 1
            at = space.waiting + 3 * n_waiting
            run = _Run(at[0], at[1], at[2])
            while run.start < run.stop and not is_leaf_at(routes, run.node):
                run, leavers = _divide(job, run, by_row, by_column, space)
                n_waiting = _push(space.waiting, n_waiting, leavers)
            if run.start < run.stop:
                record_group(record, tree, run.node, space.rows + run.start, run.stop - run.start)
    divide_means(record, n_rows, job.n_trees)


def suits_columns(forest: Forest, ranks: SparseRanks, n_rows: int) -> bool:
    """Tell whether walking by column is quicker than spreading rows out, for tasks of `n_rows` rows."""
    if n_rows < _LEAST_ROWS or forest.routes.has_levels:
        return False
    nodes = np.arange(0, len(forest.child), len(forest.child) // _SAMPLED_NODES | 1)
    features = feature_at(forest, nodes[~is_leaf_at(forest, nodes)])
    n_entries = np.bincount(ranks.entries.indices, minlength=forest.n_features)[features]
    return bool(n_entries.sum() <= _MOST_FILLED * len(features) * ranks.shape[0])


def walk_sparse(forest: Forest, ranks: SparseRanks, out: Answers, rows: range, n_workers: int) -> None:
    """Walk `rows`, in tasks of ``rows.step``, down trees that have no categories."""
    by_row = entries_by_row(ranks)
    n_entries = int(np.diff(by_row.start[[*rows, rows.stop]]).max())
    columns = (forest.n_features + 1, np.int64), (n_entries, np.int32), (n_entries, RANK)
    lists = *[(rows.step + 1, np.int32)] * 3, (len(_Run._fields) * (rows.step + 1), np.int64)
    job = _Job(
        routes=forest.routes,
        values=values_of(forest),
        n_trees=forest.n_trees,
        by_row=by_row,
        zero_rank=as_input(ranks.zero_rank),
        n_features=forest.n_features,
        first_row=rows.start,
        stop_row=rows.stop,
        rows_per_task=rows.step,
        out=out,
        by_column=Entries(*(scratch(n_workers, size, kind, np.empty) for size, kind in columns)),
        space=_Space(*(scratch(n_workers, size, kind, np.empty) for size, kind in lists)),
    )
    _walk_columns(job, len(rows), n_workers)
