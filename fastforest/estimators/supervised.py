"""What forests that learn a target share, and what classifiers and regressors add to that."""

from typing import Self

import numpy as np
from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.utils import Tags

from fastforest.data.aliases import Data, PerRow
from fastforest.estimators.base import FittedAttribute, TreeEstimator
from fastforest.model.decisions import conformal
from fastforest.model.labelled_rows import read_with_target
from fastforest.model.scoring import one_or_list
from fastforest.model.tasks import Classification, Regression, Supervised
from fastforest.training.fitting import fit_forest, rank
from fastforest.training.labelled import check_options, label, read_rows
from fastforest.training.options import Kind, Options
from fastforest.training.rows import Fit


class SupervisedForest(Options, TreeEstimator[Supervised]):
    """A forest that learns a target. A subclass names its task in `forest_kind`."""

    # Groups that are routed to a splitter do not reach the forest unless it asks for them.
    __metadata_request__fit = {"groups": False}  # noqa: RUF012

    n_outputs_ = FittedAttribute(lambda fit: fit.model.task.n_outputs)
    n_dropped_rows_ = FittedAttribute(lambda fit: fit.model.facts.n_dropped)
    feature_importances_ = FittedAttribute(lambda fit: fit.model.importances)
    oob_score_ = FittedAttribute(lambda fit: fit.model.facts.oob_score)

    def fit(self, X: Data, y: PerRow, sample_weight: PerRow = None, groups: PerRow = None) -> Self:
        """Grow the forest.

        Parameters
        ----------
        X : array, sparse matrix, table or path
            The training rows. Missing values, text and times need no preparation.
        y : array-like of shape (n_rows,) or (n_rows, n_outputs), str or list of str
            The target, or the name of its column in `X`.
        sample_weight : array-like of shape (n_rows,) or str, optional
            Non-negative weights, or the name of their column. A row of zero weight is as if absent.
        groups : array-like of shape (n_rows,) or str, optional
            Each row's group, or the name of their column. Trees then draw groups rather than rows, so
            that a group is wholly in or out of bag.

        Returns
        -------
        self
            The fitted estimator. If fitting fails, the estimator keeps its earlier state.
        """
        check_options(self)
        earlier = continued_fit(self)
        dataset = read_rows(self, X, y, sample_weight, groups, earlier.model.schema if earlier else None)
        training = rank(self, label(self, dataset), may_stream=not self.forest_kind.keeps_targets)
        self.fit_ = fit_forest(self, training, earlier)
        return self

    def score(self, X: Data, y: PerRow, sample_weight: PerRow = None) -> float:
        """Return the accuracy or R² on some rows. The arguments are as in `fit`, so they may name columns."""
        model = self.model_
        could_be_names = isinstance(y, list | tuple) and len(y) == model.task.n_outputs
        if not (could_be_names or str in (type(y), type(sample_weight)) or self.drop_missing_target):
            return model.task.metric(y, self.predict(X), sample_weight=sample_weight)
        ranks, y, weights = read_with_target(model, X, y, sample_weight, self.drop_missing_target)
        return model.task.metric(y, model.task.predict(model.values_of_ranks(ranks)), sample_weight=weights)

    def predict(self, X: Data) -> np.ndarray:
        """Predict the most probable class, or the mean of the trees' values.

        Parameters
        ----------
        X : array, sparse matrix, table or path
            Rows with the columns seen at fit. Named columns are matched by name.

        Returns
        -------
        ndarray of shape (n_rows,) or (n_rows, n_outputs)
        """
        return self._fitted().model.predict(X)

    @property
    def _task_kind(self) -> type[Supervised]:  # type: ignore[override]
        return self.forest_kind.task

    def _suits(self, fit: object) -> bool:
        if not (isinstance(fit, Fit) and super()._suits(fit)):
            return False
        return len(fit.model.leaf_targets) == fit.model.task.n_outputs * self.forest_kind.keeps_targets

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags


def continued_fit(estimator: TreeEstimator) -> Fit | None:
    """Return the fit to which a warm start adds trees, if there is one."""
    return estimator._fitted() if estimator.warm_start and estimator.__sklearn_is_fitted__() else None


class Classifier(ClassifierMixin, SupervisedForest):
    """A forest whose leaves hold the shares of classes."""

    forest_kind = Kind(Classification)
    score = SupervisedForest.score

    classes_ = FittedAttribute(lambda fit: one_or_list(list(fit.model.task.classes)))
    n_classes_ = FittedAttribute(lambda fit: one_or_list(list(fit.model.task.n_classes)))
    oob_decision_function_ = FittedAttribute(lambda fit: fit.rows.result("oob_decision_function_"))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags

    def predict(self, X: Data, *, threshold: float | None = None) -> np.ndarray:
        """Predict the most probable class.

        Parameters
        ----------
        X : array, sparse matrix, table, records or path
            Rows with the columns seen at fit. Named columns are matched by name.
        threshold : float, optional
            The probability from which the second of two ``classes_`` is predicted.

        Returns
        -------
        ndarray of shape (n_rows,) or (n_rows, n_outputs)
        """
        model = self._fitted().model
        return model.predict(X) if threshold is None else model.task.predict_at(model.values(X), threshold)

    def predict_set(self, X: Data, level: float = 0.9) -> np.ndarray | list[np.ndarray]:
        """Predict a set of classes that holds the true one. A bagged forest needs ``oob_score=True``.

        Parameters
        ----------
        X : array, sparse matrix, table, records or path
            Rows with the columns seen at fit. Named columns are matched by name.
        level : float, default=0.9
            The share of sets that are to hold the true class, among rows like the training rows.

        Returns
        -------
        bool array of shape (n_rows, n_classes), or a list of them with many outputs
            Columns follow ``classes_``. A set always holds the most probable class.
        """
        model = self._fitted().model
        return one_or_list(conformal.sets(model, model.values(X), level))

    def predict_proba(self, X: Data) -> np.ndarray | list[np.ndarray]:
        """Predict each class's probability: its mean share in the row's leaves.

        Parameters
        ----------
        X : array, sparse matrix, table or path
            Rows with the columns seen at fit. Named columns are matched by name.

        Returns
        -------
        ndarray of shape (n_rows, n_classes), or a list of them with many outputs
            Columns follow ``classes_``.
        """
        model = self._fitted().model
        return one_or_list(model.task.probabilities(model.values(X)))

    def predict_log_proba(self, X: Data) -> np.ndarray | list[np.ndarray]:
        """Predict the logarithm of `predict_proba`."""
        shares = self.predict_proba(X)
        with np.errstate(divide="ignore"):
            return list(map(np.log, shares)) if isinstance(shares, list) else np.log(shares)


class Regressor(RegressorMixin, SupervisedForest):
    """A forest whose leaves hold numbers."""

    forest_kind = Kind(Regression)
    score = SupervisedForest.score

    oob_prediction_ = FittedAttribute(lambda fit: fit.rows.result("oob_prediction_"))

    def predict_interval(self, X: Data, level: float = 0.9) -> np.ndarray:
        """Predict an interval that holds the target. A bagged forest needs ``oob_score=True``.

        Parameters
        ----------
        X : array, sparse matrix, table, records or path
            Rows with the columns seen at fit. Named columns are matched by name.
        level : float, default=0.9
            The share of intervals that are to hold the target, among rows like the training rows.

        Returns
        -------
        ndarray of shape (n_rows, 2) or (n_rows, n_outputs, 2)
            The lower and the upper bounds.
        """
        return conformal.predict_interval(self._fitted().model, X, level)
