"""Parquet, Arrow IPC and CSV files: alone, in a list, or in a folder with hive partitions."""

import os
import re
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING, NamedTuple
from urllib.parse import unquote

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from pyarrow import fs

from fastforest.data import values
from fastforest.data.frames import as_tables
from fastforest.data.limits import HOLD_BYTES, block_rows
from fastforest.data.source import Source, TableSource, index_columns, quoted

if TYPE_CHECKING:
    from fastforest.data.table import Table

_NOT_DATA = re.compile(r"(\.(md|json|ya?ml|crc|log|ini)|/(readme|license)[^/]*)$", re.IGNORECASE)
_BUFFER_BYTES = 2**16  # for each column; without a buffer, Arrow reads a row group whole, however large
_THREADED_ROWS = 2000  # handing a shorter column to a thread costs more than decoding it
_NULL_PARTITION = "__HIVE_DEFAULT_PARTITION__"


class File(NamedTuple):
    """Where a file is, and the values that its folders' names give to all its rows."""

    filesystem: fs.FileSystem
    path: str
    size: int
    partition: dict[str, str]

    def open(self) -> pa.NativeFile:
        """Open the file's raw bytes."""
        return self.filesystem.open_input_file(self.path)

    @contextmanager
    def blamed(self, hint: str = "") -> Iterator[None]:
        """Name the file in the errors of Arrow's readers."""
        try:
            yield
        except (FileNotFoundError, PermissionError):
            raise
        except (pa.ArrowInvalid, pa.ArrowNotImplementedError, OSError) as error:
            raise ValueError(f"Cannot read {self.path}: {error}{hint}") from error


class ParquetPart(Source):
    """One Parquet file."""

    def __init__(self, file: File) -> None:
        self.file = file
        with file.blamed(), file.open() as stream:
            reader = pq.ParquetFile(stream)
            self.metadata, self.schema = reader.metadata, reader.schema_arrow
        self.names = self.schema.names
        self.left_out = index_columns(self.schema)
        self.n_rows = self.metadata.num_rows
        fields = zip(self.names, self.schema.types, strict=True)
        self.text = {name for name, arrow_type in fields if values.family(arrow_type) == "text"}

    @contextmanager
    def _reader(self, names: list[str]) -> Iterator[pq.ParquetFile]:
        """Yield a reader that keeps text as dictionaries, as Parquet stores it."""
        text = [name for name in names if name in self.text]
        with self.file.blamed(), self.file.open() as stream:
            yield pq.ParquetFile(
                stream,
                metadata=self.metadata,
                read_dictionary=text,
                pre_buffer=False,
                buffer_size=_BUFFER_BYTES,
            )

    def types(self, names: list[str]) -> list[pa.DataType]:
        """Return the columns' types without reading any row."""
        with self._reader(names) as reader:
            return reader.read_row_groups([], columns=names).select(names).schema.types

    def read(self, names: list[str]) -> Iterator[pa.Table]:
        """Yield these columns in bounded memory."""
        if self.metadata.num_rows <= block_rows(len(names)):
            yield self._read_whole(names)
            return
        with self._reader(names) as reader:
            yield reader.read_row_groups([], columns=names).select(names)
            for batch in reader.iter_batches(block_rows(len(names)), columns=names):
                yield pa.Table.from_batches([batch]).select(names)

    def _read_whole(self, names: list[str]) -> pa.Table:
        with self._reader(names) as reader:
            return reader.read(names, use_threads=self.metadata.num_rows > _THREADED_ROWS).select(names)

    def hold(self, names: list[str]) -> Source:
        """Read a file that is surely small in one call, which is a fifth quicker than in batches."""
        groups = map(self.metadata.row_group, range(self.metadata.num_row_groups))
        n_bytes = max(sum(group.total_byte_size for group in groups), 8 * self.metadata.num_rows * len(names))
        return self if n_bytes > HOLD_BYTES else TableSource(self._read_whole(names))


