"""The nodes that rows pass on their way to a leaf."""

from typing import NamedTuple

import numpy as np

from fastforest.engine.forest import Forest, starts_of
from fastforest.engine.runtime.pointers import Pointer, as_input
from fastforest.engine.runtime.threads import Kernel
from fastforest.engine.subtrees import node_depths

_ROWS_PER_TASK = 256


class _Job(NamedTuple):
    parent: Pointer
    leaves: Pointer
    path_start: Pointer
    nodes: Pointer
    n_rows: int
    n_trees: int


@Kernel
def _climb(job: _Job, task: int, worker: int) -> None:
    first = task * _ROWS_PER_TASK
    for tree in range(job.n_trees):
        for row in range(first, min(first + _ROWS_PER_TASK, job.n_rows)):
            path, node = row * job.n_trees + tree, job.leaves[row][tree]
            for place in range(job.path_start[path + 1] - 1, job.path_start[path] - 1, -1):
                job.nodes[place] = node
                node = job.parent[node]


def node_parents(forest: Forest) -> np.ndarray:
    """Return each node's parent, numbered within the forest; -1 for a root."""
    inner = np.flatnonzero(forest.child >= 0)
    parent, left = np.full(len(forest.child), -1), inner + forest.child[inner]
    parent[left] = parent[left + 1] = inner
    return parent


def paths_to(forest: Forest, leaves: np.ndarray, n_workers: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the nodes from each root down to `leaves`, which has a row per row and a column per tree.

    The nodes come as one array, numbered within the forest, with the place where each row's begin.
    """
    ends = as_input(leaves + forest.node_start[:-1], np.int64)
    path_start = starts_of(node_depths(forest, n_workers)[ends].ravel() + 1)
    nodes = np.empty(path_start[-1], np.int64)
    job = _Job(node_parents(forest), ends, path_start, nodes, *ends.shape)
    _climb(job, -(-len(ends) // _ROWS_PER_TASK), n_workers)
    return nodes, path_start[:: forest.n_trees].copy()
