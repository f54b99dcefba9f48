"""A forest for right-censored times."""

from typing import cast

import numpy as np
from numpy.typing import ArrayLike

from fastforest.data.aliases import Data, PerRow
from fastforest.estimators.base import FittedAttribute
from fastforest.estimators.supervised import SupervisedForest
from fastforest.model.labelled_rows import read_with_target
from fastforest.model.model import Model
from fastforest.model.survival import brier_score, predict_curves, predict_medians
from fastforest.model.tasks import Survival
from fastforest.training.options import Kind, WithoutImpurity
from fastforest.training.parameters import Description, parameter, with_parameters
from fastforest.training.rows import Fit


@with_parameters
class RandomSurvivalForest(WithoutImpurity, SupervisedForest):
    """A random forest that predicts how long it takes until an event, from right-censored times.

    The target is the names of two columns, the event and then the time, or an array with those two
    columns, or scikit-survival's structured array.

    {parameters}

    Attributes
    ----------
    event_times_ : ndarray
        The distinct times of the training events, in order. Curves change only at these.
    oob_prediction_ : ndarray of shape (n_rows,)
        Out-of-bag risks, if `oob_score` is set; NaN for a row that every tree drew.
    oob_score_ : float
        Their concordance.
    feature_importances_ : ndarray of shape (n_columns,)
        Each column's share of the splits' log-rank statistics.
    {attributes}
    """

    forest_kind = Kind(Survival, keeps_targets=True)
    criterion = "log_rank"

    min_samples_split: float = 6
    min_samples_leaf: float = 3
    max_features: str | float | None = "sqrt"
    oob_score: bool = parameter(
        default=False,
        described=Description(
            "bool",
            ["boolean"],
            "With this, a survival forest estimates each row's risk out of bag, and their concordance.",
        ),
    )

    event_times_ = FittedAttribute(lambda fit: fit.model.task.event_times.copy())
    oob_prediction_ = FittedAttribute(lambda fit: fit.rows.result("oob_prediction_"))

    @property
    def model_(self) -> Model[Survival]:
        """All that prediction needs, as one frozen value."""
        return cast("Model[Survival]", self._fitted().model)

    def predict(self, X: Data) -> np.ndarray:
        """Predict each row's risk: the higher, the sooner the event.

        Parameters
        ----------
        X : array, sparse matrix, table or path
            Rows with the columns seen at fit. Named columns are matched by name.

        Returns
        -------
        ndarray of shape (n_rows,)
            The cumulative hazard, summed over ``event_times_``.
        """
        return super().predict(X)

    def predict_survival_function(self, X: Data, times: ArrayLike) -> np.ndarray:
        """Predict the chance that the event has not happened by each time.

        Parameters
        ----------
        X : array, sparse matrix, table or path
            Rows with the columns seen at fit.
        times : float or list of float
            In any order. Curves are flat after the last of ``event_times_``.

        Returns
        -------
        ndarray of shape (n_rows, n_times), or (n_rows,) for one number
            The mean of the leaves' Kaplan-Meier curves.
        """
        model = self.model_
        return predict_curves(model, model.rank(X), times)

    def predict_cumulative_hazard_function(self, X: Data, times: ArrayLike) -> np.ndarray:
        """Predict the mean of the leaves' Nelson-Aalen curves, as `predict_survival_function` does theirs."""
        model = self.model_
        return predict_curves(model, model.rank(X), times, wants_hazard=True)

    def predict_median_time(self, X: Data) -> np.ndarray:
        """Predict the first time at which each row's survival is a half or less; infinity if it never is."""
        model = self.model_
        return predict_medians(model, model.rank(X))

    def score(self, X: Data, y: PerRow, sample_weight: PerRow = None) -> float:
        """Return Harrell's concordance: 1 if risks order all rows rightly, and 0.5 by chance.

        The arguments are as in `fit`, so they may name columns. If no row is known to have outlived
        another, the score is NaN, with a warning.
        """
        model = self.model_
        ranks, y, weights = read_with_target(model, X, y, sample_weight, self.drop_missing_target)
        return model.task.metric(y, model.task.predict(model.values_of_ranks(ranks)), weights)

    def integrated_brier_score(self, X: Data, y: PerRow, times: ArrayLike | None = None) -> float:
        """Return the squared error of the survival curves, averaged over time: the lower, the better.

        Parameters
        ----------
        X, y
            As in `fit`. The chance of being censored is estimated from these rows.
        times : list of float, optional
            By default, 100 even steps from the 10th to the 90th percentile of the rows' times.

        Returns
        -------
        float
        """
        model = self.model_
        ranks, y, _ = read_with_target(model, X, y, None, self.drop_missing_target)
        return brier_score(model, ranks, y, times)

    def _suits(self, fit: object) -> bool:
        return isinstance(fit, Fit) and type(fit.model.task) is Survival and len(fit.model.leaf_targets) == 1
