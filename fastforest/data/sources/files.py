"""Parquet, Arrow IPC and CSV files as one source: alone, in a list, or in a folder with hive partitions."""

import os
from collections.abc import Collection, Iterator, Mapping
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa

from fastforest.data import values
from fastforest.data.limits import HOLD_BYTES
from fastforest.data.sources.file_formats import ArrowPart, ParquetPart
from fastforest.data.sources.folders import list_paths
from fastforest.data.sources.source import Source, TableSource, quoted
from fastforest.data.sources.stored_file import File
from fastforest.data.text import Reading, parse_any, typed

if TYPE_CHECKING:
    from fastforest.data.sources.table import Table

_NULL_PARTITION = "__HIVE_DEFAULT_PARTITION__"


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
        dates = {name for name, column in self.partitions.items() if pa.types.is_timestamp(column.type)}
        text |= {name for name in dates if kinds.get(name) == "codes"}
        self.partitions = _partition_columns(self.files, self.parts[0].names, text)

    def expect_readings(self, readings: Mapping[str, Reading]) -> None:
        """Read numbers in folder names as they were written at fit, where they fit that reading."""
        cells = _partition_columns(self.files, self.parts[0].names, self.partitions)
        for name in self.partitions.keys() & readings.keys():
            if values.family(self.partitions[name].type) == "number":
                parsed = parse_any(readings[name].cleaned(cells[name]), readings[name].number_forms())
                self.partitions[name] = self.partitions[name] if parsed is None else parsed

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
                    table = _cast(table, common, self.files[index].path)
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
    types = [arrow_type for arrow_type in types if arrow_type != pa.null()]
    schemas = [pa.schema({name: _plain_type(arrow_type)}) for arrow_type in types]
    try:
        common = pa.unify_schemas(schemas, promote_options="permissive").types[0]
    except pa.ArrowException:
        found = quoted(list(dict.fromkeys(str(schema.types[0]) for schema in schemas)))
        raise ValueError(f"Column {name!r} has types that do not agree between files: {found}.") from None
    return pa.dictionary(pa.int32(), common, ordered=True) if all(map(values.is_ordered, types)) else common


def _plain_type(arrow_type: pa.DataType) -> pa.DataType:
    return pa.large_string() if values.family(arrow_type) == "text" else values.value_type(arrow_type)


def _cast(table: pa.Table, schema: pa.Schema, path: str) -> pa.Table:
    try:
        return pa.table(list(map(_cast_column, table.columns, schema.types)), schema=schema)
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError) as error:
        raise ValueError(f"Cannot read {path} in the types of the other files: {error}") from error


def _cast_column(column: pa.ChunkedArray, common: pa.DataType) -> pa.ChunkedArray:
    if column.type == common or values.is_ordered(common):
        return column.cast(common)
    return pa.chunked_array([values.decoded(array).cast(common) for array in values.chunks(column)], common)


def _partition_columns(
    files: list[File], stored: list[str], text: Collection[str] = ()
) -> dict[str, pa.Array]:
    """Return each partition key's value for each file."""
    columns = {}
    for key in dict.fromkeys(key for file in files for key in file.partition if key not in stored):
        cells = [file.partition.get(key, _NULL_PARTITION) for file in files]
        column = pa.array([None if cell == _NULL_PARTITION else cell for cell in cells], pa.string())
        columns[key] = column if key in text else typed(column)
    return columns


def open_files(table: "Table") -> Source:
    """Return the reader for a table whose source is one or more paths."""
    paths = table.source if isinstance(table.source, list | tuple) else [table.source]
    files, skipped = list_paths(map(os.fspath, paths), table.filesystem)
    source = _open_listed(files, table)
    source.skipped_files = skipped
    return source


def _open_listed(files: list[File], table: "Table") -> Source:
    formats = {table.format or _format_of(file) for file in files}
    if len(formats) > 1:
        raise ValueError(f"The files must have one format, but are a mix of {quoted(sorted(formats))}.")
    if formats == {"csv"}:
        from fastforest.data.sources.csv.reader import CsvSource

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
