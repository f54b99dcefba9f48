"""What inner nodes hold, worked out on demand from the leaves."""

from typing import NamedTuple

import numpy as np

from fastforest.engine.runtime.pointers import Pointer, as_input
from fastforest.engine.runtime.threads import Kernel
from fastforest.engine.trees.forest import Forest
from fastforest.engine.trees.nodes import Routes, is_leaf_at, leaf_at, left_child_at


class _Job(NamedTuple):
    routes: Routes
    leaf_start: Pointer
    at_leaves: Pointer
    sums: Pointer
    width: int


@Kernel
def _sum_up(job: _Job, tree: int, worker: int) -> None:
    for node in range(job.routes.node_start[tree + 1] - 1, job.routes.node_start[tree] - 1, -1):
        leaf, left, sums = leaf_at(job.routes, node), left_child_at(job.routes, node), job.sums[node]
        for column in range(job.width):
            if leaf >= 0:
                sums[column] = job.at_leaves[job.leaf_start[tree] + leaf][column]
            else:
                sums[column] = job.sums[left][column] + job.sums[left + 1][column]


def sum_leaves(forest: Forest, at_leaves: np.ndarray, n_workers: int = 1) -> np.ndarray:
    """Sum an array of shape (n_leaves,) or (n_leaves, k) over the leaves below each node, as float64."""
    table = as_input(at_leaves, np.float64).reshape(forest.leaf_start[-1], -1)
    sums = np.empty((len(forest.child), table.shape[1]))
    job = _Job(forest.routes, as_input(forest.leaf_start), table, sums, table.shape[1])
    _sum_up(job, forest.n_trees, n_workers)
    return sums.reshape(-1, *at_leaves.shape[1:])


class _DepthJob(NamedTuple):
    routes: Routes
    depth: Pointer


@Kernel
def _count_depths(job: _DepthJob, tree: int, worker: int) -> None:
    for node in range(job.routes.node_start[tree], job.routes.node_start[tree + 1]):
        if not is_leaf_at(job.routes, node):
            left = left_child_at(job.routes, node)
            job.depth[left] = job.depth[left + 1] = job.depth[node] + 1


def node_depths(forest: Forest, n_workers: int = 1) -> np.ndarray:
    """Return the number of splits above each node."""
    depth = np.zeros(len(forest.child), np.int32)
    _count_depths(_DepthJob(forest.routes, depth), forest.n_trees, n_workers)
    return depth
