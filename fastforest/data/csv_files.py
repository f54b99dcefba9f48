"""CSV files. Each column gets its type from all the rows of all the files.

Arrow converts the columns whose first rows are plain numbers, which is several times quicker. The others,
and those too if a later row disagrees, are read as text and tried with every reading.
"""

import re
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cached_property
from itertools import chain, islice, pairwise
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from fastforest.data.csv_cells import (
    DECIMAL_MARKS,
    all_readings,
    check_text,
    is_date_format,
    likely_types,
    narrowed,
    parse,
)
from fastforest.data.csv_layout import SAMPLE_BYTES, find_layout
from fastforest.data.files import File, FileSource, held_if_small
from fastforest.data.limits import BLOCK_BYTES
from fastforest.data.source import MISSING_MARKERS, Source

if TYPE_CHECKING:
    from fastforest.data.table import Table

_TOTAL = re.compile(
    r"((grand |sub-?)?total[es]?|totaal|sum|summe|somme|gesamt|合计|合計|итого):?", re.IGNORECASE
)
_BLOCK_BYTES = 2**22
_BLOCK_BYTES_PER_COLUMN = 2**11  # so that a wide file's blocks have enough rows to repay the work per column


class CsvPart(Source):
    """One CSV file, with text in all columns but those that `numbers` gives a type."""

    def __init__(self, file: File, table: "Table") -> None:
        self.file, self.skip_footer = file, table.skip_footer
        with file.blamed(), file.filesystem.open_input_stream(file.path) as stream:
            self.layout = find_layout(stream.read(SAMPLE_BYTES), table, file.path)
        self.names, self.has_names = self.layout.names, self.layout.has_names
        self.first_row = self.layout.first_row
        self.numbers: dict[str, pa.DataType] = {}
        self.decimal = "."
        # A first column without a name is an index, and a last one comes from trailing delimiters.
        self.left_out = self.layout.unnamed & {self.names[0], self.names[-1]}

    def types(self, names: list[str]) -> list[pa.DataType]:
        """Return the type in which each column is read."""
        return [self.numbers.get(name, pa.string()) for name in names]

    def read(self, names: list[str]) -> Iterator[pa.Table]:
        """Yield these columns, without the rows that are blank in every column."""
        layout, keys = self.layout, [str(index) for index in range(len(self.names))]
        position = {name: index for index, name in enumerate(self.names)}
        wanted = [position[name] for name in names]
        block_size = min(max(_BLOCK_BYTES, _BLOCK_BYTES_PER_COLUMN * len(keys)), 2**30)
        options = (
            csv.ReadOptions(column_names=keys, skip_rows=layout.skip_lines, block_size=block_size),
            csv.ParseOptions(
                delimiter=layout.delimiter,
                newlines_in_values=True,
                invalid_row_handler=lambda row: (
                    "error" if row.text.strip(layout.delimiter + " \t") else "skip"
                ),
            ),
            csv.ConvertOptions(
                column_types=dict(zip(keys, self.types(self.names), strict=True)),
                null_values=["", *MISSING_MARKERS],
                decimal_point=self.decimal,
            ),
        )
        with self._text() as text:
            reader, last = csv.open_csv(text, *options), None
            yield pa.Table.from_batches([], reader.schema).select(wanted).rename_columns(names)
            for batch in reader:
                filled = _without_blank_rows(batch)
                last = filled if len(filled) else last
                yield pa.Table.from_batches([filled]).select(wanted).rename_columns(names)
        if last is not None:
            self._check_end(last)

    @contextmanager
    def _text(self) -> Iterator[pa.NativeFile]:
        """Yield the file as UTF-8, without its footer."""
        hint = " If the layout was misread, set Table(..., delimiter=, encoding=, skip_rows=, skip_footer=)."
        with self.file.blamed(hint), self.file.filesystem.open_input_stream(self.file.path) as stream:
            text = pa.transcoding_input_stream(stream, self.layout.encoding, "utf8")
            if self.skip_footer:
                text = pa.TransformInputStream(text, _holding_back(self.skip_footer, self.layout.delimiter))
            yield text

    def _blocks(self) -> Iterator[bytes]:
        with self._text() as text:
            yield from iter(lambda: text.read(2**20), b"")

    def _last_bytes(self) -> bytes:
        return b"".join(deque(self._blocks(), maxlen=2))

    @cached_property
    def has_hexadecimal(self) -> bool:
        """Whether the file has text such as 0x1F, which Arrow would take for an integer."""
        pairs = pairwise(chain([b""], self._blocks()))
        return any(_has_hexadecimal(earlier[-1:] + block) for earlier, block in pairs)

    def _check_end(self, last: pa.RecordBatch) -> None:
        """Refuse a last row that is a total, or into which Arrow has put all that follows an open quote."""
        lines = re.split(r"[\r\n]+", str(last.column(last.num_columns - 1)[-1]).strip())
        blanks = f"{self.layout.delimiter} \t\r\n".encode()
        if len(lines) > 1 and not self._last_bytes().rstrip(blanks).endswith(b'"'):
            raise ValueError(
                f"In {self.file.path}, the quote before {lines[0][:50]!r} is never closed, "
                f"so the {len(lines) - 1:,} lines below it would be lost. Close or remove it."
            )
        if self.skip_footer is None and (label := _total_label(last)):
            raise ValueError(
                f"The last row of {self.file.path} begins with {label!r}, so it may be a total and not data. "
                "Set Table(..., skip_footer=1) to leave it out, or skip_footer=0 to keep it."
            )


