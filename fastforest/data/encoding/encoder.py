"""Turn Arrow tables into blocks, by whichever way takes the fewest calls for their shape."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import accumulate

import numpy as np
import pyarrow as pa

from fastforest.data import values
from fastforest.data.encoding.columns import Column

# Up to this many rows, Python's objects are quicker than calls into Arrow's kernels.
_FEW_ROWS = 16
# Up to this many, a round of Python for each column costs more than one more copy of its numbers.
_SHORT_ROWS = 8192
_MANY_COLUMNS = 8


class TableEncoder:
    """Encodes tables of one Arrow schema, whose fields stand for `columns`."""

    def __init__(self, columns: Sequence[Column], arrow_schema: pa.Schema) -> None:
        self.arrow_schema, self._columns = arrow_schema, columns
        self._first = list(accumulate((1 + len(column.parts) for column in columns), initial=0))
        types = arrow_schema.types
        by_type: dict[int | None, list[int]] = defaultdict(list)
        for index, (column, arrow_type) in enumerate(zip(columns, types, strict=True)):
            is_plain = column.is_plain and values.is_primitive(arrow_type)
            by_type[arrow_type.id if is_plain else None].append(index)
        is_narrow = all(column.fits_float32(kind) for column, kind in zip(columns, types, strict=True))
        self._dtype = np.float32 if is_narrow else np.float64
        # Columns of one numeric type are converted in groups; of the single ones, some as Python's cells.
        self._single = by_type.pop(None, [])
        self._groups = [group for group in by_type.values() if len(group) >= _MANY_COLUMNS]
        self._single += [index for group in by_type.values() if len(group) < _MANY_COLUMNS for index in group]
        is_cell = {index: _reads_as_cells(columns[index], types[index]) for index in sorted(self._single)}
        self._cells = [index for index in is_cell if is_cell[index]]
        self._not_cells = [index for index in is_cell if not is_cell[index]]
        self._cell_features = np.array([self._first[index] for index in self._cells], np.intp)
        self._coders = [columns[index].code_of if columns[index].is_text else None for index in self._cells]

    def __call__(self, table: pa.Table) -> np.ndarray:
        """Return the features of a table's rows."""
        n_rows = len(table)
        if n_rows <= _FEW_ROWS and len(self._cells) == len(self._columns):
            return np.array(self._python_rows(table), self._dtype)
        block = np.empty((n_rows, self._first[-1]), self._dtype, order="F")
        left: Sequence[int] = range(len(self._columns))
        if n_rows <= _SHORT_ROWS:
            for group in self._groups:
                block.T[[self._first[index] for index in group]] = values.as_matrix(table.select(group)).T
            left = self._single
        if n_rows <= _FEW_ROWS and self._cells:
            block[:, self._cell_features] = self._python_rows(table.select(self._cells))
            left = self._not_cells
        for index in left:
            self._encode_column(table, index, block[:, self._first[index] : self._first[index + 1]])
        return block

    def _python_rows(self, table: pa.Table) -> list[list[float | None]]:
        return [
            [code(cell) if code else cell for code, cell in zip(self._coders, row.values(), strict=True)]
            for batch in table.to_batches()
            for row in batch.to_struct_array().to_pylist()
        ]

    def _encode_column(self, table: pa.Table, index: int, out: np.ndarray) -> None:
        row, name = 0, self.arrow_schema.field(index).name
        for chunk in values.chunks(table.column(index)):
            self._columns[index].encode(chunk, out[row : row + len(chunk)], name)
            row += len(chunk)


def _reads_as_cells(column: Column, arrow_type: pa.DataType) -> bool:
    """Tell whether a column's Python objects are its features, or the keys of its codes."""
    if column.is_text:
        return values.family(arrow_type) == "text"
    return column.is_plain and (values.is_primitive(arrow_type) or pa.types.is_boolean(arrow_type))
