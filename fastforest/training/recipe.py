"""Grow trees on all ranks, or on only the rows that a group of them draws.

A tree depends on its seed and on its in-bag rows in their order, so both ways give the same tree.
"""

from dataclasses import dataclass

import numpy as np

from fastforest.data.aliases import Ranks
from fastforest.data.ranks.ranking import take_rows
from fastforest.engine.criteria import CRITERIA, Target
from fastforest.engine.dtypes import ROW, WEIGHT
from fastforest.engine.growth import ForestBuilder, Grown, Sampler, Settings
from fastforest.engine.growth.workspace import largest_tree
from fastforest.engine.ranks.inputs import Features
from fastforest.engine.trees.forest import join_forests
from fastforest.training.progress import Report

_CELLS_PER_WORKER = 2**14  # trees times rows times candidates; fewer do not repay waking a thread
_WORKERS_PER_TREE = 16  # more would mostly wait for the top splits, and each has room for all rows
_MOST_BYTES_PER_LEAF = 44  # two nodes of 10 bytes, 12 for its rows, weight and impurity, 12 for its entries


@dataclass(frozen=True, eq=False)
class Recipe:
    """Everything that decides a tree, but for its seed and the ranks."""

    features: Features
    target: Target
    settings: Settings
    sampler: Sampler

    def grow(self, ranks: Ranks, seeds: np.ndarray, n_workers: int = 1, report: Report = int) -> Grown:
        """Grow a tree for each seed on the ranks of all rows."""
        n_cells = len(seeds) * self.sampler.max_rows * self.settings.max_features
        n_workers = min(n_workers, _WORKERS_PER_TREE * len(seeds), 1 + n_cells // _CELLS_PER_WORKER)
        target, sampler = self.target, self.sampler
        if CRITERIA[self.settings.criterion].needs_sorted_rows:
            order = np.argsort(target.values[:, 0], kind="stable")
            ranks, target, sampler = take_rows(ranks, order), target.take(order), _Reordered(sampler, order)
        builder = ForestBuilder(ranks, self.features, target, self.settings, sampler, n_workers)
        return builder.grow(seeds, report)

    def drawn_rows(self, seeds: np.ndarray) -> np.ndarray:
        """Return the rows that any of these trees draws, in order."""
        is_drawn = np.zeros(self.sampler.n_rows, bool)
        for seed in seeds:
            is_drawn[self.sampler.bag(seed)[0]] = True
        return np.flatnonzero(is_drawn).astype(ROW)

    def on_rows(self, rows: np.ndarray) -> "Recipe":
        """Return the recipe for ranks that hold only `rows`, and for the trees that draw no others."""
        return Recipe(
            self.features, self.target.take(rows), self.settings, _SamplerOfRows(self.sampler, rows)
        )

    @property
    def most_tree_bytes(self) -> int:
        """A bound on the size of one tree."""
        n_leaves, n_values = largest_tree(self.settings, self.target, self.sampler.max_rows)
        return _MOST_BYTES_PER_LEAF * n_leaves + 12 * n_values + 2 * int(self.features.n_levels.sum())


class _SamplerOfRows(Sampler):
    """Stands in for a sampler, with a column for each of only some rows."""

    def __init__(self, sampler: Sampler, rows: np.ndarray) -> None:
        self._sampler, self._rows = sampler, rows
        self.n_rows, self.max_rows = len(rows), sampler.max_rows
        self.has_whole_weights, self.weight_unit = sampler.has_whole_weights, sampler.weight_unit

    def weights(self, tree_seeds: np.ndarray, n_workers: int = 1) -> np.ndarray:
        weights = np.zeros((len(tree_seeds), self.n_rows), WEIGHT)
        for of_tree, seed in zip(weights, tree_seeds, strict=True):
            rows, in_bag = self._sampler.bag(seed)
            of_tree[self._rows.searchsorted(rows)] = in_bag
        return weights


class _Reordered(_SamplerOfRows):
    """Stands in for a sampler, with all its rows in another order."""

    def weights(self, tree_seeds: np.ndarray, n_workers: int = 1) -> np.ndarray:
        return self._sampler.weights(tree_seeds, n_workers).take(self._rows, axis=1)


def join_grown(parts: list[Grown]) -> Grown:
    """Join groups of trees, emptying the list to free memory on the way."""
    forests, gains = [part.forest for part in parts], np.concatenate([part.gains for part in parts])
    parts.clear()
    return Grown(join_forests(forests), gains)
