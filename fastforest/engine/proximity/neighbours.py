"""Find the rows with which each row shares the most leaves."""

from typing import NamedTuple

import numpy as np
from numba import int64
from scipy import sparse

from fastforest.engine.ordering import pop, push, sift_down, starts_of
from fastforest.engine.proximity.leaf_index import (
    LeafIndex,
    count_shared,
    first_from,
    index_leaves,
    locate_leaves,
    prefetch_leaves,
    prefetch_rows,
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
from fastforest.engine.runtime.pointers import Pointer, as_input, prefetch, rows_of
from fastforest.engine.runtime.threads import Kernel
from fastforest.engine.trees.forest import Forest

_SHORTLIST_FACTOR = 3
_ROW_BITS = 32


@step
def _drop_met_once(space: Space, n_neighbours: int) -> int:
    """Forget, without a branch, the neighbours that were met once, as most are; return how many remain."""
    size = 0
    for i in range(n_neighbours):
        position = space.neighbours[size] = space.neighbours[i]
        is_kept = space.tally[position] > 1
        space.tally[position] *= is_kept
        size += is_kept
    return size


class _NearestJob(NamedTuple):
    lists: LeafIndex
    space: Space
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
def _narrow_large_leaves(index: LeafIndex, space: Space, position: int, limit: int) -> bool:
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
def _keep_best(index: LeafIndex, space: Space, n_neighbours: int, n_wanted: int) -> int:
    """Clear the tally, and return how many of the best neighbours a heap now holds, the worst on top.

    A key is minus the count in its high bits and the row in its low bits, so ties go to the first row.
    The heap's items are places in `neighbours`, where the neighbours that are kept move.
    """
    for i in range(n_neighbours):
        prefetch(index.row_at, space.neighbours[i])
    size, least = 0, 1
    for i in range(n_neighbours):
        position = space.neighbours[i]
        count = int64(space.tally[position])
        space.tally[position] = 0
        if count < least:
            continue
        key = index.row_at[position] - (count << _ROW_BITS)
        if size < n_wanted:
            space.keys[size], space.neighbours[size] = key, position
            push(space.heap, size, space.keys, size)
            size += 1
        elif key < space.keys[space.heap[0]]:
            space.keys[space.heap[0]], space.neighbours[space.heap[0]] = key, position
            sift_down(space.heap, size, space.keys, size - size)
            least = -(space.keys[space.heap[0]] >> _ROW_BITS)
    return size


@step
def _shortlist(space: Space, n_neighbours: int, n_wanted: int, n_trees: int) -> int:
    """Clear the tally, and move the neighbours met most often to the front; return how many they are."""
    for count in range(n_trees + 1):
        space.n_with_count[count] = 0
    for i in range(n_neighbours):
        space.n_with_count[space.tally[space.neighbours[i]]] += 1
    least, room = n_trees, n_wanted
    while least > 1 and space.n_with_count[least] < room:
        least, room = least - 1, room - space.n_with_count[least]
    size = 0
    for i in range(n_neighbours):
        position = space.neighbours[size] = space.neighbours[i]
        count = space.tally[position]
        takes_room = (count == least) & (room > 0)
        space.tally[position], size, room = 0, size + (takes_room | (count > least)), room - takes_room
    return size


@step
def _recount(index: LeafIndex, space: Space, leaves: Pointer, n_neighbours: int) -> None:
    for i in range(n_neighbours):
        prefetch(index.row_at, space.neighbours[i])
    for i in range(n_neighbours):
        prefetch_leaves(index, space.neighbours[i])
    for i in range(n_neighbours):
        space.tally[space.neighbours[i]] = count_shared(index, leaves, space.neighbours[i])


@Kernel
def _find_nearest(job: _NearestJob, task: int, worker: int) -> None:
    index, space = job.lists, rows_of(job.space, worker)
    for i in range(task * ROWS_PER_TASK, min((task + 1) * ROWS_PER_TASK, job.n_rows)):
        row, position = job.rows[i], job.positions[i]
        locate_leaves(index, job.leaves[row], space.starts, space.stops)
        is_sampled = _narrow_large_leaves(index, space, position, job.limit)
        if i + 3 < job.n_rows:
            prefetch_rows(index, job.leaves, job.rows + (i + 1))
        size, n_repeated = tally_neighbours(index, space)
        if job.skips_self:
            space.tally[position] = 0
        if is_sampled:
            size = _shortlist(space, size, _SHORTLIST_FACTOR * job.k, index.n_trees)
            _recount(index, space, job.leaves[row], size)
        elif n_repeated > job.k:
            size = _drop_met_once(space, size)
        for left in range(_keep_best(index, space, size, job.k), 0, -1):
            key = space.keys[pop(space.heap, left, space.keys)]
            job.columns[row][left - 1] = key & (2**_ROW_BITS - 1)
            job.counts[row][left - 1] = -(key >> _ROW_BITS)


def nearest_rows(
    forest: Forest, leaves: np.ndarray, reference: np.ndarray | None, k: int, limit: int, n_workers: int
) -> sparse.csr_array:
    """Return the share of trees in which each row meets its `k` nearest rows of `reference`.

    Rows are given as their leaves. Without a reference they are compared with each other. In leaves of
    over `limit` rows only the nearest positions are tallied, and the best are then counted exactly.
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
    shared = index, new_space(index, limit, k, n_workers), as_input(leaves, np.int32)
    columns, counts = np.empty((len(rows), k), np.int32), np.zeros((len(rows), k), np.int32)
    for part in launches(len(rows), index, limit, n_workers):
        size = part.stop - part.start
        job = _NearestJob(
            *shared, positions[part], rows[part], size, reference is None, limit, k, columns, counts
        )
        _find_nearest(job, -(-size // ROWS_PER_TASK), n_workers)
    del index, shared, job
    is_found = counts > 0
    starts = starts_of(is_found.sum(axis=1))
    # SciPy widens the columns to the type of the starts, and scikit-learn takes only narrow ones.
    starts = starts.astype(np.int32 if starts[-1] <= np.iinfo(np.int32).max else np.int64)
    entries = counts[is_found] / forest.n_trees, columns[is_found], starts
    matrix = sparse.csr_array(entries, shape=(len(leaves), len(others)))
    matrix.sort_indices()
    return matrix
