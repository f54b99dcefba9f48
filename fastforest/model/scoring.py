"""Score mean leaf values that are already at hand, with any scorer of scikit-learn."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.metrics import get_scorer

from fastforest.estimators.classification import shares_by_output
from fastforest.estimators.regression import one_or_many


class Truth(NamedTuple):
    """What predictions are scored against.

    Attributes
    ----------
    y : ndarray of shape (n_rows, n_outputs)
        The user's own labels or numbers.
    values : ndarray of shape (n_rows, n_outputs)
        The same as float64 numbers, or as int32 places in `classes`, with -1 for a label that is not there.
    classes : list of ndarray
        Each output's classes; empty for regression.
    weights : ndarray or None
    """

    y: np.ndarray
    values: np.ndarray
    classes: list[np.ndarray]
    weights: np.ndarray | None

    def take(self, rows: np.ndarray) -> "Truth":
        """Return some of the rows."""
        weights = None if self.weights is None else self.weights[rows]
        return Truth(self.y[rows], self.values[rows], self.classes, weights)


def _shares(means: np.ndarray, classes: list[np.ndarray]) -> list[np.ndarray]:
    return shares_by_output(means, tuple(map(len, classes)))


class _NumberAnswers(RegressorMixin, BaseEstimator):
    """Stands in for a regressor before a scorer. Its `X` is the mean leaf values."""

    def predict(self, X: np.ndarray) -> np.ndarray:
        return one_or_many(X)


class _ClassAnswers(ClassifierMixin, BaseEstimator):
    """Stands in for a classifier before a scorer. Its `X` is the mean leaf values."""

    def __init__(self, classes: list[np.ndarray]) -> None:
        self.classes = classes
        self.classes_ = classes[0] if len(classes) == 1 else classes

    def predict(self, X: np.ndarray) -> np.ndarray:
        pairs = zip(self.classes, _shares(X, self.classes), strict=True)
        return one_or_many(np.column_stack([labels[shares.argmax(axis=1)] for labels, shares in pairs]))

    def predict_proba(self, X: np.ndarray) -> Any:
        shares = _shares(X.clip(0, 1), self.classes)  # rounding may pass a limit, which log loss refuses
        return shares[0] if len(shares) == 1 else shares


def _mean(values: np.ndarray, truth: Truth) -> np.ndarray:
    return np.average(values, axis=0, weights=truth.weights)


def _accuracy(truth: Truth, means: np.ndarray) -> float:
    chosen = np.column_stack([shares.argmax(axis=1) for shares in _shares(means, truth.classes)])
    return float(_mean((chosen == truth.values).all(axis=1), truth))


def _squares(truth: Truth, means: np.ndarray) -> np.ndarray:
    return _mean((truth.values - means) ** 2, truth)


def _r2(truth: Truth, means: np.ndarray) -> float:
    if len(means) < 2:
        return np.nan
    errors, variances = _squares(truth, means), _squares(truth, _mean(truth.values, truth))
    return float(1 - np.divide(errors, variances, out=np.sign(errors), where=variances > 0).mean())


# scikit-learn spends longer on checking the input of these metrics than a small forest takes to predict.
_QUICK_FOR_CLASSES: dict[Any, Callable[[Truth, np.ndarray], float]] = {None: _accuracy, "accuracy": _accuracy}
_QUICK_FOR_NUMBERS: dict[Any, Callable[[Truth, np.ndarray], float]] = {
    None: _r2,
    "r2": _r2,
    "neg_mean_squared_error": lambda truth, means: -_squares(truth, means).mean(),
    "neg_root_mean_squared_error": lambda truth, means: -np.sqrt(_squares(truth, means)).mean(),
    "neg_mean_absolute_error": lambda truth, means: -_mean(np.abs(truth.values - means), truth).mean(),
}


def check_scoring(scoring: Any) -> None:
    """Refuse what is not one scorer of scikit-learn, its name, or None."""
    if not (scoring is None or isinstance(scoring, str) or callable(scoring)):
        raise TypeError(f"scoring must be one scorer or the name of one, not {scoring!r}.")
    if getattr(scoring, "__module__", "").startswith("sklearn.metrics.") and hasattr(scoring, "__name__"):
        raise TypeError(f"scoring={scoring.__name__} is a metric: wrap it in sklearn.metrics.make_scorer.")
    get_scorer(scoring)


def score_means(truth: Truth, means: np.ndarray, scoring: Any) -> float:
    """Score the rows that have weight and whose means are not NaN. None is accuracy or R²."""
    counted = ~np.isnan(means[:, 0])
    if truth.weights is not None:
        counted &= truth.weights > 0
    if not counted.all():
        truth, means = truth.take(counted), means[counted]
    if not len(means):
        return np.nan
    quick = _QUICK_FOR_CLASSES if truth.classes else _QUICK_FOR_NUMBERS
    if not callable(scoring) and scoring in quick:
        return float(quick[scoring](truth, means))
    answers = _ClassAnswers(truth.classes) if truth.classes else _NumberAnswers()
    weights = {} if truth.weights is None else {"sample_weight": truth.weights}
    return float(get_scorer(scoring)(answers, means, one_or_many(truth.y), **weights))


def error_of_means(truth: Truth, means: np.ndarray) -> float:
    """Return the share of wrong labels, or the root mean squared error."""
    if truth.classes:
        return 1 - score_means(truth, means, "accuracy")
    return -score_means(truth, means, "neg_root_mean_squared_error")
