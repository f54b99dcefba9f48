"""How predictions change as one column or two are set to each of their values."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from numbers import Integral

import numpy as np
from sklearn.utils import check_scalar

from fastforest.data.aliases import Data
from fastforest.data.ranks.ranking import rank_all_rows
from fastforest.engine.dtypes import MISSING
from fastforest.inspection.grids import Grid
from fastforest.inspection.rows import answering_model, feature_of, sample_rows, with_levels_of
from fastforest.model.model import VALUES_PER_BLOCK, Model
from fastforest.model.tasks import Supervised

TAIL = 0.02
"""The share of a column's values, at each end, that its grid leaves out."""


@dataclass(frozen=True, eq=False)
class Dependence:
    """The result of `partial_dependence`.

    Attributes
    ----------
    names : list of str
        The one or two columns.
    grid : list of ndarray
        Each column's values: numbers, levels or times (in UTC if they have a zone).
    average : ndarray of shape (n_values,) or (n_values, n_values_of_second)
        The mean prediction. A last axis is added for classes, or for several targets.
    individual : ndarray or None
        If asked for, the same for each row, along a first axis.
    output_names : list of str or None
        The names along that last axis, if there is one.
    """

    names: list[str]
    grid: list[np.ndarray]
    average: np.ndarray
    individual: np.ndarray | None
    output_names: list[str] | None


def partial_dependence(
    model: object,
    X: Data,
    columns: str | int | Sequence[str | int],
    *,
    grid: Mapping[str | int, Iterable[object]] | None = None,
    n_points: int = 50,
    max_rows: int = 1000,
    individual: bool = False,
) -> Dependence:
    """Return the mean prediction as one column, or a pair, is set to each of its values in every row.

    Parameters
    ----------
    model : fitted forest, tree or OOBSearch
        A classifier gives probabilities, a survival forest risks, and a causal forest effects.
    X : array, sparse matrix, table, records or path
        Rows with the columns seen at fit. They may have missing values.
    columns : str or int, or a list of one or two
        Names or positions. A timestamp's parts stay as they are, and have names such as "date (hour)".
    grid : dict, optional
        The values to try, for any of `columns`. The default is a category's commonest levels, and even steps
        over the middle 96% of another column; and lastly a missing value, if the rows have one.
        A level that the model does not know is refused.
    n_points : int, default=50
        The most values in a default grid, besides the missing one.
    max_rows : int, default=1000
        Of more rows, so many are drawn at random. They keep their order.
    individual : bool, default=False
        Whether to return each row's own curve too.

    Returns
    -------
    Dependence
        With ``names``, ``grid``, ``average``, ``individual`` and ``output_names``.
    """
    check_scalar(n_points, "n_points", Integral, min_val=2)
    check_scalar(max_rows, "max_rows", Integral, min_val=1)
    fitted, X = with_levels_of(answering_model(model), X)
    schema, keys = fitted.schema, [columns] if isinstance(columns, str | int | np.integer) else columns
    features = [feature_of(schema, key) for key in keys]
    if len(features) not in (1, 2) or len(set(features)) < len(features):
        raise ValueError(f"columns must be one column or two different ones, not {columns!r}.")
    given = {feature_of(schema, key): values for key, values in (grid or {}).items()}
    if not given.keys() <= set(features):
        raise ValueError("grid has values for a column that is not among columns.")
    rows = sample_rows(fitted, X, max_rows)[0]
    grids = [Grid(schema, feature, rows, n_points, TAIL) for feature in features]
    points = [
        one.encode(given[one.feature]) if one.feature in given else with_gap(one, rows) for one in grids
    ]
    if not all(map(len, points)):
        raise ValueError("grid must have at least one value for each of its columns.")
    curves, outputs = answers_at(fitted, rows, features, points, individual), fitted.task.output_names
    curves = curves[..., 0] if outputs is None else curves
    values = list(map(Grid.decode, grids, points))
    return Dependence(
        [one.name for one in grids], values, curves.mean(axis=0), curves if individual else None, outputs
    )


def with_gap(grid: Grid, rows: np.ndarray) -> np.ndarray:
    """Return a grid's points, and then NaN if any of the rows lacks a value."""
    return np.append(grid.points, np.nan) if len(grid.present) < len(rows) else grid.points


def answers_at(
    model: Model[Supervised],
    rows: np.ndarray,
    features: list[int],
    points: list[np.ndarray],
    individual: bool = False,
) -> np.ndarray:
    """Return answers of shape (n_rows, *map(len, points), n_answers), or one row of their means."""
    ranks = rank_all_rows([rows], model.bins, model.n_workers)
    # Points between the same two edges have the same answers.
    distinct, places = zip(
        *(
            np.unique(_ranks_of(model, *pair), return_inverse=True)
            for pair in zip(features, points, strict=True)
        ),
        strict=True,
    )
    trials = np.stack(np.meshgrid(*distinct, indexing="ij"), axis=-1).reshape(-1, len(features))
    step = max(1, VALUES_PER_BLOCK // (len(rows) * max(model.forest.n_values, rows.shape[1])))
    parts = []
    for first in range(0, len(trials), step):
        answers = _answers(model, ranks, features, trials[first : first + step])
        parts.append(answers if individual else answers.mean(axis=0, keepdims=True))
    found = np.concatenate(parts, axis=1).reshape(len(parts[0]), *map(len, distinct), -1)
    return found[np.ix_(np.arange(len(found)), *places)]


def _ranks_of(model: Model, feature: int, points: np.ndarray) -> np.ndarray:
    return np.where(np.isnan(points), MISSING, model.bins.inner_edges(feature).searchsorted(points))


def _answers(
    model: Model[Supervised], ranks: np.ndarray, features: list[int], trials: np.ndarray
) -> np.ndarray:
    # A row's trials lie together, as they take the same way down a tree for most of it.
    tried, column_of = np.repeat(ranks[:, None], len(trials), axis=1), model.schema.column_of_feature
    for feature, of_feature in zip(features, trials.T, strict=True):
        tried[:, :, feature] = of_feature
    for feature, of_feature in zip(features, trials.T, strict=True):  # a missing time has no parts either
        tried[:, (of_feature == MISSING)[:, None] & (column_of == column_of[feature])] = MISSING
    values = model.values_of_ranks(tried.reshape(-1, ranks.shape[1]))
    return model.task.answers(values).reshape(*tried.shape[:2], -1)
