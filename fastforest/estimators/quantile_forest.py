"""A regression forest that also predicts quantiles, from the targets that its leaves hold."""

import numpy as np
from numpy.typing import ArrayLike

from fastforest.data.aliases import Data
from fastforest.data.ranks.ranking import rank_all_rows, training_blocks
from fastforest.estimators.random_forest import Ensemble, forest_doc
from fastforest.estimators.supervised import Regressor
from fastforest.model.quantiles import leaf_blocks, predict_quantiles
from fastforest.model.tasks import Regression
from fastforest.training.options import Kind, RegressionForestOptions
from fastforest.training.out_of_bag import mean_out_of_bag, without_in_bag
from fastforest.training.parameters import with_parameters


@with_parameters
class RandomForestQuantileRegressor(RegressionForestOptions, Ensemble, Regressor):  # noqa: D101
    __doc__ = forest_doc(
        "A random forest that predicts any quantiles of a number, as its leaves keep their targets."
    )

    forest_kind = Kind(Regression, keeps_targets=True)

    def predict(self, X: Data, quantiles: ArrayLike | None = None, *, oob: bool = False) -> np.ndarray:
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
        fit = self._fitted()
        model = fit.model
        if not oob:
            return (
                model.predict(X)
                if quantiles is None
                else predict_quantiles(model, leaf_blocks(model, model.rank(X)), quantiles)
            )
        ranks = rank_all_rows(model.encode(X), model.bins, model.n_workers)
        fit.check_training_rows(ranks)
        bags = fit.rows.sampler(), fit.rows.seeds, model.n_workers
        if quantiles is None:
            return model.task.predict(mean_out_of_bag(model.forest, ranks, *bags))
        leaves = leaf_blocks(model, (block for _, block in training_blocks(ranks)))
        return predict_quantiles(model, without_in_bag(leaves, *bags), quantiles)
