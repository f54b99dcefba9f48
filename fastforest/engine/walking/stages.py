"""Predict as trees would that were cut at several depths, in one walk."""

from typing import NamedTuple

import numpy as np

from fastforest.engine.dtypes import RANK
from fastforest.engine.runtime.pointers import Pointer, as_input
from fastforest.engine.runtime.threads import Kernel
from fastforest.engine.trees.forest import Forest
from fastforest.engine.trees.nodes import Routes, goes_right, is_leaf_at, left_child_at
from fastforest.engine.trees.subtrees import sum_leaves

_ROWS_PER_TASK = 256
_MEANS_PER_LAUNCH = 2**23  # every node has a mean for every class, so many classes go a few trees at a time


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
                while depth < job.depths[cut] and not is_leaf_at(routes, node):
                    node = left_child_at(routes, node) + goes_right(routes, tree, node, job.ranks[row])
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
    ranks, cuts = as_input(ranks, RANK), (as_input(depths, np.int64), len(depths))
    step = max(1, _MEANS_PER_LAUNCH // (int(np.diff(forest.node_start).max()) * forest.n_values))
    for first in range(0, forest.n_trees, step):
        some = forest.select(first, min(first + step, forest.n_trees))
        trees = some.routes, some.n_trees, node_means(some, n_workers), some.n_values
        job = _Job(*trees, *cuts, ranks, len(ranks), as_input(in_bag[first : first + step]), totals)
        _walk_cut_trees(job, -(-len(ranks) // _ROWS_PER_TASK), n_workers)
