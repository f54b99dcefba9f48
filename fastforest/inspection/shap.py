"""Why each row got its answer: Shapley values of the user's columns."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
from scipy import sparse

from fastforest.data.ranks.ranking import rank_blocks
from fastforest.data.sources.source import generated_names
from fastforest.engine.explaining.explainer import Explainer
from fastforest.engine.trees.forest import Forest
from fastforest.estimators.base import BaseForest
from fastforest.estimators.exports import trees_of
from fastforest.estimators.fitted import join_rows
from fastforest.estimators.labelled import fitted_forest
from fastforest.training.settings import count_workers

# Making a forest ready takes half as long as explaining one row.
_explainers: WeakKeyDictionary[Forest, Explainer] = WeakKeyDictionary()


@dataclass(frozen=True, eq=False)
class Explanation:
    """SHAP values, shaped as the shap package shapes them.

    Attributes
    ----------
    values : ndarray of shape (n_rows, n_columns) or (n_rows, n_columns, n_outputs)
        What each column adds to each row's prediction. A classifier has an output for each class.
    base_values : ndarray of shape (n_rows,) or (n_rows, n_outputs)
        The prediction when no column is known. With a row's values, it sums to the row's prediction.
    data : ndarray of shape (n_rows, n_columns)
        The rows as the model sees them: a category is its level's code, and a time is in seconds.
        A missing value is NaN, and so is an unseen level, or a category that no tree splits.
    feature_names : list of str
        The names of the columns.
    output_names : list of str or None
        The names of the outputs, if `values` has that axis.
    """

    values: np.ndarray
    base_values: np.ndarray
    data: np.ndarray
    feature_names: list[str]
    output_names: list[str] | None


def shap_values(model: Any, X: Any) -> Explanation:
    """Divide each row's prediction among the columns, by exact path-dependent TreeSHAP.

    Parameters
    ----------
    model : fitted forest, tree or OOBSearch
        A regressor's predictions are explained, and a classifier's probabilities.
    X : array, sparse matrix, table or path
        Rows with the columns seen at fit. A timestamp counts as one column, with its hour and so on.

    Returns
    -------
    Explanation
        With ``values``, ``base_values``, ``data``, ``feature_names`` and ``output_names``.
    """
    model = fitted_forest(model)
    return explain_blocks(model, model.schema_.encode(X, type(model).__name__))


def explain_blocks(model: BaseForest, blocks: Iterable[np.ndarray | sparse.csr_array]) -> Explanation:
    """Return the explanation of blocks of encoded rows."""
    schema, forest, n_workers = model.schema_, model.forest_, count_workers(model.n_jobs)
    explainer = _explainers.get(forest)
    if explainer is None or explainer.n_workers != n_workers:
        explainer = _explainers[forest] = Explainer(forest, schema.column_of_feature, n_workers)
    credits: list[np.ndarray] = []
    cells = []
    first_features = schema.column_of_feature.searchsorted(np.arange(schema.n_columns))
    for block in blocks:
        credits += map(explainer.explain, rank_blocks([block], model.bins_, n_workers))
        cells.append((block if isinstance(block, np.ndarray) else block.toarray())[:, first_features])
    values, data, expected = join_rows(credits), join_rows(cells), explainer.expected
    if trees_of(model).n_classes == (2,):
        values, expected = np.concatenate([0 - values, values], axis=2), np.append(1 - expected, expected)
    names, outputs = schema.names or generated_names(schema.n_columns), output_names(model)
    base_values = np.tile(expected, (len(values), 1))
    if outputs is None:
        return Explanation(values[:, :, 0], base_values[:, 0], data, names, None)
    return Explanation(values, base_values, data, names, outputs)


def output_names(model: Any) -> list[str] | None:
    """Name each class or numeric target; None if the model predicts a single number."""
    targets = model.target_names_ or [f"y{output}" for output in range(model.n_outputs_)]
    if not hasattr(model, "classes_"):
        return list(targets) if len(targets) > 1 else None
    if len(targets) == 1:
        return [str(label) for label in model.classes_]
    return [
        f"{target} = {label}"
        for target, labels in zip(targets, model.classes_, strict=True)
        for label in labels
    ]
