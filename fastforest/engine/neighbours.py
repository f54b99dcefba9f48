"""Count the leaves that rows share, one row at a time, with no matrix of all pairs.

A row's *mates* are the other members of its leaves. Tallying them is exact, and costs the sum of its
leaves' sizes. A leaf with more than `limit` members is sampled, so no row costs more than `limit`
steps a tree.
"""

from typing import NamedTuple

import numpy as np
from numba import int64
from scipy import sparse

from fastforest.engine.forest import Forest, starts_of
from fastforest.engine.leaf_index import (
    LeafIndex,
    count_shared,
    first_from,
    index_leaves,
    locate_leaves,
    prefetch_leaves,
    prefetch_places,
    sort_keys,
)
from fastforest.engine.ordering import pop, push, sift_down
from fastforest.engine.runtime.compiling import step
from fastforest.engine.runtime.pointers import Pointer, as_input, prefetch, rows_of, scratch
from fastforest.engine.runtime.randomness import uniform
from fastforest.engine.runtime.threads import Kernel

_ROWS_PER_TASK = 128
_STEPS_PER_LAUNCH = 2**28  # under a second, so that Python sees Ctrl-C
_SHORTLIST_FACTOR = 3
_ROW_BITS = 32


class _Space(NamedTuple):
    """One worker's scratch. `tally` is by position, and all zero between rows."""

    starts: Pointer
    stops: Pointer
    tally: Pointer
    mates: Pointer
    heap: Pointer
    keys: Pointer


def _new_space(index: LeafIndex, limit: int, n_kept: int, n_workers: int) -> _Space:
    n_mates = min(index.n_rows, index.n_trees * limit) + limit + 1
    return _Space(
        scratch(n_workers, index.n_trees, np.int64),
        scratch(n_workers, index.n_trees, np.int64),
        scratch(n_workers, index.n_rows, np.uint16 if index.n_trees < 2**16 else np.int32),
        scratch(n_workers, n_mates, np.int32),
        scratch(n_workers, n_kept, np.int64),
        scratch(n_workers, n_kept, np.int64),
    )


@step
def _tally_mates(index: LeafIndex, space: _Space) -> tuple[int, int]:
    """Tally the members between `starts` and `stops`, and list each once in `mates`.

    Return how many there are, and how many of them were met more than once.
    """
    for tree in range(index.n_trees):
        for at in range(space.starts[tree], space.stops[tree], 16):
            prefetch(index.members[tree], at)
    n_mates = n_repeated = 0
    for tree in range(index.n_trees):
        members = index.members[tree]
        for at in range(space.starts[tree], space.stops[tree]):
            position = members[at]
            count = space.tally[position]
            space.mates[n_mates], space.tally[position] = position, count + 1
            n_mates, n_repeated = n_mates + (count == 0), n_repeated + (count == 1)
    return n_mates, n_repeated


@step
def _drop_met_once(space: _Space, n_mates: int) -> int:
    """Forget, without a branch, the mates that were met once, as most are; return how many remain."""
    size = 0
    for i in range(n_mates):
        position = space.mates[size] = space.mates[i]
        is_kept = space.tally[position] > 1
        space.tally[position] *= is_kept
        size += is_kept
    return size


class _NearestJob(NamedTuple):
    lists: LeafIndex
    space: _Space
    leaves: Pointer
    positions: Pointer
    rows: Pointer
    n_rows: int
    skips_self: bool
    limit: int
    k: int
    columns: Pointer
    counts: Pointer


