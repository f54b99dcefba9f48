"""Numeric targets: the trees' values are the predictions."""

from dataclasses import dataclass
from typing import ClassVar, Self

import numpy as np
from sklearn import metrics

from fastforest.engine.criteria import Target
from fastforest.model.tasks.task import Evaluation, Supervised, Truth, one_or_many

LARGEST_TARGET = 1e150  # squares must stay finite


def _squares(truth: Truth, values: np.ndarray) -> np.ndarray:
    return truth.mean((truth.encoded - values) ** 2)


def _r2(task: Supervised, truth: Truth, values: np.ndarray) -> float:
    if len(values) < 2:
        return np.nan
    errors, variances = _squares(truth, task.answers(values)), _squares(truth, truth.mean(truth.encoded))
    return float(1 - np.divide(errors, variances, out=np.sign(errors), where=variances > 0).mean())


@dataclass(frozen=True, eq=False)
class Regression(Supervised):
    """Predicts a number for each output."""

    estimator_type, score_name, out_of_bag_name = "regressor", "R²", "oob_prediction_"
    error_name, estimates_target = "RMSE", True
    metric = staticmethod(metrics.r2_score)
    quick_scores: ClassVar = {
        None: _r2,
        "r2": _r2,
        "neg_mean_squared_error": lambda task, truth, values: -_squares(truth, task.answers(values)).mean(),
        "neg_root_mean_squared_error": lambda task, truth, values: -task.error(truth, values),
        "neg_mean_absolute_error": lambda task, truth, values: (
            -truth.mean(abs(truth.encoded - task.answers(values))).mean()
        ),
    }

    @classmethod
    def learn(cls, y: np.ndarray, names: list[str] | None) -> tuple[Self, Target]:
        """Return the task, and the targets as float64."""
        task = cls(names, y.shape[1])
        return task, Target(task.encode(y))

    def encode(self, y: np.ndarray) -> np.ndarray:
        """Return the targets as float64, refusing what a regressor cannot learn."""
        if y.dtype.kind in "mM":
            raise ValueError("A regressor needs a numeric target, not times: convert them to a number first.")
        try:
            numbers = y.astype(np.float64, copy=False)
        except (TypeError, ValueError) as error:
            message = f"A regressor needs a numeric target; for labels use a classifier: {error}"
            raise ValueError(message) from None
        if not max(-numbers.min(), numbers.max()) <= LARGEST_TARGET:
            n_rows = np.count_nonzero(~(np.abs(numbers) <= LARGEST_TARGET).all(axis=1))
            raise ValueError(
                f"Input y contains NaN, infinity or a value past {LARGEST_TARGET} in {n_rows:,} rows."
            )
        return numbers

    def suits(self, n_values: int) -> bool:
        """Tell whether there is a value for each output."""
        return super().suits(n_values) and n_values == self.n_outputs

    def predict(self, values: np.ndarray) -> np.ndarray:
        """Return the answers."""
        return one_or_many(self.answers(values))

    def encoded_predictions(self, values: np.ndarray) -> np.ndarray:
        """Return the answers, with a column for each output."""
        return self.answers(values)

    def misses(self, truth: Truth, values: np.ndarray) -> np.ndarray:
        """Return the absolute errors."""
        return np.abs(truth.encoded - self.answers(values))

    def error(self, truth: Truth, values: np.ndarray) -> float:
        """Return the root mean squared error."""
        return float(np.sqrt(_squares(truth, self.answers(values))).mean())

    def evaluate(self, y: np.ndarray, predictions: np.ndarray) -> Evaluation:
        """Return the mean absolute error, the root mean squared error and R²."""
        y = y.astype(np.float64)
        scorers = dict(mae=metrics.mean_absolute_error, rmse=metrics.root_mean_squared_error, r2=self.metric)
        ours, baseline = (
            {name: float(scorer(y, guesses)) for name, scorer in scorers.items()}
            for guesses in (predictions, np.full(len(y), y.mean()))
        )
        heading = "", "MAE", "RMSE", "R²"
        return Evaluation(
            {**ours, "baseline": baseline},
            [[heading, ("model", *ours.values()), ("always the mean", *baseline.values())]],
        )


@dataclass(frozen=True, eq=False)
class Quantile(Regression):
    """Predicts a bound that a share of the targets, `quantile`, stays under."""

    quantile: float = 0.5

    def suits(self, n_values: int) -> bool:
        """Tell also whether the quantile is a share."""
        return super().suits(n_values) and type(self.quantile) is float and 0 < self.quantile < 1

    def evaluate(self, y: np.ndarray, predictions: np.ndarray) -> Evaluation:
        """Return the pinball loss, and the share of targets that are at or under their prediction."""
        y = y.astype(np.float64)
        ours, baseline = (
            {
                "pinball_loss": float(metrics.mean_pinball_loss(y, bounds, alpha=self.quantile)),
                "coverage": float(np.mean(y <= bounds)),
            }
            for bounds in (predictions, np.full(len(y), np.quantile(y, self.quantile)))
        )
        heading, constant = ("", "Pinball loss", "Coverage"), f"always the {self.quantile:g} quantile"
        return Evaluation(
            {**ours, "baseline": baseline},
            [[heading, ("model", *ours.values()), (constant, *baseline.values())]],
        )
