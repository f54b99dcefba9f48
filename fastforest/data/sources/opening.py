"""Choose the reader for any input. Those of files are imported on first use, which spares others the time."""

import os
import sys
from collections.abc import Mapping

import numpy as np
import pyarrow as pa

from fastforest.data.aliases import Data
from fastforest.data.sources.frames import PandasSource, PolarsSource, StreamSource
from fastforest.data.sources.matrices import MatrixSource, to_arrow
from fastforest.data.sources.records import open_mapping, open_records
from fastforest.data.sources.source import Source, TableSource, quoted
from fastforest.data.sources.table import Table, is_paths


def open_source(X: Data) -> Source:
    """Return the reader for anything that may be passed as `X`."""
    if isinstance(X, np.ndarray) and X.dtype.names is None:
        return MatrixSource(X)
    if isinstance(X, Source):
        return X
    if isinstance(X, pa.Table):
        return TableSource(X)
    if isinstance(X, pa.RecordBatch):
        return TableSource(pa.Table.from_batches([X]))
    if isinstance(X, Table):
        return _open_table(X)
    if is_paths(X):
        return _open_table(Table(X))
    if is_instance(X, "pandas", "DataFrame"):
        return PandasSource(X)
    if is_instance(X, "polars", "DataFrame") or is_instance(X, "polars", "LazyFrame"):
        return PolarsSource(X)
    if is_instance(X, "pyarrow.dataset", "Dataset"):
        from fastforest.data.sources.arrow_datasets import DatasetSource

        return DatasetSource(X)
    if isinstance(X, np.ndarray) and X.ndim == 1:
        return TableSource(pa.table({name: to_arrow(X[name], name) for name in X.dtype.names or ()}))
    if hasattr(X, "__arrow_c_stream__") and not is_single_column(X):
        return StreamSource(X)
    return _open_plain(X)


def _open_plain(X: Data) -> Source:
    # A sparse matrix of the "dok" format is a dict too.
    if isinstance(X, Mapping) and not hasattr(X, "nnz"):
        return open_mapping(X)
    if isinstance(X, list | tuple) and not X:
        raise ValueError(f"X has no rows: it is an empty {type(X).__name__}.")
    if isinstance(X, list | tuple) and isinstance(X[0], Mapping):
        return open_records(X)
    # A Series that is labelled by numbers is more likely a column than a row.
    if is_instance(X, "pandas", "Series") and X.index.inferred_type == "string" and X.index.is_unique:
        return open_records([X.to_dict()])
    return MatrixSource(X)


def _open_table(table: Table) -> Source:
    source = _open_files(table) if is_paths(table.source) else open_source(table.source)
    if table.columns is not None:
        source.require(table.columns, "columns listed in columns=")
        source.left_out = set(source.names).difference(table.columns)
    if table.text is not None:
        source.require(table.text, "columns listed in text=")
        source.text_columns = table.text
    if table.drop is not None:
        source.dropped = table.drop
        source.left_out = {*source.left_out, *table.drop}
    return source


def _open_files(table: Table) -> Source:
    from fastforest.data.sources.csv.reader import CsvSource
    from fastforest.data.sources.file_formats import ArrowPart, ParquetPart, format_of
    from fastforest.data.sources.files import FileSource
    from fastforest.data.sources.folders import list_paths
    from fastforest.data.sources.json_lines import JsonLinesPart

    paths = table.source if isinstance(table.source, list | tuple) else [table.source]
    files, skipped = list_paths(map(os.fspath, paths), table.filesystem)
    formats = {table.format or format_of(file) for file in files}
    if len(formats) > 1:
        raise ValueError(f"The files must have one format, but are a mix of {quoted(sorted(formats))}.")
    part = {"parquet": ParquetPart, "arrow": ArrowPart, "jsonl": JsonLinesPart}.get(formats.pop())
    source = CsvSource(files, table) if part is None else FileSource(files, list(map(part, files)))
    source.skipped_files = skipped
    return source


def is_instance(value: object, module: str, name: str) -> bool:
    """Test for a class of an optional library, without importing it."""
    return isinstance(value, getattr(sys.modules.get(module), name, ()))


def is_single_column(value: object) -> bool:
    """Tell whether a value is an Arrow array or a pandas or polars series."""
    return (
        isinstance(value, pa.Array | pa.ChunkedArray)
        or is_instance(value, "pandas", "Series")
        or is_instance(value, "polars", "Series")
    )
