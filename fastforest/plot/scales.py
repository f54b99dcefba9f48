"""Lay a feature's values along an axis, as the user would write them."""

import numpy as np
import pyarrow as pa
from matplotlib import dates
from matplotlib.axis import Axis, XAxis

from fastforest.data.aliases import Facts
from fastforest.data.encoding.schema import Schema
from fastforest.plot.style import LITERAL, shorten

_MOST_LEVELS = 20
_MARGIN = 0.04


class Scale:
    """A feature's grid of values to try, taken from encoded rows, and the places where values are drawn.

    A category has its commonest levels at 0, 1, 2 and so on. Other features span their values between
    the quantiles `tail` and ``1 - tail``, or all of them with a margin.
    """

    def __init__(self, schema: Schema, feature: int, rows: np.ndarray, n_points: int, tail: float) -> None:
        self.name, self.feature, self._schema = schema.feature_names[feature], feature, schema
        index = schema.column_of_feature[feature]
        self._column, is_part = schema.columns[index], feature > schema.column_of_feature.searchsorted(index)
        self.is_category = self._column.kind == "category"
        self._is_instant = self._column.kind == "timestamp" and not is_part
        self.present = rows[np.isfinite(rows[:, feature]), feature]
        if not len(self.present):
            raise ValueError(f"Column {self.name!r} has no values in X to draw.")
        distinct, counts = np.unique(self.present, return_counts=True)
        if self.is_category:
            self.grid = np.sort(distinct[np.argsort(-counts, kind="stable")[:_MOST_LEVELS]])
        elif is_part or len(distinct) == 1:
            self.grid = distinct
        else:
            low, high = np.quantile(self.present, [tail, 1 - tail])
            low, high = (low, high) if low < high else (distinct[0], distinct[-1])
            margin = 0 if tail else _MARGIN * (high - low)
            self.grid = np.linspace(low - margin, high + margin, n_points)
        self._has_names = self.is_category or (is_part and len(self.grid) <= 12)

    def places(self, values: np.ndarray) -> np.ndarray:
        """Return where encoded values are drawn; NaN for a level that is not shown."""
        if self.is_category:
            return np.where(np.isin(values, self.grid), self.grid.searchsorted(values), np.nan)
        if self._is_instant:
            return values / dates.SEC_PER_DAY + dates.date2num(np.datetime64(0, "s"))
        return values

    def label(self, axis: Axis) -> None:
        """Name an axis and its ticks."""
        unit = " (seconds)" if self._column.kind == "duration" else ""
        axis.set_label_text(shorten(self.name) + unit, **LITERAL)
        if self._has_names:
            labels = [shorten(self._schema.describe_value(self.feature, code), 20) for code in self.grid]
            is_crowded = isinstance(axis, XAxis) and len(labels) * max(map(len, labels)) > 45
            slant: Facts = {"rotation": 40, "ha": "right", "rotation_mode": "anchor"} if is_crowded else {}
            axis.set_ticks(self.places(self.grid), labels, **LITERAL, **slant)
        elif self._is_instant:
            zone = pa.scalar(0, pa.timestamp("s", self._column.time_zone or "UTC")).as_py().tzinfo
            axis.set_major_locator(dates.AutoDateLocator(zone, maxticks=8))
            axis.set_major_formatter(dates.ConciseDateFormatter(axis.get_major_locator(), zone))
