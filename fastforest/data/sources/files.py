"""Files of any format as one source: alone, in a list, or in a folder with hive partitions."""

from collections.abc import Iterator, Mapping

import numpy as np
import pyarrow as pa

from fastforest.data import values
from fastforest.data.limits import CACHE_BYTES
from fastforest.data.mixed import unmixed
from fastforest.data.sources.source import Source, TableSource, quoted
from fastforest.data.sources.stored_file import File
from fastforest.data.text import Reading, parse_any, typed

_NULL_PARTITION = "__HIVE_DEFAULT_PARTITION__"


class FileSource(Source):
    """Files read one after another, with their columns matched by name and brought to common types."""

    def __init__(self, files: list[File], parts: list[Source]) -> None:
        self.files, self.parts = files, parts
        self._partition_cells = _partition_cells(files, parts[0].names)
        self.expect({}, {})
        later = dict.fromkeys(name for part in parts[1:] for name in part.names)
        first = set(parts[0].names)
        self.names = [*parts[0].names, *(name for name in later if name not in first), *self.partitions]
        self.has_names, self.first_row = parts[0].has_names, parts[0].first_row
        self.stores_no_types = bool(self.partitions)
        self.left_out = {name for part in parts for name in part.left_out}
        counts = [part.n_rows for part in parts if part.n_rows is not None]
        self.n_rows = sum(counts) if len(counts) == len(parts) else None

    def expect(self, kinds: dict[str, str], readings: Mapping[str, Reading]) -> None:
        """Read folder names as they were read at fit."""
        self.partitions = {
            name: _partition_values(cells, kinds.get(name), readings.get(name))
            for name, cells in self._partition_cells.items()
        }

    def stored_columns(self, names: list[str]) -> list[str]:
        """Return those columns that are not in folder names, which every file must have."""
        # Some column must be read to learn the number of rows.
        stored = [name for name in names if name not in self.partitions] or self.parts[0].names[:1]
        for file, part in zip(self.files, self.parts, strict=True) if len(self.parts) > 1 else ():
            part.require(stored, f"columns in {file.path}")
        return stored

    def with_partitions(self, table: pa.Table, index: int, names: list[str]) -> pa.Table:
        """Return the columns `names`, given the stored columns of some rows of one file."""
        for name in self.partitions.keys() & names:
            table = table.append_column(name, self.partitions[name].take(np.full(len(table), index)))
        return table.select(names) if self.partitions else table

    def read(self, names: list[str]) -> Iterator[pa.Table]:
        """Yield these columns of each file in turn."""
        return map(unmixed, self.read_mixed(names))

    def read_mixed(self, names: list[str]) -> Iterator[pa.Table]:
        """Yield the same, with any mixed columns."""
        stored = self.stored_columns(names)
        common = self._common_schema(stored) if len(self.parts) > 1 else None
        for index, part in enumerate(self.parts):
            for table in part.read_mixed(stored):
                table = table if common is None else _cast(table, common, self.files[index].path)
                yield self.with_partitions(table, index, names)

    def _common_schema(self, stored: list[str]) -> pa.Schema:
        by_column = zip(stored, *(part.types(stored) for part in self.parts), strict=True)
        return pa.schema({name: _common_type(name, types) for name, *types in by_column})

    def cached(self, names: list[str]) -> Source:
        """Keep the columns if they are small once decoded."""
        # Eight bytes a cell overstates narrow columns, but never by enough to matter for speed.
        if self.n_rows is not None and 8 * self.n_rows * len(names) > 2 * CACHE_BYTES:
            return self
        if len(self.parts) == 1 and not self.partitions:
            part = self.parts[0].cached(names)
            return part if part is not self.parts[0] else in_memory_if_small(part, names)
        return in_memory_if_small(self, names)


def in_memory_if_small(source: Source, names: list[str]) -> Source:
    """Read columns into memory, giving up as soon as they outgrow the allowance."""
    tables, size = [], 0
    for table in source.read(names):
        tables.append(table)
        size += table.get_total_buffer_size()
        if size > CACHE_BYTES:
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
    if pa.types.is_floating(common) and values.is_long(column.type) and not getattr(column.type, "scale", 0):
        column = column.cast(pa.int64())  # Arrow refuses to round an integer, but not a whole decimal
    return pa.chunked_array([values.decoded(array).cast(common) for array in values.chunks(column)], common)


def _partition_cells(files: list[File], stored: list[str]) -> dict[str, pa.Array]:
    """Return each partition key's text for each file."""
    columns = {}
    for key in dict.fromkeys(key for file in files for key in file.partition if key not in stored):
        cells = (file.partition.get(key) for file in files)
        columns[key] = pa.array([None if cell == _NULL_PARTITION else cell for cell in cells], pa.string())
    return columns


def _partition_values(cells: pa.Array, kind: str | None, reading: Reading | None) -> pa.Array:
    parsed = typed(cells)
    if kind in ("text", "exact text") or (kind == "codes" and pa.types.is_timestamp(parsed.type)):
        return cells
    if reading is None or values.family(parsed.type) != "number":
        return parsed
    as_at_fit = parse_any(reading.cleaned(cells), reading.number_forms())
    return parsed if as_at_fit is None else as_at_fit
