"""The methods that show a model's trees to other libraries.

Each imports what it needs, since scikit-learn's trees would add a fifth of a second to every program's start.
"""

from copy import deepcopy
from typing import TYPE_CHECKING
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import DTypeLike
from scipy import sparse
from sklearn.base import BaseEstimator

from fastforest.data.aliases import Data, Facts, Path
from fastforest.engine.trees.forest import Forest
from fastforest.estimators.base import names_of
from fastforest.estimators.supervised import SupervisedForest
from fastforest.io.atomic import replacing
from fastforest.model.scoring import one_or_list
from fastforest.model.tree_view import TreeView
from fastforest.training.settings import count_features

if TYPE_CHECKING:
    from onnx import ModelProto

# Kept beside the model, not in it, so that reading a tree changes neither its state nor its pickle.
_members: WeakKeyDictionary[Forest, list[BaseEstimator]] = WeakKeyDictionary()


class ExportableForest(SupervisedForest):
    """Shows a supervised model's trees in the forms that other libraries read."""

    @property
    def estimators_(self) -> list[BaseEstimator]:
        """The trees, as subclasses of scikit-learn's that take the same input as the forest."""
        from fastforest.io.exports import sklearn_trees

        model = self.model_
        if model.forest not in _members:
            attributes = {"max_features_": count_features(self.max_features, model.schema.n_features)}
            _members[model.forest] = sklearn_trees.members(model, self.get_params(deep=False), attributes)
        return list(_members[model.forest])

    def decision_path(self, X: Data) -> tuple[sparse.csr_matrix, np.ndarray]:
        """Return the nodes that each row passes.

        Parameters
        ----------
        X : array, sparse matrix, table or path
            Rows with the columns seen at fit.

        Returns
        -------
        indicator : sparse matrix of shape (n_rows, n_nodes)
            1 where a row passes a node.
        n_nodes_ptr : ndarray of shape (n_estimators + 1,)
            Where each tree's columns begin.
        """
        from fastforest.io.exports import sklearn_trees

        model = self.model_
        return sklearn_trees.path_indicator(model, model.rank(X, reuses=True)), model.forest.node_start.copy()

    def to_sklearn(self) -> BaseEstimator:
        """Return the same trees as scikit-learn's own estimator, for tools such as shap and treelite.

        Returns
        -------
        estimator
            It takes numbers, rounded to float32. If the model has categories or times, pass its input
            through `to_sklearn_encoder` first.

        Raises
        ------
        ValueError
            If float32 would merge values of a column that the model separates, or if a link such as
            calibration follows the mean of the trees.
        """
        from sklearn import ensemble, tree

        from fastforest.io.exports import sklearn_estimators

        model, kind = self.model_.trimmed(), self.forest_kind
        family = "DecisionTree" if kind.is_one_tree else "ExtraTrees" if kind.random_cuts else "RandomForest"
        exported = getattr(tree if kind.is_one_tree else ensemble, family + model.task.estimator_type.title())
        attributes: Facts = {}
        if model.task.classes:
            attributes["classes_"] = one_or_list(deepcopy(list(model.task.classes)))
            attributes["n_classes_"] = one_or_list(list(model.task.n_classes))
        if model.schema.is_plain and model.schema.names:
            attributes["feature_names_in_"] = names_of(model.schema)
        return sklearn_estimators.export(model, exported, self.get_params(deep=False), attributes)

    def to_sklearn_encoder(self) -> BaseEstimator:
        """Return the fitted transformer that turns this model's input into that of `to_sklearn`."""
        from fastforest.io.exports import sklearn_estimators

        return sklearn_estimators.ExportEncoder(TreeView(self.model_.trimmed()))

    def to_onnx(self, path: Path | None = None, *, dtype: DTypeLike = np.float32) -> "ModelProto":
        """Return the model as an ONNX graph that takes its columns. This needs the ``onnx`` extra.

        Parameters
        ----------
        path : str or path-like, optional
            A file to write as well.
        dtype : {numpy.float32, numpy.float64}, default=numpy.float32
            The type in which the graph takes numeric columns.

        Returns
        -------
        onnx.ModelProto

        Raises
        ------
        ValueError
            If `dtype` would merge values of a column that the model separates.
        """
        from fastforest.io.exports import onnx_graph

        exported = onnx_graph.export(self.model_.trimmed(), np.dtype(dtype))
        if path is not None:
            with replacing(path) as file:
                file.write(exported.SerializeToString())
        return exported
