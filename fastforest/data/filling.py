"""Write encoded values into the empty cells of a user's table, keeping its kind, types and other cells."""

import sys
from collections.abc import Iterator
from dataclasses import replace
from datetime import timedelta

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy import sparse

from fastforest.data import values
from fastforest.data.aliases import Data, Frame, Series
from fastforest.data.encoding.columns import Column
from fastforest.data.encoding.schema import Schema
from fastforest.data.sources.frames import PandasSource, PolarsSource, series_to_arrow
from fastforest.data.sources.matrices import MatrixSource
from fastforest.data.sources.opening import open_source
from fastforest.data.sources.source import Source, in_memory
from fastforest.data.sources.table import Table
from fastforest.data.zones import EPOCH

_Change = tuple[int, np.ndarray, pa.Array]
"""A column's position, the rows to fill and their values."""


def refuse_sparse(X: Data) -> None:
    """Raise TypeError for a sparse matrix, whose absent cells are zeros and not missing."""
    if sparse.issparse(X.source if isinstance(X, Table) else X):
        raise TypeError("A sparse matrix cannot be filled, as its absent cells are zeros. Pass X.toarray().")


def rereadable(X: Data) -> Data:
    """Return `X`, with the rows of a one-shot stream held in a table."""
    if isinstance(X, Table):
        return replace(X, source=rereadable(X.source))
    is_stream = hasattr(X, "__arrow_c_stream__") and not hasattr(X, "__len__")
    return pa.RecordBatchReader.from_stream(X).read_all() if is_stream and not hasattr(X, "collect") else X


class Filling:
    """One input, read once: its encoded `matrix`, and the way back to a table of its own kind."""

    def __init__(self, X: Data, schema: Schema, owner: str) -> None:
        refuse_sparse(X)
        self._X, self._schema = X.source if isinstance(X, Table) else X, schema
        self._given = open_source(X)
        self._names = schema.match(self._given, owner)
        if self._given.stores_no_types:  # the file's other columns stay as they were written
            others = set(self._given.names).difference(self._names)
            schema.match(self._given, owner, dict.fromkeys(others, "verbatim"))
        self._source: Source = self._given
        if not isinstance(self._given, MatrixSource | PandasSource):
            self._given.require(self._given.names, "columns")
            self._source = in_memory(self._given, self._given.names)
        self.matrix = np.concatenate(list(schema.blocks(self._source, self._names)), dtype=np.float64)

    def filled(self, matrix: np.ndarray, container: str) -> Data:
        """Return a copy of the input whose empty cells have their values in `matrix`.

        `container` is the setting of scikit-learn's `set_output`. That names columns by their place, so
        unless it is "default", the copy has just the schema's columns, in the schema's order.
        """
        positions = self._given.positions(self._names)
        changes = list(self._changes(matrix, positions))
        kept = positions if container != "default" else None
        if isinstance(self._given, MatrixSource):
            array = _fill_array(self._given.values, changes)
            return array if kept is None else array[:, kept]
        if isinstance(self._given, PandasSource):
            frame = _fill_pandas(self._X, changes)
            return frame if kept is None else frame.iloc[:, kept]
        table = next(self._source.read(self._given.names))
        for index, rows, new in changes:
            column = _fill_arrow(table.column(index), rows, new)
            table = table.set_column(index, table.field(index).with_type(column.type), column)
        table = table if kept is None else table.select(kept)
        if container == "pandas":
            return table.to_pandas()
        if isinstance(self._given, PolarsSource):
            return _as_polars(table, self._X)
        if isinstance(self._X, pa.RecordBatch):
            return pa.concat_batches(table.combine_chunks().to_batches())
        return table

    def _changes(self, matrix: np.ndarray, positions: list[int]) -> Iterator[_Change]:
        columns, features = self._schema.columns, self._schema.first_features
        for position, name, column, feature in zip(positions, self._names, columns, features, strict=True):
            rows = np.flatnonzero(np.isnan(self.matrix[:, feature]) & ~np.isnan(matrix[:, feature]))
            if not len(rows):
                continue
            cells = pa.concat_tables(self._source.read([name])).column(0)
            if column.kind == "category":
                # A level that fit never saw is encoded as missing, but it is present.
                is_empty = [values.decoded(chunk).is_null(nan_is_null=True) for chunk in values.chunks(cells)]
                rows = rows[pa.chunked_array(is_empty).to_numpy()[rows]]
            if len(rows):
                new = decode(column, matrix[rows, feature], values.value_type(cells.type))
                is_written = values.family(cells.type) == "text" and not column.is_text
                new = _written(new, column, cells) if is_written and len(rows) < len(cells) else new
                yield position, rows, new


