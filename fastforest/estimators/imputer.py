"""Fill missing values by iterated forests, after Stekhoven and Bühlmann's missForest (2012).

A *round* grows a forest for each column, on the rows that have it, from the other columns. The first
round sees those with their gaps, which trees route themselves; each later round sees them as the round
before filled them. New rows pass through the same rounds.
"""

from numbers import Integral
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import OneToOneFeatureMixin, TransformerMixin
from sklearn.utils._param_validation import Interval, StrOptions
from sklearn.utils._set_output import _get_output_config

from fastforest.data.dataset import read_training
from fastforest.data.filling import Filling, refuse_sparse, rereadable
from fastforest.data.ranks.bins import Bins
from fastforest.data.ranks.ranking import rank_training
from fastforest.data.ranks.recoding import Encoding
from fastforest.engine.growth import Features, ForestBuilder, Sampler, Settings
from fastforest.engine.runtime.randomness import derive_seeds
from fastforest.engine.trees.forest import Forest
from fastforest.estimators.fitted import FittedColumns, on_one_fit
from fastforest.io.checks import check_agreement, check_array, require
from fastforest.training.progress import ProgressBar
from fastforest.training.settings import (
    FOREST_CONSTRAINTS,
    check_constraints,
    count_features,
    count_rows,
    count_workers,
    forest_seed,
    store_parameters,
)
from fastforest.training.unlabelled.imputation import Task, fill_round, plan_tasks, ranks_of, trim_rounds

AUTO_SAMPLES = 20_000


