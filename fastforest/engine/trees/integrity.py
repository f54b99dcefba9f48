"""Tell whether a node table from outside holds proper trees, before any other kernel walks it."""

from typing import NamedTuple

import numpy as np

from fastforest.engine.dtypes import MISSING
from fastforest.engine.runtime.pointers import Pointer, as_input, pick
from fastforest.engine.runtime.threads import Kernel
from fastforest.engine.trees.forest import Forest
from fastforest.engine.trees.nodes import feature_at, is_leaf_at, leaf_at, left_child_at

_NODES_PER_WORKER = 2**16


class _Job(NamedTuple):
    node_start: Pointer
    child: Pointer
    feature_code: Pointer
    threshold: Pointer
    n_features: int
    is_claimed: Pointer
    is_proper: Pointer


@Kernel
def _check_tree(job: _Job, tree: int, worker: int) -> None:
    """Let each split claim its children, and each leaf a place by its number, after the nodes."""
    first = job.node_start[tree]
    n_nodes = job.node_start[tree + 1] - first
    is_claimed = job.is_claimed + 2 * first
    for node in range(n_nodes):
        at = first + node
        is_leaf, leaf, left = is_leaf_at(job, at), leaf_at(job, at), left_child_at(job, at) - first
        leaf_fits = (leaf <= n_nodes >> 1) & (job.feature_code[at] == 0) & (job.threshold[at] == MISSING)
        split_fits = (left > node) & (left + 1 < n_nodes) & (feature_at(job, at) < job.n_features)
        if not ((is_leaf & leaf_fits) | ((not is_leaf) & split_fits)):
            return
        place = pick(is_leaf, n_nodes + leaf, left)
        last = pick(is_leaf, place, place + 1)
        if is_claimed[place] | is_claimed[last]:
            return
        is_claimed[place] = is_claimed[last] = 1
    job.is_proper[tree] = 1


def are_proper_trees(forest: Forest, n_workers: int) -> bool:
    """Tell whether every node but a root has one parent before it, and every leaf a number of its own.

    The arrays must already agree in length, with ``2 * n_leaves - 1`` nodes in each tree. Then there is
    no room for a node or a leaf number to go unclaimed, so it is enough that none is claimed twice.
    """
    arrays = map(as_input, (forest.node_start, forest.child, forest.feature_code, forest.threshold))
    flags = np.zeros(2 * len(forest.child), np.uint8), np.zeros(forest.n_trees, np.uint8)
    job = _Job._make([*arrays, forest.n_features, *flags])
    _check_tree(job, forest.n_trees, max(1, min(n_workers, len(forest.child) // _NODES_PER_WORKER)))
    return bool(job.is_proper.all())
