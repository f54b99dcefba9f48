"""Lay a feature's values along an axis, as the user would write them."""

import numpy as np
import pyarrow as pa
from matplotlib import dates
from matplotlib.axis import Axis, XAxis

from fastforest.data.aliases import Facts
from fastforest.data.encoding.schema import Schema
from fastforest.inspection.grids import Grid
from fastforest.plot.style import LITERAL, shorten

_MOST_LEVELS = 20


class Scale(Grid):
    """A grid with the places where its values are drawn. A category has its levels at 0, 1, 2 and so on."""

    def __init__(self, schema: Schema, feature: int, rows: np.ndarray, n_points: int, tail: float) -> None:
        has_levels = schema.columns[schema.column_of_feature[feature]].kind == "category"
        super().__init__(schema, feature, rows, _MOST_LEVELS if has_levels else n_points, tail)
        if not len(self.present):
            raise ValueError(f"Column {self.name!r} has no values in X to draw.")
        self._has_names = self.is_category or (self.is_part and len(self.points) <= 12)

    def places(self, values: np.ndarray) -> np.ndarray:
        """Return where encoded values are drawn; NaN for a level that is not shown."""
        if self.is_category:
            return np.where(np.isin(values, self.points), self.points.searchsorted(values), np.nan)
        if self.is_instant:
            return values / dates.SEC_PER_DAY + dates.date2num(np.datetime64(0, "s"))
        return values

    def label(self, axis: Axis) -> None:
        """Name an axis and its ticks."""
        unit = " (seconds)" if self.column.kind == "duration" else ""
        axis.set_label_text(shorten(self.name) + unit, **LITERAL)
        if self._has_names:
            labels = [shorten(self.schema.describe_value(self.feature, code), 20) for code in self.points]
            is_crowded = isinstance(axis, XAxis) and len(labels) * max(map(len, labels)) > 45
            slant: Facts = {"rotation": 40, "ha": "right", "rotation_mode": "anchor"} if is_crowded else {}
            axis.set_ticks(self.places(self.points), labels, **LITERAL, **slant)
        elif self.is_instant:
            zone = pa.scalar(0, pa.timestamp("s", self.column.time_zone or "UTC")).as_py().tzinfo
            axis.set_major_locator(dates.AutoDateLocator(zone, maxticks=8))
            axis.set_major_formatter(dates.ConciseDateFormatter(axis.get_major_locator(), zone))
