"""The values of a feature at which a model is tried."""

from collections.abc import Iterable

import numpy as np
import pyarrow as pa

from fastforest.data.encoding.schema import Schema
from fastforest.data.sources.source import quoted

_MARGIN = 0.04
_POOLED = "(rare levels)"


class Grid:
    """A feature's `points`, which are encoded values taken from encoded rows.

    A category has its commonest levels. Other features span their values between the quantiles `tail` and
    ``1 - tail``, or have each of them if there are few. Without a `tail`, they span all with a margin.
    """

    def __init__(self, schema: Schema, feature: int, rows: np.ndarray, n_points: int, tail: float) -> None:
        self.name, self.feature, self.schema = schema.feature_names[feature], feature, schema
        index = schema.column_of_feature[feature]
        self.column, self.is_part = schema.columns[index], feature > schema.first_features[index]
        self.is_category = self.column.kind == "category"
        self.is_instant = self.column.kind == "timestamp" and not self.is_part
        self.present = rows[np.isfinite(rows[:, feature]), feature]
        self.points = self._choose(n_points, tail)

    def _choose(self, n_points: int, tail: float) -> np.ndarray:
        distinct, counts = np.unique(self.present, return_counts=True)
        if self.is_category:
            return np.sort(distinct[np.argsort(-counts, kind="stable")[:n_points]])
        if self.is_part or len(distinct) <= (n_points if tail else 1):
            return distinct
        low, high = np.quantile(self.present, [tail, 1 - tail])
        low, high = (low, high) if low < high else (distinct[0], distinct[-1])
        margin = 0 if tail else _MARGIN * (high - low)
        return np.linspace(low - margin, high + margin, n_points)

    def encode(self, values: Iterable[object]) -> np.ndarray:
        """Return the user's values as points, refusing a level that `decode` would not give back."""
        cells = pa.array(values, from_pandas=True)
        if self.is_part:
            return cells.cast(pa.float64()).to_numpy(zero_copy_only=False)
        features = np.empty((len(cells), 1 + len(self.column.parts)))
        self.column.encode(cells, features, self.name)
        if self.is_category:
            self._require_levels(cells.to_pylist(), features[:, 0])
        return features[:, 0]

    def _require_levels(self, cells: list[object], codes: np.ndarray) -> None:
        levels, others = self.column.levels, (None, _POOLED) if self.column.n_pooled else (None,)
        unlisted = (cell for cell, code in zip(cells, codes, strict=True) if not code < len(levels))
        if unknown := [cell for cell in unlisted if cell not in others]:
            raise ValueError(
                f"grid has {quoted(unknown)} for {self.name!r}, but the model knows no such level. "
                f"Choose among {quoted([*others, *levels])}."
            )

    def decode(self, points: np.ndarray) -> np.ndarray:
        """Return points as levels, times or numbers, with None, NaT or NaN for a missing value."""
        if self.is_category:
            levels = np.array([*self.column.levels, _POOLED, None], object)
            return levels[np.nan_to_num(points, nan=-1).astype(np.intp)]
        if self.is_part or self.column.kind == "number":
            return points
        return np.round(1e6 * points).astype("M8[us]" if self.is_instant else "m8[us]")
