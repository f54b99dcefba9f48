"""Which rows lie in each leaf.

Rows are sorted by group and then by their leaves in the first few trees, and a row's place in that
order is its *position*. Rows that share leaves thus have close positions, which keeps the work on them
in the cache. A leaf's *members* are the positions of its rows, in ascending order.
"""

from typing import NamedTuple

import numpy as np

from fastforest.engine.ordering import last_at_most
from fastforest.engine.runtime.compiling import step
from fastforest.engine.runtime.pointers import Pointer, as_input, prefetch, scratch
from fastforest.engine.runtime.threads import Kernel
from fastforest.engine.trees.forest import Forest
from fastforest.engine.trees.nodes import leaf_at

_LOOKAHEAD = 16


class LeafIndex(NamedTuple):
    """The members of every leaf.

    Attributes
    ----------
    leaves : int32 array of shape (n_rows, n_trees)
        The node at which each row ends.
    row_at : int32 array of shape (n_rows,)
        The row at each position.
    members : int32 array of shape (n_trees, n_rows)
        Each tree's members, leaf after leaf.
    first_member : int32 array
        Where in its tree's `members` a node's begin; the next entry is where they end.
    tree_start : int64 array
        Where each tree begins in `first_member`.
    """

    leaves: Pointer
    row_at: Pointer
    members: Pointer
    first_member: Pointer
    tree_start: Pointer
    n_rows: int
    n_trees: int


class _Job(NamedTuple):
    lists: LeafIndex
    by_row: Pointer
    by_position: Pointer


@Kernel
def _list_members(job: _Job, tree: int, worker: int) -> None:
    index, by_row, nodes = job.lists, job.by_row[worker], job.by_position[worker]
    first, members = index.first_member + index.tree_start[tree], index.members[tree]
    for row in range(index.n_rows):
        prefetch(index.leaves[row], tree + _LOOKAHEAD * index.n_trees)
        by_row[row] = index.leaves[row][tree]
    for position in range(index.n_rows):
        nodes[position] = by_row[index.row_at[position]]
    for position in range(index.n_rows):
        first[nodes[position]] += 1
    for node in range(1, index.tree_start[tree + 1] - index.tree_start[tree]):
        first[node] += first[node - 1]
    for position in range(index.n_rows - 1, -1, -1):
        first[nodes[position]] -= 1
        members[first[nodes[position]]] = position


def sort_keys(forest: Forest, leaves: np.ndarray) -> np.ndarray:
    """Return a number for each row, made of its leaves in as many trees as 64 bits hold."""
    keys, room = np.zeros(len(leaves), np.int64), 2**63 - 1
    for tree, n_leaves in enumerate(np.diff(forest.leaf_start).tolist()):
        if n_leaves > room:
            break
        keys = keys * n_leaves + leaf_at(forest, forest.node_start[tree] + leaves[:, tree])
        room //= n_leaves
    return keys


def index_leaves(forest: Forest, leaves: np.ndarray, row_at: np.ndarray, n_workers: int) -> LeafIndex:
    """List the members of every leaf, given the row at each position."""
    n_rows, n_trees = leaves.shape
    tree_start = forest.node_start + np.arange(n_trees + 1)
    tables = np.empty((n_trees, n_rows), np.int32), np.zeros(tree_start[-1], np.int32), tree_start
    index = LeafIndex(as_input(leaves, np.int32), as_input(row_at, np.int32), *tables, n_rows, n_trees)
    _list_members(_Job(index, *(scratch(n_workers, n_rows, np.int32) for _ in range(2))), n_trees, n_workers)
    return index


@step
def locate_leaves(index: LeafIndex, leaves: Pointer, starts: Pointer, stops: Pointer) -> None:
    """Write where in each tree's members a row's leaf starts and stops, and begin to fetch them."""
    for tree in range(index.n_trees):
        first = index.first_member + (index.tree_start[tree] + leaves[tree])
        starts[tree], stops[tree] = first[0], first[1]
    for tree in range(index.n_trees):
        prefetch(index.members[tree], starts[tree])
        prefetch(index.members[tree], stops[tree] - 1)


@step
def prefetch_rows(index: LeafIndex, leaves: Pointer, rows: Pointer) -> None:
    """Fetch ahead for the next three rows, each a stage less far: members, their places, and leaves."""
    for tree in range(index.n_trees):
        first_member = index.first_member + index.tree_start[tree]
        start, stop = first_member[leaves[rows[0]][tree]], first_member[leaves[rows[0]][tree] + 1]
        for at in range(start, stop + 15, max(16, (stop - start) >> 5)):
            prefetch(index.members[tree], at)
        prefetch(first_member, leaves[rows[1]][tree])
        prefetch(leaves[rows[2]], tree)


@step
def first_from(members: Pointer, start: int, stop: int, position: int) -> int:
    """Return where the members in [start, stop) reach a position."""
    if start == stop or members[start] >= position:
        return start
    if members[stop - 1] < position:
        return stop
    return last_at_most(members, start, stop, position - 1) + 1


@step
def prefetch_leaves(index: LeafIndex, position: int) -> None:
    """Begin to fetch the leaves of the row at a position."""
    leaves = index.leaves[index.row_at[position]]
    for tree in range(0, index.n_trees + 15, 16):
        prefetch(leaves, tree)


@step
def count_shared(index: LeafIndex, leaves: Pointer, position: int) -> int:
    """Return in how many trees a row shares its leaf with the row at a position."""
    others, count = index.leaves[index.row_at[position]], np.int32(0)
    for tree in range(index.n_trees):
        count = np.int32(count + (leaves[tree] == others[tree]))
    return count  # type: ignore[return-value]
