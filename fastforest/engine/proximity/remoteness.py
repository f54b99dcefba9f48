"""Sum each row's squared proximities to the other rows of its group."""

from typing import NamedTuple

import numpy as np
from numba import int64

from fastforest.engine.ordering import starts_of
from fastforest.engine.proximity.leaf_index import (
    LeafIndex,
    count_shared,
    first_from,
    index_leaves,
    locate_leaves,
    prefetch_leaves,
    sort_keys,
)
from fastforest.engine.proximity.shared_leaves import (
    ROWS_PER_TASK,
    Space,
    launches,
    new_space,
    tally_neighbours,
)
from fastforest.engine.runtime.compiling import step
from fastforest.engine.runtime.pointers import Pointer, as_input, rows_of
from fastforest.engine.runtime.randomness import uniform
from fastforest.engine.runtime.threads import Kernel
from fastforest.engine.trees.forest import Forest


class _SquaresJob(NamedTuple):
    lists: LeafIndex
    space: Space
    group_at: Pointer
    group_start: Pointer
    first: int
    stop: int
    limit: int
    sums: Pointer


@step
def _narrow_to_group(index: LeafIndex, space: Space, first: int, stop: int) -> tuple[int, int]:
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
def _sum_squares(index: LeafIndex, space: Space, position: int) -> float:
    n_neighbours, total = tally_neighbours(index, space)[0], 0
    space.tally[position] = 0
    for i in range(n_neighbours):
        total += int64(space.tally[space.neighbours[i]]) ** 2
        space.tally[space.neighbours[i]] = 0
    return np.float64(total)


@step
def _estimate_squares(index: LeafIndex, space: Space, position: int, n_members: int, n_draws: int) -> float:
    """Estimate the sum from even draws among the members: a neighbour met c times has c chances to add c."""
    row, tree, passed = index.row_at[position], 0, 0
    n_others = n_members - index.n_trees
    for draw in range(n_draws):
        drawn = min(int64((draw + uniform(row, draw)) * n_others / n_draws), n_others - 1)
        while drawn - passed >= space.stops[tree] - space.starts[tree] - 1:
            passed, tree = passed + space.stops[tree] - space.starts[tree] - 1, tree + 1
        members = index.members[tree] + (space.starts[tree] + drawn - passed)
        space.neighbours[draw] = members[int64(members[0] >= position)]  # steps over the row itself
    for draw in range(n_draws):
        prefetch_leaves(index, space.neighbours[draw])
    total = 0
    for draw in range(n_draws):
        total += count_shared(index, index.leaves[row], space.neighbours[draw])
    return np.float64(total) * n_others / n_draws


@Kernel
def _sum_within_groups(job: _SquaresJob, task: int, worker: int) -> None:
    index, space, first = job.lists, rows_of(job.space, worker), job.first + task * ROWS_PER_TASK
    for position in range(first, min(first + ROWS_PER_TASK, job.stop)):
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

    Where a leaf holds over `limit` rows of the group, the sum is an unbiased estimate from `limit` of them.
    """
    row_at, limit = np.lexsort((sort_keys(forest, leaves), groups)), min(limit, len(leaves))
    index, sums = index_leaves(forest, leaves, row_at, n_workers), np.empty(len(leaves))
    by_group = as_input(groups[row_at], np.int64), starts_of(np.bincount(groups))
    space = new_space(index, limit, 1, n_workers)
    for part in launches(len(leaves), index, limit, n_workers):
        job = _SquaresJob(index, space, *by_group, part.start, part.stop, limit, sums)
        _sum_within_groups(job, -(-(part.stop - part.start) // ROWS_PER_TASK), n_workers)
    return sums / forest.n_trees**2
