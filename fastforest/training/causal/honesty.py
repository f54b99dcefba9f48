"""Honest trees: some rows choose a tree's splits, and others fill its leaves.

The trees of a *bag* share a half of the rows, or of the groups, and each divides that half anew. A tree's
seed is its bag's, with the tree's place in the bag in the low bits.
"""

from dataclasses import replace

import numpy as np

from fastforest.data.aliases import Ranks
from fastforest.engine.growth import Sampler
from fastforest.engine.trees.forest import Forest
from fastforest.engine.trees.leaf_sums import sum_by_leaf
from fastforest.training.leaf_targets import training_leaves
from fastforest.training.rows import Sampling
from fastforest.training.settings import tree_seeds

_PLACE = 2**16 - 1


def seeds_in_bags(seed: int, n_trees: int, bag_size: int) -> np.ndarray:
    """Return a seed for each tree."""
    bags, places = np.divmod(np.arange(n_trees), bag_size)
    return bag_seeds(tree_seeds(seed, n_trees)[bags]) + places + 1


def bag_seeds(seeds: np.ndarray) -> np.ndarray:
    """Return the seeds with which a plain sampler draws the half that each tree's bag has."""
    return seeds & ~_PLACE


class HonestSampler(Sampler):
    """Draws the part of its bag on which a tree `splits`, or else the rest."""

    def __init__(self, sampling: Sampling, splits: bool) -> None:
        super().__init__(**sampling)
        self._splits = splits

    def draw_units(self, tree_seeds: np.ndarray, n_workers: int = 1) -> np.ndarray:
        """Return 1 for each unit that a tree draws."""
        bags, places = np.unique(bag_seeds(tree_seeds), return_inverse=True)
        in_bag = super().draw_units(bags, n_workers)[places]
        splitting = super().draw_units(tree_seeds, n_workers)
        splitting *= in_bag
        # Two halves of very few units may share none, and a tree cannot grow on nothing.
        is_empty = ~splitting.any(axis=1)
        splitting[is_empty] = in_bag[is_empty]
        return splitting if self._splits else in_bag - splitting


def with_honest_leaves(
    forest: Forest, ranks: Ranks, numbers: np.ndarray, sampling: Sampling, seeds: np.ndarray, n_workers: int
) -> Forest:
    """Return the trees with, in each leaf, the means of `numbers` over the rows that did not shape it.

    The first column of `numbers` must be ones. A leaf that no such row reaches holds zeros.
    """
    walks = training_leaves(forest, ranks, HonestSampler(sampling, splits=False), seeds, n_workers)
    sums = np.concatenate(
        [
            sum_by_leaf(forest.select(first, first + len(nodes)), nodes, weights, numbers, n_workers)
            for first, nodes, weights in walks
        ]
    )
    sums /= np.where(sums[:, :1] > 0, sums[:, :1], 1)
    return replace(
        forest, value=sums.ravel(), n_values=sums.shape[1], leaf_impurity=np.zeros(len(sums), np.uint8)
    )
