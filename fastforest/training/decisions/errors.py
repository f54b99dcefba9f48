"""Make a model's `ErrorScores`, and its further scores, from the training rows' out-of-bag values."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from fastforest.data.aliases import Ranks
from fastforest.data.ranks.ranking import training_blocks
from fastforest.engine.growth import Sampler
from fastforest.engine.trees.forest import Forest
from fastforest.model.decisions import conformal
from fastforest.model.decisions.judging import calibration_curve, further_scores
from fastforest.model.model import Model
from fastforest.model.quantiles import leaf_blocks, predict_quantiles
from fastforest.model.scoring import counted_rows
from fastforest.model.stored import LEAST_ROWS, ErrorScores
from fastforest.model.tasks import Supervised, Truth
from fastforest.training.decisions.sampling import choose_rows, ranks_of
from fastforest.training.memory.out_of_core import AbsentRanks
from fastforest.training.out_of_bag import Sums, bags

_MOST_ROWS = 10_000  # coverage then has a standard error of under half a point
_ROWS_PER_SIZE = 100
_OFFSETS = np.array([0.1, 0.3, 0.6, 1.0, 2.0, 4.0])  # in units of the mean spread
_USUAL_LEVELS = np.array([0.8, 0.9, 0.95])


class Bagged(NamedTuple):
    """Trees that each estimate the target, the training ranks in their bins, and how they drew those rows."""

    forest: Forest
    ranks: Ranks | AbsentRanks
    sampler: Sampler
    seeds: np.ndarray

    def sums(
        self, rows: np.ndarray, n_workers: int, change: Callable[[Forest], Forest] = lambda trees: trees
    ) -> Sums:
        """Return the out-of-bag sums of chosen rows, after a `change` to each part of the forest."""
        ranks, sums = ranks_of(self.ranks, rows), Sums(len(rows), self.forest.n_values, n_workers)
        for first, drawn in bags(self.sampler, self.seeds, n_workers):
            trees = change(self.forest.select(first, first + len(drawn)))
            for part, block in training_blocks(ranks):
                sums.add(trees, block, part, drawn.take(rows[part], axis=1))
        return sums


def with_errors(
    model: Model[Supervised], truth: Truth, values: np.ndarray, trees: Bagged | None = None
) -> Model[Supervised]:
    """Return the model with what its out-of-bag `values` tell. Boosted `trees` are not to be given."""
    counted, known = counted_rows(truth, values)
    facts = replace(model.facts, oob_scores=further_scores(model.task, counted.encoded, known))
    is_counted = ~np.isnan(values[:, 0]) & (True if truth.weights is None else truth.weights > 0)
    most = _MOST_ROWS // 2 if model.leaf_targets else _MOST_ROWS  # quantiles take several times as long
    rows = choose_rows(values if trees is None else trees.ranks, is_counted, most)
    if len(rows) < LEAST_ROWS:
        return replace(model, facts=facts, error_scores=None)
    return replace(
        model, facts=facts, error_scores=_scores(model, truth.take(rows), values[rows], trees, rows)
    )


def _scores(
    model: Model[Supervised], truth: Truth, values: np.ndarray, trees: Bagged | None, rows: np.ndarray
) -> ErrorScores | None:
    if (misses := model.task.misses(truth, values)) is None:
        return None
    if model.task.classes:
        return conformal.summarise(misses[:, None])
    if trees is None:
        return _scores_by_answer(misses, model.task.answers(values))
    if model.leaf_targets:
        return conformal.summarise(_outside_bands(model, truth.encoded, trees, rows))
    return _scores_by_spread(misses, values, trees, rows, model.n_workers)


def _scores_by_answer(misses: np.ndarray, answers: np.ndarray) -> ErrorScores:
    """Scale errors by their mean among rows with like answers, for want of a spread of trees."""
    if misses.shape[1] > 1 or len(misses) < 2 * _ROWS_PER_SIZE or not misses.any():
        return conformal.summarise(misses[:, None])
    sizes = np.array(calibration_curve(misses[:, 0], answers[:, 0], _ROWS_PER_SIZE))
    sizes[1] += _OFFSETS[0] * misses.mean()
    return conformal.summarise((misses / np.interp(answers, *sizes))[:, None], sizes=sizes)


def _scores_by_spread(
    misses: np.ndarray, values: np.ndarray, trees: Bagged, rows: np.ndarray, n_workers: int
) -> ErrorScores:
    """Scale errors by the standard deviation of the trees that did not draw each row."""
    centre, n_all = conformal.centre_of(trees.forest), trees.forest.n_trees
    sums = trees.sums(rows, n_workers, partial(conformal.squared, centre=centre))
    n_own = sums.n_trees[:, None]
    # Only a third of the trees judge a row. They spread less than all would, and their mean errs more.
    variances = conformal.spread(values, sums.means(), centre) ** 2 * n_own / np.maximum(n_own - 1, 1)
    spreads = np.sqrt(variances * (1 - 1 / n_all))
    misses = np.sqrt(np.maximum(misses**2 - variances * (1 / n_own - 1 / n_all), 0))
    offsets = np.array(list(map(_best_offset, misses.T, spreads.T)))
    return conformal.summarise((misses / (spreads + offsets))[:, None], offsets)


def _best_offset(misses: np.ndarray, spreads: np.ndarray) -> float:
    """Return what to add to the spreads: the more, the less the widths vary.

    It has the best interval score (Gneiting and Raftery, 2007) of those that make intervals no wider, on
    average, than a single width would be at any usual level. Failing that, it is the largest.
    """
    offsets, places = _OFFSETS * (spreads.mean() or 1.0), (_USUAL_LEVELS * len(misses)).astype(np.intp)
    scales = spreads + offsets[:, None]
    limits = np.sort(misses / scales)[:, places]
    widths = limits * scales.mean(axis=1, keepdims=True)
    excess = np.maximum(misses - scales * limits[:, 1:2], 0).mean(axis=1)
    losses = widths[:, 1] + excess / (1 - _USUAL_LEVELS[1])
    losses[:-1][(widths[:-1] > np.sort(misses)[places]).any(axis=1)] = np.inf
    return float(offsets[losses.argmin()])


def _outside_bands(model: Model, y: np.ndarray, trees: Bagged, rows: np.ndarray) -> np.ndarray:
    """Return how far each target lies outside each band: shape (n_rows, n_bands, n_outputs)."""
    blocks = (block for _, block in training_blocks(ranks_of(trees.ranks, rows)))
    nodes = np.concatenate(list(leaf_blocks(replace(model, forest=trees.forest), blocks)))
    for first, drawn in bags(trees.sampler, trees.seeds, model.n_workers):
        nodes[:, first : first + len(drawn)] |= -drawn.take(rows, axis=1).view(np.int8).T
    # A band of n targets holds n / (n + 1) of its level, and out of bag n is smaller than it will be later.
    n_own, n_all = np.count_nonzero(nodes >= 0) / len(nodes), nodes.shape[1]
    bands = conformal.BANDS * (1 + (1 / n_own - 1 / n_all) / trees.forest.leaf_rows.mean())
    bounds = predict_quantiles(model, [nodes], conformal.band_quantiles(bands.clip(0, 1)))
    lower, upper = bounds.reshape(*y.shape, -1, 2).transpose(3, 0, 2, 1)
    return np.maximum(lower - y[:, None], y[:, None] - upper)
