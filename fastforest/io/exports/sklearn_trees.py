"""Trees as scikit-learn's objects. This is the only use of the private state of its `Tree`."""

from collections.abc import Iterable, Iterator
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
from scipy import sparse
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor
from sklearn.tree._tree import NODE_DTYPE, TREE_LEAF, TREE_UNDEFINED, Tree

from fastforest.data.ranks.ranking import rank_blocks
from fastforest.engine.dtypes import MISSING, RANK
from fastforest.engine.trees.forest import Forest, starts_of
from fastforest.engine.trees.subtrees import node_depths
from fastforest.engine.walking.paths import paths_of
from fastforest.engine.walking.walk import find_leaves
from fastforest.model.tree_view import TreeView

# From 1.10 on, scikit-learn's trees can split categories. Those built here compare numbers only.
_KNOWS_CATEGORIES = "split_kind" in NODE_DTYPE.names
_LEAF_KIND, _NUMERIC_KIND, _NO_CATEGORIES = -1, 0, -1


def _tree_of(nodes: np.ndarray, values: np.ndarray, depth: int, n_features: int, widths: np.ndarray) -> Tree:
    categories = [np.full(n_features, _NO_CATEGORIES, np.intp)] if _KNOWS_CATEGORIES else []
    built = Tree(n_features, widths, len(widths), *categories)
    built.__setstate__({"max_depth": depth, "node_count": len(nodes), "nodes": nodes, "values": values})
    return built


def build_tree(tree: TreeView, features: np.ndarray, thresholds: np.ndarray, n_features: int) -> Tree:
    """Return a single tree, with the same node numbers, whose nodes test the given features."""
    nodes = np.zeros(len(tree.is_leaf), NODE_DTYPE)
    left = np.arange(len(nodes)) + tree.forest.child
    nodes["left_child"] = np.where(tree.is_leaf, TREE_LEAF, left)
    nodes["right_child"] = np.where(tree.is_leaf, TREE_LEAF, left + 1)
    nodes["feature"] = np.where(tree.is_leaf, TREE_UNDEFINED, features)
    nodes["threshold"] = np.where(tree.is_leaf, TREE_UNDEFINED, thresholds)
    nodes["missing_go_to_left"], nodes["impurity"] = tree.missing_left, tree.impurity
    nodes["n_node_samples"], nodes["weighted_n_node_samples"] = tree.n_rows, tree.weight
    if _KNOWS_CATEGORIES:
        nodes["split_kind"] = np.where(tree.is_leaf, _LEAF_KIND, _NUMERIC_KIND)
    widths = np.array(tree.n_classes or [1] * tree.forest.n_values, np.intp)
    values = np.zeros((len(nodes), len(widths), widths.max()))
    values[:, np.arange(widths.max()) < widths[:, None]] = tree.values
    return _tree_of(nodes, values, int(node_depths(tree.forest).max()), n_features, widths)


def readable_tree(tree: TreeView) -> Tree:
    """Return a single tree on the model's own features, with a category's threshold on its order."""
    return build_tree(tree, tree.feature, tree.thresholds(tree.schema.n_levels > 0), tree.schema.n_features)


def fitted_attributes(trees: TreeView, n_features: int) -> dict[str, Any]:
    """Return what scikit-learn's `fit` would leave on a tree or forest, besides the nodes."""
    no_categories = {"is_categorical_": None} if _KNOWS_CATEGORIES else {}
    return {**_target_attributes(trees), **no_categories, "n_features_in_": n_features}


def _target_attributes(trees: TreeView) -> dict[str, Any]:
    """Return what a tree in one of scikit-learn's forests knows of the target: classes are numbered."""
    if not trees.n_classes:
        return {"n_outputs_": trees.forest.n_values}
    classes, counts = [np.arange(float(count)) for count in trees.n_classes], np.array(trees.n_classes)
    if len(classes) == 1:
        return {"n_outputs_": 1, "classes_": classes[0], "n_classes_": counts[0]}
    return {"n_outputs_": len(classes), "classes_": classes, "n_classes_": counts}


def path_indicator(forest: Forest, blocks: Iterable[np.ndarray], n_workers: int) -> sparse.csr_matrix:
    """Return a matrix of rows by nodes, with 1 at each node that a row of the blocks of ranks passes."""
    parts, starts = zip(*(paths_of(forest, ranks, n_workers) for ranks in blocks), strict=True)
    nodes = parts[0] if len(parts) == 1 else np.concatenate(parts)
    row_start = starts_of(np.concatenate(list(map(np.diff, starts))))
    shape = len(row_start) - 1, len(forest.child)
    return sparse.csr_matrix((np.ones(len(nodes), np.intp), nodes, row_start), shape)


