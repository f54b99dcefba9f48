"""Fill missing values by iterated forests, after Stekhoven and Bühlmann's missForest (2012).

A *round* grows a forest for each column, on the rows that have it, from the other columns. The first
round sees those with their gaps, which trees route themselves; each later round sees them as the round
before filled them. New rows pass through the same rounds.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from fastforest.data.encoding.columns import Column
from fastforest.data.encoding.schema import Schema
from fastforest.data.ranks.bins import Bins
from fastforest.data.ranks.ranking import rank_blocks
from fastforest.data.ranks.recoding import Encoding, described_columns, rank_map, recode
from fastforest.data.ranks.trimming import find_used_edges, trim, with_levels
from fastforest.engine.criteria import Target
from fastforest.engine.trees.forest import Forest
from fastforest.engine.walking.walk import mean_predictions
from fastforest.model.model import VALUES_PER_BLOCK
from fastforest.model.tasks import Classification, Regression, Supervised
from fastforest.model.tasks.regression import LARGEST_TARGET

MAX_FILL_LEVELS = 1024


class ColumnTarget(NamedTuple):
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


def column_targets(schema: Schema, matrix: np.ndarray) -> list[ColumnTarget]:
    """Return each column of encoded rows that has a value to learn from."""
    columns, first = [], 0
    for column in schema.columns:
        own, cells = slice(first, first + 1 + len(column.parts)), matrix[:, first]
        first, is_known, has_gaps = own.stop, np.abs(cells) <= LARGEST_TARGET, bool(np.isnan(cells).any())
        if column.levels:
            columns.append(ColumnTarget(own, *_as_classes(column, cells), has_gaps))
        elif is_known.any() and column.kind != "category":
            known = cells[is_known]
            mean = float(np.clip(known.mean(), known.min(), known.max()))
            columns.append(
                ColumnTarget(
                    own, Target(np.where(is_known, cells, mean)[:, None]), is_known, None, mean, has_gaps
                )
            )
    return columns


def _as_classes(column: Column, cells: np.ndarray) -> tuple[Target, np.ndarray, np.ndarray, float]:
    n_named = len(column.levels)  # missing cells join the pooled levels, which have no name to fill with
    levels = np.nan_to_num(cells, nan=n_named).astype(np.int64)
    codes = np.argsort(-np.bincount(levels)[:n_named], kind="stable")[:MAX_FILL_LEVELS].astype(np.int64)
    class_of_level = np.full(n_named + 1, -1, np.int32)
    class_of_level[codes] = np.arange(len(codes))
    classes = class_of_level[levels]
    return Target(np.maximum(classes, 0)[:, None], (len(codes),)), classes >= 0, codes, float(codes[0])


@dataclass(frozen=True, eq=False)
class Imputation:
    """A fitted imputer. Its dicts are by the feature that holds a column's value.

    Attributes
    ----------
    rounds : list of dict
        Each round's forests.
    codes : dict
        The level that each class of a category's forests stands for.
    constants : dict
        What fills the columns that have no forest.
    """

    schema: Schema
    bins: Bins
    rounds: list[dict[int, Forest]]
    codes: dict[int, np.ndarray]
    constants: dict[int, float]

    @property
    def forests(self) -> list[Forest]:
        """The forests of all rounds."""
        return [forest for forests in self.rounds for forest in forests.values()]

    def task_of(self, feature: int) -> Supervised:
        """Return what turns a forest's values into encoded cells."""
        return Classification(classes=[self.codes[feature]]) if feature in self.codes else Regression()

    def rank(self, matrix: np.ndarray, n_workers: int) -> np.ndarray:
        """Return the ranks of encoded rows as one matrix."""
        return np.concatenate([ranks.copy() for ranks in rank_blocks([matrix], self.bins, n_workers)])

    def fill_round(
        self, number: int, matrix: np.ndarray, is_missing: np.ndarray, ranks: np.ndarray, n_workers: int
    ) -> None:
        """Write each of a round's predictions into the cells of its feature that were missing."""
        for feature, forest in self.rounds[number].items():
            missing, step = np.flatnonzero(is_missing[:, feature]), VALUES_PER_BLOCK // forest.n_values
            for rows in (missing[first : first + step] for first in range(0, len(missing), step)):
                matrix[rows, feature] = self.task_of(feature).predict(
                    mean_predictions(forest, ranks[rows], n_workers)
                )

    def filled(self, matrix: np.ndarray, n_workers: int) -> np.ndarray:
        """Return a copy of encoded rows without gaps."""
        matrix, is_missing = matrix.copy(), np.isnan(matrix)
        for number in range(len(self.rounds)):
            self.fill_round(number, matrix, is_missing, self.rank(matrix, n_workers), n_workers)
        for feature, value in self.constants.items():
            matrix[is_missing[:, feature], feature] = value
        return matrix

    def without_rows(self, n_workers: int = 1) -> "Imputation":
        """Return the same imputer with only the edges and levels that it asks about or fills in."""
        encoding, start = Encoding(self.schema, self.bins), self.bins.edge_start
        is_used = find_used_edges(self.bins, self.forests, n_workers)
        columns, codes, constants = {}, dict(self.codes), dict(self.constants)
        for index, feature, column in described_columns(self.schema):
            columns[index] = column
            if (
                self.schema.n_levels[feature]
                and column.levels
                and not is_used[start[feature] : start[feature + 1]].any()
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
            {
                feature: recode(forest, encoding, trimmed, n_workers, ranks)
                for feature, forest in forests.items()
            }
            for forests in self.rounds
        ]
        return Imputation(*trimmed, rounds, codes, constants)
