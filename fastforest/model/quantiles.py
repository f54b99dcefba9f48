"""Quantiles of the targets that a row's leaves hold."""

from collections.abc import Iterable, Iterator

import numpy as np
from numpy.typing import ArrayLike

from fastforest.engine.trees.nodes import leaf_at
from fastforest.engine.trees.quantiles import Runs, find_quantiles
from fastforest.model.model import Model, join_rows
from fastforest.model.tasks.task import one_or_many

NODES_PER_BLOCK = 2**21


def leaf_blocks(model: Model, blocks: Iterable[np.ndarray]) -> Iterator[np.ndarray]:
    """Yield the leaves of blocks of ranks, for a bounded number of rows at a time."""
    step = max(1, NODES_PER_BLOCK // model.forest.n_trees)
    for ranks in blocks:
        for first in range(0, len(ranks), step):
            yield model.leaves([ranks[first : first + step]])


def numbered_leaves(model: Model, blocks: Iterable[np.ndarray]) -> Iterator[np.ndarray]:
    """Yield `leaf_blocks` with each leaf's number within the forest, in place of its node."""
    forest = model.forest
    for nodes in leaf_blocks(model, blocks):
        yield forest.leaf_start[:-1] + leaf_at(forest, forest.node_start[:-1] + nodes)


def predict_quantiles(model: Model, leaves: Iterable[np.ndarray], quantiles: ArrayLike) -> np.ndarray:
    """Return quantiles for blocks of leaves, in which -1 marks a tree that is not to count."""
    asked = np.asarray(quantiles)
    if (
        asked.dtype.kind not in "fiu"
        or asked.ndim > 1
        or not asked.size
        or not np.all((asked >= 0) & (asked <= 1))
    ):
        raise ValueError(f"quantiles must be a number from 0 to 1, or a list of them, not {quantiles!r}.")
    ascending, positions = np.unique(asked.astype(np.float64), return_inverse=True)
    blocks = []
    for nodes in leaves:
        found = [
            find_quantiles(Runs(*arrays), model.forest, nodes, ascending, model.n_workers)
            for arrays in model.leaf_targets
        ]
        blocks.append(np.stack(found, axis=1)[..., positions.reshape(asked.shape)])
    return one_or_many(join_rows(blocks))