@step
def _narrow_large_leaves(index: LeafIndex, space: _Space, position: int, limit: int) -> bool:
    """Keep of each large leaf the `limit` members around a position; tell if there was one."""
    is_sampled = False
    for tree in range(index.n_trees):
        start, stop = space.starts[tree], space.stops[tree]
        if stop - start > limit:
            middle = first_from(index.members[tree], start, stop, position)
            space.starts[tree] = min(max(middle - limit // 2, start), stop - limit)
            space.stops[tree], is_sampled = space.starts[tree] + limit, True
    return is_sampled


@step
def _keep_best(index: LeafIndex, space: _Space, n_mates: int, n_wanted: int) -> int:
    """Clear the tally, and return how many of the best mates a heap now holds, the worst on top.

    A key is minus the count in its high bits and the row in its low bits, so ties go to the first row.
    The heap's items are places in `mates`, where the mates that are kept move.
    """
    size, least = 0, 1
    for i in range(n_mates):
        position = space.mates[i]
        count = int64(space.tally[position])
        space.tally[position] = 0
        if count < least:
            continue
        key = index.row_at[position] - (count << _ROW_BITS)
        if size < n_wanted:
            space.keys[size], space.mates[size] = key, position
            push(space.heap, size, space.keys, size)
            size += 1
        elif key < space.keys[space.heap[0]]:
            space.keys[space.heap[0]], space.mates[space.heap[0]] = key, position
            sift_down(space.heap, size, space.keys, size - size)
            least = -(space.keys[space.heap[0]] >> _ROW_BITS)
    return size


@step
def _recount(index: LeafIndex, space: _Space, leaves: Pointer, n_mates: int) -> None:
    for i in range(n_mates):
        prefetch_leaves(index, space.mates[i])
    for i in range(n_mates):
        space.tally[space.mates[i]] = count_shared(index, leaves, space.mates[i])


@Kernel
def _find_nearest(job: _NearestJob, task: int, worker: int) -> None:
    index, space = job.lists, rows_of(job.space, worker)
    for i in range(task * _ROWS_PER_TASK, min((task + 1) * _ROWS_PER_TASK, job.n_rows)):
        row, position = job.rows[i], job.positions[i]
        locate_leaves(index, job.leaves[row], space.starts, space.stops)
        is_sampled = _narrow_large_leaves(index, space, position, job.limit)
        if i + 2 < job.n_rows:
            prefetch_places(index, job.leaves[job.rows[i + 1]], job.leaves[job.rows[i + 2]])
        size, n_repeated = _tally_mates(index, space)
        if job.skips_self:
            space.tally[position] = 0
        if n_repeated > (_SHORTLIST_FACTOR * job.k if is_sampled else job.k):
            size = _drop_met_once(space, size)
        if is_sampled:
            size = _keep_best(index, space, size, _SHORTLIST_FACTOR * job.k)
            _recount(index, space, job.leaves[row], size)
        for left in range(_keep_best(index, space, size, job.k), 0, -1):
            key = space.keys[pop(space.heap, left, space.keys)]
            job.columns[row][left - 1] = key & (2**_ROW_BITS - 1)
            job.counts[row][left - 1] = -(key >> _ROW_BITS)


def _launches(n_rows: int, index: LeafIndex, limit: int, n_workers: int) -> list[slice]:
    size = n_workers * max(_ROWS_PER_TASK, _STEPS_PER_LAUNCH // (index.n_trees * (limit + 16)))
    return [slice(first, min(first + size, n_rows)) for first in range(0, n_rows, size)]


def nearest_rows(
    forest: Forest, leaves: np.ndarray, reference: np.ndarray | None, k: int, limit: int, n_workers: int
) -> sparse.csr_array:
    """Return the share of trees in which each row meets its `k` nearest rows of `reference`.

    Rows are given as their leaves. Without a reference they are compared with each other. In leaves of
    over `limit` rows only the nearest positions are tallied, and the best mates are then counted exactly.
    """
    others = leaves if reference is None else reference
    keys = sort_keys(forest, others)
    row_at = np.argsort(keys, kind="stable")
    rows, positions = row_at, np.arange(len(row_at))
    if reference is not None:
        own_keys = sort_keys(forest, leaves)
        rows = np.argsort(own_keys, kind="stable")
        positions = np.searchsorted(keys[row_at], own_keys[rows])
    index, k = index_leaves(forest, others, row_at, n_workers), min(k, len(others))
    limit = min(max(limit, k + 1), len(others))
    shared = index, _new_space(index, limit, _SHORTLIST_FACTOR * k, n_workers), as_input(leaves, np.int32)
    columns, counts = np.empty((len(rows), k), np.int32), np.zeros((len(rows), k), np.int32)
    for part in _launches(len(rows), index, limit, n_workers):
        size = part.stop - part.start
        job = _NearestJob(
            *shared, positions[part], rows[part], size, reference is None, limit, k, columns, counts
        )
        _find_nearest(job, -(-size // _ROWS_PER_TASK), n_workers)
    del index, shared, job
    is_found = counts > 0
    starts = starts_of(is_found.sum(axis=1))
    # SciPy widens the columns to the type of the starts, and scikit-learn takes only narrow ones.
    starts = starts.astype(sparse.get_index_dtype(maxval=starts[-1]))
    entries = counts[is_found] / forest.n_trees, columns[is_found], starts
    matrix = sparse.csr_array(entries, shape=(len(leaves), len(others)))
    matrix.sort_indices()
    return matrix


class _SquaresJob(NamedTuple):
    lists: LeafIndex
    space: _Space
    group_at: Pointer
    group_start: Pointer
    first: int
    stop: int
    limit: int
    sums: Pointer


@step
def _narrow_to_group(index: LeafIndex, space: _Space, first: int, stop: int) -> tuple[int, int]:
    """Keep of each leaf the positions in [first, stop); return the total and the most that remain."""
    total = most = 0
    for tree in range(index.n_trees):
        start = space.starts[tree] = first_from(
            index.members[tree], space.starts[tree], space.stops[tree], first
        )
        space.stops[tree] = first_from(index.members[tree], start, space.stops[tree], stop)
        total, most = total + space.stops[tree] - start, max(most, space.stops[tree] - start)
    return total, most


@step
def _sum_squares(index: LeafIndex, space: _Space, position: int) -> float:
    n_mates, total = _tally_mates(index, space)[0], 0
    space.tally[position] = 0
    for i in range(n_mates):
        total += int64(space.tally[space.mates[i]]) ** 2
        space.tally[space.mates[i]] = 0
    return np.float64(total)


@step
def _estimate_squares(index: LeafIndex, space: _Space, position: int, n_members: int, n_draws: int) -> float:
    """Estimate the sum from even draws among the members: a mate met c times has c chances to add c."""
    row, tree, passed = index.row_at[position], 0, 0
    n_others = n_members - index.n_trees
    for draw in range(n_draws):
        drawn = min(int64((draw + uniform(row, draw)) * n_others / n_draws), n_others - 1)
        while drawn - passed >= space.stops[tree] - space.starts[tree] - 1:
            passed, tree = passed + space.stops[tree] - space.starts[tree] - 1, tree + 1
        members = index.members[tree] + (space.starts[tree] + drawn - passed)
        space.mates[draw] = members[int64(members[0] >= position)]  # steps over the row itself
    for draw in range(n_draws):
        prefetch_leaves(index, space.mates[draw])
    total = 0
    for draw in range(n_draws):
        total += count_shared(index, index.leaves[row], space.mates[draw])
    return np.float64(total) * n_others / n_draws


@Kernel
def _sum_within_groups(job: _SquaresJob, task: int, worker: int) -> None:
    index, space, first = job.lists, rows_of(job.space, worker), job.first + task * _ROWS_PER_TASK
    for position in range(first, min(first + _ROWS_PER_TASK, job.stop)):
        row, group = index.row_at[position], job.group_start + job.group_at[position]
        locate_leaves(index, index.leaves[row], space.starts, space.stops)
        n_members, most = _narrow_to_group(index, space, group[0], group[1])
        if most <= job.limit:
            job.sums[row] = _sum_squares(index, space, position)
        else:
            job.sums[row] = _estimate_squares(index, space, position, n_members, job.limit)


def squared_proximities(
    forest: Forest, leaves: np.ndarray, groups: np.ndarray, limit: int, n_workers: int
) -> np.ndarray:
    """Return each row's sum of squared proximities to the other rows of its group, numbered from zero.

    Where a leaf holds over `limit` rows of the group, the sum is an unbiased estimate from `limit` mates.
    """
    row_at, limit = np.lexsort((sort_keys(forest, leaves), groups)), min(limit, len(leaves))
    index, sums = index_leaves(forest, leaves, row_at, n_workers), np.empty(len(leaves))
    by_group = as_input(groups[row_at], np.int64), starts_of(np.bincount(groups))
    space = _new_space(index, limit, 1, n_workers)
    for part in _launches(len(leaves), index, limit, n_workers):
        job = _SquaresJob(index, space, *by_group, part.start, part.stop, limit, sums)
        _sum_within_groups(job, -(-(part.stop - part.start) // _ROWS_PER_TASK), n_workers)
    return sums / forest.n_trees**2
