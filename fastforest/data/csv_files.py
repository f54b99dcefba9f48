"""CSV files. Cells are read as text, and each column gets its type from all the rows of all the files."""

import re
from collections.abc import Iterator
from contextlib import suppress
from typing import TYPE_CHECKING

import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from fastforest.data.csv_layout import MISSING_MARKERS, SAMPLE_BYTES, find_layout
from fastforest.data.files import File, FileSource, held_if_small
from fastforest.data.source import Source

if TYPE_CHECKING:
    from fastforest.data.table import Table

_NUMBER_LIKE = (
    r"^[+(\p{Pd}\x{2212}]?[$€£]?(\d+([.,]\d+)*|\d{1,3}([ \x{a0}\x{202f}]\d{3})+([.,]\d+)?|\.\d+)[-)%]?$"
)
_TYPES = {
    "integer": pa.int64(),
    "unsigned": pa.uint64(),
    "float": pa.float64(),
    "comma": pa.float64(),
    "boolean": pa.bool_(),
    "date": pa.timestamp("us"),
    "time": pa.timestamp("us"),
    "fine time": pa.timestamp("ns"),
    "zoned time": pa.timestamp("ns", "UTC"),
}


class CsvPart(Source):
    """One CSV file, with every cell as text."""

    def __init__(self, file: File, table: "Table") -> None:
        self.file = file
        with file.blamed(), file.filesystem.open_input_stream(file.path) as stream:
            self.layout = find_layout(stream.read(SAMPLE_BYTES), table, file.path)
        self.names, self.has_names = self.layout.names, self.layout.has_names
        # A first column without a name is an index, and a last one comes from trailing delimiters.
        self.left_out = self.layout.unnamed & {self.names[0], self.names[-1]}

    def types(self, names: list[str]) -> list[pa.DataType]:
        """Return the text type for each column."""
        return [pa.string()] * len(names)

    def read(self, names: list[str]) -> Iterator[pa.Table]:
        """Yield these columns, without the rows that are blank in every column."""
        layout, keys = self.layout, [str(index) for index in range(len(self.names))]
        position = {name: index for index, name in enumerate(self.names)}
        options = (
            csv.ReadOptions(
                column_names=keys, skip_rows=layout.skip_lines, encoding=layout.encoding, block_size=2**22
            ),
            csv.ParseOptions(
                delimiter=layout.delimiter,
                newlines_in_values=True,
                invalid_row_handler=lambda row: (
                    "error" if row.text.strip(layout.delimiter + " \t") else "skip"
                ),
            ),
            csv.ConvertOptions(column_types=dict.fromkeys(keys, pa.string())),
        )
        yield pa.schema(dict.fromkeys(names, pa.string())).empty_table()
        hint = " If the file's layout was misread, set Table(..., delimiter=, encoding=, skip_rows=)."
        with self.file.blamed(hint), self.file.filesystem.open_input_stream(self.file.path) as stream:
            for batch in csv.open_csv(stream, *options):
                filled = _without_blank_rows(batch)
                yield pa.table([filled.column(position[name]) for name in names], names=names)


def _without_blank_rows(batch: pa.RecordBatch) -> pa.RecordBatch:
    blank = pa.scalar(True)
    for column in batch.columns:
        blank = pc.and_(blank, pc.equal(pc.utf8_trim_whitespace(column), ""))
        if not blank.true_count:
            return batch
    return batch.filter(pc.invert(blank))


