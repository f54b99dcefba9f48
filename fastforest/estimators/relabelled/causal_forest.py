"""A forest that estimates how much a treatment changes each row's outcome."""

from numbers import Integral
from typing import ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike

from fastforest.data.aliases import Data, PerRow
from fastforest.estimators.base import FittedAttribute, TreeEstimator
from fastforest.model.effects import averages
from fastforest.model.effects.intervals import effect_intervals
from fastforest.model.model import join_rows
from fastforest.model.tasks import Effect, Regression
from fastforest.sklearn_private import Interval
from fastforest.training.causal.fitting import fit_causal, residuals_of
from fastforest.training.fitting import rank
from fastforest.training.labelled import check_options, label, read_rows
from fastforest.training.options import Kind, WithoutImpurity
from fastforest.training.parameters import COMMON, Description, parameter, with_parameters


@with_parameters
class CausalForest(WithoutImpurity, TreeEstimator[Effect]):
    """An honest forest that estimates the effect of a binary or continuous treatment on each row.

    The estimates are causal only if the features hold everything that sways both treatment and outcome,
    and nothing that the treatment changes.

    {parameters}

    Attributes
    ----------
    oob_prediction_ : ndarray of shape (n_rows,)
        Each training row's effect, from the trees that did not draw it; NaN if all did.
    propensities_ : ndarray of shape (n_rows,)
        Each training row's expected treatment: with 0 and 1, its chance of being treated.
    feature_importances_ : ndarray of shape (n_columns,)
        Each column's share of the differences in effect that the splits found.
    n_dropped_rows_ : int
        The number of rows that had no outcome.
    {attributes}
    """

    _task_kind = Effect
    forest_kind = Kind(Regression)  # the outcome is read as a regressor's target is
    criterion = "causal"

    n_estimators: int = parameter(
        default=200,
        kw_only=False,
        described=Description(
            "int",
            [Interval(Integral, 4, None, closed="left")],
            "More trees make a causal forest's intervals narrower and steadier. It needs at least four.",
        ),
    )
    min_samples_leaf: float | None = parameter(  # type: ignore[assignment]
        default=None,
        described=Description(
            "int or float",
            [*COMMON["min_samples_leaf"].valid, None],
            "A causal forest counts the rows in a leaf that chose its splits. There None is 5, rising slowly "
            "with the data: 11 for 100,000 rows.",
        ),
    )
    max_features: str | float | None = 1.0
    # These are no parameters here: the intervals rest on bags that each draw a half of the rows.
    bootstrap: ClassVar[bool] = True  # type: ignore[misc]
    max_samples: ClassVar[float] = 0.5  # type: ignore[misc]
    replace: ClassVar[bool] = False  # type: ignore[misc]
    oob_score: ClassVar[bool] = False  # type: ignore[misc]
    warm_start: ClassVar[bool] = False  # type: ignore[misc]

    oob_prediction_ = FittedAttribute(lambda fit: fit.rows.result("oob_prediction_"))
    propensities_ = FittedAttribute(lambda fit: fit.rows.result("propensities_"))
    feature_importances_ = FittedAttribute(lambda fit: fit.model.importances)
    n_dropped_rows_ = FittedAttribute(lambda fit: fit.model.facts.n_dropped)

    def fit(
        self,
        X: Data,
        y: PerRow,
        sample_weight: PerRow = None,
        groups: PerRow = None,
        *,
        treatment: PerRow,
        propensity: PerRow = None,
    ) -> Self:
        """Centre the outcome and the treatment, and grow the forest.

        Parameters
        ----------
        X : array, sparse matrix, table or path
            The training rows. Missing values, text and times need no preparation.
        y : array-like of shape (n_rows,) or str
            The outcome as numbers or booleans, or the name of its column in `X`.
        sample_weight : array-like of shape (n_rows,) or str, optional
            Non-negative weights, or the name of their column.
        groups : array-like of shape (n_rows,) or str, optional
            Clusters of rows that are not independent. Trees draw whole groups, and errors allow for them.
        treatment : array-like of shape (n_rows,) or str
            0 and 1, booleans or doses, or the name of their column.
        propensity : float, array-like of shape (n_rows,) or str, optional
            Each row's expected treatment, if that is known, as in an experiment. A constant that the
            treatment plainly contradicts is refused.

        Returns
        -------
        self
            The fitted estimator. If fitting fails, the estimator keeps its earlier state.
        """
        check_options(self)
        dataset = read_rows(self, X, y, sample_weight, groups, treatment=treatment, propensity=propensity)
        self.fit_ = fit_causal(self, rank(self, label(self, dataset)))
        return self

    def predict(self, X: Data) -> np.ndarray:
        """Predict how much one more unit of treatment changes each row's outcome.

        Parameters
        ----------
        X : array, sparse matrix, table or path
            Rows with the features seen at fit. The treatment is not needed.

        Returns
        -------
        ndarray of shape (n_rows,)
        """
        return self.model_.predict(X)

    def predict_interval(self, X: Data, level: float = 0.95) -> np.ndarray:
        """Return a confidence interval for the mean effect on rows like each of these.

        Parameters
        ----------
        X : array, sparse matrix, table or path
            Rows with the features seen at fit.
        level : float, default=0.95

        Returns
        -------
        ndarray of shape (n_rows, 2)
            The lower and upper bounds. They allow for noise, but not for bias from smoothing.
        """
        model = self.model_
        return join_rows([effect_intervals(model, ranks, level)[:, 0] for ranks in model.rank(X)])

    def average_effect(self, subset: ArrayLike | None = None) -> averages.Estimate:
        """Estimate the mean effect on the training rows, out of bag and doubly robustly.

        Parameters
        ----------
        subset : boolean array of shape (n_rows,), optional
            Marks the rows to average over. Choose them by their features, never by treatment or outcome.

        Returns
        -------
        Estimate
            With ``estimate``, ``standard_error``, ``degrees_of_freedom`` and ``interval(level=0.95)``.
        """
        rows, chosen = residuals_of(self._fitted().rows), None if subset is None else np.asarray(subset)
        if chosen is not None and (chosen.dtype, chosen.shape) != (bool, rows.weights.shape):
            raise ValueError(
                f"subset must have a boolean for each of the {len(rows.weights):,} training rows, "
                f"but holds {chosen.dtype} in the shape {chosen.shape}."
            )
        return averages.average_effect(rows, chosen)

    def heterogeneity_test(self) -> averages.Heterogeneity:
        """Test whether effects vary at all, by whether the out-of-bag estimates predict them.

        Returns
        -------
        Heterogeneity
            A small one-sided ``p_value`` says that they do. The ``slope``, which has a ``standard_error``,
            is near 1 if the estimates vary as much as they should.
        """
        return averages.heterogeneity(residuals_of(self._fitted().rows))

    def uplift_curve(self) -> averages.UpliftCurve:
        """Estimate the gain from treating only the training rows with the highest out-of-bag effects.

        Returns
        -------
        UpliftCurve
            ``shares`` of the rows from 0 to 1, and the ``gains`` in the mean outcome of all rows, over
            treating none. The last gain is the average effect.
        """
        return averages.uplift_curve(residuals_of(self._fitted().rows))