class ArrowPart(Source):
    """One Arrow IPC file or stream, which is what Feather is."""

    def __init__(self, file: File) -> None:
        self.file = file
        with file.blamed(), file.open() as stream:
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
        with self.file.blamed(), self.file.open() as stream:
            reader = self._reader(stream, [self.schema.get_field_index(name) for name in names])
            batches = reader if self.is_stream else map(reader.get_batch, range(reader.num_record_batches))
            for table in as_tables(batches, reader.schema, names):
                # The file's offsets and dictionary indices are mapped as they are, unchecked.
                table.validate(full=True)
                yield table


class FileSource(Source):
    """Files read one after another, with their columns matched by name and brought to common types."""

    def __init__(self, files: list[File], parts: list[Source]) -> None:
        self.files, self.parts = files, parts
        self.partitions = _partition_columns(files, parts[0].names)
        later = dict.fromkeys(name for part in parts[1:] for name in part.names)
        first = set(parts[0].names)
        self.names = [*parts[0].names, *(name for name in later if name not in first), *self.partitions]
        self.has_names, self.first_row = parts[0].has_names, parts[0].first_row
        self.stores_no_types = bool(self.partitions)
        self.left_out = {name for part in parts for name in part.left_out}
        counts = [part.n_rows for part in parts if part.n_rows is not None]
        self.n_rows = sum(counts) if len(counts) == len(parts) else None

    def expect(self, kinds: dict[str, str]) -> None:
        """Let the kinds seen at fit decide how folder names are read."""
        text = {name for name, kind in kinds.items() if kind in ("text", "exact text")}
        self.partitions = _partition_columns(self.files, self.parts[0].names, text)

    def _stored(self, names: list[str]) -> list[str]:
        # Some column must be read to learn the number of rows.
        return [name for name in names if name not in self.partitions] or self.parts[0].names[:1]

    def _common_types(self, stored: list[str]) -> dict[str, pa.DataType]:
        for file, part in zip(self.files, self.parts, strict=True):
            part.require(stored, f"columns in {file.path}")
        by_part = [part.types(stored) for part in self.parts]
        return {name: _common_type(name, types) for name, *types in zip(stored, *by_part, strict=True)}

    def read(self, names: list[str]) -> Iterator[pa.Table]:
        """Yield these columns of each file in turn."""
        stored = self._stored(names)
        common = pa.schema(self._common_types(stored)) if len(self.parts) > 1 else None
        for index, part in enumerate(self.parts):
            for table in part.read(stored):
                if common is not None:
                    with self.files[index].blamed():
                        table = _cast(table, common)
                for name in self.partitions.keys() & names:
                    column = self.partitions[name].take(np.full(len(table), index))
                    table = table.append_column(name, column)
                yield table.select(names) if self.partitions else table

    def hold(self, names: list[str]) -> Source:
        """Keep the columns if they are small once decoded."""
        # Eight bytes a cell overstates narrow columns, but never by enough to matter for speed.
        if self.n_rows is not None and 8 * self.n_rows * len(names) > 2 * HOLD_BYTES:
            return self
        if len(self.parts) == 1 and not self.partitions:
            return held_if_small(self.parts[0].hold(names), names)
        return held_if_small(self, names)


def held_if_small(source: Source, names: list[str]) -> Source:
    """Read columns into memory, giving up as soon as they outgrow the allowance."""
    tables, size = [], 0
    for table in source.read(names):
        tables.append(table)
        size += table.get_total_buffer_size()
        if size > HOLD_BYTES:
            return source
    return TableSource(pa.concat_tables(tables))


def _common_type(name: str, types: list[pa.DataType]) -> pa.DataType:
    if all(other == types[0] for other in types):
        return types[0]
    schemas = [pa.schema({name: values.value_type(arrow_type)}) for arrow_type in types]
    if {values.family(other) for other in types if other != pa.null()} == {"text"}:
        return pa.large_string()
    try:
        return pa.unify_schemas(schemas, promote_options="permissive").types[0]
    except pa.ArrowException:
        found = quoted(list(dict.fromkeys(str(schema.types[0]) for schema in schemas)))
        raise ValueError(f"Column {name!r} has types that do not agree between files: {found}.") from None


def _cast(table: pa.Table, schema: pa.Schema) -> pa.Table:
    columns = [
        column
        if column.type == common
        else pa.chunked_array([values.decoded(array).cast(common) for array in values.chunks(column)], common)
        for column, common in zip(table.columns, schema.types, strict=True)
    ]
    return pa.table(columns, schema=schema)


def _partition_columns(
    files: list[File], stored: list[str], text: Collection[str] = ()
) -> dict[str, pa.Array]:
    """Return each partition key's value for each file."""
    columns = {}
    for key in dict.fromkeys(key for file in files for key in file.partition if key not in stored):
        cells = [file.partition.get(key, _NULL_PARTITION) for file in files]
        columns[key] = column = pa.array(
            [None if cell == _NULL_PARTITION else cell for cell in cells], pa.string()
        )
        for arrow_type in () if key in text else (pa.int64(), pa.float64(), pa.bool_(), pa.timestamp("us")):
            with suppress(pa.ArrowInvalid):
                columns[key] = column.cast(arrow_type)
                break
    return columns


def open_files(table: "Table") -> Source:
    """Return the reader for a table whose source is one or more paths."""
    paths = table.source if isinstance(table.source, list | tuple) else [table.source]
    files = [file for path in paths for file in find_files(os.fspath(path), table.filesystem)]
    formats = {table.format or _format_of(file) for file in files}
    if len(formats) > 1:
        raise ValueError(f"The files must have one format, but are a mix of {quoted(sorted(formats))}.")
    if formats == {"csv"}:
        from fastforest.data.csv_files import CsvSource

        return CsvSource(files, table)
    part_type = ParquetPart if formats == {"parquet"} else ArrowPart
    return FileSource(files, [part_type(file) for file in files])


def _format_of(file: File) -> str:
    with file.open() as stream:
        start = stream.read(6)
    if not start:
        raise ValueError(f"{file.path} is empty.")
    if start.startswith(b"PK\x03\x04"):
        raise ValueError(f"{file.path} is a spreadsheet or a zip archive. Save it as CSV, or unpack it.")
    if start == b"ARROW1" or start.startswith(b"\xff\xff\xff\xff"):
        return "arrow"
    return "parquet" if start.startswith(b"PAR1") or file.path.endswith(".parquet") else "csv"


def find_files(path: str, filesystem: fs.FileSystem | None) -> list[File]:
    """Return the file at a path or URI, or the data files in the folder there."""
    if filesystem is None and "://" in path:
        filesystem, path = fs.FileSystem.from_uri(path)
    elif filesystem is None:
        filesystem, path = fs.LocalFileSystem(), os.path.expanduser(path)
    elif not isinstance(filesystem, fs.FileSystem):
        filesystem = fs.PyFileSystem(fs.FSSpecHandler(filesystem))
    info = filesystem.get_file_info(path)
    if info.type == fs.FileType.NotFound:
        raise FileNotFoundError(f"No such file or folder: {path!r}")
    if info.is_file:
        return [File(filesystem, path, info.size, {})]
    if info.type != fs.FileType.Directory:
        raise ValueError(f"{path} is not a regular file or a folder. Save its contents to a file.")
    return _files_in_folder(path.rstrip("/") or "/", filesystem)


def _files_in_folder(folder: str, filesystem: fs.FileSystem) -> list[File]:
    files = []
    for info in filesystem.get_file_info(fs.FileSelector(folder, recursive=True)):
        steps = info.path.removeprefix(folder).strip("/").split("/")
        is_hidden = any(step.startswith((".", "_")) and "=" not in step for step in steps)
        if info.is_file and info.size and not is_hidden and not _NOT_DATA.search(info.path):
            pairs = (step.split("=", 1) for step in steps[:-1] if "=" in step)
            files.append(File(filesystem, info.path, info.size, {unquote(k): unquote(v) for k, v in pairs}))
    if not files:
        raise ValueError(f"The folder {folder} holds no data files.")
    return sorted(files, key=lambda file: _natural_order(file.path))


def _natural_order(path: str) -> tuple[list[str | int], str]:
    """Sort part-2 before part-10, the order in which they were written."""
    return [int(piece) if index % 2 else piece for index, piece in enumerate(re.split(r"(\d+)", path))], path
