"""What every estimator shares: its fitted state, and the way from any input to the leaves."""

import functools
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, TypeVar, cast

import numpy as np
import pyarrow as pa
from sklearn.base import BaseEstimator
from sklearn.exceptions import NotFittedError

from fastforest.data.encoding.schema import Schema
from fastforest.data.ranks.bins import Bins
from fastforest.data.ranks.ranking import rank_blocks, rank_row, walkable_blocks
from fastforest.engine.trees.forest import Forest
from fastforest.engine.walking import walk
from fastforest.estimators.rows import per_row_names
from fastforest.estimators.snapshot import this_fit
from fastforest.io.checks import check_agreement, require
from fastforest.io.model_file import SaveMixin
from fastforest.model.batches import prediction_batches
from fastforest.model.summary import model_facts, summary_text
from fastforest.training.settings import (
    count_workers,
    defaults_of,
)
from fastforest.training.warm_start import Trees

_SIZED = np.ndarray, pa.Table
Method = TypeVar("Method", bound=Callable[..., Any])


def on_one_fit(method: Method) -> Method:
    """Make a method see one model throughout, even if another thread refits the estimator meanwhile."""

    @functools.wraps(method)
    def call(self: Any, *arguments: Any, **options: Any) -> Any:
        return method(this_fit(self), *arguments, **options)

    return cast(Method, call)


class FittedColumns(SaveMixin, BaseEstimator):
    """An estimator that knows the columns it was fitted on."""

    schema_: Schema
    n_jobs: int | None = None

    @classmethod
    def _get_param_names(cls: Any) -> list[str]:
        return sorted(defaults_of(cls))

    def __sklearn_is_fitted__(self) -> bool:
        return "schema_" in vars(self)

    def _check_fitted(self) -> None:
        if "schema_" not in vars(self):
            raise NotFittedError(
                f"This {type(self).__name__} instance is not fitted yet. "
                "Call 'fit' with appropriate arguments before using this estimator."
            )

    def _set_fitted(self, attributes: dict[str, Any]) -> None:
        """Replace all fitted attributes in one step, so that an interrupt leaves a whole model or none."""
        schema = attributes["schema_"]
        kept = {name: value for name, value in vars(self).items() if not name.endswith("_")}
        names = {} if schema.names is None else {"feature_names_in_": np.array(schema.names, object)}
        self.__dict__ = {**kept, **attributes, **names, "n_features_in_": schema.n_columns}


class FittedTrees(FittedColumns):
    """An estimator whose fitted state is a schema, bins and a node table."""

    bins_: Bins
    forest_: Forest

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = True
        return tags

    def _check_loaded(self) -> None:
        check_agreement(self.schema_, self.bins_, self.forest_)
        for names in *vars(self).get("left_out_", {}).values(), vars(self).get("unsaved_", []):
            require(type(names) is list and all(type(name) is str for name in names), "a list of names")

    def _trees(self) -> Trees:
        return Trees(**{name: vars(self)[name] for name in Trees._fields if name in vars(self)})

    @on_one_fit
    def _without_rows(self) -> dict[str, Any]:
        attributes, unsaved = super()._without_rows(), per_row_names(self)
        trimmed = self._trees().trimmed(count_workers(self.n_jobs), are_new=False)._asdict()
        kept = {name: trimmed.get(name, value) for name, value in attributes.items() if name not in unsaved}
        return kept | ({"unsaved_": unsaved} if unsaved else {})

    @property
    @on_one_fit
    def nbytes_(self) -> int:
        """The memory that the trees and bins take, in bytes."""
        self._check_fitted()
        return self.forest_.nbytes + self.bins_.nbytes

    def _workers_for(self, rows: Any) -> int:
        # Asking joblib would take a good part of a one-row prediction.
        is_one_row = isinstance(rows, _SIZED) and rows.shape[:1] == (1,)
        return 1 if is_one_row else count_workers(self.n_jobs)

    def _rank(self, X: Any, reuses: bool = False) -> Iterator[np.ndarray]:
        """Return the ranks of any input, in blocks of rows."""
        self._check_fitted()
        blocks = self.schema_.encode(X, type(self).__name__)
        return rank_blocks(blocks, self.bins_, self._workers_for(X), reuses)

    def _walkable(self, X: Any) -> Iterable[Any]:
        """Return any input in blocks of rows, in the form that is quickest for `_mean_of`."""
        self._check_fitted()
        if self.schema_.is_block_of_one(X):  # the general way would take a good part of the time
            return (rank_row(self.bins_, X),)
        blocks = self.schema_.encode(X, type(self).__name__)
        return walkable_blocks(blocks, self.bins_, self._workers_for(X), walk.asks_few_values(self.forest_))

    def _mean_of(self, ranks: Any) -> np.ndarray:
        """Return the mean of the trees' leaf values: shape (n_rows, forest_.n_values)."""
        edges = self.bins_.edge_start, self.bins_.edges
        return walk.mean_predictions(self.forest_, ranks, self._workers_for(ranks), edges)

    def _mean_values(self, X: Any) -> np.ndarray:
        return join_rows([self._mean_of(ranks) for ranks in self._walkable(X)])

    def summary(self) -> str:
        """Describe the model in a few lines: its data, trees, score and most important columns."""
        self._check_fitted()
        return summary_text(model_facts(self))

    @on_one_fit
    def predict_batches(
        self, X: Any, *, keep: Sequence[str] = (), probabilities: bool = False
    ) -> Iterator[pa.RecordBatch]:
        """Predict on data of any size, in constant memory.

        Parameters
        ----------
        X : array, sparse matrix, table or path
            Rows with the columns seen at fit.
        keep : list of str, optional
            Columns of `X` to pass through. Those of a CSV file that are no features stay text.
        probabilities : bool, default=False
            Whether a classifier adds a column "probability_<class>" for each class.

        Returns
        -------
        iterator of pyarrow.RecordBatch
            The kept columns and "prediction", in row order. With many outputs, each output's name
            follows "prediction" and "probability".
        """
        self._check_fitted()
        return prediction_batches(self, X, keep, probabilities)

    @on_one_fit
    def apply(self, X: Any) -> np.ndarray:
        """Return the leaf that each row reaches in each tree.

        Parameters
        ----------
        X : array, sparse matrix, table or path
            Rows with the columns seen at fit.

        Returns
        -------
        ndarray of shape (n_rows, n_estimators)
            Node numbers within each tree.
        """
        n_workers = count_workers(self.n_jobs)
        leaves = [walk.find_leaves(self.forest_, ranks, n_workers) for ranks in self._rank(X)]
        return np.concatenate(leaves, dtype=np.intp)


def join_rows(blocks: list[np.ndarray]) -> np.ndarray:
    """Stack blocks of rows, without a copy if there is only one."""
    return blocks[0] if len(blocks) == 1 else np.concatenate(blocks)
