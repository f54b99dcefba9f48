"""Grow isolation trees, whose cuts lie anywhere among the raw values.

Only the rows that trees draw are ranked. The cuts are then turned into raw values, and those become
the model's bin edges: a rank tells exactly on which side of every cut a value lies.
"""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from fastforest.data.dataset import Dataset
from fastforest.data.ranks.bins import Bins, learn_bins
from fastforest.data.ranks.ranking import rank_training
from fastforest.engine.criteria import Target
from fastforest.engine.dtypes import WEIGHT
from fastforest.engine.growth import ForestBuilder, Sampler, Settings
from fastforest.engine.growth.settings import WITHOUT_LABELS
from fastforest.engine.ranks.binning import MAX_BINS
from fastforest.engine.trees import isolation
from fastforest.engine.trees.forest import Forest, join_forests, starts_of


class RawTrees(NamedTuple):
    """Trees, and the raw value of each of their cuts in a numeric feature, in the order of nodes."""

    forest: Forest
    cuts: np.ndarray


class _GivenBags(Sampler):
    """Gives each tree the rows that were drawn for its seed."""

    def __init__(self, n_rows: int, tree_seeds: np.ndarray, bags: np.ndarray) -> None:
        super().__init__(n_rows, max_samples=bags.shape[1])
        self._bag_of_seed = dict(zip(tree_seeds.tolist(), bags, strict=True))

    def counts(self, tree_seeds: np.ndarray, n_workers: int = 1) -> np.ndarray:
        counts = np.zeros((len(tree_seeds), self.n_rows), WEIGHT)
        for in_tree, seed in zip(counts, tree_seeds.tolist(), strict=True):
            in_tree[self._bag_of_seed[seed]] = 1
        return counts


def draw_bags(dataset: Dataset, tree_seeds: np.ndarray, size: int, replaces: bool) -> np.ndarray:
    """Return each tree's rows, in time that follows their number rather than the data's."""
    rows, chances = dataset.n_rows, dataset.sample_weight
    generators = map(np.random.default_rng, tree_seeds.view(np.uint64))
    if chances is None:
        return np.array([generator.choice(rows, size, replaces) for generator in generators])
    kept = np.flatnonzero(chances)
    chances = np.maximum(chances[kept] / chances.max(), 2.0**-52)
    chances = None if chances.min() == 1 else chances / chances.sum()
    return kept[np.array([generator.choice(len(kept), size, replaces, chances) for generator in generators])]


def grow_isolation_trees(
    dataset: Dataset, tree_seeds: np.ndarray, bags: np.ndarray, n_features: int, n_workers: int
) -> RawTrees:
    """Grow a tree on each bag of rows, each with `n_features` features of its own."""
    is_drawn = np.zeros(dataset.n_rows, bool)
    is_drawn[bags] = True
    bags = (np.cumsum(is_drawn, dtype=np.int32) - 1)[bags]
    _, features, ranks = rank_training(_drawn_rows(dataset, is_drawn), None, n_workers)
    max_depth = max(1, (bags.shape[1] - 1).bit_length())
    settings = Settings(
        "squared_error",
        1,
        max_depth,
        max_features_per_tree=n_features,
        random_cuts=True,
        sorted_shares=WITHOUT_LABELS,
    )
    # With one candidate and one cut, the target only keeps nodes impure and places missing values.
    noise = np.random.default_rng(tree_seeds.view(np.uint64)[:1]).random((ranks.shape[0], 1))
    sampler = _GivenBags(ranks.shape[0], tree_seeds, bags)
    forest = (
        ForestBuilder(ranks, features, Target(noise), settings, sampler, n_workers).grow(tree_seeds).forest
    )
    forest = isolation.without_cuts_past_the_top(forest, features)
    forest = isolation.with_path_lengths(forest, ranks, features.n_levels, bags)
    return RawTrees(forest, isolation.draw_raw_cuts(forest, features, tree_seeds))


def _drawn_rows(dataset: Dataset, is_drawn: np.ndarray) -> Dataset:
    """Return the drawn rows, followed by rows that no tree draws and that give every level a rank."""
    n_levels = dataset.schema.n_levels
    codes = np.arange(n_levels.max(), dtype=np.float32)[:, None]

    def select() -> Iterator[Any]:
        start = 0
        for block in dataset.blocks():
            if len(rows := np.flatnonzero(is_drawn[start : start + block.shape[0]])):
                yield block[rows] if len(rows) < block.shape[0] else block
            start += block.shape[0]
        if len(codes):
            yield np.where(codes < n_levels, codes, np.float32("nan"))

    n_rows = int(np.count_nonzero(is_drawn)) + len(codes)
    return replace(dataset, n_rows=n_rows, sample_weight=None, blocks=list(select()).__iter__)


def raw_trees_of(bins: Bins, forest: Forest) -> RawTrees:
    """Undo `rank_cuts`."""
    nodes = isolation.number_cuts(forest)
    first_edges = bins.edge_start[forest.feature_code[nodes] >> 1]
    return RawTrees(forest, bins.edges[first_edges + isolation.cut_ranks(forest)[nodes]])


def rank_cuts(parts: list[RawTrees], n_levels: np.ndarray) -> tuple[Bins, Forest]:
    """Join trees, and return them with the bins that their cuts make."""
    forest, cuts = (
        join_forests([part.forest for part in parts]),
        np.concatenate([part.cuts for part in parts]),
    )
    nodes, threshold = isolation.number_cuts(forest), forest.threshold.copy()
    features = forest.feature_code[nodes] >> 1
    n_cuts = np.bincount(features, minlength=len(n_levels))
    by_feature, starts = np.argsort(features, kind="stable"), starts_of(n_cuts)
    edges = {feature: np.arange(n_levels[feature] - 1) + 0.5 for feature in np.flatnonzero(n_levels)}
    for feature in np.flatnonzero(n_cuts):
        own = by_feature[starts[feature] : starts[feature + 1]]
        edges[feature], ranks = _edges_at(cuts[own])
        threshold[nodes[own]] = ranks + (forest.feature_code[nodes[own]] & 1)
    n_bins = np.ones(len(n_levels), np.int64)
    n_bins[list(edges)] += np.array([len(inner) for inner in edges.values()], np.int64)
    edge_start = starts_of(n_bins)
    all_edges = np.full(edge_start[-1], np.inf)
    for feature, inner in edges.items():
        all_edges[edge_start[feature] : edge_start[feature + 1] - 1] = inner
    return Bins(edge_start, all_edges), replace(forest, threshold=threshold)


def _edges_at(cuts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return edges and the one of each cut. Past the limit of ranks, cuts that lie close share one."""
    edges, ranks = np.unique(cuts, return_inverse=True)
    if len(edges) < MAX_BINS:
        return edges, ranks
    bins, features = learn_bins([cuts[:, None]], np.zeros(1, np.int64), 1)
    edges = features.centres[: MAX_BINS - 1]
    return edges, np.minimum(np.searchsorted(bins.edges, cuts), len(edges) - 1)
