"""Trees as scikit-learn's objects."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import cached_property

import numpy as np
import pyarrow as pa
from scipy import sparse
from sklearn.tree import BaseDecisionTree, DecisionTreeClassifier, DecisionTreeRegressor

from fastforest import sklearn_private
from fastforest.data.aliases import Data, Facts, PerRow
from fastforest.data.ranks.ranking import rank_blocks
from fastforest.engine.criteria import CRITERIA
from fastforest.engine.dtypes import MISSING
from fastforest.engine.ordering import starts_of
from fastforest.engine.trees.subtrees import node_depths
from fastforest.engine.walking.paths import paths_of
from fastforest.model.model import Model
from fastforest.model.scoring import one_or_list
from fastforest.model.tasks.task import one_or_many
from fastforest.model.tree_view import TreeView


def build_tree(
    tree: TreeView, features: np.ndarray, thresholds: np.ndarray, n_features: int
) -> "sklearn_private.Tree":
    """Return a single tree, with the same node numbers, whose nodes test the given features."""
    forest = tree.forest
    fields = {
        "left_child": forest.left_children,
        "right_child": forest.left_children + 1,
        "feature": features,
        "threshold": thresholds,
        "missing_go_to_left": forest.missing_left,
        "impurity": tree.impurity,
        "n_node_samples": tree.n_rows,
        "weighted_n_node_samples": tree.weight,
    }
    widths = np.array(tree.model.task.n_classes or [1] * forest.n_values, np.intp)
    values = np.zeros((len(features), len(widths), widths.max()))
    values[:, np.arange(widths.max()) < widths[:, None]] = tree.values
    return sklearn_private.new_tree(
        fields, tree.is_leaf, values, widths, n_features, int(node_depths(forest).max())
    )


def fitted_attributes(model: Model, n_features: int) -> Facts:
    """Return what scikit-learn's `fit` would leave on a forest's tree, where classes are numbered."""
    counts = np.array(model.task.n_classes)
    attributes = {"n_features_in_": n_features, "n_outputs_": len(counts) or model.forest.n_values}
    classes = {
        "classes_": one_or_list([np.arange(float(count)) for count in counts]),
        "n_classes_": counts[0] if len(counts) == 1 else counts,
    }
    return {**attributes, **(classes if len(counts) else {}), **sklearn_private.tree_attributes()}


def path_indicator(model: Model, blocks: Iterable[np.ndarray]) -> sparse.csr_matrix:
    """Return a matrix of rows by nodes, with 1 at each node that a row of the blocks of ranks passes."""
    parts, starts = zip(*(paths_of(model.forest, ranks, model.n_workers) for ranks in blocks), strict=True)
    nodes = parts[0] if len(parts) == 1 else np.concatenate(parts)
    row_start = starts_of(np.concatenate(list(map(np.diff, starts))))
    shape = len(row_start) - 1, model.forest.node_start[-1]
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
    # scikit-learn's recursion knows no missing values, so each feature gets a copy in which they are lowest.
    high = ranks[:, features].astype(np.float32)
    points = np.ascontiguousarray(np.hstack([high, np.where(high == MISSING, np.float32(-1), high)]))
    tested = tree.feature + forest.n_features * forest.missing_left
    built, averages = (
        build_tree(tree, tested, forest.last_left_ranks * 1.0, 2 * forest.n_features),
        np.zeros(len(grid)),
    )
    built.compute_partial_dependence(
        points, np.concatenate([features, features + forest.n_features]), averages
    )
    return averages


class _Member:
    """One tree of a forest. It takes the forest's input, and routes rows exactly as the forest does."""

    _tree: TreeView
    _plain_class: type
    get_params: Callable[[], Facts]

    @cached_property
    def tree_(self) -> "sklearn_private.Tree":
        """The nodes, on the model's own features. A category's threshold cuts the list in `levels_`."""
        tree = self._tree.tree(0)  # a new view, so that its arrays are not kept
        return build_tree(
            tree, tree.feature, tree.thresholds(tree.schema.n_levels > 0), tree.schema.n_features
        )

    @property
    def levels_(self) -> dict[str, list[str]]:
        """Each category's levels in this tree's order: those at places up to a threshold go left."""
        names, categories = self._tree.schema.feature_names, np.flatnonzero(self._tree.schema.n_levels)
        return {names[feature]: self._tree.levels_in_order(feature) for feature in categories.tolist()}

    def __sklearn_clone__(self) -> BaseDecisionTree:
        return self._plain_class(**self.get_params())

    def fit(self, X: Data, y: PerRow, sample_weight: PerRow = None, check_input: bool = True) -> None:
        """Refuse, since the nodes are the forest's."""
        raise TypeError("This tree belongs to a forest and cannot be fitted again. Fit a clone of it.")

    def apply(self, X: Data, check_input: bool = True) -> np.ndarray:
        """Return the number of the leaf that each row reaches."""
        return self._tree.model.leaves(self._tree.model.rank(X))[:, 0].astype(np.intp)

    def decision_path(self, X: Data, check_input: bool = True) -> sparse.csr_matrix:
        """Return a matrix of rows by nodes, with 1 at each node that a row passes."""
        return path_indicator(self._tree.model, self._tree.model.rank(X))