def _written(new: pa.Array, column: Column, cells: pa.ChunkedArray) -> pa.Array:
    """Return numbers or times as text that reads like the other cells of their column."""
    if column.reading.date_format:
        instants = (EPOCH + timedelta(seconds=second) for second in values.split_seconds(new)[0].tolist())
        text = pa.array(instant.strftime(column.reading.date_format) for instant in instants)
    elif column.kind == "timestamp":
        longest = max(
            pc.max(pc.utf8_length(values.decoded(chunk))).as_py() or 0 for chunk in values.chunks(cells)
        )
        text = (new.cast(pa.date32()) if longest <= len("2024-01-31") else new).cast(pa.string())
    else:
        mark = column.reading.number_forms()[-1].decimal
        text = pc.replace_substring(new.cast(pa.string()), ".", mark)
    return text.cast(values.value_type(cells.type))


def decode(column: Column, encoded: np.ndarray, like: pa.DataType) -> pa.Array:
    """Return encoded values in the type `like`, or in the column's own if that cannot hold them."""
    if column.kind == "category":
        levels = pa.array(column.levels).take(encoded.astype(np.int64))
        try:
            return levels.cast(like) if values.family(like) == values.family(levels.type) else levels
        except pa.ArrowException:
            return levels
    if column.exact_values:
        exact = pa.array(column.exact.decode(encoded))
        if like == exact.type or (values.family(like) == column.kind and getattr(like, "unit", "") == "ns"):
            return exact.cast(like)
    if column.kind != "number":
        own = pa.duration("us") if column.kind == "duration" else pa.timestamp("us", column.time_zone)
        return _decode_times(encoded, like if values.family(like) == column.kind else own)
    if pa.types.is_boolean(like):
        return pa.array(encoded >= 0.5)
    if pa.types.is_integer(like):
        return pa.array(_whole(encoded, like.to_pandas_dtype()))
    if pa.types.is_decimal(like):
        largest = np.nextafter(10.0 ** (like.precision - like.scale) - 10.0**-like.scale, 0)
        return pa.array(encoded.clip(-largest, largest)).cast(like)
    return pa.array(encoded).cast(like if pa.types.is_floating(like) else pa.float64())


def _whole(numbers: np.ndarray, dtype: type[np.integer]) -> np.ndarray:
    limits = np.iinfo(dtype)
    # The largest 64-bit integers round up, out of range, on their way to a float.
    return np.rint(numbers).clip(limits.min, np.nextafter(limits.max + 1.0, 0)).astype(dtype)


def _decode_times(seconds: np.ndarray, like: pa.DataType) -> pa.Array:
    if pa.types.is_date(like):
        return pa.array(_whole(seconds / values.SECONDS_PER_DAY, np.int32)).cast(pa.date32()).cast(like)
    ticks = seconds * (np.timedelta64(1, "s") / np.timedelta64(1, like.unit))
    return pa.array(_whole(ticks, np.int32 if like.bit_width == 32 else np.int64)).cast(like)


