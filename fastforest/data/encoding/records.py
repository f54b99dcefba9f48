"""Encode one row that comes as a dict, in the time that a server can spare: without Arrow."""

import math
import re
import struct
from collections.abc import Callable, Sequence
from datetime import datetime
from functools import partial
from operator import itemgetter

import numpy as np

from fastforest.data.aliases import Facts, Json
from fastforest.data.encoding.columns import Column

_ISO_SECONDS = re.compile(r"\d{4}-\d\d-\d\d([T ]\d\d:\d\d:\d\d)?", re.ASCII)
_EPOCH = datetime(1970, 1, 1)


class RecordEncoder:
    """Encodes dicts of plain cells. It declines any other, which the general way then encodes or refuses."""

    def __init__(self, names: Sequence[str], columns: Sequence[Column], n_features: int) -> None:
        # A second key makes the getter return a tuple even for one column.
        self._cells_of, self._pack = itemgetter(*names, names[0]), struct.Struct(f"{n_features + 1}d").pack
        self._shape = 1, n_features
        described = [(index, column) for index, column in enumerate(columns) if not column.is_plain]
        self._words = [(index, column.code_of_level, column) for index, column in described if column.is_text]
        # From the right, since a timestamp's parts move the cells after it.
        self._coders = [
            (index, _coder(column)) for index, column in reversed(described) if not column.is_text
        ]

    def __call__(self, record: Facts) -> np.ndarray | None:
        """Return a block of one row, or None."""
        try:
            cells = self._cells_of(record)
            if self._words or self._coders:
                cells = list(cells)
                for index, codes, column in self._words:
                    code = codes.get(cells[index])
                    cells[index] = _level(column, (str,), cells[index])[0] if code is None else code
                for index, coder in self._coders:
                    cells[index : index + 1] = coder(cells[index])
                cells[-1] = 0.0
            try:
                packed = self._pack(*cells)
            except struct.error:
                packed = self._pack(*[math.nan if cell is None else cell for cell in cells])
        except (KeyError, TypeError, ValueError, OverflowError, struct.error):
            return None
        return np.ndarray(self._shape, np.float64, packed)


def _coder(column: Column) -> Callable[[Json], Sequence[float]]:
    if column.kind == "category":
        return partial(_level, column, (int, float))
    is_plain_time = column.kind == "timestamp" and not (column.time_zone or column.exact_values)
    return partial(_instant, column) if is_plain_time and not column.reading.date_format else _decline


def _level(column: Column, types: tuple[type, ...], cell: Json) -> tuple[float]:
    if type(cell) in types and cell == cell:
        return (column.code_of(cell),)
    return (math.nan,) if cell is None else _decline(cell)


def _instant(column: Column, cell: Json) -> Sequence[float]:
    if cell is None:
        return [math.nan] * (1 + len(column.parts))
    if type(cell) is str and _ISO_SECONDS.fullmatch(cell):
        cell = datetime.fromisoformat(cell)
    if type(cell) is not datetime or cell.microsecond:
        return _decline(cell)
    parts = {"hour": cell.hour, "weekday": cell.weekday(), "month": cell.month}
    return [(cell - _EPOCH).total_seconds(), *map(parts.__getitem__, column.parts)]


def _decline(cell: Json) -> tuple[float]:
    raise TypeError
