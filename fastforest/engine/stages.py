"""Predict as trees would that were cut at several depths, in one walk."""

from typing import NamedTuple

import numpy as np

from fastforest.engine.dtypes import RANK
from fastforest.engine.forest import Forest, Routes, goes_right
from fastforest.engine.runtime.pointers import Pointer, as_input
from fastforest.engine.runtime.threads import Kernel
from fastforest.engine.subtrees import sum_leaves

_ROWS_PER_TASK = 256


class _Job(NamedTuple):
    routes: Routes
    n_trees: int
    values: Pointer
    n_values: int
    depths: Pointer
    n_depths: int
    ranks: Pointer
    n_rows: int
    in_bag: Pointer
    totals: Pointer


@Kernel
def _walk_cut_trees(job: _Job, task: int, worker: int) -> None:
    routes, first = job.routes, task * _ROWS_PER_TASK
    for tree in range(job.n_trees):
        for row in range(first, min(first + _ROWS_PER_TASK, job.n_rows)):
            node, depth = routes.node_start[tree], 0
            for cut in range(0 if job.in_bag[tree][row] else job.n_depths):
                while depth < job.depths[cut] and routes.child[node] > 0:
                    node += routes.child[node] + goes_right(routes, tree, node, job.ranks[row])
                    depth += 1
                for column in range(job.n_values):
                    job.totals[row][cut * job.n_values + column] += job.values[node][column]


def node_means(forest: Forest, n_workers: int) -> np.ndarray:
    """Return what each node would predict as a leaf: shape (n_nodes, n_values)."""
    leaves = np.concatenate([forest.leaf_values(tree) for tree in range(forest.n_trees)])
    means = sum_leaves(forest, leaves * forest.leaf_weight[:, None], n_workers)
    means /= sum_leaves(forest, forest.leaf_weight, n_workers)[:, None]
    return means


def add_cut_predictions(
    depths: np.ndarray,
    forest: Forest,
    ranks: np.ndarray,
    totals: np.ndarray,
    n_workers: int,
    in_bag: np.ndarray,
) -> None:
    """Add out-of-bag predictions at ascending `depths` to `totals`: shape (n_rows, n_depths * n_values)."""
    trees = forest.routes, forest.n_trees, node_means(forest, n_workers), forest.n_values
    rows = as_input(ranks, RANK), len(ranks), as_input(in_bag), totals
    job = _Job(*trees, as_input(depths, np.int64), len(depths), *rows)
    _walk_cut_trees(job, -(-len(ranks) // _ROWS_PER_TASK), n_workers)
