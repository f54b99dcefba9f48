"""Out-of-bag estimates: each training row is predicted by the trees that did not see it."""

import warnings
from collections.abc import Callable, Collection, Iterator
from dataclasses import replace
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np

from fastforest.data.ranks.ranking import training_blocks
from fastforest.engine.growth import Sampler, SparseRanks
from fastforest.engine.trees.forest import Forest
from fastforest.engine.walking import walk
from fastforest.engine.walking.stages import add_cut_predictions

_BAG_CELLS = 2**23


def bags(sampler: Sampler, seeds: np.ndarray, n_workers: int) -> Iterator[tuple[int, np.ndarray]]:
    """Yield the number of a first tree, and which rows it and the next few trees drew."""
    n_trees = max(n_workers, _BAG_CELLS // sampler.n_rows)
    for first in range(0, len(seeds), n_trees):
        yield first, sampler.counts(seeds[first : first + n_trees], n_workers) > 0


def mean_out_of_bag(
    forest: Forest, ranks: Any, sampler: Sampler, seeds: np.ndarray, n_workers: int
) -> np.ndarray:
    """Return each training row's mean leaf values over the trees that left it out; NaN if none did."""
    return next(staged_means(forest, ranks, sampler, seeds, n_workers, [len(seeds)]))


def staged_means(
    forest: Forest,
    ranks: Any,
    sampler: Sampler,
    seeds: np.ndarray,
    n_workers: int,
    sizes: Collection[int],
    depths: np.ndarray | None = None,
) -> Iterator[np.ndarray]:
    """Yield `mean_out_of_bag` of the first trees, for each of the `sizes` in ascending order.

    Given ascending `depths`, each result has the columns of the trees cut at the first, then those of the
    trees cut at the second, and so on.
    """
    width = forest.n_values * (1 if depths is None else len(depths))
    totals, n_trees = np.zeros((sampler.n_rows, width)), np.zeros(sampler.n_rows, np.int32)
    for first, drawn in bags(sampler, seeds, n_workers):
        end = first + len(drawn)
        for start, stop in pairwise(sorted({first, end, *(size for size in sizes if first < size < end)})):
            trees, in_bag = forest.select(start, stop), drawn[start - first : stop - first]
            add = walk.add_predictions if depths is None else partial(add_cut_predictions, depths)
            trees, needed = _without_unused_features(trees, ranks)
            for rows, block in training_blocks(needed):
                add(trees, block, totals[rows], n_workers, np.ascontiguousarray(in_bag[:, rows]))
            n_trees += len(in_bag) - in_bag.sum(axis=0, dtype=np.int32)
            if stop in sizes:
                with np.errstate(invalid="ignore"):
                    means = np.divide(totals, n_trees[:, None], out=totals if stop == len(seeds) else None)
                yield means


def _without_unused_features(trees: Forest, ranks: Any) -> tuple[Forest, Any]:
    """Narrow sparse ranks to the features that some trees split on, as each stage makes them dense anew."""
    if not isinstance(ranks, SparseRanks):
        return trees, ranks
    used = np.flatnonzero(np.bincount(trees.feature_code >> 1))
    codes = (2 * used.searchsorted(trees.feature_code >> 1)).astype(trees.feature_code.dtype)
    return (
        replace(trees, feature_code=codes | trees.feature_code & 1, level_start=trees.level_start[used]),
        ranks._replace(entries=ranks.entries[:, used], zero_rank=ranks.zero_rank[used]),
    )


def score_estimated_rows(
    scorer: Callable[[Any, Any], float],
    y: Any,
    predictions: Any,
    means: np.ndarray,
    weights: np.ndarray | None,
) -> float:
    """Score the rows that have both weight and an estimate."""
    has_weight = np.ones(len(means), bool) if weights is None else weights > 0
    counted = has_weight & ~np.isnan(means[:, 0])
    if n_lacking := np.count_nonzero(has_weight) - np.count_nonzero(counted):
        warnings.warn(
            f"Some inputs do not have OOB scores: every tree drew {n_lacking:,} of the rows. Their estimates "
            "are NaN and the score leaves them out. More trees make this rarer.",
            UserWarning,
            stacklevel=5,
        )
    return float(scorer(y[counted], predictions[counted])) if counted.any() else np.nan
