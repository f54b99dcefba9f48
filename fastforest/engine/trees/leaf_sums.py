"""Sum numbers of some rows by the leaves that those rows reach."""

from typing import NamedTuple

import numpy as np

from fastforest.engine.runtime.pointers import Pointer, as_input
from fastforest.engine.runtime.threads import Kernel
from fastforest.engine.trees.forest import Forest
from fastforest.engine.trees.nodes import Routes, leaf_at


class _Job(NamedTuple):
    routes: Routes
    leaf_start: Pointer
    nodes: Pointer
    weights: Pointer
    numbers: Pointer
    n_rows: int
    width: int
    sums: Pointer


@Kernel
def _sum_by_leaf(job: _Job, tree: int, worker: int) -> None:
    for row in range(job.n_rows):
        weight = job.weights[tree][row]
        if weight > 0:
            leaf = leaf_at(job.routes, job.routes.node_start[tree] + job.nodes[tree][row])
            for column in range(job.width):
                job.sums[job.leaf_start[tree] + leaf][column] += weight * job.numbers[row][column]


def sum_by_leaf(
    forest: Forest, nodes: np.ndarray, weights: np.ndarray, numbers: np.ndarray, n_workers: int
) -> np.ndarray:
    """Return each leaf's weighted sums of `numbers`, which have a row for each training row.

    `nodes` and `weights` have each training row's leaf and weight, a row per tree.
    """
    sums, (n_rows, width) = np.zeros((forest.leaf_start[-1], numbers.shape[1])), numbers.shape
    job = _Job(
        forest.routes, as_input(forest.leaf_start), nodes, weights, as_input(numbers), n_rows, width, sums
    )
    _sum_by_leaf(job, forest.n_trees, n_workers)
    return sums
