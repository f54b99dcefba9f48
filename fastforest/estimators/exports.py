"""The methods that show a model's trees to other libraries."""

from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from fastforest.engine.forest import Forest
from fastforest.estimators.parameters import count_features, count_workers
from fastforest.io import sklearn_trees
from fastforest.io.nodes import Trees

# Kept beside the model, not in it, so that reading a tree changes neither its state nor its pickle.
_members: WeakKeyDictionary[Forest, list[Any]] = WeakKeyDictionary()


def trees_of(model: Any) -> Trees:
    """Return a fitted model's trees, with what it takes to read them."""
    model._check_fitted()
    n_classes = tuple(map(int, np.atleast_1d(getattr(model, "n_classes_", ()))))
    return Trees(model.schema_, model.bins_, model.forest_, model.criterion, n_classes)


class ExportMixin:
    """Shows a supervised model's trees in the forms that other libraries read."""

    @property
    def estimators_(self: Any) -> list[Any]:
        """The trees, as subclasses of scikit-learn's that take the same input as the forest."""
        trees = trees_of(self)
        if trees.forest not in _members:
            attributes = {"max_features_": count_features(self.max_features, trees.schema.n_features)}
            _members[trees.forest] = sklearn_trees.members(trees, self.get_params(deep=False), attributes)
        return list(_members[trees.forest])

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
        leaves = self.apply(X).reshape(-1, self.forest_.n_trees)
        indicator = sklearn_trees.path_indicator(self.forest_, leaves, count_workers(self.n_jobs))
        return indicator, self.forest_.node_start.copy()
