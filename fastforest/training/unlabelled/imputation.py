"""The steps of imputation: make each column a target, and write predictions into its gaps."""

from typing import Any, NamedTuple

import numpy as np

from fastforest.data.encoding.columns import Column
from fastforest.data.encoding.schema import Schema
from fastforest.data.ranks.bins import Bins
from fastforest.data.ranks.ranking import rank_blocks
from fastforest.data.ranks.recoding import Encoding, first_features, rank_map, recode
from fastforest.data.ranks.trimming import find_used_edges, trim, with_levels
from fastforest.engine.criteria import Target
from fastforest.engine.trees.forest import Forest
from fastforest.engine.walking.walk import mean_predictions
from fastforest.estimators.classification import shares_by_output
from fastforest.estimators.regression import LARGEST_TARGET

MAX_FILL_LEVELS = 1024
_SHARES_PER_BLOCK = 2**22


class Task(NamedTuple):
    """One column as a target.

    Attributes
    ----------
    own_features : slice
        The column's value, and after it the parts of a timestamp.
    is_known : bool array
        The rows to learn from: not those with a gap, an infinite value or a level past the limit.
    codes : int64 array or None
        The level that each class of a category stands for.
    typical : float
        The mean, or the commonest level.
    """

    own_features: slice
    target: Target
    is_known: np.ndarray
    codes: np.ndarray | None
    typical: float
    has_gaps: bool

    @property
    def feature(self) -> int:
        """The feature that holds the column's value."""
        return self.own_features.start

    @property
    def varies(self) -> bool:
        """Whether there is anything to learn."""
        return bool(np.ptp(self.target.values[self.is_known]))


def plan_tasks(schema: Schema, matrix: np.ndarray) -> list[Task]:
    """Return a task for each column of encoded rows that has a value to learn from."""
    tasks, first = [], 0
    for column in schema.columns:
        own, cells = slice(first, first + 1 + len(column.parts)), matrix[:, first]
        first, is_known, has_gaps = own.stop, np.abs(cells) <= LARGEST_TARGET, bool(np.isnan(cells).any())
        if column.kind == "category":
            tasks.append(Task(own, *_as_classes(column, cells), has_gaps))
        elif is_known.any():
            known = cells[is_known]
            mean = float(np.clip(known.mean(), known.min(), known.max()))
            tasks.append(
                Task(own, Target(np.where(is_known, cells, mean)[:, None]), is_known, None, mean, has_gaps)
            )
    return tasks


def _as_classes(column: Column, cells: np.ndarray) -> tuple[Target, np.ndarray, np.ndarray, float]:
    n_named = len(column.levels)  # missing cells join the pooled levels, which have no name to fill with
    levels = np.nan_to_num(cells, nan=n_named).astype(np.int64)
    codes = np.argsort(-np.bincount(levels)[:n_named], kind="stable")[:MAX_FILL_LEVELS].astype(np.int64)
    class_of_level = np.full(n_named + 1, -1, np.int32)
    class_of_level[codes] = np.arange(len(codes))
    classes = class_of_level[levels]
    return Target(np.maximum(classes, 0)[:, None], (len(codes),)), classes >= 0, codes, float(codes[0])


def ranks_of(matrix: np.ndarray, bins: Bins, n_workers: int) -> np.ndarray:
    """Return the ranks of encoded rows as one matrix."""
    return np.concatenate([ranks.copy() for ranks in rank_blocks([matrix], bins, n_workers)])


def fill_round(
    matrix: np.ndarray,
    is_missing: np.ndarray,
    ranks: np.ndarray,
    forests: dict[int, Forest],
    codes: dict[int, np.ndarray],
    n_workers: int,
) -> None:
    """Write each forest's predictions into the cells of its feature that were missing."""
    for feature, forest in forests.items():
        missing, step = np.flatnonzero(is_missing[:, feature]), _SHARES_PER_BLOCK // forest.n_values
        for rows in (missing[first : first + step] for first in range(0, len(missing), step)):
            means = mean_predictions(forest, ranks[rows], n_workers)
            if feature in codes:
                shares = shares_by_output(means, (len(codes[feature]),))[0]
                matrix[rows, feature] = codes[feature][shares.argmax(axis=1)]
            else:
                matrix[rows, feature] = means[:, 0]


def trim_rounds(
    encoding: Encoding,
    rounds: list[dict[int, Forest]],
    codes: dict[int, np.ndarray],
    constants: dict[int, float],
    n_workers: int,
) -> dict[str, Any]:
    """Return an imputer's attributes, with only the edges and levels that it asks about or fills in."""
    is_used = find_used_edges(encoding.bins, [f for forests in rounds for f in forests.values()], n_workers)
    columns, codes, constants = {}, dict(codes), dict(constants)
    for index, feature, column in first_features(encoding.schema):
        columns[index] = column
        if (
            encoding.schema.n_levels[feature]
            and not is_used[slice(*encoding.bins.edge_start[feature : feature + 2])].any()
        ):
            filled = np.sort(codes[feature]) if feature in codes else np.array([int(constants[feature])])
            columns[index] = with_levels(column, tuple(column.levels[code] for code in filled), 0)
            if feature in codes:
                codes[feature] = filled.searchsorted(codes[feature])
            else:
                constants[feature] = 0.0
    trimmed = trim(encoding, is_used, columns)
    ranks = rank_map(encoding, trimmed, n_workers)
    rounds = [
        {feature: recode(forest, encoding, trimmed, n_workers, ranks) for feature, forest in forests.items()}
        for forests in rounds
    ]
    return {
        "schema_": trimmed.schema,
        "bins_": trimmed.bins,
        "rounds_": rounds,
        "codes_": codes,
        "constants_": constants,
    }
