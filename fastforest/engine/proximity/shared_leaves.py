"""Count the leaves that rows share, one row at a time, with no matrix of all pairs.

A row's *neighbours* are the other members of its leaves. Tallying them is exact, and costs the sum of its
leaves' sizes. A leaf with more than `limit` members is sampled, so no row costs more than `limit`
steps a tree.
"""

from typing import NamedTuple

import numpy as np

from fastforest.engine.proximity.leaf_index import LeafIndex
from fastforest.engine.runtime.compiling import step
from fastforest.engine.runtime.pointers import Pointer, prefetch, scratch

ROWS_PER_TASK = 128
_STEPS_PER_LAUNCH = 2**28  # under a second, so that Python sees Ctrl-C


class Space(NamedTuple):
    """One worker's scratch. `tally` is by position, and all zero between rows."""

    starts: Pointer
    stops: Pointer
    n_with_count: Pointer
    tally: Pointer
    neighbours: Pointer
    heap: Pointer
    keys: Pointer


def new_space(index: LeafIndex, limit: int, n_kept: int, n_workers: int) -> Space:
    """Return scratch for tallying at most `limit` members a tree, and keeping `n_kept` neighbours."""
    n_neighbours = min(index.n_rows, index.n_trees * limit) + limit + 1
    return Space(
        scratch(n_workers, index.n_trees, np.int64),
        scratch(n_workers, index.n_trees, np.int64),
        scratch(n_workers, index.n_trees + 1, np.int32),
        scratch(n_workers, index.n_rows, np.uint8 if index.n_trees < 2**8 else np.int32),
        scratch(n_workers, n_neighbours, np.int32),
        scratch(n_workers, n_kept, np.int64),
        scratch(n_workers, n_kept, np.int64),
    )


@step
def tally_neighbours(index: LeafIndex, space: Space) -> tuple[int, int]:
    """Tally the members between `starts` and `stops`, and list each once in `neighbours`.

    Return how many there are, and how many of them were met more than once.
    """
    for tree in range(index.n_trees):
        for at in range(space.starts[tree], space.stops[tree]):
            prefetch(space.tally, index.members[tree][at])
    n_neighbours = n_repeated = 0
    for tree in range(index.n_trees):
        members = index.members[tree]
        for at in range(space.starts[tree], space.stops[tree]):
            position = members[at]
            count = space.tally[position]
            space.neighbours[n_neighbours], space.tally[position] = position, count + 1
            n_neighbours, n_repeated = n_neighbours + (count == 0), n_repeated + (count == 1)
    return n_neighbours, n_repeated


def launches(n_rows: int, index: LeafIndex, limit: int, n_workers: int) -> list[slice]:
    """Divide rows into runs that a kernel gets through in under a second."""
    size = n_workers * max(ROWS_PER_TASK, _STEPS_PER_LAUNCH // (index.n_trees * (limit + 16)))
    return [slice(first, min(first + size, n_rows)) for first in range(0, n_rows, size)]
