"""A regression forest that also predicts quantiles, from the targets that its leaves hold."""

from collections.abc import Iterable, Iterator
from typing import Any, ClassVar

import numpy as np

from fastforest.data.ranks.ranking import hold_ranks, training_blocks
from fastforest.engine.dtypes import ROW, WEIGHT
from fastforest.engine.growth import Sampler
from fastforest.engine.trees.forest import Forest
from fastforest.engine.trees.quantiles import Runs, fill_runs, find_quantiles, new_runs
from fastforest.engine.walking import walk
from fastforest.estimators.base import Training
from fastforest.estimators.fitted import join_rows, on_one_fit
from fastforest.estimators.random_forest import Ensemble
from fastforest.estimators.regression import REGRESSION_CONSTRAINTS, ForestRegressor, one_or_many
from fastforest.io.checks import check_array, check_starts, require
from fastforest.training.out_of_bag import bags, mean_out_of_bag
from fastforest.training.parameters import RegressionForestParameters, with_parameters
from fastforest.training.rows import check_training_rows
from fastforest.training.settings import FOREST_CONSTRAINTS, count_workers

_NODES_PER_BLOCK = 2**21


@with_parameters
class RandomForestQuantileRegressor(RegressionForestParameters, Ensemble, ForestRegressor):
    """A random forest that predicts any quantiles of a number, as well as its mean.

    The trees are those of `RandomForestRegressor`. Their leaves also keep the training targets.

    {parameters}

    Attributes
    ----------
    oob_prediction_ : ndarray of shape (n_rows,)
        Out-of-bag means, if `oob_score` is set; NaN for a row that every tree drew.
    oob_score_ : float
        Their score.
    estimators_, estimators_samples_ : sequences
        Each tree, and the rows that it drew.
    {attributes}
    """

    _parameter_constraints: ClassVar = FOREST_CONSTRAINTS | REGRESSION_CONSTRAINTS
    _needs_all_ranks = True

    def _describe_leaves(
        self, training: Training, forest: Forest, seeds: np.ndarray, sampler: Sampler
    ) -> dict[str, Any]:
        n_workers, y = count_workers(self.n_jobs), training.target.values
        rows = np.arange(len(y)) if training.weights is None else np.flatnonzero(training.weights)
        orders = [rows[np.argsort(column[rows], kind="stable")] for column in y.T]
        outputs = [new_runs(forest, column[order]) for column, order in zip(y.T, orders, strict=True)]
        step = max(n_workers, _NODES_PER_BLOCK // len(y))
        for first in range(0, forest.n_trees, step):
            weights = sampler.weights(seeds[first : first + step], n_workers)
            some = forest.select(first, first + len(weights))
            nodes = np.empty(weights.shape, np.int32)
            for part, block in training_blocks(training.ranks):
                nodes[:, part] = walk.find_leaves(some, block, n_workers).T
            for runs, order in zip(outputs, orders, strict=True):
                fill_runs(runs, forest, first, nodes, weights, order, n_workers)
        return {"leaf_targets_": [tuple(runs) for runs in outputs]}

    def _runs(self) -> list[Runs]:
        return [Runs(*arrays) for arrays in vars(self)["leaf_targets_"]]

    def _check_loaded(self) -> None:
        super()._check_loaded()
        require(len(self._runs()) == self.n_outputs_, "leaf_targets_")
        for runs in self._runs():
            check_array(runs.targets, "the sorted targets", np.float64, (None,))
            check_array(runs.place, "the leaves' targets", ROW, (None,), len(runs.targets))
            check_array(runs.cumulative, "the leaves' weights", WEIGHT, runs.place.shape)
            check_starts(runs.start, "the leaves' starts", self.forest_.leaf_start[-1], len(runs.place))
            require((np.diff(runs.start) == self.forest_.leaf_rows).all(), "the leaves' starts")

    @property
    @on_one_fit
    def nbytes_(self) -> int:
        """The memory that the trees, the bins and the leaves' targets take, in bytes."""
        return super().nbytes_ + sum(array.nbytes for runs in self._runs() for array in runs)

    @on_one_fit
    def predict(self, X: Any, quantiles: Any = None, *, oob: bool = False) -> np.ndarray:
        """Predict quantiles of the target, or its mean.

        Parameters
        ----------
        X : array, sparse matrix, table or path
            Rows with the columns seen at fit. Named columns are matched by name.
        quantiles : float or list of float, optional
            Numbers from 0 to 1, in any order. Without them, the mean is predicted.
        oob : bool, default=False
            Whether each row is predicted only by the trees that did not draw it, and is NaN if all did.
            `X` must then be the training rows, in their order.

        Returns
        -------
        ndarray of shape (n_rows,) or (n_rows, n_outputs)
            With a list of quantiles, there is one more axis at the end, for them.
        """
        if quantiles is None and not oob:
            return super().predict(X)
        if quantiles is None:
            trees = self._training_ranks(X), self._fitted_sampler(), self.tree_seeds_
            return one_or_many(mean_out_of_bag(self.forest_, *trees, count_workers(self.n_jobs)))
        asked = _checked_quantiles(quantiles)
        ascending, positions = np.unique(asked, return_inverse=True)
        n_workers, blocks = count_workers(self.n_jobs), []
        for nodes in self._out_of_bag_leaves(X) if oob else self._leaves(self._rank(X)):
            found = [find_quantiles(runs, self.forest_, nodes, ascending, n_workers) for runs in self._runs()]
            blocks.append(np.stack(found, axis=1)[..., positions.reshape(asked.shape)])
        return one_or_many(join_rows(blocks))

    def _leaves(self, blocks: Iterable[np.ndarray]) -> Iterator[np.ndarray]:
        step, n_workers = max(1, _NODES_PER_BLOCK // self.forest_.n_trees), count_workers(self.n_jobs)
        for ranks in blocks:
            for first in range(0, len(ranks), step):
                yield walk.find_leaves(self.forest_, ranks[first : first + step], n_workers)

    def _training_ranks(self, X: Any) -> Any:
        self._check_fitted()
        ranks = hold_ranks(
            self.schema_.encode(X, type(self).__name__), self.bins_, count_workers(self.n_jobs)
        )
        check_training_rows(self, ranks)
        return ranks

    def _out_of_bag_leaves(self, X: Any) -> Iterator[np.ndarray]:
        """Yield the leaves of blocks of training rows, with -1 for the trees that drew the row."""
        ranks, first = self._training_ranks(X), 0
        drawn = bags(self._fitted_sampler(), self.tree_seeds_, count_workers(self.n_jobs))
        bits = np.concatenate([np.packbits(in_bag, axis=1) for _, in_bag in drawn])
        for nodes in self._leaves(block for _, block in training_blocks(ranks)):
            stop = first + len(nodes)
            in_bag = np.unpackbits(bits[:, first // 8 : stop // 8 + 1], axis=1)[:, first % 8 :]
            nodes |= -in_bag[:, : len(nodes)].view(np.int8).T
            yield nodes
            first = stop


def _checked_quantiles(quantiles: Any) -> np.ndarray:
    asked = np.asarray(quantiles)
    if (
        asked.dtype.kind not in "fiu"
        or asked.ndim > 1
        or not asked.size
        or not np.all((asked >= 0) & (asked <= 1))
    ):
        raise ValueError(f"quantiles must be a number from 0 to 1, or a list of them, not {quantiles!r}.")
    return asked.astype(np.float64)
