"""The isolation forest of Liu, Ting and Zhou (2008): outliers are the rows that few random cuts set apart."""

import warnings
from dataclasses import replace
from numbers import Integral, Real
from typing import Self

import numpy as np
from sklearn.base import OutlierMixin

from fastforest.data.aliases import Data, PerRow
from fastforest.data.dataset import Dataset, read_training
from fastforest.data.filling import rereadable
from fastforest.estimators.base import FittedAttribute, TreeEstimator
from fastforest.estimators.supervised import continued_fit
from fastforest.model.model import FitFacts, Model
from fastforest.model.tasks import Isolation
from fastforest.model.workers import count_workers
from fastforest.sklearn_private import Interval, StrOptions
from fastforest.training.parameters import COUNT, SHARE, Description, check_values, parameter, with_parameters
from fastforest.training.progress import progress_bar
from fastforest.training.rows import Fit
from fastforest.training.settings import count_features, tree_seeds
from fastforest.training.unlabelled.isolation import find_offset, grow_forest, join_isolation_models
from fastforest.training.warm_start import count_new_trees

_AUTO_SAMPLES, _AUTO_OFFSET = 256, -0.5


@with_parameters
class IsolationForest(OutlierMixin, TreeEstimator[Isolation]):
    """Finds outliers: rows that random cuts, uniform over the raw values, set apart early.

    {parameters}

    Attributes
    ----------
    offset_ : float
        The score below which a row is an outlier.
    max_samples_ : int
        The number of rows that each tree drew.
    {attributes}
    """

    n_estimators: int = 100
    max_samples: str | float = parameter(
        default="auto",
        described=Description(
            "'auto', int or float",
            [StrOptions({"auto"}), COUNT, SHARE],
            "How many rows each tree draws, or their share of all rows. 'auto' is at most 256.",
        ),
    )
    contamination: str | float = parameter(
        default="auto",
        described=Description(
            "'auto' or float",
            [StrOptions({"auto"}), Interval(Real, 0, 0.5, closed="right")],
            "The share of the training rows that `predict` calls outliers. With 'auto' a row is one if its "
            "mean path is shorter than that of evenly spread rows.",
        ),
    )
    max_features: float = parameter(
        default=1.0,
        described=Description(
            "int or float", [COUNT, SHARE], "How many features each tree may cut, or their share."
        ),
    )
    bootstrap: bool = parameter(
        default=False, described=Description("bool", ["boolean"], "Whether a tree can draw a row twice.")
    )
    verbose: int = 0
    warm_start: bool = False

    _task_kind = Isolation
    offset_ = FittedAttribute(lambda fit: fit.model.task.offset)
    max_samples_ = FittedAttribute(lambda fit: fit.model.task.n_samples)

    def fit(self, X: Data, y: PerRow = None, sample_weight: PerRow = None) -> Self:
        """Grow the forest.

        Parameters
        ----------
        X : array, sparse matrix, table or path
            The training rows. Missing values, text and times need no preparation.
        y : ignored
        sample_weight : array-like of shape (n_rows,) or str, optional
            Each row's chance of being drawn, or the name of their column. A row of zero weight is as
            if absent.

        Returns
        -------
        self
            The fitted estimator. If fitting fails, the estimator keeps its earlier state.
        """
        check_values(self)
        old = earlier.model if (earlier := continued_fit(self)) else None
        dataset = read_training(
            *(X, None, sample_weight),
            categorical_features=self.categorical_features,
            time_parts=self.time_parts,
            earlier=old.schema if old else None,
        )
        task = Isolation(_AUTO_OFFSET, self._count_samples(dataset))
        n_new = count_new_trees(old, self.n_estimators, dataset.schema) if old else self.n_estimators
        model = old if old and not n_new else self._grow(dataset, task, n_new)
        model = join_isolation_models(old, model) if old and n_new else model
        if not isinstance(self.contamination, str):
            task = replace(task, offset=find_offset(model, dataset, self.contamination))
        self.fit_ = Fit(replace(model, task=task, facts=FitFacts(left_out=dataset.left_out)))
        return self

    def _grow(self, dataset: Dataset, task: Isolation, n_trees: int) -> Model[Isolation]:
        seeds = tree_seeds(self.random_state, self.n_estimators)[-n_trees:]
        draws = (
            task.n_samples,
            bool(self.bootstrap),
            count_features(self.max_features, dataset.schema.n_features),
        )
        with progress_bar(self.verbose, n_trees, "tree") as report:
            bins, forest = grow_forest(dataset, seeds, *draws, count_workers(self.n_jobs), report)
        return Model(type(self).__name__, dataset.schema, bins, forest, task, n_jobs=self.n_jobs).trimmed(
            is_new=True
        )

    def _count_samples(self, dataset: Dataset) -> int:
        weights = dataset.sample_weight
        n_rows = dataset.n_rows if weights is None else int(np.count_nonzero(weights))
        if isinstance(self.max_samples, str):
            return min(_AUTO_SAMPLES, n_rows)
        if not isinstance(self.max_samples, Integral):
            return max(1, int(self.max_samples * n_rows))
        if int(self.max_samples) > n_rows:
            warnings.warn(
                f"max_samples ({self.max_samples}) is greater than the total number of samples ({n_rows}), "
                "so each tree draws that many.",
                stacklevel=3,
            )
        return min(int(self.max_samples), n_rows)

    def score_samples(self, X: Data) -> np.ndarray:
        """Score how normal each row is.

        Parameters
        ----------
        X : array, sparse matrix, table or path
            Rows with the columns seen at fit. Named columns are matched by name.

        Returns
        -------
        ndarray of shape (n_rows,)
            Between -1 and 0; the lower, the more abnormal.
        """
        model = self.model_
        return model.task.scores(model.values(X))

    def decision_function(self, X: Data) -> np.ndarray:
        """Return `score_samples` minus ``offset_``, which is negative for an outlier."""
        model = self.model_
        return model.task.scores(model.values(X)) - model.task.offset

    def predict(self, X: Data) -> np.ndarray:
        """Return -1 for each outlier and 1 for every other row."""
        return self.model_.predict(X)

    def fit_predict(self, X: Data, y: PerRow = None, **options: PerRow) -> np.ndarray:
        """Fit, with any `options` that `fit` takes, and predict the same rows."""
        X = rereadable(X)
        return self.fit(X, **options).predict(X)