def dependence_by_recursion(tree: TreeView, grid: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """Return a single tree's partial dependence on the user's columns, weighing branches by their rows."""
    schema, forest = tree.schema, tree.forest
    block = np.full((len(grid), schema.n_features), np.nan)
    for values, column in zip(grid.T, columns, strict=True):
        own = slice(*schema.column_of_feature.searchsorted([column, column + 1]))
        schema.columns[column].encode(pa.array(values), block[:, own], schema.feature_names[own.start])
    features = np.flatnonzero(np.isin(schema.column_of_feature, columns))
    ranks = np.concatenate(list(rank_blocks([block], tree.bins, 1)))
    for feature in features[schema.n_levels[features] > 0]:
        places = np.nan_to_num(tree.places_of_levels(feature)[:, 0], nan=MISSING)
        ranks[:, feature] = places.take(ranks[:, feature], mode="clip")
    # scikit-learn's recursion knows no missing values, so it is given the node table's own comparison.
    codes = np.concatenate([2 * features, 2 * features + 1])
    points = np.hstack([ranks[:, features], ranks[:, features] + RANK(1)]).astype(np.float32)
    averages = np.zeros(len(grid))
    built = build_tree(
        tree, forest.feature_code.astype(np.intp), forest.threshold * 1.0, 2 * forest.n_features
    )
    built.compute_partial_dependence(np.ascontiguousarray(points), codes, averages)
    return averages


class _Member:
    """One tree of a forest. It takes the forest's input, and routes rows exactly as the forest does."""

    _tree: TreeView
    _plain_class: Any
    get_params: Any

    @cached_property
    def tree_(self) -> Tree:
        """The nodes. A category's threshold cuts the list in `levels_`."""
        return readable_tree(self._tree.tree(0))

    @property
    def levels_(self) -> dict[str, list[str]]:
        """Each category's levels in this tree's order: those at places up to a threshold go left."""
        names, categories = (
            self._tree.schema.feature_names,
            np.flatnonzero(self._tree.schema.n_levels).tolist(),
        )
        return {names[feature]: self._tree.levels_in_order(feature) for feature in categories}

    def __sklearn_clone__(self) -> Any:
        return self._plain_class(**self.get_params())

    def fit(self, X: Any, y: Any, sample_weight: Any = None, check_input: bool = True) -> None:
        """Refuse, since the nodes are the forest's."""
        raise TypeError("This tree belongs to a forest and cannot be fitted again. Fit a clone of it.")

    def _rank(self, X: Any) -> Iterator[np.ndarray]:
        return rank_blocks(self._tree.schema.encode(X, "this tree"), self._tree.bins, 1)

    def apply(self, X: Any, check_input: bool = True) -> np.ndarray:
        """Return the number of the leaf that each row reaches."""
        leaves = [find_leaves(self._tree.forest, ranks, 1)[:, 0] for ranks in self._rank(X)]
        return np.concatenate(leaves, dtype=np.intp)

    def decision_path(self, X: Any, check_input: bool = True) -> sparse.csr_matrix:
        """Return a matrix of rows by nodes, with 1 at each node that a row passes."""
        return path_indicator(self._tree.forest, self._rank(X), 1)

    def _values(self, X: Any) -> np.ndarray:
        return self._tree.leaf_values[~self._tree.forest.child[self.apply(X)]]


class MemberRegressor(_Member, DecisionTreeRegressor):
    """One tree of a forest that predicts numbers."""

    _plain_class = DecisionTreeRegressor

    def predict(self, X: Any, check_input: bool = True) -> np.ndarray:
        """Predict the value of each row's leaf."""
        values = self._values(X)
        return values[:, 0] if self.n_outputs_ == 1 else values

    def _compute_partial_dependence_recursion(self, grid: np.ndarray, columns: np.ndarray) -> np.ndarray:
        return dependence_by_recursion(self._tree.tree(0), grid, columns)


class MemberClassifier(_Member, DecisionTreeClassifier):
    """One tree of a forest that predicts classes, which it knows by their place in ``classes_``."""

    _plain_class = DecisionTreeClassifier

    def predict_proba(self, X: Any, check_input: bool = True) -> Any:
        """Predict the share of each class in each row's leaf."""
        shares = np.split(self._values(X), np.cumsum(self._tree.n_classes[:-1], dtype=np.intp), axis=1)
        return shares[0] if self.n_outputs_ == 1 else shares

    def predict(self, X: Any, check_input: bool = True) -> np.ndarray:
        """Predict the number of the largest class in each row's leaf."""
        shares = self.predict_proba(X)
        if self.n_outputs_ == 1:
            return shares.argmax(axis=1).astype(float)
        return np.column_stack([share.argmax(axis=1) for share in shares]).astype(float)


def shared_parameters(kind: Any, parameters: dict[str, Any]) -> dict[str, Any]:
    """Return those of `parameters` that the estimator class `kind` takes."""
    if parameters["criterion"] == "mean_and_spread":  # which has the same leaves and impurities
        parameters = parameters | {"criterion": "squared_error"}
    # scikit-learn's parameter of this name would have it encode columns that are numbers by then.
    names = set(kind._get_param_names()) - {"categorical_features"}
    return {name: value for name, value in parameters.items() if name in names}


def members(trees: TreeView, parameters: dict[str, Any], attributes: dict[str, Any]) -> list[Any]:
    """Return an estimator for each tree. Its nodes are spelt out when they are first read."""
    kind: Any = MemberClassifier if trees.n_classes else MemberRegressor
    parameters = shared_parameters(kind, parameters)
    attributes = attributes | fitted_attributes(trees, trees.schema.n_features)
    estimators = [kind(**parameters) for _ in range(trees.forest.n_trees)]
    for index, estimator in enumerate(estimators):
        vars(estimator).update(attributes, _tree=trees.tree(index))
    return estimators
