"""A selector that keeps the columns which predict the target better than shuffled ones do."""

import warnings
from numbers import Real
from typing import Self

import numpy as np
import pyarrow as pa
from scipy.special import bdtrc
from sklearn.feature_selection import SelectorMixin
from sklearn.utils import Tags

from fastforest.data.aliases import Data, Facts, PerRow
from fastforest.data.dataset import read_training
from fastforest.data.encoding.schema import Schema
from fastforest.data.filling import rereadable
from fastforest.data.ranks.ranking import rank_training
from fastforest.data.sources.matrices import MatrixSource
from fastforest.data.sources.opening import is_instance, open_source
from fastforest.data.sources.source import Source
from fastforest.data.sources.table import Table
from fastforest.engine.growth import Settings
from fastforest.estimators.base import Estimator, FittedAttribute, names_of
from fastforest.model.tasks.inference import TASKS_BY_NAME, infer_task
from fastforest.model.workers import count_workers
from fastforest.sklearn_private import Interval, StrOptions, output_container
from fastforest.training.options import InputOptions
from fastforest.training.parameters import COUNT, Description, check_values, parameter, with_parameters
from fastforest.training.settings import count_features, forest_seed, tree_seeds
from fastforest.training.tuning.selection import Contest


@with_parameters
class ForestSelector(SelectorMixin, InputOptions, Estimator[Facts]):
    """Keeps the columns that matter more to a forest than shuffled copies of the columns do.

    Each round fits a forest on the columns and a shuffled copy of each. A column scores a *hit* if it
    decreases impurity by more than the best copy, and is kept if it hits clearly more often than not.

    {parameters}

    Attributes
    ----------
    support_ : bool array of shape (n_columns,)
        Which columns are kept.
    hits_ : int array of shape (n_columns,)
        The number of rounds in which each column beat every copy.
    pvalues_ : ndarray of shape (n_columns,)
        The chance of so many hits for a column that is only as good as the best copy, times the number of
        columns (Bonferroni's correction), and at most 1.
    feature_names_in_ : ndarray of str
        The columns seen at fit, if they had names.
    n_features_in_ : int
        The number of columns.
    """

    n_estimators: int = parameter(
        default=50, kw_only=False, described=Description("int", [COUNT], "The number of trees in each round.")
    )
    n_rounds: int = parameter(default=25, described=Description("int", [COUNT], "The number of rounds."))
    alpha: float = parameter(
        default=0.05,
        described=Description(
            "float", [Interval(Real, 0, 1, closed="neither")], "The highest p-value of a column that is kept."
        ),
    )
    task: str = parameter(
        default="auto",
        described=Description(
            "{'auto', 'classification', 'regression'}",
            [StrOptions({"auto", *TASKS_BY_NAME})],
            "What the target is. 'auto' takes labels, and up to 20 different whole numbers, for classes.",
        ),
    )
    max_depth: int | None = 6
    max_features: str | float | None = "sqrt"
    max_rows: int = parameter(
        default=50_000,
        described=Description("int", [COUNT], "Of more rows, each round draws so many at random."),
    )
    drop_missing_target: bool = False

    n_features_in_ = FittedAttribute(lambda fit: fit["schema"].n_columns)
    feature_names_in_ = FittedAttribute(lambda fit: names_of(fit["schema"]))
    support_ = FittedAttribute(lambda fit: fit["support"])
    hits_ = FittedAttribute(lambda fit: fit["hits"])
    pvalues_ = FittedAttribute(lambda fit: fit["pvalues"])

    def fit(self, X: Data, y: PerRow, sample_weight: PerRow = None) -> Self:
        """Find the columns to keep.

        Parameters
        ----------
        X : array, sparse matrix, table or path
            The training rows. Missing values, text and times need no preparation.
        y : array-like of shape (n_rows,) or (n_rows, n_outputs), str or list of str
            The target, or the name of its column in `X`.
        sample_weight : array-like of shape (n_rows,) or str, optional
            Non-negative weights, or the name of their column.

        Returns
        -------
        self
        """
        check_values(self)
        if y is None:
            raise ValueError("ForestSelector requires y to be passed, but the target y is None.")
        contest, random = (
            self._contest(X, y, sample_weight),
            np.random.default_rng(forest_seed(self.random_state)),
        )
        schema, n_workers = contest.schema, count_workers(self.n_jobs)
        if schema.n_columns * 0.5**self.n_rounds > self.alpha:
            warnings.warn(f"n_rounds={self.n_rounds} is too few for any column to be kept.", stacklevel=2)
        seeds = tree_seeds(self.random_state, self.n_rounds * self.n_estimators).reshape(self.n_rounds, -1)
        hits = np.sum([contest.hits(of_round, random, n_workers) for of_round in seeds], axis=0)
        pvalues = np.minimum(1, schema.n_columns * bdtrc(hits - 1, self.n_rounds, 0.5))
        # The levels of the columns are of no use for selecting them, and would only reveal the rows.
        names = Schema(schema.n_columns, schema.names)
        self.fit_ = {"schema": names, "hits": hits, "pvalues": pvalues, "support": pvalues <= self.alpha}
        return self

    def _contest(self, X: Data, y: PerRow, sample_weight: PerRow) -> Contest:
        dataset = read_training(
            *(X, y, sample_weight),
            categorical_features=self.categorical_features,
            drop_missing_target=self.drop_missing_target,
            time_parts=self.time_parts,
        )
        kind = TASKS_BY_NAME[infer_task(dataset.y)[0] if self.task == "auto" else self.task]
        _, target = kind.learn(dataset.y.reshape(dataset.n_rows, -1), None)
        _, features, ranks = rank_training(dataset, dataset.sample_weight, count_workers(self.n_jobs))
        n_candidates = count_features(self.max_features, 2 * dataset.schema.n_features)
        settings = Settings("gini" if target.n_classes else "squared_error", n_candidates, self.max_depth)
        return Contest(
            dataset.schema, features, ranks, target, dataset.sample_weight, settings, self.max_rows
        )

    def transform(self, X: Data) -> Data:
        """Keep the selected columns.

        Parameters
        ----------
        X : array, sparse matrix, table or path
            Rows with the columns seen at fit. Of named columns, only the kept ones are needed.

        Returns
        -------
        array, sparse matrix or table
            Of the same kind as `X`, with the same types. Files, streams and records give an Arrow table.
        """
        fit, source = self._fitted(), open_source(X)
        schema, kept = fit["schema"], np.flatnonzero(fit["support"])
        if not len(kept):
            warnings.warn("No features were selected: no column beat the shuffled copies.", stacklevel=2)
        if schema.names and source.has_names:
            names = [schema.names[place] for place in kept]
            source.require(names, "columns that ForestSelector keeps")
        else:
            every = schema.match(source, type(self).__name__)
            names = [every[place] for place in kept]
        selected = _columns(X.source if isinstance(X, Table) else X, source, names)
        return (
            selected.to_pandas()
            if isinstance(selected, pa.Table) and output_container(self) == "pandas"
            else selected
        )

    def fit_transform(self, X: Data, y: PerRow = None, **options: PerRow) -> Data:
        """Fit, and keep the selected columns of the same rows."""
        X = rereadable(X)
        return self.fit(X, y, **options).transform(X)

    def _get_support_mask(self) -> np.ndarray:
        return self._fitted()["support"]

    def _suits(self, fit: object) -> bool:
        if not (isinstance(fit, dict) and isinstance(fit.get("schema"), Schema)):
            return False
        shapes = {fit[name].shape for name in ("hits", "pvalues", "support")}
        return shapes == {(fit["schema"].n_columns,)} and fit["support"].dtype == bool

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = tags.target_tags.required = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags


def _columns(X: Data, source: Source, names: list[str]) -> Data:
    places = source.positions(names)
    if isinstance(source, MatrixSource):
        return (source.values if isinstance(source.values, np.ndarray) else source.values.tocsr())[:, places]
    if is_instance(X, "pandas", "DataFrame"):
        return X.iloc[:, places]
    if is_instance(X, "polars", "DataFrame"):
        return X[:, places]
    return pa.concat_tables(source.read(names or source.names[:1])).select(names)