def _has_hexadecimal(text: bytes) -> bool:
    if b"x" not in text and b"X" not in text:
        return False
    codes = np.frombuffer(text, np.uint8)  # a search for "0x" would stop at every zero
    return bool(np.any((codes[1:] | 32 == ord("x")) & (codes[:-1] == ord("0"))))


def _holding_back(n_lines: int, delimiter: str) -> Callable[[pa.Buffer], bytes]:
    """Return a filter of UTF-8 text that never gives up the last lines that are not blank."""
    held, blanks = b"", f"{delimiter} \t\r\n".encode()

    def pass_on(block: pa.Buffer) -> bytes:
        nonlocal held
        lines = (held + block.to_pybytes()).splitlines(keepends=True)
        filled = (index for index in reversed(range(len(lines))) if lines[index].strip(blanks))
        stop = next(islice(filled, n_lines - 1, None), 0)
        held = b"".join(lines[stop:])
        return b"".join(lines[:stop])

    return pass_on


def _total_label(batch: pa.RecordBatch) -> str | None:
    """Return the first filled cell of the last row if it is a word like "Total" that is not above too."""
    column = next(column for column in _columns(batch) if not _are_blank(column[-1:]).true_count)
    label = str(column[-1])
    is_total = _TOTAL.fullmatch(label.strip()) and pc.index(column, label).as_py() == len(column) - 1
    return label if is_total else None


def _columns(batch: pa.RecordBatch) -> Iterator[pa.Array]:
    return map(batch.column, range(batch.num_columns))


def _are_blank(cells: pa.Array) -> pa.Array:
    return pc.equal(pc.utf8_trim_whitespace(cells), "") if cells.type == pa.string() else cells.is_null()


def _without_blank_rows(batch: pa.RecordBatch) -> pa.RecordBatch:
    blank = pa.scalar(True)
    for column in _columns(batch):
        blank = pc.and_(blank, _are_blank(column))
        if not blank.true_count:
            return batch
    if set(batch.schema.types) != {pa.string()}:
        raise ValueError("Only as text can a blank row be told from one of missing values.")
    return batch.filter(pc.invert(blank))


