"""Single decision trees: forests of one tree that has every row."""

from typing import Any, ClassVar, Self

import numpy as np
from sklearn import tree
from sklearn.base import clone
from sklearn.utils import Bunch
from sklearn.utils._param_validation import StrOptions
from sklearn.utils.metadata_routing import UNUSED

from fastforest.engine.growth import ForestBuilder
from fastforest.engine.growth.pruning_path import pruned_branches
from fastforest.engine.growth.settings import IN_ONE_TREE
from fastforest.engine.trees.subtrees import node_depths
from fastforest.estimators.base import BaseForest
from fastforest.estimators.classification import CLASSIFICATION_CONSTRAINTS, ForestClassifier
from fastforest.estimators.exports import TreeExportMixin, trees_of
from fastforest.estimators.regression import REGRESSION_CONSTRAINTS, ForestRegressor
from fastforest.training.parameters import (
    ClassParameters,
    RegressionParameters,
    TreeParameters,
    parameter,
    with_parameters,
)
from fastforest.training.settings import TREE_CONSTRAINTS, count_features

_CONSTRAINTS = TREE_CONSTRAINTS | {"splitter": [StrOptions({"best", "random"})]}
_PAST_ROUNDING = 1 + 2**-40  # so that a fit at one of the path's values does prune its branch


@with_parameters
class BaseDecisionTree(TreeExportMixin, TreeParameters, BaseForest):
    """What a single tree has beyond a forest."""

    splitter: str = parameter(
        default="best",
        kind="{'best', 'random'}",
        doc="Whether a node searches each candidate feature for its best cut, or tries one random cut.",
    )
    n_estimators, bootstrap, max_samples, oob_score, verbose = 1, False, None, False, 0
    _sorted_shares = IN_ONE_TREE
    __metadata_request__fit = {"groups": UNUSED}  # noqa: RUF012

    @property
    def _cuts_at_random(self) -> bool:  # type: ignore[override]
        return self.splitter == "random"

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:  # type: ignore[override]
        """Grow the tree.

        Parameters
        ----------
        X, y, sample_weight
            As in `RandomForestClassifier.fit`.

        Returns
        -------
        self
        """
        return super().fit(X, y, sample_weight)

    def apply(self, X: Any) -> np.ndarray:
        """Return the number of the leaf that each row of `X` reaches: shape (n_rows,)."""
        return super().apply(X)[:, 0]

    def cost_complexity_pruning_path(self, X: Any, y: Any, sample_weight: Any = None) -> Bunch:
        """Return the values of `ccp_alpha` at which the tree loses a branch. This tree is not changed.

        Parameters
        ----------
        X, y, sample_weight
            As in `fit`.

        Returns
        -------
        Bunch
            ``ccp_alphas`` rises from zero, and ``impurities`` has the leaves' total impurity at each.
        """
        whole = clone(self).set_params(ccp_alpha=0.0)
        whole._check_parameters()
        if whole.criterion == "mean_and_spread":
            raise ValueError("criterion='mean_and_spread' has no pruning path: its gains are no impurities.")
        training = whole._prepare(X, y, sample_weight)
        view = trees_of(whole._fit_training(training))
        data = training.ranks, training.features, training.target
        builder = ForestBuilder(*data, whole._settings(training), whole._fitted_sampler(), n_workers=1)
        prices, gains = pruned_branches(builder.draft(whole.tree_seeds_))
        unpruned = np.average(view.impurity[view.is_leaf], weights=view.weight[view.is_leaf])
        weight = view.weight[0] / whole.forest_.weight_unit
        return Bunch(
            ccp_alphas=np.append(0.0, prices / weight * _PAST_ROUNDING),
            impurities=unpruned + np.append(0.0, np.cumsum(gains) / weight),
        )

    def get_depth(self) -> int:
        """Return the most splits on the way to a leaf."""
        self._check_fitted()
        return int(node_depths(self.forest_).max())

    def get_n_leaves(self) -> int:
        """Return the number of leaves."""
        self._check_fitted()
        return int(self.forest_.leaf_start[-1])

    @property
    def max_features_(self) -> int:
        """The number of candidates that `max_features` stands for."""
        self._check_fitted()
        return count_features(self.max_features, self.schema_.n_features)


@with_parameters
class DecisionTreeClassifier(BaseDecisionTree, ClassParameters, ForestClassifier):
    """A decision tree that predicts classes.

    {parameters}

    Attributes
    ----------
    classes_, n_classes_ : ndarray and int, or lists of them with many outputs
        The sorted labels, and their number.
    {attributes}
    """

    _parameter_constraints: ClassVar = _CONSTRAINTS | CLASSIFICATION_CONSTRAINTS
    _balances_counts = True


@with_parameters
class DecisionTreeRegressor(BaseDecisionTree, RegressionParameters, ForestRegressor):
    """A decision tree that predicts numbers.

    {parameters}

    Attributes
    ----------
    {attributes}
    """

    _parameter_constraints: ClassVar = _CONSTRAINTS | REGRESSION_CONSTRAINTS


# scikit-learn's `plot_tree` and `export_text` take only instances of its own classes.
tree.DecisionTreeClassifier.register(DecisionTreeClassifier)
tree.DecisionTreeRegressor.register(DecisionTreeRegressor)
