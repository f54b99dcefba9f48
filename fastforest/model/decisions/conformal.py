"""Conformal intervals and sets (Johansson et al., 2014; Romano et al., 2019).

Each training row has a *score*: how far out of bag its target was from the answer. A new row's score is
below the ``(n + 1) * level``-th of them with probability `level`, so its interval or set is every target
that would score less. A quantile forest's score is the distance outside a *band* between two quantiles.
"""

from dataclasses import replace
from numbers import Real
from weakref import WeakKeyDictionary

import numpy as np

from fastforest.data.aliases import Data
from fastforest.engine.trees.forest import Forest
from fastforest.engine.walking import walk
from fastforest.model.model import Model, join_rows
from fastforest.model.quantiles import leaf_blocks, predict_quantiles
from fastforest.model.stored import LEAST_ROWS, ErrorScores
from fastforest.model.tasks.classification import class_scores
from fastforest.model.tasks.task import one_or_many

BANDS = np.array([0.5, 0.8, 0.9, 0.95])
_MOST_LEVELS = 1000
_ROUNDING = 1e-9  # a probability that ties with the limit is within it
_squares: WeakKeyDictionary[Forest, Forest] = WeakKeyDictionary()


def summarise(
    scores: np.ndarray, offsets: np.ndarray | None = None, sizes: np.ndarray | None = None
) -> ErrorScores:
    """Reduce the scores of `LEAST_ROWS` or more rows, of shape (n_rows, n_bands, n_outputs)."""
    n_rows = len(scores)
    bounds = np.linspace(0, n_rows, min(_MOST_LEVELS, n_rows // LEAST_ROWS) + 1).astype(np.intp)
    means = np.add.reduceat(np.sort(scores.transpose(1, 2, 0)), bounds[:-1], axis=-1) / np.diff(bounds)
    return ErrorScores((bounds[:-1] + bounds[1:] + 1) / 2 / (n_rows + 1), means, offsets, sizes)


def _limits(model: Model, level: float) -> np.ndarray:
    """Return the score that `level` of new rows stay within: shape (n_bands, n_outputs)."""
    if not isinstance(level, Real) or not 0 < level < 1:
        raise ValueError(f"level must be a number between 0 and 1, such as 0.9, not {level!r}.")
    if not (model.task.classes or model.task.estimates_target):
        raise ValueError(f"Intervals and sets need a regressor or a classifier, and this is a {model.name}.")
    if (errors := model.error_scores) is None:
        raise ValueError(
            f"This {model.name} has no out-of-bag errors to make intervals or sets from. They need a forest "
            f"that is boosted or has oob_score=True, fitted on at least {LEAST_ROWS} rows."
        )
    if level > errors.levels[-1]:
        raise ValueError(
            f"The model was fitted on too few rows for a level of {level}: "
            f"the highest is {np.floor(1e4 * errors.levels[-1]) / 1e4}."
        )
    return np.array([[np.interp(level, errors.levels, one) for one in band] for band in errors.scores])


def centre_of(forest: Forest) -> np.ndarray:
    """Return typical values, around which squares lose no precision."""
    return forest.leaf_values(0).mean(axis=0)


def squared(forest: Forest, centre: np.ndarray) -> Forest:
    """Return trees that predict the squared distance of their values from a centre."""
    return replace(forest, value=np.square(forest.value.reshape(-1, forest.n_values) - centre).ravel())


def spread(values: np.ndarray, squares: np.ndarray, centre: np.ndarray) -> np.ndarray:
    """Return the standard deviation of trees, from the means of their values and of the `squared` ones."""
    return np.sqrt(np.maximum(squares - np.square(values - centre), 0))


def _scales(model: Model, ranks: np.ndarray, values: np.ndarray) -> np.ndarray | float:
    errors = model.error_scores
    if errors and errors.sizes is not None:
        return np.interp(model.task.answers(values), *errors.sizes)
    if not errors or errors.offsets is None:
        return 1.0
    forest, centre = model.forest, centre_of(model.forest)
    if forest not in _squares:
        _squares[forest] = squared(forest, centre)
    squares = walk.mean_predictions(_squares[forest], ranks, model.n_workers)
    return spread(values, squares, centre) + errors.offsets


def band_quantiles(bands: np.ndarray) -> np.ndarray:
    """Return the lower and the upper quantile of one band after another."""
    return np.column_stack(((1 - bands) / 2, (1 + bands) / 2)).ravel()


def intervals(model: Model, ranks: np.ndarray, level: float) -> np.ndarray:
    """Return the intervals of ranked rows: shape (n_rows, n_outputs, 2)."""
    limits = _limits(model, level)
    if not model.leaf_targets:
        values = model.values_of_ranks(ranks)
        answers, margins = model.task.answers(values), limits[0] * _scales(model, ranks, values)
        return np.stack((answers - margins, answers + margins), axis=-1)
    band = np.abs(BANDS - level).argmin(keepdims=True)
    bounds = predict_quantiles(model, leaf_blocks(model, [ranks]), band_quantiles(BANDS[band]))
    bounds = bounds.reshape(len(ranks), -1, 2)
    # A correction that narrows the bands must not turn one inside out.
    margins = np.maximum(limits[band], (bounds[..., 0] - bounds[..., 1]) / 2)
    return np.sort(bounds + margins[..., None] * [-1, 1])


def predict_interval(model: Model, X: Data, level: float) -> np.ndarray:
    """Return intervals for any input, without the outputs' axis if there is only one."""
    return one_or_many(join_rows([intervals(model, ranks, level) for ranks in model.rank(X)]))


def sets(model: Model, values: np.ndarray, level: float) -> list[np.ndarray]:
    """Mark, for each output, the classes in each row's set."""
    pairs = zip(model.task.probabilities(values), _limits(model, level)[0], strict=True)
    return [class_scores(shares) <= limit + _ROUNDING for shares, limit in pairs]
