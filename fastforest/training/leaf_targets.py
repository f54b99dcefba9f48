"""List the training targets that each leaf holds."""

from collections.abc import Iterator

import numpy as np

from fastforest.data.aliases import Ranks
from fastforest.data.ranks.ranking import training_blocks
from fastforest.engine.growth import Sampler
from fastforest.engine.trees.forest import Forest
from fastforest.engine.trees.quantiles import fill_runs, new_runs
from fastforest.engine.walking import walk
from fastforest.model.quantiles import NODES_PER_BLOCK
from fastforest.training.labelled import Labelled


def training_leaves(
    forest: Forest, ranks: Ranks, sampler: Sampler, seeds: np.ndarray, n_workers: int
) -> Iterator[tuple[int, np.ndarray, np.ndarray]]:
    """Yield a first tree, and the rows' leaves and weights in it and the next few, a row per tree."""
    step = max(n_workers, NODES_PER_BLOCK // sampler.n_rows)
    for first in range(0, forest.n_trees, step):
        in_bag = sampler.weights(seeds[first : first + step], n_workers)
        some, nodes = forest.select(first, first + len(in_bag)), np.empty(in_bag.shape, np.int32)
        for part, block in training_blocks(ranks):
            nodes[:, part] = walk.find_leaves(some, block, n_workers).T
        yield first, nodes, in_bag


def list_leaf_targets(
    forest: Forest, ranks: Ranks, labelled: Labelled, sampler: Sampler, seeds: np.ndarray, n_workers: int
) -> list[tuple[np.ndarray, ...]]:
    """Return each output's `Runs`, as plain tuples."""
    y, weights = labelled.target.values, labelled.weights
    rows = np.arange(len(y)) if weights is None else np.flatnonzero(weights)
    orders = [rows[np.argsort(column[rows], kind="stable")] for column in y.T]
    outputs = [new_runs(forest, column[order]) for column, order in zip(y.T, orders, strict=True)]
    for first, nodes, in_bag in training_leaves(forest, ranks, sampler, seeds, n_workers):
        for runs, order in zip(outputs, orders, strict=True):
            fill_runs(runs, forest, first, nodes, in_bag, order, n_workers)
    return [tuple(runs) for runs in outputs]