class ForestImputer(OneToOneFeatureMixin, TransformerMixin, FittedColumns):
    """Fills the missing values of each column from the other columns.

    Numbers and times get a forest's mean, and text and other categories its most probable level, among
    the 1,024 commonest. A column that had no value at fit stays empty.

    Parameters
    ----------
    n_estimators : int, default=100
        The number of trees in each forest.
    max_iter : int, default=2
        The number of rounds.
    max_depth : int, optional
        The most splits on the way to a leaf.
    min_samples_leaf : int or float, default=3
        The fewest distinct rows in a leaf, or their share of the rows that have the column.
    max_features : {"sqrt", "log2"}, int, float or None, default=0.5
        How many features a node draws as candidates.
    max_samples : "auto", int, float or None, default="auto"
        How many rows each tree draws, or their share of the rows that have the column. None is as many
        as have it; "auto" is the same up to 20,000, which bounds the memory of so many forests.
    skip_complete : bool, default=False
        Whether columns without gaps at fit get no forest, which saves time. Gaps in such a column of
        new rows then get its mean or commonest level.
    n_jobs : int, optional
        The number of threads. None is every core that the process may use; results never depend on it.
    random_state : int or RandomState, optional
        The same seed gives the same values.
    verbose : int, default=0
        Whether to show a progress bar.
    categorical_features : list of str or int, or boolean mask, optional
        Columns whose numbers are codes of categories. Text is always a category.
    time_parts : bool, default=True
        Whether trees also see the hour, weekday and month of a date or timestamp.

    Attributes
    ----------
    n_iter_ : int
        The number of rounds.
    feature_names_in_ : ndarray of str
        The columns seen at fit, if they had names.
    n_features_in_, nbytes_ : int
        The number of columns, and the model's memory in bytes.
    """

    _parameter_constraints: ClassVar = {
        "max_iter": [Interval(Integral, 1, None, closed="left")],
        "skip_complete": ["boolean"],
        "max_samples": [StrOptions({"auto"}), *FOREST_CONSTRAINTS["max_samples"]],
        **{
            name: FOREST_CONSTRAINTS[name]
            for name in (
                *("n_estimators", "max_depth", "min_samples_leaf", "max_features"),
                *("n_jobs", "random_state", "verbose", "categorical_features", "time_parts"),
            )
        },
    }

    n_estimators: int
    max_iter: int
    max_depth: int | None
    min_samples_leaf: float
    max_features: str | float | None
    max_samples: Any
    skip_complete: bool
    random_state: Any
    verbose: int
    categorical_features: Any
    time_parts: bool
    bins_: Bins
    rounds_: list[dict[int, Forest]]
    codes_: dict[int, np.ndarray]
    constants_: dict[int, float]

    def __init__(
        self,
        n_estimators: int = 100,
        *,
        max_iter: int = 2,
        max_depth: int | None = None,
        min_samples_leaf: float = 3,
        max_features: str | float | None = 0.5,
        max_samples: str | float | None = "auto",
        skip_complete: bool = False,
        n_jobs: int | None = None,
        random_state: Any = None,
        verbose: int = 0,
        categorical_features: Any = None,
        time_parts: bool = True,
    ) -> None:
        store_parameters(self, locals())

    def fit(self, X: Any, y: Any = None) -> Self:
        """Learn to predict each column from the others.

        Parameters
        ----------
        X : array, table or path
            Rows in which NaN and null mark the missing values.
        y : ignored

        Returns
        -------
        self
            The fitted estimator. If fitting fails, the estimator keeps its earlier state.
        """
        check_constraints(self)
        refuse_sparse(X)
        dataset = read_training(
            X, None, categorical_features=self.categorical_features, time_parts=self.time_parts
        )
        matrix = np.concatenate(list(dataset.blocks()), dtype=np.float64)
        bins, features, ranks = rank_training(dataset, None, count_workers(self.n_jobs))
        tasks = plan_tasks(dataset.schema, matrix)
        learnt = [task for task in tasks if task.varies and (task.has_gaps or not self.skip_complete)]
        codes = {task.feature: task.codes for task in learnt if task.codes is not None}
        rounds = self._grow_rounds(learnt, matrix, ranks, features, bins, codes)
        constants = {task.feature: task.typical for task in tasks if task.feature not in rounds[0]}
        fitted = trim_rounds(
            Encoding(dataset.schema, bins), rounds, codes, constants, count_workers(self.n_jobs)
        )
        self._set_fitted(fitted | {"n_iter_": len(rounds)})
        return self

    @on_one_fit
    def _without_rows(self) -> dict[str, Any]:
        encoding, n_workers = Encoding(self.schema_, self.bins_), count_workers(self.n_jobs)
        return super()._without_rows() | trim_rounds(
            encoding, self.rounds_, self.codes_, self.constants_, n_workers
        )

    def _grow_rounds(
        self,
        tasks: list[Task],
        matrix: np.ndarray,
        ranks: np.ndarray,
        features: Features,
        bins: Bins,
        codes: dict[int, np.ndarray],
    ) -> list[dict[int, Forest]]:
        # Without gaps in a column, a later forest for it would change nothing in the training rows.
        with_gaps = [task for task in tasks if task.has_gaps]
        plan = [tasks, *[with_gaps] * (self.max_iter - 1 if with_gaps else 0)]
        seeds = derive_seeds(forest_seed(self.random_state), np.arange(len(plan)))
        rounds: list[dict[int, Forest]] = []
        is_missing, n_workers = np.isnan(matrix), count_workers(self.n_jobs)
        with ProgressBar(total=sum(map(len, plan)), unit="forest", disable=not self.verbose) as progress:
            for round_tasks, seed in zip(plan, seeds, strict=True):
                if rounds:
                    fill_round(matrix, is_missing, ranks, rounds[-1], codes, n_workers)
                    ranks[:] = ranks_of(matrix, bins, n_workers)
                rounds.append({})
                for task in round_tasks:
                    rounds[-1][task.feature] = self._grow(task, ranks, features, seed)
                    progress.update()
        return rounds

    def _grow(self, task: Task, ranks: np.ndarray, features: Features, seed: int) -> Forest:
        n_known = int(task.is_known.sum())
        n_draws = min(n_known, AUTO_SAMPLES) if self.max_samples == "auto" else self.max_samples
        settings = Settings(
            "gini" if task.target.n_classes else "squared_error",
            count_features(self.max_features, ranks.shape[1]),
            self.max_depth,
            min_samples_leaf=count_rows(self.min_samples_leaf, n_known),
        )
        sampler = Sampler(len(ranks), task.is_known.astype(np.float64), max_samples=n_draws)
        # The column is made constant meanwhile, which hides it from the trees without a copy of the rest.
        hidden, ranks[:, task.own_features] = ranks[:, task.own_features].copy(), 0
        builder = ForestBuilder(ranks, features, task.target, settings, sampler, count_workers(self.n_jobs))
        grown = builder.grow(derive_seeds(derive_seeds(seed, task.feature), np.arange(self.n_estimators)))
        ranks[:, task.own_features] = hidden
        return grown.forest

    @on_one_fit
    def transform(self, X: Any) -> Any:
        """Fill the missing values.

        Parameters
        ----------
        X : array, table or path
            Rows with the columns seen at fit. Named columns are matched by name, and others are kept.

        Returns
        -------
        array or table
            A copy of `X` of the same kind, with the same types and all present values as they were. A
            file, data set or stream gives an Arrow table.
        """
        self._check_fitted()
        filling = Filling(X, self.schema_, type(self).__name__)
        matrix, is_missing, n_workers = (
            filling.matrix.copy(),
            np.isnan(filling.matrix),
            count_workers(self.n_jobs),
        )
        for forests in self.rounds_:
            fill_round(
                matrix, is_missing, ranks_of(matrix, self.bins_, n_workers), forests, self.codes_, n_workers
            )
        for feature, value in self.constants_.items():
            matrix[is_missing[:, feature], feature] = value
        return filling.filled(matrix, _get_output_config("transform", self)["dense"])

    def fit_transform(self, X: Any, y: Any = None) -> Any:
        """Fit, and fill the same rows."""
        X = rereadable(X)
        return self.fit(X).transform(X)

    @property
    @on_one_fit
    def nbytes_(self) -> int:
        """The memory that the trees and bins take, in bytes."""
        self._check_fitted()
        return self.bins_.nbytes + sum(
            forest.nbytes for forests in self.rounds_ for forest in forests.values()
        )

    def _check_loaded(self) -> None:
        for feature, codes in self.codes_.items():
            column = self.schema_.columns[self.schema_.column_of_feature[feature]]
            check_array(codes, "codes_", np.int64, (None,), len(column.levels))
        for feature, forest in (item for forests in self.rounds_ for item in forests.items()):
            check_agreement(self.schema_, self.bins_, forest)
            n_classes = len(self.codes_.get(feature, ()))
            require(
                0 <= feature < forest.n_features and forest.n_values == (n_classes if n_classes > 2 else 1),
                "rounds_",
            )

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags
