"""Read one Parquet or Arrow IPC file, and tell the format of any."""

import re
from collections.abc import Iterator, Set
from contextlib import contextmanager

import pyarrow as pa
import pyarrow.parquet as pq

from fastforest.data import values
from fastforest.data.limits import CACHE_BYTES, block_rows
from fastforest.data.sources.frames import as_tables
from fastforest.data.sources.source import Source, TableSource, index_columns
from fastforest.data.sources.stored_file import File

_BUFFER_BYTES = 2**16  # for each column; without a buffer, Arrow reads a row group whole, however large
_JSON_NAME = re.compile(r".*\.(jsonl?|ndjson)(\.gz)?", re.IGNORECASE | re.DOTALL)
_MANY_COLUMNS = 100
_THREADED_ROWS = 2000  # handing a shorter column to a thread costs more than decoding it


def format_of(file: File) -> str:
    """Return "parquet", "arrow", "jsonl" or "csv", by a file's first bytes or its name."""
    with file.open() as stream:
        start = stream.read(6)
    if not start:
        raise ValueError(f"{file.path} is empty.")
    if start.startswith(b"PK\x03\x04"):
        raise ValueError(f"{file.path} is a spreadsheet or a zip archive. Save it as CSV, or unpack it.")
    if start == b"ARROW1" or start.startswith(b"\xff\xff\xff\xff"):
        return "arrow"
    if start.startswith(b'{"') or _JSON_NAME.fullmatch(file.path):
        return "jsonl"
    return "parquet" if start.startswith(b"PAR1") or file.path.endswith(".parquet") else "csv"


class ParquetPart(Source):
    """One Parquet file."""

    def __init__(self, file: File) -> None:
        self.file = file
        with file.reading(), file.open() as stream:
            reader = pq.ParquetFile(stream)
            self.metadata, self.schema = reader.metadata, reader.schema_arrow
        self.names = self.schema.names
        self.left_out = index_columns(self.schema)
        self.n_rows = self.metadata.num_rows
        types = dict(zip(self.names, self.schema.types, strict=True))
        text = {name for name, arrow_type in types.items() if values.family(arrow_type) == "text"}
        ordered = {name for name in text if values.is_ordered(types[name])}
        not_in_dictionaries = self._stored_without_dictionary(text)
        # Asking for a dictionary would drop an order, and fails on delta encodings.
        self.read_as_dictionary = text - ordered - not_in_dictionaries
        # Only the dictionary page holds the order. Without it, Arrow passes off the rows' order as that.
        self.lost_order = ordered & not_in_dictionaries

    def _stored_without_dictionary(self, names: set[str]) -> set[str]:
        """Return those columns that some row group stores with no dictionary, or partly as deltas."""
        leaves = range(self.metadata.num_columns if names else 0)
        wanted = [leaf for leaf in leaves if self.metadata.schema.column(leaf).path in names]
        groups = map(self.metadata.row_group, range(self.metadata.num_row_groups))
        chunks = (group.column(leaf) for group in groups if group.num_rows for leaf in wanted)
        return {chunk.path_in_schema for chunk in chunks if not _is_dictionary_encoded(chunk.encodings)}

    @contextmanager
    def _reader(self, names: list[str], pre_buffer: bool = False) -> Iterator[pq.ParquetFile]:
        """Yield a reader that keeps text as dictionaries, as Parquet stores it."""
        with self.file.reading(), self.file.open() as stream:
            yield pq.ParquetFile(
                stream,
                metadata=self.metadata,
                read_dictionary=[name for name in names if name in self.read_as_dictionary],
                pre_buffer=pre_buffer,
                buffer_size=0 if pre_buffer else _BUFFER_BYTES,
                coerce_int96_timestamp_unit="us",  # Spark's timestamps; nanoseconds wrap round after 2262
                page_checksum_verification=True,
            )

    def _selected(self, table: pa.Table, names: list[str]) -> pa.Table:
        return without_order(table if table.column_names == names else table.select(names), self.lost_order)

    def types(self, names: list[str]) -> list[pa.DataType]:
        """Return the columns' types without reading any row."""
        with self._reader(names) as reader:
            return self._selected(reader.read_row_groups([], columns=names), names).schema.types

    def read(self, names: list[str]) -> Iterator[pa.Table]:
        """Yield these columns in bounded memory."""
        if self.metadata.num_rows <= block_rows(len(names)):
            yield self._read_whole(names)
            return
        with self._reader(names) as reader:
            yield self._selected(reader.read_row_groups([], columns=names), names)
            for batch in reader.iter_batches(block_rows(len(names)), columns=names):
                yield self._selected(pa.Table.from_batches([batch]), names)

    def _read_whole(self, names: list[str]) -> pa.Table:
        is_short = self.metadata.num_rows <= _THREADED_ROWS
        # Many short columns are fetched together, by threads that had better not call into Python.
        is_wide = len(names) > _MANY_COLUMNS and self.file.filesystem.type_name == "local"
        with self._reader(names, pre_buffer=is_short and is_wide) as reader:
            table = reader.read(names, use_threads=not is_short)
        return self._selected(table, names)

    def cached(self, names: list[str]) -> Source:
        """Read a file that is surely small in one call, which is a fifth quicker than in batches."""
        groups = map(self.metadata.row_group, range(self.metadata.num_row_groups))
        n_bytes = max(sum(group.total_byte_size for group in groups), 8 * self.metadata.num_rows * len(names))
        return self if n_bytes > CACHE_BYTES else TableSource(self._read_whole(names))


def without_order(table: pa.Table, names: Set[str]) -> pa.Table:
    """Return a table in which these columns, if it has them, are plain text."""
    for name in names and names & set(table.column_names):
        table = table.set_column(table.column_names.index(name), name, table[name].cast(pa.large_string()))
    return table


def _is_dictionary_encoded(encodings: tuple[str, ...]) -> bool:
    return any("DICTIONARY" in name for name in encodings) and not any("DELTA" in name for name in encodings)


class ArrowPart(Source):
    """One Arrow IPC file or stream, which is what Feather is."""

    def __init__(self, file: File) -> None:
        self.file = file
        with file.reading(), file.open() as stream:
            self.is_stream = stream.read(4) != b"ARRO"
            self.schema = self._reader(stream).schema
        self.names = self.schema.names
        self.left_out = index_columns(self.schema)

    def _reader(self, stream: pa.NativeFile, fields: list[int] | None = None) -> pa.ipc.RecordBatchReader:
        stream.seek(0)
        open_reader = pa.ipc.open_stream if self.is_stream else pa.ipc.open_file
        return open_reader(stream, options=pa.ipc.IpcReadOptions(included_fields=fields))

    def read(self, names: list[str]) -> Iterator[pa.Table]:
        """Yield these columns, batch by batch as they were written."""
        with self.file.reading(), self.file.open() as stream:
            reader = self._reader(stream, [self.schema.get_field_index(name) for name in names])
            batches = reader if self.is_stream else map(reader.get_batch, range(reader.num_record_batches))
            for table in as_tables(batches, reader.schema, names):
                # The file's offsets and dictionary indices are mapped as they are, unchecked.
                table.validate(full=True)
                yield table
