"""The methods that show a model's trees to other libraries.

Each imports what it needs, since scikit-learn's trees would add a fifth of a second to every program's start.
"""

import os
from copy import deepcopy
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from fastforest.engine.trees.forest import Forest
from fastforest.estimators.fitted import on_one_fit
from fastforest.io.atomic import replacing
from fastforest.model.tree_view import TreeView
from fastforest.training.settings import count_features, count_workers

# Kept beside the model, not in it, so that reading a tree changes neither its state nor its pickle.
_members: WeakKeyDictionary[Forest, list[Any]] = WeakKeyDictionary()


def trees_of(model: Any) -> TreeView:
    """Return a fitted model's trees, with what it takes to read them."""
    model._check_fitted()
    n_classes = tuple(map(int, np.atleast_1d(getattr(model, "n_classes_", ()))))
    return TreeView(model.schema_, model.bins_, model.forest_, model.criterion, n_classes)


class ExportMixin:
    """Shows a supervised model's trees in the forms that other libraries read."""

    @property
    @on_one_fit
    def estimators_(self: Any) -> list[Any]:
        """The trees, as subclasses of scikit-learn's that take the same input as the forest."""
        from fastforest.io.exports import sklearn_trees

        trees = trees_of(self)
        if trees.forest not in _members:
            attributes = {"max_features_": count_features(self.max_features, trees.schema.n_features)}
            _members[trees.forest] = sklearn_trees.members(trees, self.get_params(deep=False), attributes)
        return list(_members[trees.forest])

    @on_one_fit
    def decision_path(self: Any, X: Any) -> Any:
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

        blocks = self._rank(X, reuses=True)
        indicator = sklearn_trees.path_indicator(self.forest_, blocks, count_workers(self.n_jobs))
        return indicator, self.forest_.node_start.copy()

    @on_one_fit
    def to_sklearn(self: Any) -> Any:
        """Return the same trees as scikit-learn's own estimator, for tools such as shap and treelite.

        Returns
        -------
        estimator
            It takes numbers, rounded to float32. If the model has categories or times, pass its input
            through `to_sklearn_encoder` first.

        Raises
        ------
        ValueError
            If float32 would merge values of a column that the model separates.
        """
        from fastforest.io.exports import sklearn_estimators as sklearn_export

        trees = trees_of(self)
        kind = self._sklearn_classes()[bool(trees.n_classes)]
        names = ("classes_", "n_classes_", *(["feature_names_in_"] if trees.schema.is_plain else []))
        attributes = {name: deepcopy(getattr(self, name)) for name in names if hasattr(self, name)}
        parameters, n_workers = self.get_params(deep=False), count_workers(self.n_jobs)
        return sklearn_export.export(kind, trees, self.float32_clashes_, parameters, attributes, n_workers)

    def _sklearn_classes(self: Any) -> tuple[type, type]:
        from sklearn import ensemble

        if self._cuts_at_random:
            return ensemble.ExtraTreesRegressor, ensemble.ExtraTreesClassifier
        return ensemble.RandomForestRegressor, ensemble.RandomForestClassifier

    @on_one_fit
    def to_sklearn_encoder(self) -> Any:
        """Return the fitted transformer that turns this model's input into that of `to_sklearn`."""
        from fastforest.io.exports import sklearn_estimators as sklearn_export

        return sklearn_export.ExportEncoder(trees_of(self))

    @on_one_fit
    def to_onnx(self: Any, path: str | os.PathLike[str] | None = None, *, dtype: Any = np.float32) -> Any:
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
        from fastforest.io.exports import onnx_graph as onnx_export

        trees = trees_of(self)
        classes = self._class_lists() if trees.n_classes else []
        exported = onnx_export.export(trees, self.float32_clashes_, classes, np.dtype(dtype))
        if path is not None:
            with replacing(path) as file:
                file.write(exported.SerializeToString())
        return exported


class TreeExportMixin(ExportMixin):
    """Lets a single tree stand in for scikit-learn's."""

    @property
    def tree_(self) -> Any:
        """The nodes, as scikit-learn holds them. A category's threshold cuts the list in `levels_`."""
        return self.estimators_[0].tree_

    @property
    def levels_(self) -> dict[str, list[str]]:
        """Each category's levels in the tree's order: those at places up to a threshold go left."""
        return self.estimators_[0].levels_

    def decision_path(self, X: Any) -> Any:
        """Return a sparse matrix of shape (n_rows, n_nodes), with 1 where a row of `X` passes a node."""
        return super().decision_path(X)[0]

    def _sklearn_classes(self) -> tuple[type, type]:
        from sklearn import tree

        return tree.DecisionTreeRegressor, tree.DecisionTreeClassifier

    @on_one_fit
    def _compute_partial_dependence_recursion(self, grid: np.ndarray, columns: np.ndarray) -> np.ndarray:
        from fastforest.io.exports import sklearn_trees

        return sklearn_trees.dependence_by_recursion(trees_of(self), grid, columns)
