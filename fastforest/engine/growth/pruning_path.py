"""The order in which minimal cost-complexity pruning undoes a tree's splits.

A *branch* is a set of splits that go together, at a price per leaf equal to their mean gain. No split
outlasts its parent, so from the leaves up, each split absorbs the branches below it that would.
"""

import heapq

import numpy as np

from fastforest.engine.growth.tree_buffers import N_NODES, TreeBuffer
from fastforest.engine.trees.nodes import is_leaf_at, left_child_at


def pruned_branches(buffers: TreeBuffer) -> tuple[np.ndarray, np.ndarray]:
    """Return the price and the gain of each branch of the first buffer, cheapest first."""
    tree = TreeBuffer._make(field[0] for field in buffers)
    splits = np.flatnonzero(~is_leaf_at(tree, slice(tree.sizes[N_NODES])))[::-1]
    lefts, gains = left_child_at(tree, splits).tolist(), tree.gain[splits].tolist()
    below: dict[int, list[tuple[float, float, int]]] = {}  # heaps of minus the price, the gain and the size
    for node, left, gain in zip(splits.tolist(), lefts, gains, strict=True):
        smaller, branches = sorted((below.pop(left, []), below.pop(left + 1, [])), key=len)
        for branch in smaller:
            heapq.heappush(branches, branch)
        n_splits = 1
        while branches and -branches[0][0] >= gain / n_splits:
            _, absorbed_gain, n_absorbed = heapq.heappop(branches)
            gain, n_splits = gain + absorbed_gain, n_splits + n_absorbed
        heapq.heappush(branches, (-gain / n_splits, gain, n_splits))
        below[node] = branches
    table = np.array(sorted(below.get(0, []), reverse=True)).reshape(-1, 3)
    return -table[:, 0], table[:, 1]
