"""The isolation forest of Liu, Ting and Zhou (2008): outliers are the rows that few random cuts set apart."""

import warnings
from collections.abc import Iterable
from numbers import Integral, Real
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import OutlierMixin
from sklearn.utils._param_validation import Interval, RealNotInt, StrOptions

from fastforest.data.dataset import Dataset, read_training
from fastforest.data.filling import rereadable
from fastforest.data.ranks.ranking import rank_blocks
from fastforest.data.ranks.recoding import on_schema
from fastforest.data.ranks.uniting import check_same_columns, unite_schemas
from fastforest.engine.runtime.randomness import derive_seeds
from fastforest.engine.trees.forest import Forest
from fastforest.engine.walking.walk import mean_predictions
from fastforest.estimators.fitted import FittedTrees, join_rows, on_one_fit
from fastforest.io.checks import require
from fastforest.training.progress import ProgressBar
from fastforest.training.settings import (
    FOREST_CONSTRAINTS,
    check_constraints,
    count_features,
    count_workers,
    forest_seed,
    store_parameters,
)
from fastforest.training.unlabelled.isolation import (
    RawTrees,
    draw_bags,
    grow_isolation_trees,
    rank_cuts,
    raw_trees_of,
)
from fastforest.training.warm_start import Trees

_AUTO_SAMPLES = 256
_TREES_PER_GROUP = 250  # at 256 rows each, every value that they draw gets a rank of its own
_COUNT_OR_SHARE = [Interval(Integral, 1, None, closed="left"), Interval(RealNotInt, 0, 1, closed="right")]


