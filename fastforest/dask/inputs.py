"""Files and Dask dataframes, as sources from which any worker can read a few whole columns."""

import os
import zlib
from abc import ABC, abstractmethod
from dataclasses import replace

import dask.dataframe as dd
import pandas as pd
import pyarrow as pa
from distributed import Client, Future

from fastforest.data.aliases import Data, PerRow
from fastforest.data.sources.files import File, FileSource
from fastforest.data.sources.frames import PandasSource
from fastforest.data.sources.opening import open_source
from fastforest.data.sources.source import Source, TableSource
from fastforest.data.sources.table import Table, is_paths


class SpreadColumns(Source, ABC):
    """Describes data that only workers read."""

    @abstractmethod
    def part(self, names: list[str], features: list[str], **where: object) -> Table | Future:
        """Return an argument from which a task can read the columns `names`, which include `features`."""

    def require_unchanged(self) -> None:
        """Refuse data that was replaced between the tasks that read it."""


class SpreadFiles(SpreadColumns):
    """Files that every worker can open."""

    def __init__(self, table: Table) -> None:
        self._table, source = table, open_source(table)
        self.names, self.has_names, self.n_rows = source.names, source.has_names, source.n_rows
        self.left_out, self.dropped, self._files = (
            source.left_out,
            source.dropped,
            getattr(source, "files", ()),
        )

    def require_unchanged(self) -> None:
        """Refuse files that were replaced between the tasks that read them."""
        for file in self._files:
            file.require_unchanged()

    def part(self, names: list[str], features: list[str], **where: object) -> Table:
        """Return the files, narrowed to these features."""
        return replace(self._table, columns=features, drop=None)


class SpreadFrame(SpreadColumns):
    """A Dask dataframe, computed once and kept on the workers while this object lives."""

    def __init__(self, frame: dd.DataFrame, client: Client) -> None:
        self._client, self.names = client, PandasSource(frame._meta).names
        self._partitions = client.compute(frame.to_delayed())
        described = client.gather(client.map(_describe, self._partitions, pure=False))
        self.n_rows, self._digests = sum(size for size, _ in described), [digest for _, digest in described]
        self._filled = [index for index, (size, _) in enumerate(described) if size]

    def part(self, names: list[str], features: list[str], **where: object) -> Table | Future:
        """Return a future of these columns of all partitions."""
        partitions, digests = (
            [items[i] for i in self._filled] for items in (self._partitions, self._digests)
        )
        pieces = self._client.map(_select, partitions, digests, names=names, pure=False)
        return self._client.submit(_join, pieces, features, pure=False, **where)


def _column_digest(column: pd.Series) -> int:
    return zlib.crc32(pd.util.hash_pandas_object(column, index=False).to_numpy().data)


def _describe(partition: pd.DataFrame) -> tuple[int, dict[str, int]]:
    names = PandasSource(partition).names
    columns = zip(names, partition.items(), strict=True)
    return len(partition), {name: _column_digest(column) for name, (_, column) in columns}


def _select(partition: pd.DataFrame, digests: dict[str, int], names: list[str]) -> pa.Table:
    """Return some columns, unless a lost partition came back with other rows, or in another order."""
    source = PandasSource(partition)
    if any(_column_digest(partition.iloc[:, source.names.index(name)]) != digests[name] for name in names):
        raise ValueError(
            "The data changed while it was being read: a partition was computed again and differs. "
            "Write the dataframe to Parquet, and fit on the files."
        )
    return next(source.read(names))


def _join(pieces: list[pa.Table], features: list[str]) -> Table:
    files = [File(None, f"partition {index}", 0, {}) for index in range(len(pieces))]
    return Table(FileSource(files, [TableSource(piece) for piece in pieces]), columns=features)


def as_files(data: Data) -> Table:
    """Return paths as a table that names the same files in any working folder."""
    table = data if isinstance(data, Table) else Table(data)
    if not is_paths(table.source):
        raise TypeError(
            f"data must be a path, a list of paths or a Dask dataframe, not a {type(table.source).__name__}. "
            "For data in memory, use the estimator's own methods, or dask.dataframe.from_pandas."
        )
    if table.filesystem is not None:
        return table
    paths = map(os.fspath, table.source if isinstance(table.source, list | tuple) else [table.source])
    return replace(table, source=[p if "://" in p else os.path.abspath(os.path.expanduser(p)) for p in paths])


def spread(data: Data, vectors: dict[str, PerRow], client: Client) -> tuple[SpreadColumns, dict[str, PerRow]]:
    """Return the data as a source, and its vectors with each Dask series made one of its columns."""
    series = {role: vector for role, vector in vectors.items() if isinstance(vector, dd.Series)}
    if any(isinstance(vector, dd.DataFrame) for vector in vectors.values()):
        raise TypeError("Give many targets as a list of the names of their columns in data.")
    if not isinstance(data, dd.DataFrame):
        if series:
            raise TypeError(f"With files, give {next(iter(series))} as the name of a column.")
        return SpreadFiles(as_files(data)), vectors
    if not PandasSource(data._meta).has_names:
        data = data.rename(columns=dict(zip(data.columns, PandasSource(data._meta).names, strict=True)))
    for role, vector in series.items():
        is_free = isinstance(vector.name, str) and vector.name not in data.columns
        name = vector.name if is_free else f"{vector.name} ({role})"
        data, vectors = data.assign(**{name: vector}), vectors | {role: name}
    return SpreadFrame(data, client), vectors