def _fill_array(array: np.ndarray, changes: list[_Change]) -> np.ndarray:
    holds_all = array.dtype.kind != "f" or all(pa.types.is_floating(new.type) for _, _, new in changes)
    filled = array.copy() if holds_all else array.astype(object)
    for index, rows, new in changes:
        filled[rows, index] = (
            new.to_pylist() if filled.dtype == object else new.to_numpy(zero_copy_only=False)
        )
    return filled


def _fill_pandas(frame: Frame, changes: list[_Change]) -> Frame:
    filled = frame.copy()
    for index, rows, new in changes:
        filled.isetitem(index, _fill_series(frame.iloc[:, index], rows, new))
    return filled


def _fill_series(series: Series, rows: np.ndarray, new: pa.Array) -> Series:
    dtype, cells = series.dtype, new.to_pandas()
    if dtype.name.startswith("Sparse"):
        return _fill_series(series.sparse.to_dense(), rows, new).astype(dtype)
    if dtype.name == "category":
        # Intervals and other such categories are levels by their text.
        known = {key: level for level in dtype.categories for key in (str(level), level)}
        cells = [known.get(cell, cell) for cell in cells]
        series = series.cat.add_categories([cell for cell in dict.fromkeys(cells) if cell not in known])
    elif dtype.name.startswith("period"):
        cells = cells.dt.to_period(series.dt.freq).array
    elif len(rows) == len(series) and not _holds(series_to_arrow(series, "").type, new):
        return cells.set_axis(series.index)
    else:
        cells = cells.astype(dtype).array
    filled = series.copy()
    filled.iloc[rows] = cells
    return filled


def _holds(arrow_type: pa.DataType, new: pa.Array) -> bool:
    """Tell whether `decode` kept a column's type. An empty column may have come with any type."""
    return values.value_type(arrow_type) == new.type


def _cast(array: pa.Array, arrow_type: pa.DataType) -> pa.Array:
    """Cast, without the absent buffer that pyarrow before 25 gives short views, and crashes on exporting."""
    array = array.cast(arrow_type)
    if not pa.types.is_string_view(arrow_type):
        return array
    validity, views, *texts = array.buffers()
    buffers = [validity, views, *(text for text in texts if text is not None)]
    return pa.Array.from_buffers(arrow_type, len(array), buffers, offset=array.offset)


def _fill_arrow(cells: pa.ChunkedArray, rows: np.ndarray, new: pa.Array) -> pa.Array:
    plain = pa.large_string() if values.family(new.type) == "text" else new.type
    if len(rows) == len(cells):
        filled = new.cast(plain)
    else:
        picks = np.arange(len(cells))
        picks[rows] = len(cells) + np.arange(len(rows))
        old = [values.decoded(chunk).cast(plain) for chunk in values.chunks(cells)]
        filled = pa.chunked_array([*old, new.cast(plain)]).take(picks).combine_chunks()
    if not _holds(cells.type, new):
        return filled
    if not pa.types.is_dictionary(cells.type):
        return _cast(filled, new.type)
    # The old levels come first, since their order may matter.
    levels = (
        pa.chunked_array([*(chunk.dictionary.cast(plain) for chunk in cells.chunks), filled])
        .drop_null()
        .unique()
    )
    indices = pc.index_in(filled, levels)
    if len(levels) <= np.iinfo(cells.type.index_type.to_pandas_dtype()).max:
        indices = indices.cast(cells.type.index_type)
    return pa.DictionaryArray.from_arrays(indices, _cast(levels, new.type), ordered=cells.type.ordered)


def _as_polars(table: pa.Table, like: Frame) -> Frame:
    polars = sys.modules["polars"]
    frame = polars.from_arrow(table)
    for index, cells in enumerate(table.columns):
        if frame.to_series(index).null_count() > cells.null_count:  # an Enum lacks a level that was filled in
            frame.replace_column(index, polars.Series(frame.columns[index], cells.to_pylist()))
    return frame.lazy() if hasattr(like, "collect") else frame