class MemberRegressor(_Member, DecisionTreeRegressor):
    """One tree of a forest that predicts numbers."""

    _plain_class = DecisionTreeRegressor

    def predict(self, X: Data, check_input: bool = True) -> np.ndarray:
        """Predict the value of each row's leaf."""
        return self._tree.model.predict(X)

    def _compute_partial_dependence_recursion(self, grid: np.ndarray, columns: np.ndarray) -> np.ndarray:
        return dependence_by_recursion(self._tree.tree(0), grid, columns)


class MemberClassifier(_Member, DecisionTreeClassifier):
    """One tree of a forest that predicts classes, which it knows by their place in ``classes_``."""

    _plain_class = DecisionTreeClassifier

    def predict_proba(self, X: Data, check_input: bool = True) -> np.ndarray | list[np.ndarray]:
        """Predict the share of each class in each row's leaf."""
        return one_or_list(self._tree.model.task.probabilities(self._tree.model.values(X)))

    def predict(self, X: Data, check_input: bool = True) -> np.ndarray:
        """Predict the number of the largest class in each row's leaf."""
        return one_or_many(self._tree.model.task.encoded_predictions(self._tree.model.values(X))).astype(
            float
        )


def shared_parameters(kind: type[BaseDecisionTree], parameters: Facts) -> Facts:
    """Return those of `parameters` that the estimator class `kind` takes."""
    criterion = CRITERIA[parameters["criterion"]]
    if criterion.name != criterion.sklearn_name:
        parameters = parameters | {"criterion": criterion.sklearn_name}
    # scikit-learn's parameter of this name would have it encode columns that are numbers by then.
    names = kind().get_params(deep=False).keys() - {"categorical_features"}
    if parameters.get("min_samples_leaf") is None:  # a boosted forest's default, which scikit-learn refuses
        names.discard("min_samples_leaf")
    return {name: value for name, value in parameters.items() if name in names}


def members(model: Model, parameters: Facts, attributes: Facts) -> list[BaseDecisionTree]:
    """Return an estimator for each tree. Its nodes are spelt out when they are first read."""
    trees = TreeView(replace(model, name="this tree", n_jobs=1))
    kind = MemberClassifier if trees.model.task.classes else MemberRegressor
    parameters = shared_parameters(kind, {"criterion": model.criterion} | parameters)
    attributes = attributes | fitted_attributes(trees.model, model.schema.n_features)
    estimators: list[BaseDecisionTree] = [kind(**parameters) for _ in range(model.forest.n_trees)]
    for index, estimator in enumerate(estimators):
        vars(estimator).update(attributes, _tree=trees.tree(index))
    return estimators
