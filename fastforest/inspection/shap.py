"""Why each row got its answer: Shapley values of the user's columns."""

from collections.abc import Iterable
from dataclasses import dataclass
from weakref import WeakKeyDictionary

import numpy as np

from fastforest.data.aliases import Block, Data
from fastforest.data.ranks.ranking import rank_blocks
from fastforest.engine.explaining.explainer import Explainer
from fastforest.engine.trees.forest import Forest
from fastforest.estimators.base import supervised_fit
from fastforest.model.model import Model, join_rows
from fastforest.model.tasks import Supervised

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


def shap_values(model: object, X: Data) -> Explanation:
    """Divide each row's prediction among the columns, by exact path-dependent TreeSHAP.

    Parameters
    ----------
    model : fitted forest, tree or OOBSearch
        A regressor's predictions are explained, and a classifier's probabilities. Where a link follows
        the trees, what comes before it is explained: log odds, logarithms or uncalibrated probabilities.
    X : array, sparse matrix, table or path
        Rows with the columns seen at fit. A timestamp counts as one column, with its hour and so on.

    Returns
    -------
    Explanation
        With ``values``, ``base_values``, ``data``, ``feature_names`` and ``output_names``.
    """
    fitted = supervised_fit(model).model
    return explain_blocks(fitted, fitted.encode(X))


def explain_blocks(model: Model[Supervised], blocks: Iterable[Block]) -> Explanation:
    """Return the explanation of blocks of encoded rows."""
    schema, forest, n_workers = model.schema, model.forest, model.n_workers
    explainer = _explainers.get(forest)
    if explainer is None or explainer.n_workers != n_workers:
        explainer = _explainers[forest] = Explainer(forest, schema.column_of_feature, n_workers)
    credits: list[np.ndarray] = []
    cells = []
    for block in blocks:
        credits += map(explainer.explain, rank_blocks([block], model.bins, n_workers))
        cells.append((block if isinstance(block, np.ndarray) else block.toarray())[:, schema.first_features])
    values, data = model.task.additive(join_rows(credits), whole=0), join_rows(cells)
    names, outputs = schema.column_names, model.task.output_names
    base_values = np.tile(model.task.additive(explainer.expected), (len(values), 1))
    if outputs is None:
        return Explanation(values[:, :, 0], base_values[:, 0], data, names, None)
    return Explanation(values, base_values, data, names, outputs)
