"""A model as scikit-learn's own estimator, and the encoding of the columns that it cannot take."""

from copy import copy
from typing import Self

import numpy as np
from sklearn.base import BaseEstimator, TransformerMixin, clone
from sklearn.tree import BaseDecisionTree

from fastforest.data.aliases import Block, Data, Facts, PerRow
from fastforest.data.encoding.schema import Schema
from fastforest.data.ranks.ranking import rank_blocks
from fastforest.engine.dtypes import MISSING
from fastforest.engine.runtime.threads import map_in_threads
from fastforest.io.exports.float32 import check_float32
from fastforest.io.exports.sklearn_trees import build_tree, fitted_attributes, shared_parameters
from fastforest.model.model import Model
from fastforest.model.tasks import Supervised
from fastforest.model.tree_view import TreeView

_LARGEST = float(np.finfo(np.float32).max)
_REMEDY = "Subtract an offset from the column or rescale it before fitting, or use to_onnx(dtype='float64')."


def _is_instant(schema: Schema) -> np.ndarray:
    """Mark timestamps' own features, which go by rank: float32 holds seconds only to two minutes."""
    is_timestamp = np.array([column.kind == "timestamp" for column in schema.columns])
    return is_timestamp[schema.column_of_feature] & (np.diff(schema.column_of_feature, prepend=-1) > 0)


def _thresholds(tree: TreeView, in_ranks: np.ndarray) -> np.ndarray:
    """Return thresholds that send the largest float32 the way of infinity, which scikit-learn refuses."""
    thresholds = tree.thresholds(in_ranks)
    is_on_missingness = (tree.last_left_rank < 0) | (thresholds == np.inf)
    return np.where(is_on_missingness, thresholds, thresholds.clip(-_LARGEST, np.nextafter(_LARGEST, 0)))


def export(
    model: Model[Supervised], kind: type[BaseEstimator], parameters: Facts, attributes: Facts
) -> BaseEstimator:
    """Return a fitted tree or forest of the class `kind`, with `attributes` besides its nodes."""
    if model.task.link(0):
        raise ValueError(
            f"scikit-learn's forests only average their trees, but this {model.name} then transforms the "
            "mean, as a calibrated or boosted forest does. Use to_onnx, which keeps that step."
        )
    trees = TreeView(model)
    in_ranks, n_slots = _is_instant(trees.schema) | (trees.schema.n_levels > 0), int(trees.slot_start[-1])
    check_float32(trees, ~in_ranks, _REMEDY)
    if isinstance(parameters.get("monotonic_cst"), dict) or not trees.schema.is_plain:
        parameters = parameters | {"monotonic_cst": None}
    implied = {"criterion": model.criterion, "bootstrap": True}  # no parameters of a boosted forest
    exported = kind(**shared_parameters(kind, implied | parameters))
    fitted = fitted_attributes(model, n_slots)

    def with_nodes(estimator: BaseDecisionTree, index: int) -> BaseDecisionTree:
        tree, slots = trees.tree(index), trees.slot[slice(*trees.forest.node_start[index : index + 2])]
        vars(estimator).update(fitted, tree_=build_tree(tree, slots, _thresholds(tree, in_ranks), n_slots))
        return estimator

    if isinstance(exported, BaseDecisionTree):
        with_nodes(exported, 0)
    else:
        shared = {name: getattr(exported, name) for name in exported.estimator_params}
        exported.estimator_ = clone(exported.estimator).set_params(**shared)
        exported.n_estimators = trees.forest.n_trees
        exported.estimators_ = map_in_threads(
            lambda index: with_nodes(copy(exported.estimator_), index),
            range(exported.n_estimators),
            model.n_workers,
        )
    vars(exported).update(fitted | attributes)
    return exported


class ExportEncoder(TransformerMixin, BaseEstimator):
    """Turns any input of a model into the float32 matrix that its `to_sklearn` export takes.

    A category becomes a column for each tree, holding the level's place in that tree's order. A
    timestamp becomes its rank among the trees' thresholds, followed by its hour, weekday and month
    where the model uses them. Missing values are NaN, and infinity is the largest float32.

    Attributes
    ----------
    source_columns_ : ndarray of int
        The position of the model's column from which each output column comes.
    """

    def __init__(self, trees: TreeView) -> None:
        self.trees = trees

    def __sklearn_is_fitted__(self) -> bool:
        return True

    def __sklearn_clone__(self) -> Self:
        return type(self)(self.trees)

    def __repr__(self, N_CHAR_MAX: int = 700) -> str:
        return f"ExportEncoder({self.trees.schema!r})"

    @property
    def source_columns_(self) -> np.ndarray:
        """The position of the model's column from which each output column comes."""
        return self.trees.schema.column_of_feature.repeat(np.diff(self.trees.slot_start))

    def fit(self, X: Data, y: PerRow = None) -> Self:
        """Do nothing: the encoding is the model's."""
        return self

    def transform(self, X: Data) -> np.ndarray:
        """Return the encoding of `X`, which may be anything that the model's `predict` takes."""
        return np.concatenate([self._encode(block) for block in self.trees.schema.encode(X)])

    def _encode(self, block: Block) -> np.ndarray:
        trees, starts = self.trees, self.trees.slot_start
        block = block if isinstance(block, np.ndarray) else block.toarray()
        out = np.empty((len(block), starts[-1]), np.float32)
        out[:, starts[:-1]] = block.clip(-_LARGEST, _LARGEST)
        if trees.schema.is_plain:
            return out
        ranks = np.concatenate(list(rank_blocks([block], trees.bins, 1)))
        for feature in np.flatnonzero(_is_instant(trees.schema)).tolist():
            out[:, starts[feature]] = np.where(ranks[:, feature] == MISSING, np.nan, ranks[:, feature])
        for feature in np.flatnonzero(trees.schema.n_levels).tolist():
            places = trees.places_of_levels(feature).take(ranks[:, feature], axis=0, mode="clip")
            out[:, starts[feature] : starts[feature + 1]] = places
        return out

    def get_feature_names_out(self, input_features: object = None) -> np.ndarray:
        """Return the names of the output columns, such as "shop (tree 3)" and "date (hour)"."""
        schema, trees = self.trees.schema, range(self.trees.forest.n_trees)
        groups = (
            [f"{name} (tree {tree})" for tree in trees] if n_levels else [name]
            for name, n_levels in zip(schema.feature_names, schema.n_levels, strict=True)
        )
        return np.array([name for group in groups for name in group], object)