class IsolationForest(OutlierMixin, FittedTrees):
    """Finds outliers: rows that random cuts, uniform over the raw values, set apart early.

    Parameters
    ----------
    n_estimators : int, default=100
        The number of trees.
    max_samples : "auto", int or float, default="auto"
        How many rows each tree draws, or their share of all rows. "auto" is at most 256.
    contamination : "auto" or float, default="auto"
        The share of the training rows that `predict` calls outliers. With "auto" a row is one if its
        mean path is shorter than that of evenly spread rows.
    max_features : int or float, default=1.0
        How many features each tree may cut, or their share.
    bootstrap : bool, default=False
        Whether a tree can draw a row twice.
    n_jobs : int, optional
        The number of threads. None is every core that the process may use; results never depend on it.
    random_state : int or RandomState, optional
        The same seed gives the same forest.
    verbose : int, default=0
        Whether to show a progress bar.
    warm_start : bool, default=False
        Whether `fit` keeps the trees that there are, and adds more up to `n_estimators`.
    categorical_features : list of str or int, or boolean mask, optional
        Columns whose numbers are codes of categories. Text is always a category.
    time_parts : bool, default=True
        Whether trees also see the hour, weekday and month of a date or timestamp.

    Attributes
    ----------
    offset_ : float
        The score below which a row is an outlier.
    max_samples_ : int
        The number of rows that each tree drew.
    feature_names_in_ : ndarray of str
        The columns seen at fit, if they had names.
    n_features_in_, nbytes_ : int
        The number of columns, and the model's memory in bytes.
    """

    _parameter_constraints: ClassVar = {
        **{
            name: FOREST_CONSTRAINTS[name]
            for name in (
                *("n_estimators", "bootstrap", "n_jobs", "random_state", "verbose"),
                *("warm_start", "categorical_features", "time_parts"),
            )
        },
        "max_samples": [StrOptions({"auto"}), *_COUNT_OR_SHARE],
        "contamination": [StrOptions({"auto"}), Interval(Real, 0, 0.5, closed="right")],
        "max_features": _COUNT_OR_SHARE,
    }

    n_estimators: int
    max_samples: Any
    contamination: Any
    max_features: float
    bootstrap: bool
    random_state: Any
    verbose: int
    warm_start: bool
    categorical_features: Any
    time_parts: bool
    offset_: float

    def __init__(
        self,
        *,
        n_estimators: int = 100,
        max_samples: str | float = "auto",
        contamination: str | float = "auto",
        max_features: float = 1.0,
        bootstrap: bool = False,
        n_jobs: int | None = None,
        random_state: Any = None,
        verbose: int = 0,
        warm_start: bool = False,
        categorical_features: Any = None,
        time_parts: bool = True,
    ) -> None:
        store_parameters(self, locals())

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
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
        check_constraints(self)
        options = {"categorical_features": self.categorical_features, "time_parts": self.time_parts}
        earlier = vars(self).get("schema_") if self.warm_start else None
        dataset = read_training(X, None, sample_weight, earlier=earlier, **options)
        bag_size, old = self._count_samples(dataset), self._kept_trees(dataset)
        n_workers = count_workers(self.n_jobs)
        seeds = derive_seeds(forest_seed(self.random_state), np.arange(self.n_estimators))
        parts, trees = self._grow(dataset, seeds[old.forest_.n_trees if old else 0 :], bag_size), old
        if parts:
            trees = Trees(dataset.schema, *rank_cuts(parts, dataset.schema.n_levels)).trimmed(n_workers)
        if parts and old:
            schema = unite_schemas(old.encoding, trees.encoding)
            moved = [part.recoded(on_schema(part.encoding, schema), n_workers) for part in (old, trees)]
            trees = Trees(
                schema, *rank_cuts([raw_trees_of(t.bins_, t.forest_) for t in moved], schema.n_levels)
            )
        fitted = {
            "schema_": trees.schema_,
            "bins_": trees.bins_,
            "forest_": trees.forest_,
            "max_samples_": bag_size,
        }
        self._set_fitted(
            fitted | {"left_out_": dataset.left_out, "offset_": self._find_offset(dataset, trees)}
        )
        return self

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

    def _kept_trees(self, dataset: Dataset) -> Any:
        if not (self.warm_start and self.__sklearn_is_fitted__()):
            return None
        check_same_columns(self.schema_, dataset.schema)
        if self.n_estimators < self.forest_.n_trees:
            raise ValueError(
                f"n_estimators={self.n_estimators} must be larger or equal to the {self.forest_.n_trees} "
                "trees that there are, when warm_start=True."
            )
        if self.n_estimators == self.forest_.n_trees:
            warnings.warn(
                "Warm-start fitting without increasing n_estimators fits no new trees.", stacklevel=3
            )
        return self._trees().trimmed(count_workers(self.n_jobs), are_new=False)

    def _grow(self, dataset: Dataset, seeds: np.ndarray, bag_size: int) -> list[RawTrees]:
        n_features, parts = count_features(self.max_features, dataset.schema.n_features), []
        with ProgressBar(total=len(seeds), unit="tree", desc="Growing", disable=not self.verbose) as progress:
            for first in range(0, len(seeds), _TREES_PER_GROUP):
                group = seeds[first : first + _TREES_PER_GROUP]
                bags = draw_bags(dataset, group, bag_size, bool(self.bootstrap))
                parts.append(
                    grow_isolation_trees(dataset, group, bags, n_features, count_workers(self.n_jobs))
                )
                progress.update(len(group))
        return parts

    def _find_offset(self, dataset: Dataset, trees: Trees) -> float:
        if self.contamination == "auto":
            return -0.5
        n_workers = count_workers(self.n_jobs)
        trees = trees.recoded(on_schema(trees.encoding, dataset.schema), n_workers)
        scores = self._scores(trees.forest_, rank_blocks(dataset.blocks(), trees.bins_, n_workers))
        counted = scores if dataset.sample_weight is None else scores[dataset.sample_weight > 0]
        return float(np.quantile(counted, self.contamination))

    def _scores(self, forest: Forest, blocks: Iterable[np.ndarray]) -> np.ndarray:
        depths = join_rows([mean_predictions(forest, ranks, count_workers(self.n_jobs)) for ranks in blocks])
        return -np.exp2(-depths[:, 0])

    def _check_loaded(self) -> None:
        super()._check_loaded()
        require(self.forest_.n_values == 1 and not len(self.forest_.entry_start), "the path lengths")
        require(isinstance(self.offset_, float), "offset_")

    @on_one_fit
    def score_samples(self, X: Any) -> np.ndarray:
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
        blocks = self._rank(X)
        return self._scores(self.forest_, blocks)

    @on_one_fit
    def decision_function(self, X: Any) -> np.ndarray:
        """Return `score_samples` minus ``offset_``, which is negative for an outlier."""
        return self.score_samples(X) - self.offset_

    @on_one_fit
    def predict(self, X: Any) -> np.ndarray:
        """Return -1 for each outlier and 1 for every other row."""
        return np.where(self.decision_function(X) < 0, -1, 1)

    def fit_predict(self, X: Any, y: Any = None, **options: Any) -> np.ndarray:
        """Fit, with any `options` that `fit` takes, and predict the same rows."""
        X = rereadable(X)
        return self.fit(X, **options).predict(X)
