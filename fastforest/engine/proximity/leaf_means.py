"""Average numbers over the rows that share a leaf, as one step of a random walk between rows.

The walk picks a tree and moves to any row of the same leaf. Its matrix is the proximities, each leaf
counting inversely to its size. It is symmetric, its rows sum to one, and it is applied in two passes
without being formed: from rows to the means of leaves, and back.
"""

from typing import NamedTuple

import numpy as np

from fastforest.engine.runtime.pointers import Pointer, as_input
from fastforest.engine.runtime.threads import Kernel
from fastforest.engine.trees.forest import Forest
from fastforest.engine.trees.nodes import leaf_at

_ROWS_PER_TASK = 4096
_CELLS_PER_WORKER = 2**18


class _Job(NamedTuple):
    leaf_of: Pointer
    leaf_start: Pointer
    sizes: Pointer
    at_rows: Pointer
    at_leaves: Pointer
    n_trees: int
    n_rows: int
    width: int


@Kernel
def _to_leaves(job: _Job, tree: int, worker: int) -> None:
    first, leaf_of = job.leaf_start[tree], job.leaf_of[tree]
    for row in range(job.n_rows):
        sums, numbers = job.at_leaves[first + leaf_of[row]], job.at_rows[row]
        for column in range(job.width):
            sums[column] += numbers[column]
    for leaf in range(first, job.leaf_start[tree + 1]):
        share = 1 / max(job.sizes[leaf], 1)
        for column in range(job.width):
            job.at_leaves[leaf][column] *= share


@Kernel
def _to_rows(job: _Job, task: int, worker: int) -> None:
    for tree in range(job.n_trees):
        first, leaf_of = job.leaf_start[tree], job.leaf_of[tree]
        for row in range(task * _ROWS_PER_TASK, min((task + 1) * _ROWS_PER_TASK, job.n_rows)):
            sums, means = job.at_rows[row], job.at_leaves[first + leaf_of[row]]
            for column in range(job.width):
                sums[column] += means[column]


class LeafMeans:
    """The walk between rows, given the node at which each ends: shape (n_rows, n_trees).

    Each row stands for as many as `counts` says.
    """

    def __init__(self, forest: Forest, nodes: np.ndarray, counts: np.ndarray, n_workers: int) -> None:
        self.counts = counts
        self.n_rows, self._n_trees = nodes.shape
        self._leaf_start = as_input(forest.leaf_start)
        self._leaf_of = np.ascontiguousarray(nodes.T)
        self._n_workers = max(1, min(n_workers, nodes.size // _CELLS_PER_WORKER))
        sizes = []
        for leaves, first, n_leaves in zip(
            self._leaf_of, forest.node_start, np.diff(forest.leaf_start), strict=False
        ):
            leaves[:] = leaf_at(forest, first + leaves)
            sizes.append(np.bincount(leaves, counts, minlength=n_leaves).astype(np.int32))
        self._sizes = np.concatenate(sizes)

    def _job(self, at_rows: np.ndarray, at_leaves: np.ndarray) -> _Job:
        shape = self._n_trees, *at_rows.shape
        return _Job(self._leaf_of, self._leaf_start, self._sizes, at_rows, at_leaves, *shape)

    def at_leaves(self, at_rows: np.ndarray) -> np.ndarray:
        """Return each leaf's mean of an array of shape (n_rows, width); zero where it has no rows."""
        means = np.zeros((len(self._sizes), at_rows.shape[1]))
        weighted = as_input(at_rows * self.counts[:, None], np.float64)
        _to_leaves(self._job(weighted, means), self._n_trees, self._n_workers)
        return means

    def smooth(self, at_rows: np.ndarray) -> np.ndarray:
        """Return each row's mean, over the trees, of its leaves' means."""
        sums = np.zeros(at_rows.shape)
        _to_rows(self._job(sums, self.at_leaves(at_rows)), -(-self.n_rows // _ROWS_PER_TASK), self._n_workers)
        return sums / self._n_trees