class CsvSource(FileSource):
    """CSV files with typed columns."""

    def __init__(self, files: list[File], table: "Table") -> None:
        parts = [CsvPart(file, table) for file in files]
        super().__init__(files, list(parts))
        self.stores_no_types = True
        self.options = table
        self.decimal_marks = parts[0].layout.decimal_marks
        self.missing = pa.array(["", *(MISSING_MARKERS if table.missing is None else table.missing)])
        self.kinds = dict.fromkeys(table.text or (), "text")
        self.require(list(self.kinds), "columns listed in text=")
        self.readings: dict[str, str] = {}
        self.cells = FileSource(files, list(parts))
        self.may_hold = sum(file.size for file in files) <= BLOCK_BYTES
        decimal = table.decimal or ("." if "." in self.decimal_marks else ",")
        # Arrow looks for markers before it trims a cell, so it would read a padded -999 as a number.
        # The first rows of a short file include its footer, whose means would make integers look like floats.
        can_guess = table.missing is None and not table.thousands and not table.skip_footer
        examples = parts[0].layout.examples if can_guess else []
        self.likely = dict(zip(parts[0].names, likely_types(examples, decimal), strict=False))
        self.numbers: dict[str, pa.DataType] = {}
        self.csv_parts = parts
        for part in parts:
            part.numbers, part.decimal = self.numbers, decimal

    def expect(self, kinds: dict[str, str]) -> None:
        """Let the kinds seen at fit decide how columns are read."""
        super().expect(kinds)
        self.cells.expect(kinds)
        self.kinds = kinds | self.kinds

    def hold(self, names: list[str]) -> Source:
        """Keep the columns if they are small."""
        self.may_hold = True
        return held_if_small(self, names)

    def read(self, names: list[str]) -> Iterator[pa.Table]:
        """Yield these columns, parsed."""
        stored = (name for name in names if name not in self.partitions)
        typed = [name for name in stored if self.kinds.get(name) not in ("verbatim", "exact text")]
        unknown = [name for name in typed if name not in self.readings and name not in self.numbers]
        cells = self._settle_types([name for name in unknown if self.kinds.get(name) != "text"], names)
        readings = {name: self.readings.get(name, "text") for name in typed if name not in self.numbers}
        for table in cells.read(names):
            if readings:
                columns = dict(zip(names, table.columns, strict=True))
                for name, reading in readings.items():
                    columns[name] = parse(self._cleaned(columns[name]), reading, self.options)
                table = pa.table(columns)
            yield table

    def _settle_types(self, unknown: list[str], wanted: list[str]) -> Source:
        """Put each unknown column in `numbers` or `readings`; return the wanted cells, held if small."""
        guesses = {name: kind for name in unknown if (kind := self.likely.get(name)) is not None}
        floats = {name: kind for name, kind in guesses.items() if kind == pa.float64()}
        if len(floats) < len(guesses) and any(part.has_hexadecimal for part in self.csv_parts):
            guesses = floats
        while guesses:
            self.numbers |= guesses
            try:
                return self._choose_readings(unknown, wanted)
            except ValueError:
                for name in guesses:
                    del self.numbers[name]
            # The commonest surprise is a fraction among integers, so floats get a second chance.
            guesses = floats if len(floats) < len(guesses) else {}
        return self._choose_readings(unknown, wanted) if unknown else self.cells

    def _cleaned(self, cells: pa.ChunkedArray) -> pa.ChunkedArray:
        cells = pc.utf8_trim_whitespace(cells)
        is_missing = pc.is_in(cells, self.missing)
        return pc.if_else(is_missing, None, cells) if pc.any(is_missing).as_py() else cells

    def _choose_readings(self, unknown: list[str], wanted: list[str]) -> Source:
        source = held_if_small(self.cells, wanted) if self.may_hold else self.cells
        left = dict.fromkeys(
            (name for name in unknown if name not in self.numbers), all_readings(self.options)
        )
        examples: dict[str, str] = {}
        # Any pass over the files tests all guesses.
        for table in _head_first(source.read(list(left) or unknown[:1])):
            for name in left:
                if left[name] and len(cells := self._cleaned(table[name]).drop_null()):
                    left[name] = narrowed(left[name], cells, self.options)
                    if name not in examples and len(left[name]) > 1 and self._is_doubtful(left[name]):
                        examples[name] = cells[pc.index(pc.utf8_is_digit(cells), False).as_py()].as_py()
        for name, example in examples.items():
            if len(left[name]) > 1 and self._is_doubtful(left[name]):
                raise _doubt_error(name, example, left[name])
        text = [name for name in left if not left[name] and self.kinds.get(name) != "category"]
        self._check_text(source, text)
        self.readings |= {name: (readings or ["text"])[0] for name, readings in left.items()}
        return source

    def _is_doubtful(self, readings: list[str]) -> bool:
        """Tell whether readings that all parse a column disagree on it, as on 01/02/2024 or 1,234."""
        first = readings[0]
        if is_date_format(first):
            return is_date_format(readings[1])
        rival = {"point": "grouped comma", "comma": "grouped point"}.get(first)
        is_whole = "point" in readings and "comma" in readings
        return rival in readings and not is_whole and DECIMAL_MARKS[first] not in self.decimal_marks

    def _check_text(self, source: Source, names: list[str]) -> None:
        found: dict[str, list[pa.Table]] = {name: [] for name in names}
        for table in source.read(names) if names else ():
            for tallies, column in zip(found.values(), table.columns, strict=True):
                if sum(map(len, tallies)) < 100_000:
                    values, counts = pc.value_counts(column).flatten()
                    tallies.append(pa.table({"values": self._cleaned(values), "counts": counts}).drop_null())
        for name, tallies in found.items():
            check_text(name, pa.concat_tables(tallies), self.kinds.get(name))


def _head_first(tables: Iterator[pa.Table]) -> Iterator[pa.Table]:
    """Yield the first rows of long tables apart, since they are enough to show that a column is text."""
    for table in filter(len, tables):
        yield from (table[:100], table[100:]) if len(table) > 10_000 else [table]


def _doubt_error(name: str, example: str, readings: list[str]) -> ValueError:
    if is_date_format(readings[0]):
        doubt = "the order of day and month is unclear"
        options = [f"date_format={reading!r}" for reading in readings]
    else:
        mark = DECIMAL_MARKS[readings[0]]
        doubt = f"the {readings[0]} may mark decimals or thousands"
        options = [f"decimal={mark!r}", f"thousands={mark!r}"]
    advice = " or ".join(f"Table(..., {option})" for option in options)
    return ValueError(f"Column {name!r} holds {example!r}, where {doubt}. Set {advice}.")
