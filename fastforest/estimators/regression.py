"""Numeric targets: checking them, and turning leaf values into predictions."""

from typing import Any

import numpy as np
from sklearn.base import RegressorMixin
from sklearn.metrics import r2_score
from sklearn.utils._param_validation import Hidden, StrOptions

from fastforest.data.dataset import Dataset
from fastforest.engine.criteria import Target
from fastforest.estimators.base import BaseForest, Training
from fastforest.estimators.fitted import on_one_fit
from fastforest.estimators.rows import PerRow
from fastforest.io.checks import require
from fastforest.model.labelled_rows import score_by
from fastforest.model.labels import as_columns
from fastforest.training.out_of_bag import score_estimated_rows

REGRESSION_CONSTRAINTS = {
    "criterion": [
        StrOptions({"squared_error", "absolute_error", "poisson", "mean_and_spread"}),
        Hidden(StrOptions({"friedman_mse"})),
    ]
}
LARGEST_TARGET = 1e150  # squares must stay finite


class ForestRegressor(RegressorMixin, BaseForest):
    """A forest whose leaves hold numbers."""

    criterion: str
    oob_prediction_ = PerRow()
    class_weight = None  # no parameter, but scikit-learn's regressors have the attribute

    def _encode_target(self, dataset: Dataset) -> tuple[Target, np.ndarray | None, dict[str, Any]]:
        values = as_numbers(as_columns(dataset.y))
        if self.criterion == "poisson" and values.min() < 0:
            raise ValueError("Some value(s) of y are negative which is not allowed for Poisson regression.")
        if self.criterion == "mean_and_spread" and values.shape[1] > 1:
            raise ValueError(f"criterion='mean_and_spread' needs one output, but y has {values.shape[1]}.")
        weighted = slice(None) if dataset.sample_weight is None else dataset.sample_weight > 0
        if self.criterion == "poisson" and not values[weighted].any():
            raise ValueError("Sum of y is not strictly positive which is necessary for Poisson regression.")
        return Target(values), dataset.sample_weight, {}

    def _score_out_of_bag(self, training: Training, means: np.ndarray) -> dict[str, Any]:
        scorer = self.oob_score if callable(self.oob_score) else r2_score
        y, predictions = one_or_many(training.target.values), one_or_many(means)
        score = score_estimated_rows(scorer, y, predictions, means, training.weights)
        return {"oob_prediction_": predictions, "oob_score_": score}

    def _check_loaded(self) -> None:
        super()._check_loaded()
        require(self.forest_.n_values == self.n_outputs_, "n_outputs_")

    @on_one_fit
    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Return R² on some rows. The arguments are as in `fit`, so they may name columns."""
        return score_by(r2_score, one_or_many, self, X, y, sample_weight)

    @on_one_fit
    def predict(self, X: Any) -> np.ndarray:
        """Predict the mean of the trees' values.

        Parameters
        ----------
        X : array, sparse matrix, table or path
            Rows with the columns seen at fit. Named columns are matched by name.

        Returns
        -------
        ndarray of shape (n_rows,) or (n_rows, n_outputs)
        """
        return one_or_many(self._mean_values(X))


def as_numbers(y: np.ndarray) -> np.ndarray:
    """Return the columns of a target as float64, refusing what a regressor cannot learn."""
    if y.dtype.kind in "mM":
        raise ValueError("A regressor needs a numeric target, not times: convert them to a number first.")
    try:
        values = y.astype(np.float64, copy=False)
    except (TypeError, ValueError) as error:
        raise ValueError(
            f"A regressor needs a numeric target; for labels use a classifier: {error}"
        ) from None
    if not max(-values.min(), values.max()) <= LARGEST_TARGET:
        n_rows = np.count_nonzero(~(np.abs(values) <= LARGEST_TARGET).all(axis=1))
        raise ValueError(
            f"Input y contains NaN, infinity or a value past {LARGEST_TARGET} in {n_rows:,} rows."
        )
    return values


def one_or_many(values: np.ndarray) -> np.ndarray:
    """Return a single output as a vector, and several as they are."""
    return values[:, 0] if values.shape[1] == 1 else values
