"""`Table`, which holds the options for reading data, and the choice of a reader for any input."""

import codecs
import os
import sys
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from fastforest.data.sources.frames import PandasSource, PolarsSource, StreamSource
from fastforest.data.sources.matrices import MatrixSource, to_arrow
from fastforest.data.sources.source import Source, TableSource

_FILE_OPTIONS = (
    *("filesystem", "format", "delimiter", "encoding", "header", "skip_rows", "skip_footer"),
    *("decimal", "thousands", "date_format", "missing", "quotes"),
)


@dataclass(frozen=True, eq=False)
class Table:
    """Data together with options for reading it, accepted wherever `X` is.

    Nothing is read until the table is used. Every option left as None is worked out from the data.

    Parameters
    ----------
    source : path, list of paths, or any table or array
        A path may name a Parquet, Arrow IPC, Feather, CSV or TSV file, or a folder of them.
    columns : list of str, optional
        The only columns to use as features. A target, weight or group column need not be listed.
    drop : list of str, optional
        Columns not to use as features.
    filesystem : pyarrow.fs.FileSystem, optional
        Where the paths are. By default they are local, or URIs.
    format : {"parquet", "arrow", "csv"}, optional
        The files' format.
    delimiter : str, optional
        The character between the fields of a CSV file.
    encoding : str, optional
        The encoding of a CSV file. UTF-8, UTF-16 and cp1252 are recognised without it.
    quotes : bool, optional
        Whether double quotes in a CSV file enclose cells. If False, they are ordinary characters.
    header : bool or list of str, optional
        Whether a CSV file has a row of names, or the names for a file that has none. Columns
        without names are called x0, x1 and so on.
    skip_rows : int, optional
        The number of lines above the header, or above the data if there is no header.
    skip_footer : int, optional
        The number of lines at the end, not counting blank ones, that are no data, such as a total.
    decimal : {".", ","}, optional
        The decimal mark in a CSV file.
    thousands : str, optional
        The mark that groups digits in a CSV file.
    date_format : str, optional
        The `strptime` format of dates in a CSV file, such as "%d/%m/%Y". Only unusual or
        ambiguous dates need one.
    missing : list of str, optional
        The cells of a CSV file that mean a missing value, in place of "NA", "null" and the like.
        An empty cell always does.
    text : list of str, optional
        Columns whose text stays text, even if it looks like numbers or dates.

    Examples
    --------
    >>> table = Table("sales.csv", drop=["order_id"], decimal=",")
    """

    source: Any
    _: KW_ONLY
    columns: Sequence[str] | None = None
    drop: Sequence[str] | None = None
    filesystem: Any = None
    format: str | None = None
    delimiter: str | None = None
    encoding: str | None = None
    quotes: bool | None = None
    header: bool | Sequence[str] | None = None
    skip_rows: int | None = None
    skip_footer: int | None = None
    decimal: str | None = None
    thousands: str | None = None
    date_format: str | None = None
    missing: Sequence[str] | None = None
    text: Sequence[str] | None = None

    def __post_init__(self) -> None:
        for option in ("columns", "drop", "missing", "text"):
            if (value := getattr(self, option)) is not None:
                object.__setattr__(self, option, [value] if isinstance(value, str) else list(value))
        if self.format not in (None, "parquet", "arrow", "csv"):
            raise ValueError(f"format must be 'parquet', 'arrow' or 'csv', not {self.format!r}.")
        try:
            codecs.lookup(self.encoding or "utf8")
        except LookupError:
            raise ValueError(f"encoding must be a name such as 'cp1252', not {self.encoding!r}.") from None
        if self.decimal not in (None, ".", ","):
            raise ValueError(f"decimal must be '.' or ',', not {self.decimal!r}.")
        if self.delimiter is not None and not (len(self.delimiter) == 1 and self.delimiter.isascii()):
            raise ValueError(f"delimiter must be one ASCII character, not {self.delimiter!r}.")
        if self.thousands is not None and (len(self.thousands) != 1 or self.thousands == self.decimal):
            raise ValueError(f"thousands must be one character other than decimal, not {self.thousands!r}.")
        if self.date_format is not None and "%" not in self.date_format:
            raise ValueError(f"date_format must be like '%d/%m/%Y', not {self.date_format!r}.")
        for option in ("skip_rows", "skip_footer"):
            if (getattr(self, option) or 0) < 0:
                raise ValueError(f"{option} must not be negative, got {getattr(self, option)}.")
        given = [option for option in _FILE_OPTIONS if getattr(self, option) is not None]
        if given and not is_paths(self.source):
            raise ValueError(f"{given[0]} applies to files, not to a {type(self.source).__name__}.")


def open_source(X: Any) -> Source:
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
    return MatrixSource(X)


def _open_table(table: Table) -> Source:
    if is_paths(table.source):
        # Imported on first use, to spare programs that read no files the time.
        from fastforest.data.sources.files import open_files

        source = open_files(table)
    else:
        source = open_source(table.source)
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


def is_instance(value: Any, module: str, name: str) -> bool:
    """Test for a class of an optional library, without importing it."""
    return isinstance(value, getattr(sys.modules.get(module), name, ()))


def is_single_column(value: Any) -> bool:
    """Tell whether a value is an Arrow array or a pandas or polars series."""
    return (
        isinstance(value, pa.Array | pa.ChunkedArray)
        or is_instance(value, "pandas", "Series")
        or is_instance(value, "polars", "Series")
    )


def is_paths(X: Any) -> bool:
    """Tell whether a value is a path, or a list of them."""
    paths = X if isinstance(X, list | tuple) and X else [X]
    return all(isinstance(path, str | os.PathLike) for path in paths)
