"""Score values that are already at hand, with any scorer of scikit-learn."""

from collections.abc import Callable
from typing import TypeVar

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.metrics import get_scorer
from sklearn.utils import Tags
from sklearn.utils.metaestimators import available_if

from fastforest.model.tasks import Supervised, Truth
from fastforest.model.tasks.task import one_or_many

Item = TypeVar("Item")
Scoring = str | Callable[..., float] | None
"""A scorer of scikit-learn, its name, or None for the task's own."""


class _StandIn(BaseEstimator):
    """Stands in for an estimator before a scorer. Its `X` is the trees' values."""

    def __init__(self, task: Supervised) -> None:
        self.task = task
        if task.classes:
            self.classes_ = one_or_list(list(task.classes))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.estimator_type = self.task.estimator_type
        return tags

    def predict(self, X: np.ndarray) -> np.ndarray:
        return self.task.predict(X)

    @available_if(lambda self: self.task.classes)
    def predict_proba(self, X: np.ndarray) -> np.ndarray | list[np.ndarray]:
        # Rounding may pass a limit, which log loss refuses.
        return one_or_list([shares.clip(0, 1) for shares in self.task.probabilities(X)])


def one_or_list(items: list[Item]) -> Item | list[Item]:
    """Return the item of a single output, and a list for several, as scikit-learn does."""
    return items[0] if len(items) == 1 else items


def check_scoring(scoring: Scoring) -> None:
    """Refuse what is not one scorer of scikit-learn, its name, or None."""
    if not (scoring is None or isinstance(scoring, str) or callable(scoring)):
        raise TypeError(f"scoring must be one scorer or the name of one, not {scoring!r}.")
    if getattr(scoring, "__module__", "").startswith("sklearn.metrics.") and (
        name := getattr(scoring, "__name__", "")
    ):
        raise TypeError(f"scoring={name} is a metric: wrap it in sklearn.metrics.make_scorer.")
    get_scorer(scoring)


def counted_rows(truth: Truth, values: np.ndarray) -> tuple[Truth, np.ndarray]:
    """Return the rows that have weight, and whose values are not NaN as those that every tree drew are."""
    counted = ~np.isnan(values[:, 0])
    if truth.weights is not None:
        counted &= truth.weights > 0
    return (truth, values) if counted.all() else (truth.take(counted), values[counted])


def score_values(task: Supervised, truth: Truth, values: np.ndarray, scoring: Scoring) -> float:
    """Score the `counted_rows`; NaN if there are none."""
    truth, values = counted_rows(truth, values)
    if not len(values):
        return np.nan
    if not callable(scoring) and scoring in task.quick_scores:
        return float(task.quick_scores[scoring](task, truth, values))
    weights = {} if truth.weights is None else {"sample_weight": truth.weights}
    return float(get_scorer(scoring)(_StandIn(task), values, one_or_many(truth.y), **weights))
