"""Python's own tables, as a request brings them: a dict, a list of dicts, or a dict of lists."""

from collections.abc import Callable, Iterator, Mapping, Sequence

import numpy as np
import pyarrow as pa

from fastforest.data.aliases import Data, Series
from fastforest.data.mixed import column_of
from fastforest.data.sources.frames import series_to_arrow
from fastforest.data.sources.matrices import to_arrow
from fastforest.data.sources.source import Source, quoted


class ColumnsSource(Source):
    """Columns by name. Only those that are asked for are converted, so the others may hold anything."""

    converts_on_read = True

    def __init__(self, columns: Mapping[object, Series]) -> None:
        self._columns, self.names = list(columns.values()), list(map(str, columns))
        if len(lengths := sorted(set(map(len, self._columns)))) > 1:
            raise ValueError(f"The columns of X must have one length, but have {quoted(lengths)} values.")
        self.n_rows = lengths[0] if lengths else 0

    def read(self, names: list[str]) -> Iterator[pa.Table]:
        """Yield these columns as one table."""
        yield self._table(names, _to_arrow)

    def read_mixed(self, names: list[str]) -> Iterator[pa.Table]:
        """Yield these columns as one table, in which each cell of a list is what it would be alone."""
        yield self._table(names, _to_mixed)

    def _table(self, names: list[str], convert: Callable[[Series, str], pa.Array]) -> pa.Table:
        columns = (self._columns[position] for position in self.positions(names))
        return pa.table(list(map(convert, columns, names)), names=names)


def _to_mixed(cells: Series, name: str) -> pa.Array | pa.ChunkedArray:
    return column_of(cells, name) if isinstance(cells, list | tuple) else _to_arrow(cells, name)


def _to_arrow(cells: Series, name: str) -> pa.Array | pa.ChunkedArray:
    if isinstance(cells, pa.Array | pa.ChunkedArray):
        return cells
    if hasattr(cells, "iloc"):
        return series_to_arrow(cells, name)
    is_vector = isinstance(cells, np.ndarray) and cells.ndim == 1
    return to_arrow(cells if is_vector else np.fromiter(cells, object, len(cells)), name)


def open_mapping(X: Mapping[object, Data]) -> Source:
    """Return the reader of a dict: of columns if every value is a sequence, and else of one row."""
    if not X:
        raise ValueError("X is an empty dict: it needs a key for each column.")
    return ColumnsSource(X) if all(map(_is_column, X.values())) else open_records([X])


def _is_column(value: object) -> bool:
    is_sequence = isinstance(value, list | tuple | range | pa.Array) or getattr(value, "ndim", 0) > 0
    return is_sequence or hasattr(value, "__arrow_c_stream__")


def open_records(rows: Sequence[Mapping[object, Data]]) -> Source:
    """Return the reader of rows. A key that only some of them have is missing in the others."""
    if not all(isinstance(row, Mapping) for row in rows):
        raise ValueError("If one row of X is a dict, all must be.")
    keys = dict.fromkeys(key for row in rows for key in row)
    return ColumnsSource({key: [row.get(key) for row in rows] for key in keys})
