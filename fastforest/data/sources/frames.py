"""Data frames and Arrow streams. pandas and polars are never imported here."""

import sys
from collections.abc import Iterable, Iterator

import numpy as np
import pyarrow as pa

from fastforest.data.aliases import Data, Frame, Series
from fastforest.data.sources.matrices import to_arrow
from fastforest.data.sources.source import Source, generated_names, index_columns

_WIDENED_CELLS = 2**22
_CATEGORIES_AS_TEXT = ("interval", "period", "mixed", "mixed-integer")


class PandasSource(Source):
    """A pandas frame. Its index is no column, and only the columns asked for are converted."""

    converts_on_read = True

    def __init__(self, frame: Frame) -> None:
        labels = frame.columns.tolist()
        self.frame = frame
        self.has_names = not all(isinstance(label, int) for label in labels)
        self.names = [str(label) for label in labels] if self.has_names else generated_names(len(labels))
        self.n_rows = len(frame)

    def _select(self, names: list[str]) -> Frame:
        return self.frame if names == self.names else self.frame.take(self.positions(names), axis=1)

    def matrix(self, names: list[str]) -> np.ndarray | None:
        """Return the columns as one array if they share a numeric NumPy dtype, or are cheap to widen."""
        frame = self._select(names)
        dtypes = set(frame.dtypes.tolist())
        if not all(isinstance(dtype, np.dtype) and dtype.kind in "fiub" for dtype in dtypes):
            return None
        if len(dtypes) == 1:
            return frame.to_numpy()
        if len(frame) * len(names) > _WIDENED_CELLS:
            return None
        widened = frame.to_numpy(np.result_type(np.float32, *dtypes))
        # So large a float may be an integer that was rounded.
        return None if (np.abs(widened) >= 2.0**53).any() else widened

    def read(self, names: list[str]) -> Iterator[pa.Table]:
        """Yield these columns as one table."""
        columns = zip(names, self._select(names).items(), strict=True)
        yield pa.table([series_to_arrow(series, name) for name, (_, series) in columns], names=names)


def series_to_arrow(series: Series, name: str) -> pa.Array | pa.ChunkedArray:
    """Convert a pandas Series."""
    dtype = series.dtype
    if isinstance(dtype, np.dtype):
        return to_arrow(series.to_numpy(), name)
    if dtype.name == "category" and dtype.categories.inferred_type in _CATEGORIES_AS_TEXT:
        series = series.cat.rename_categories(str)
    elif dtype.name.startswith("Sparse"):
        series = series.sparse.to_dense()
    elif dtype.name.startswith("period"):
        series = series.dt.to_timestamp()
    # Arrow's look at a Series takes far longer than the conversion of an array that knows Arrow.
    return to_arrow(series.array if hasattr(series.array, "__arrow_array__") else series, name)


class PolarsSource(Source):
    """A polars frame, eager or lazy."""

    converts_on_read = True

    def __init__(self, frame: Frame) -> None:
        self.frame = frame
        self.is_lazy = hasattr(frame, "collect")
        self.names = frame.collect_schema().names() if self.is_lazy else frame.columns
        self.n_rows = None if self.is_lazy else len(frame)

    def read(self, names: list[str]) -> Iterator[pa.Table]:
        """Yield these columns as one table."""
        frame = self.frame
        if names != self.names:
            # By position, because polars reads some names as patterns.
            frame = frame.select(sys.modules["polars"].nth(self.positions(names)))
        yield pa.RecordBatchReader.from_stream(frame.collect() if self.is_lazy else frame).read_all()


class StreamSource(Source):
    """An Arrow stream, which may give its rows only once."""

    converts_on_read = True

    def __init__(self, stream: Data) -> None:
        self.reader = pa.RecordBatchReader.from_stream(stream)
        self.names = self.reader.schema.names
        self.left_out = index_columns(self.reader.schema)

    def read(self, names: list[str]) -> Iterator[pa.Table]:
        """Yield these columns of the batches that the stream has left."""
        return as_tables(self.reader, self.reader.schema, names)


def as_tables(batches: Iterable[pa.RecordBatch], schema: pa.Schema, names: list[str]) -> Iterator[pa.Table]:
    """Yield columns of record batches as tables, after an empty one that carries the types."""
    yield pa.Table.from_batches([], schema).select(names)
    for batch in batches:
        yield pa.Table.from_batches([batch.select(names)])
