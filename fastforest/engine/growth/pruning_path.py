"""The order in which minimal cost-complexity pruning undoes a tree's splits.

A *branch* is a set of splits that go together, at a price per leaf equal to their mean gain. No split
outlasts its parent, so from the leaves up, each split absorbs the branches below it that would.
"""

import heapq

import numpy as np

from fastforest.engine.growth.drafts import N_NODES, Draft


def pruned_branches(drafts: Draft) -> tuple[np.ndarray, np.ndarray]:
    """Return the price and the gain of each branch of the first draft, cheapest first."""
    n_nodes = drafts.sizes[0, N_NODES]
    children, gains = drafts.child[0, :n_nodes].tolist(), drafts.gain[0, :n_nodes].tolist()
    below: dict[int, list[tuple[float, float, int]]] = {}  # heaps of minus the price, the gain and the size
    for node in reversed(range(n_nodes)):
        if children[node] < 0:
            continue
        left = node + children[node]
        smaller, branches = sorted((below.pop(left, []), below.pop(left + 1, [])), key=len)
        for branch in smaller:
            heapq.heappush(branches, branch)
        gain, n_splits = gains[node], 1
        while branches and -branches[0][0] >= gain / n_splits:
            _, absorbed_gain, n_absorbed = heapq.heappop(branches)
            gain, n_splits = gain + absorbed_gain, n_splits + n_absorbed
        heapq.heappush(branches, (-gain / n_splits, gain, n_splits))
        below[node] = branches
    table = np.array(sorted(below.get(0, []), reverse=True)).reshape(-1, 3)
    return -table[:, 0], table[:, 1]
