"""Single decision trees: forests of one tree that has every row."""

from typing import Self

import numpy as np
from scipy import sparse
from sklearn import tree
from sklearn.base import clone
from sklearn.utils import Bunch
from sklearn.utils.metadata_routing import UNUSED

from fastforest.data.aliases import Data, PerRow
from fastforest.engine.criteria import CRITERIA
from fastforest.engine.growth import ForestBuilder
from fastforest.engine.growth.pruning_path import pruned_branches
from fastforest.engine.trees.subtrees import node_depths
from fastforest.estimators.exports import ExportableForest
from fastforest.estimators.supervised import Classifier, Regressor
from fastforest.io.exports.sklearn_trees import dependence_by_recursion
from fastforest.model.tree_view import TreeView
from fastforest.sklearn_private import StrOptions
from fastforest.training.fitting import fit_forest, rank, recipe_of
from fastforest.training.labelled import check_options, label, read_rows
from fastforest.training.options import ClassOptions, Kind, RegressionOptions
from fastforest.training.parameters import Description, parameter, with_parameters
from fastforest.training.settings import count_features

_PAST_ROUNDING = 1 + 2**-40  # so that a fit at one of the path's values does prune its branch


@with_parameters
class BaseDecisionTree(ExportableForest):
    """What a single tree has beyond a forest, so that it can stand in for scikit-learn's."""

    splitter: str = parameter(
        default="best",
        described=Description(
            "{'best', 'random'}",
            [StrOptions({"best", "random"})],
            "Whether a node searches each candidate feature for its best cut, or tries one random cut.",
        ),
    )
    __metadata_request__fit = {"groups": UNUSED}  # noqa: RUF012

    @property
    def forest_kind(self) -> Kind:  # type: ignore[override]
        """One tree, with the cuts that `splitter` asks for."""
        return super().forest_kind._replace(random_cuts=self.splitter == "random", is_one_tree=True)

    def fit(self, X: Data, y: PerRow, sample_weight: PerRow = None) -> Self:  # type: ignore[override]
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

    def apply(self, X: Data) -> np.ndarray:
        """Return the number of the leaf that each row of `X` reaches: shape (n_rows,)."""
        return super().apply(X)[:, 0]

    def cost_complexity_pruning_path(self, X: Data, y: PerRow, sample_weight: PerRow = None) -> Bunch:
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
        check_options(whole)
        if not CRITERIA[whole.criterion].gains_are_impurities:
            raise ValueError(
                f"criterion={whole.criterion!r} has no pruning path: its gains are no impurities."
            )
        training = rank(whole, label(whole, read_rows(whole, X, y, sample_weight)))
        fit = fit_forest(whole, training)
        view, recipe = (
            TreeView(fit.model),
            recipe_of(whole, training.labelled, training.features, fit.rows.sampler()),
        )
        builder = ForestBuilder(
            training.held_ranks, recipe.features, recipe.target, recipe.settings, recipe.sampler, 1
        )
        prices, gains = pruned_branches(builder.grow_unpacked(fit.rows.seeds))
        unpruned = np.average(view.impurity[view.is_leaf], weights=view.weight[view.is_leaf])
        weight = view.weight[0] / view.forest.weight_unit
        return Bunch(
            ccp_alphas=np.append(0.0, prices / weight * _PAST_ROUNDING),
            impurities=unpruned + np.append(0.0, np.cumsum(gains) / weight),
        )

    @property
    def tree_(self) -> object:
        """The nodes, as scikit-learn holds them. A category's threshold cuts the list in `levels_`."""
        return self.estimators_[0].tree_

    @property
    def levels_(self) -> dict[str, list[str]]:
        """Each category's levels in the tree's order: those at places up to a threshold go left."""
        return self.estimators_[0].levels_

    def decision_path(self, X: Data) -> sparse.csr_matrix:
        """Return a sparse matrix of shape (n_rows, n_nodes), with 1 where a row of `X` passes a node."""
        return super().decision_path(X)[0]

    def _compute_partial_dependence_recursion(self, grid: np.ndarray, columns: np.ndarray) -> np.ndarray:
        return dependence_by_recursion(TreeView(self.model_), grid, columns)

    def get_depth(self) -> int:
        """Return the most splits on the way to a leaf."""
        return int(node_depths(self.model_.forest).max())

    def get_n_leaves(self) -> int:
        """Return the number of leaves."""
        return int(self.model_.forest.leaf_start[-1])

    @property
    def max_features_(self) -> int:
        """The number of candidates that `max_features` stands for."""
        return count_features(self.max_features, self.model_.schema.n_features)


@with_parameters
class DecisionTreeClassifier(ClassOptions, BaseDecisionTree, Classifier):  # type: ignore[override]
    """A decision tree that predicts classes.

    {parameters}

    Attributes
    ----------
    classes_, n_classes_ : ndarray and int, or lists of them with many outputs
        The sorted labels, and their number.
    feature_importances_ : ndarray of shape (n_columns,)
        Each column's share of the decrease in impurity.
    {attributes}
    """


@with_parameters
class DecisionTreeRegressor(RegressionOptions, BaseDecisionTree, Regressor):  # type: ignore[override]
    """A decision tree that predicts numbers.

    {parameters}

    Attributes
    ----------
    feature_importances_ : ndarray of shape (n_columns,)
        Each column's share of the decrease in impurity.
    {attributes}
    """


# scikit-learn's `plot_tree` and `export_text` take only instances of its own classes.
tree.DecisionTreeClassifier.register(DecisionTreeClassifier)
tree.DecisionTreeRegressor.register(DecisionTreeRegressor)
