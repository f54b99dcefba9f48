"""Fill each column's missing values from the other columns."""

from typing import Self

import numpy as np
from sklearn.base import OneToOneFeatureMixin, TransformerMixin
from sklearn.utils import Tags

from fastforest.data.aliases import Data, PerRow
from fastforest.data.dataset import read_training
from fastforest.data.filling import Filling, refuse_sparse, rereadable
from fastforest.data.ranks.ranking import rank_training
from fastforest.engine.growth import ForestBuilder, Sampler, Settings
from fastforest.engine.ranks.inputs import Features
from fastforest.engine.runtime.randomness import derive_seeds
from fastforest.engine.trees.forest import Forest
from fastforest.estimators.base import Estimator, FittedAttribute, names_of
from fastforest.model.workers import count_workers
from fastforest.sklearn_private import StrOptions, output_container
from fastforest.training.options import InputOptions
from fastforest.training.parameters import COUNT, DRAWS, Description, check_values, parameter, with_parameters
from fastforest.training.progress import progress_bar
from fastforest.training.settings import count_features, count_rows, tree_seeds
from fastforest.training.unlabelled.imputation import ColumnTarget, Imputation, column_targets

AUTO_SAMPLES = 20_000


@with_parameters
class ForestImputer(OneToOneFeatureMixin, TransformerMixin, InputOptions, Estimator[Imputation]):
    """Fills the missing values of each column from the other columns.

    Numbers and times get a forest's mean, and text and other categories its most probable level, among
    the 1,024 commonest. A column that had no value at fit stays empty. Each column's forest counts only
    the rows that have that column.

    {parameters}

    Attributes
    ----------
    n_iter_ : int
        The number of rounds.
    {attributes}
    """

    n_estimators: int = parameter(default=100, kw_only=False)
    max_iter: int = parameter(default=2, described=Description("int", [COUNT], "The number of rounds."))
    max_depth: int | None = None
    min_samples_leaf: float = 3
    max_features: str | float | None = 0.5
    max_samples: str | float | None = parameter(
        default="auto",
        described=Description(
            "'auto', int, float or None",
            [StrOptions({"auto"}), *DRAWS],
            "How many rows each tree draws, or their share. None is all; 'auto' is the same up to 20,000, "
            "which bounds the memory of so many forests.",
        ),
    )
    skip_complete: bool = parameter(
        default=False,
        described=Description(
            "bool",
            ["boolean"],
            "Whether columns without gaps at fit get no forest, which saves time. Gaps in such a column of "
            "new rows then get its mean or commonest level.",
        ),
    )
    verbose: int = 0

    schema_ = FittedAttribute(lambda fit: fit.schema)
    n_features_in_ = FittedAttribute(lambda fit: fit.schema.n_columns)
    feature_names_in_ = FittedAttribute(lambda fit: names_of(fit.schema))
    nbytes_ = FittedAttribute(lambda fit: fit.bins.nbytes + sum(forest.nbytes for forest in fit.forests))
    n_iter_ = FittedAttribute(lambda fit: len(fit.rounds))

    def fit(self, X: Data, y: PerRow = None) -> Self:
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
        check_values(self)
        refuse_sparse(X)
        dataset = read_training(
            X, None, categorical_features=self.categorical_features, time_parts=self.time_parts
        )
        matrix = np.concatenate(list(dataset.blocks()), dtype=np.float64)
        bins, features, ranks = rank_training(dataset, None, count_workers(self.n_jobs))
        columns = column_targets(dataset.schema, matrix)
        learnt = {c.feature: c for c in columns if c.varies and (c.has_gaps or not self.skip_complete)}
        codes = {feature: column.codes for feature, column in learnt.items() if column.codes is not None}
        constants = {column.feature: column.typical for column in columns if column.feature not in learnt}
        imputation = Imputation(dataset.schema, bins, [], codes, constants)
        self._add_rounds(imputation, list(learnt.values()), matrix, ranks, features)
        self.fit_ = imputation.without_rows(count_workers(self.n_jobs))
        return self

    def _add_rounds(
        self,
        imputation: Imputation,
        columns: list[ColumnTarget],
        matrix: np.ndarray,
        ranks: np.ndarray,
        features: Features,
    ) -> None:
        # Without gaps in a column, a later forest for it would change nothing in the training rows.
        with_gaps = [column for column in columns if column.has_gaps]
        plan = [columns, *[with_gaps] * (self.max_iter - 1 if with_gaps else 0)]
        is_missing, n_workers = np.isnan(matrix), count_workers(self.n_jobs)
        with progress_bar(self.verbose, sum(map(len, plan)), "forest") as report:
            for learnt, seed in zip(plan, tree_seeds(self.random_state, len(plan)), strict=True):
                if imputation.rounds:
                    imputation.fill_round(-1, matrix, is_missing, ranks, n_workers)
                    ranks[:] = imputation.rank(matrix, n_workers)
                imputation.rounds.append({})
                for column in learnt:
                    imputation.rounds[-1][column.feature] = self._grow(column, ranks, features, seed)
                    report(1)

    def _grow(self, column: ColumnTarget, ranks: np.ndarray, features: Features, seed: int) -> Forest:
        n_known = int(column.is_known.sum())
        n_draws = min(n_known, AUTO_SAMPLES) if isinstance(self.max_samples, str) else self.max_samples
        settings = Settings(
            "gini" if column.target.n_classes else "squared_error",
            count_features(self.max_features, ranks.shape[1]),
            self.max_depth,
            min_samples_leaf=count_rows(self.min_samples_leaf, n_known),
        )
        sampler = Sampler(len(ranks), column.is_known.astype(np.float64), max_samples=n_draws)
        # The column is made constant meanwhile, which hides it from the trees without a copy of the rest.
        hidden, ranks[:, column.own_features] = ranks[:, column.own_features].copy(), 0
        builder = ForestBuilder(ranks, features, column.target, settings, sampler, count_workers(self.n_jobs))
        grown = builder.grow(derive_seeds(derive_seeds(seed, column.feature), np.arange(self.n_estimators)))
        ranks[:, column.own_features] = hidden
        return grown.forest

    def transform(self, X: Data) -> Data:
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
        imputation = self._fitted()
        filling = Filling(X, imputation.schema, type(self).__name__)
        return filling.filled(
            imputation.filled(filling.matrix, count_workers(self.n_jobs)), output_container(self)
        )

    def fit_transform(self, X: Data, y: PerRow = None) -> Data:
        """Fit, and fill the same rows."""
        X = rereadable(X)
        return self.fit(X).transform(X)

    def _suits(self, fit: object) -> bool:
        return isinstance(fit, Imputation)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags
