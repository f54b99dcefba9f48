"""Grow isolation trees, whose cuts lie anywhere among the raw values.

Only the rows that trees draw are ranked. The cuts are then turned into raw values, and those become
the model's bin edges: a rank tells exactly on which side of every cut a value lies.
"""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from fastforest.data.aliases import Block
from fastforest.data.dataset import Dataset
from fastforest.data.ranks.bins import Bins, learn_bins
from fastforest.data.ranks.ranking import rank_blocks, rank_training
from fastforest.data.ranks.recoding import on_schema, with_edges
from fastforest.data.ranks.uniting import unite_schemas
from fastforest.engine.criteria import Target
from fastforest.engine.dtypes import WEIGHT
from fastforest.engine.growth import ForestBuilder, Sampler, Settings
from fastforest.engine.growth.settings import WITHOUT_LABELS
from fastforest.engine.ordering import starts_of
from fastforest.engine.ranks.binning import MAX_BINS
from fastforest.engine.trees import isolation
from fastforest.engine.trees.forest import Forest, join_forests
from fastforest.model.model import Model, join_rows
from fastforest.model.tasks import Isolation
from fastforest.training.progress import Report

_TREES_PER_GROUP = 250  # at 256 rows each, every value that they draw gets a rank of its own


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


def grow_forest(
    dataset: Dataset,
    seeds: np.ndarray,
    n_samples: int,
    replaces: bool,
    n_features: int,
    n_workers: int,
    report: Report,
) -> tuple[Bins, Forest]:
    """Grow a tree for each seed, on `n_samples` rows and `n_features` features of its own."""
    parts = []
    for first in range(0, len(seeds), _TREES_PER_GROUP):
        group = seeds[first : first + _TREES_PER_GROUP]
        parts.append(
            _grow_group(
                dataset, group, _draw_bags(dataset, group, n_samples, replaces), n_features, n_workers
            )
        )
        report(len(group))
    return _rank_cuts(parts, dataset.schema.n_levels)


def join_isolation_models(old: Model[Isolation], new: Model[Isolation]) -> Model[Isolation]:
    """Return the new model, with the old one's trees before its own. Their cuts may outnumber the ranks."""
    old = old.trimmed()
    schema = unite_schemas(old.encoding, new.encoding)
    parts = [_raw_trees_of(model.recoded(on_schema(model.encoding, schema))) for model in (old, new)]
    bins, forest = _rank_cuts(parts, schema.n_levels)
    return replace(new, schema=schema, bins=bins, forest=forest)


def find_offset(model: Model[Isolation], dataset: Dataset, contamination: float) -> float:
    """Return the score below which that share of the training rows lies."""
    model = model.recoded(on_schema(model.encoding, dataset.schema))
    blocks = rank_blocks(dataset.blocks(), model.bins, model.n_workers)
    scores = model.task.scores(join_rows(list(map(model.values_of_ranks, blocks))))
    return float(
        np.quantile(
            scores if dataset.sample_weight is None else scores[dataset.sample_weight > 0], contamination
        )
    )


def _draw_bags(dataset: Dataset, tree_seeds: np.ndarray, size: int, replaces: bool) -> np.ndarray:
    """Return each tree's rows, in time that follows their number rather than the data's."""
    rows, chances = dataset.n_rows, dataset.sample_weight
    generators = map(np.random.default_rng, tree_seeds.view(np.uint64))
    if chances is None:
        return np.array([generator.choice(rows, size, replaces) for generator in generators])
    kept = np.flatnonzero(chances)
    chances = np.maximum(chances[kept] / chances.max(), 2.0**-52)
    chances = None if chances.min() == 1 else chances / chances.sum()
    return kept[np.array([generator.choice(len(kept), size, replaces, chances) for generator in generators])]


def _grow_group(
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

    def select() -> Iterator[Block]:
        start = 0
        for block in dataset.blocks():
            if len(rows := np.flatnonzero(is_drawn[start : start + block.shape[0]])):
                yield block[rows] if len(rows) < block.shape[0] else block
            start += block.shape[0]
        if len(codes):
            yield np.where(codes < n_levels, codes, np.float32("nan"))

    n_rows = int(np.count_nonzero(is_drawn)) + len(codes)
    return replace(dataset, n_rows=n_rows, sample_weight=None, blocks=list(select()).__iter__)


def _raw_trees_of(model: Model) -> RawTrees:
    """Undo `_rank_cuts`."""
    forest, nodes = model.forest, isolation.number_cuts(model.forest)
    return RawTrees(
        forest, model.bins.edges[(model.bins.edge_start[forest.features] + forest.last_left_ranks)[nodes]]
    )


def _rank_cuts(parts: list[RawTrees], n_levels: np.ndarray) -> tuple[Bins, Forest]:
    """Join trees, and return them with the bins that their cuts make."""
    forest, cuts = (
        join_forests([part.forest for part in parts]),
        np.concatenate([part.cuts for part in parts]),
    )
    nodes, ranks = isolation.number_cuts(forest), np.empty(len(cuts), np.int64)
    features = forest.features[nodes]
    n_cuts = np.bincount(features, minlength=len(n_levels))
    by_feature, starts = np.argsort(features, kind="stable"), starts_of(n_cuts)
    edges = {feature: np.arange(n_levels[feature] - 1) + 0.5 for feature in np.flatnonzero(n_levels).tolist()}
    for feature in np.flatnonzero(n_cuts).tolist():
        own = by_feature[starts[feature] : starts[feature + 1]]
        edges[feature], ranks[own] = _edges_at(cuts[own])
    uncut = Bins(np.arange(len(n_levels) + 1), np.full(len(n_levels), np.inf))
    return with_edges(uncut, edges), forest.with_last_left_ranks(nodes, ranks)


def _edges_at(cuts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return edges and the one of each cut. Past the limit of ranks, cuts that lie close share one."""
    edges, ranks = np.unique(cuts, return_inverse=True)
    if len(edges) < MAX_BINS:
        return edges, ranks
    bins, features = learn_bins([cuts[:, None]], np.zeros(1, np.int64), 1)
    edges = features.centres[: MAX_BINS - 1]
    return edges, np.minimum(np.searchsorted(bins.edges, cuts), len(edges) - 1)