class CsvSource(FileSource):
    """CSV files with typed columns. A *reading* is one way to parse cells, a key of `_TYPES`."""

    def __init__(self, files: list[File], table: "Table") -> None:
        parts = [CsvPart(file, table) for file in files]
        super().__init__(files, list(parts))
        self.stores_no_types = True
        self.options = table
        self.delimiter = parts[0].layout.delimiter
        self.missing = pa.array(["", *(MISSING_MARKERS if table.missing is None else table.missing)])
        self.kinds = dict.fromkeys(table.text or (), "text")
        self.require(list(self.kinds), "columns listed in text=")
        self.readings: dict[str, str] = {}
        self.cells: Source = FileSource(files, list(parts))

    def expect(self, kinds: dict[str, str]) -> None:
        """Let the kinds seen at fit decide how columns are read."""
        super().expect(kinds)
        self.cells.expect(kinds)
        self.kinds = kinds | self.kinds

    def hold(self, names: list[str]) -> Source:
        """Split the files only once, if they are small."""
        self.cells = held_if_small(self.cells, names)
        return held_if_small(self, names)

    def read(self, names: list[str]) -> Iterator[pa.Table]:
        """Yield these columns, parsed."""
        typed = [name for name in names if name not in self.partitions and self.kinds.get(name) != "verbatim"]
        self._choose_readings([name for name in typed if name not in self.readings])
        for table in self.cells.read(names):
            columns = dict(zip(names, table.columns, strict=True))
            for name in typed:
                columns[name] = self._parse(self._cleaned(columns[name]), self.readings[name])
            yield pa.table(columns)

    def _cleaned(self, cells: pa.ChunkedArray) -> pa.ChunkedArray:
        cells = pc.utf8_trim_whitespace(cells)
        is_missing = pc.is_in(cells, self.missing)
        return pc.if_else(is_missing, None, cells) if pc.any(is_missing).as_py() else cells

    def _parse(self, cells: pa.ChunkedArray, reading: str) -> pa.ChunkedArray:
        if reading == "text":
            return cells
        if reading == "date":
            return pc.strptime(cells, self.options.date_format, "us")
        if self.options.thousands and "time" not in reading:
            cells = pc.replace_substring(cells, self.options.thousands, "")
        if reading == "comma":
            cells = pc.replace_substring(pc.replace_substring(cells, ".", "!"), ",", ".")
        return cells.cast(_TYPES[reading])

    def _parses(self, cells: pa.ChunkedArray, reading: str) -> bool:
        with suppress(pa.ArrowInvalid):
            # Failing is slow, so fail on a few cells where that is possible.
            self._parse(cells[:20], reading)
            self._parse(cells, reading)
            return True
        return False

    def _choose_readings(self, names: list[str]) -> None:
        barred = {".": "comma", ",": "float", None: ""}[self.options.decimal]
        allowed = [key for key in _TYPES if key != barred and (key != "date" or self.options.date_format)]
        left = {name: allowed for name in names if self.kinds.get(name) != "text"}
        for table in self.cells.read(list(left)) if left else ():
            for name in left:
                if left[name] and len(cells := self._cleaned(table[name]).drop_null()):
                    left[name] = self._narrowed(left[name], cells)
        chosen = {name: (left.get(name) or ["text"])[0] for name in names}
        self._check({name: chosen[name] for name in left if chosen[name] in ("text", "comma")})
        self.readings |= chosen

    def _narrowed(self, readings: list[str], cells: pa.ChunkedArray) -> list[str]:
        """Keep the readings that parse these cells. Integers suit every numeric reading."""
        if readings[0] == "integer" and self._parses(cells, "integer"):
            others = ("float", "comma") if pc.any(pc.starts_with(cells, "-")).as_py() else list(_TYPES)[1:4]
            if not pc.any(pc.ends_with(pc.utf8_slice_codeunits(cells, 0, 2), "x", ignore_case=True)).as_py():
                return ["integer", *(reading for reading in readings if reading in others)]
            return []  # Arrow reads 0x1F as an integer.
        return [reading for reading in readings if self._parses(cells, reading)]

    def _check(self, readings: dict[str, str]) -> None:
        """Refuse to guess at 1,234, or to make a category of each number in a column of numbers."""
        found: dict[str, list[pa.Array]] = {name: [] for name in readings}
        for table in self.cells.read(list(readings)) if readings else ():
            for name, distinct in found.items():
                if sum(map(len, distinct)) < 100_000:
                    distinct.append(pc.unique(self._cleaned(table[name])).drop_null())
        for name, distinct in found.items():
            cells = pc.unique(pa.chunked_array(distinct)).to_pylist()
            if readings[name] == "comma":
                grouped = all(re.fullmatch(r"-?[1-9]\d{0,2},\d{3}|[^,]*", cell) for cell in cells)
                if grouped and self.options.decimal is None and self.delimiter != ";":
                    example = next(cell for cell in cells if "," in cell)
                    raise ValueError(
                        f"Column {name!r} holds {example!r}, where the comma may mark decimals or thousands. "
                        "Set Table(..., decimal=',') or Table(..., thousands=',')."
                    )
            elif self.kinds.get(name) != "category":
                self._check_text(name, pa.array(cells, pa.string()))

    def _check_text(self, name: str, cells: pa.Array) -> None:
        is_number = pc.match_substring_regex(cells, _NUMBER_LIKE)
        n_words = len(cells) - is_number.true_count
        is_numeric = is_number.true_count > 4 * n_words or (n_words == 1 and is_number.true_count > 1)
        if is_numeric or self.kinds.get(name) == "number":
            strays = cells.filter(pc.invert(is_number) if n_words else pc.invert(pc.utf8_is_digit(cells)))
            raise ValueError(
                f"Column {name!r} holds numbers, but {(strays or cells)[0].as_py()!r} cannot be read as one. "
                f"Correct it, or set missing=, decimal=, thousands= or text=[{name!r}] in Table(...)."
            )
