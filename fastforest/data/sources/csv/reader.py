"""CSV files. Each column gets its type from all the rows of all the files.

Arrow converts the columns whose first rows are plain numbers, which is several times quicker. The others,
and those too if a later row disagrees, are read as text and tried with every reading.
"""

import re
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from functools import cached_property
from itertools import chain, islice, pairwise
from pathlib import PurePath

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from fastforest.data.limits import BLOCK_BYTES
from fastforest.data.sources.csv.cells import FormFinder
from fastforest.data.sources.csv.layout import SAMPLE_BYTES, Layout
from fastforest.data.sources.csv.rows import check_last_row, check_quotes, checked_for_total
from fastforest.data.sources.files import FileSource, in_memory_if_small
from fastforest.data.sources.source import Source
from fastforest.data.sources.stored_file import File
from fastforest.data.sources.table import Table
from fastforest.data.text import MISSING_MARKERS, Form, Reading

_TEXT = pa.string()
_COMPRESSIONS = {".gz": "gzip", ".bz2": "bz2", ".lz4": "lz4", ".zst": "zstd"}
_LAYOUT_OPTIONS = "Table(..., delimiter=, encoding=, quotes=, skip_rows=, skip_footer=)"
_BLOCK_BYTES = 2**22
_BLOCK_BYTES_PER_COLUMN = 2**11  # so that a wide file's blocks have enough rows to repay the work per column


class CsvPart(Source):
    """One CSV file, with text in all columns but those that `numbers` gives a type."""

    def __init__(self, file: File, table: Table) -> None:
        self.file, self.options = file, table
        with file.reading(), _decoding(file.path), self._bytes() as stream:
            self.layout = layout = Layout(stream.read(SAMPLE_BYTES), table, file.path)
        self.names, self.has_names, self.first_row = layout.names, layout.has_names, layout.first_row
        # A first column without a name is an index, and a last one comes from trailing delimiters.
        self.left_out = layout.unnamed & {self.names[0], self.names[-1]}
        self.numbers: dict[str, pa.DataType] = {}
        self.decimal, self.is_checked, self.n_blank_rows = ".", False, 0

    def describe_skipped_lines(self) -> Iterator[str]:
        """Yield which lines are neither names nor rows."""
        name, n_titles = PurePath(self.file.path).name, self.layout.n_title_lines
        if n_titles:
            yield f"lines 1-{n_titles} of {name}" if n_titles > 1 else f"line 1 of {name}"
        if n_last := self.options.skip_footer:
            yield f"the last {n_last:,} lines of {name}" if n_last > 1 else f"the last line of {name}"
        if self.n_blank_rows:
            yield f"{self.n_blank_rows:,} blank row{'s' * (self.n_blank_rows > 1)} of {name}"

    def read(self, names: list[str]) -> Iterator[pa.Table]:
        """Yield these columns, without the rows that are blank in every column."""
        wanted, last, n_blank = self.positions(names), None, 0
        schema = pa.schema([(name, self.numbers.get(name, _TEXT)) for name in self.names])  # names may repeat
        yield pa.Table.from_batches([], schema).select(wanted)
        with self._text() as text:
            for batch in self._batches(text, schema):
                filled = _without_blank_rows(batch)
                last, n_blank = filled if len(filled) else last, n_blank + len(batch) - len(filled)
                if self.options.quotes is None and not self.is_checked:
                    check_quotes(filled, self.layout.delimiter, self.file.path)
                yield pa.Table.from_batches([filled]).select(wanted)
        if last is not None and not self.is_checked:
            self._check_end(last)
        self.is_checked, self.n_blank_rows = True, n_blank

    def _batches(self, text: pa.NativeFile, schema: pa.Schema) -> Iterable[pa.RecordBatch]:
        n_above = self.layout.n_lines_above_rows
        size = min(max(_BLOCK_BYTES, _BLOCK_BYTES_PER_COLUMN * len(self.names)), 2**30)
        read = csv.ReadOptions(block_size=size, skip_rows=n_above, column_names=self.names)
        mark, quote = self.layout.delimiter, self.options.quotes is not False and '"'
        parse = csv.ParseOptions(delimiter=mark, quote_char=quote, newlines_in_values=True)
        parse.invalid_row_handler = lambda row: "error" if row.text.strip(f"{mark} \t") else "skip"
        convert = csv.ConvertOptions(null_values=["", *MISSING_MARKERS], decimal_point=self.decimal)
        convert.column_types = schema
        # Arrow uses several threads only to read a file whole.
        if size < self.file.size <= BLOCK_BYTES and PurePath(self.file.path).suffix not in _COMPRESSIONS:
            return csv.read_csv(text, read, parse, convert).to_batches()
        return csv.open_csv(text, read, parse, convert)

    def _bytes(self) -> pa.NativeFile:
        return pa.input_stream(self.file.open(), _COMPRESSIONS.get(PurePath(self.file.path).suffix))

    @contextmanager
    def _text(self) -> Iterator[pa.NativeFile]:
        """Yield the file as UTF-8, without its footer."""
        hint = f" If the layout was misread, set {_LAYOUT_OPTIONS}."
        with self.file.reading(hint), _decoding(self.file.path), self._bytes() as raw:
            text = pa.transcoding_input_stream(raw, self.layout.encoding, "utf8")
            if n_lines := self.options.skip_footer:
                text = pa.TransformInputStream(text, _holding_back(n_lines, self.layout.delimiter))
            yield text

    def _blocks(self) -> Iterator[bytes]:
        with self._text() as text:
            yield from iter(lambda: text.read(2**20), b"")

    @cached_property
    def has_hexadecimal(self) -> bool:
        """Whether the file has text such as 0x1F, which Arrow would take for an integer."""
        pairs = pairwise(chain([b""], self._blocks()))
        texts = (earlier[-1:] + block for earlier, block in pairs if b"x" in block or b"X" in block)
        codes = (np.frombuffer(text, np.uint8) for text in texts)  # a search for "0x" stops at every zero
        return any(np.any((code[1:] | 32 == ord("x")) & (code[:-1] == ord("0"))) for code in codes)

    def _check_end(self, last: pa.RecordBatch) -> None:
        """Refuse a last row that is no data, or into which Arrow has put all that follows an open quote."""
        lines = re.split(r"[\r\n]+", str(last.column(last.num_columns - 1)[-1]).strip())
        blanks = f"{self.layout.delimiter} \t\r\n".encode()
        if len(lines) > 1 and not b"".join(deque(self._blocks(), maxlen=2)).rstrip(blanks).endswith(b'"'):
            raise ValueError(
                f"In {self.file.path}, the quote before {lines[0][:50]!r} is never closed, "
                f"so the {len(lines) - 1:,} lines below it would be lost. Close it, or set quotes=False."
            )
        if self.options.skip_footer is None:
            check_last_row(last, self.file.path)


@contextmanager
def _decoding(path: str) -> Iterator[None]:
    """Name the file and the option in the errors of Python's codecs."""
    try:
        yield
    except UnicodeError as error:
        # A codec counts positions from the start of its block, which would mislead.
        reason = f"{error.encoding}: {error.reason}" if isinstance(error, UnicodeDecodeError) else error
        raise ValueError(
            f"Cannot decode {path} ({reason}): it is damaged, or needs Table(..., encoding=)."
        ) from error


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


def _without_blank_rows(batch: pa.RecordBatch) -> pa.RecordBatch:
    blank = pa.scalar(True)
    for cells in map(batch.column, range(batch.num_columns)):
        is_empty = pc.equal(pc.utf8_trim_whitespace(cells), "") if cells.type == _TEXT else cells.is_null()
        blank = pc.and_(blank, is_empty)
        if not blank.true_count:
            return batch
    if set(batch.schema.types) != {pa.string()}:
        raise ValueError("Only as text can a blank row be told from one of missing values.")
    return batch.filter(pc.invert(blank))


class CsvSource(Source):
    """CSV files with typed columns."""

    stores_no_types = True

    def __init__(self, files: list[File], table: Table) -> None:
        self.parts = [CsvPart(file, table) for file in files]
        self.files = whole = FileSource(files, list(self.parts))
        self.names, self.has_names, self.first_row = whole.names, whole.has_names, whole.first_row
        self.left_out, self.options, self.layout = whole.left_out, table, self.parts[0].layout
        missing = None if table.missing is None else tuple(table.missing)
        self.stated = Reading(table.decimal or "", table.thousands or "", table.date_format or "", missing)
        self.kinds = dict.fromkeys(table.text or (), "text")
        self.expect({}, {})
        self.forms: dict[str, Form | None] = {}
        self.numbers: dict[str, pa.DataType] = {}
        self.n_bytes = sum(file.size for file in files)
        self.may_cache = self.n_bytes <= BLOCK_BYTES
        self.clear_marks = self.layout.decimal_marks()
        self.marks = self.clear_marks or {"," if self.layout.delimiter == ";" else "."}
        self.decimal = table.decimal or max(self.marks)
        for part in self.parts:
            part.numbers, part.decimal = self.numbers, self.decimal

    def expect(self, kinds: dict[str, str], readings: Mapping[str, Reading]) -> None:
        """Let the kinds and readings of the fit stand in for options that are not given."""
        self.kinds, self.fitted = kinds | self.kinds, readings
        self.files.expect(self.kinds, readings)

    def reading_of(self, name: str) -> Reading:
        """Return what must be known to read more of a column in the same way."""
        form = self.forms.get(name) or Form(self.numbers.get(name, _TEXT), self.decimal)
        decimal = form.decimal if pa.types.is_floating(form.type) else max(self.clear_marks, default="")
        is_usual = decimal == "." and self.layout.delimiter == "," and not form.thousands
        found = Reading("" if is_usual or self.stated.thousands == decimal else decimal)
        decimal, thousands, _, missing = found.overridden(self._reading(name))
        return Reading(decimal, thousands, form.date_format, missing)

    def skipped_lines(self) -> list[str]:
        """Return which lines are neither names nor rows."""
        return [lines for part in self.parts for lines in part.describe_skipped_lines()]

    def cached(self, names: list[str]) -> Source:
        """Keep the columns if they are small."""
        # Each file's allowance is that of all, so many files are held only if they are small together.
        self.may_cache = len(self.parts) == 1 or self.n_bytes <= 4 * BLOCK_BYTES
        return in_memory_if_small(self, names)

    def read(self, names: list[str]) -> Iterator[pa.Table]:
        """Yield these columns, parsed."""
        stored = self.files.stored_columns(names)
        typed = [name for name in stored if self.kinds.get(name) not in ("verbatim", "exact text")]
        unknown = [name for name in typed if name not in self.forms and name not in self.numbers]
        by_file = self._settle_types([name for name in unknown if self.kinds.get(name) != "text"], stored)
        as_text = set(typed).difference(self.numbers)
        for index, cells in enumerate(by_file):
            tables: Iterator[pa.Table] = (self._parsed(table, as_text) for table in cells.read(stored))
            if self.options.skip_footer is None:
                tables = checked_for_total(tables, self.parts[index].file.path)
            yield from (self.files.with_partitions(table, index, names) for table in tables)

    def _parsed(self, table: pa.Table, names: set[str]) -> pa.Table:
        if not names:
            return table
        columns = dict(zip(table.column_names, table.columns, strict=True))
        for name in filter(names.__contains__, columns):
            cells, form = self._reading(name).cleaned(columns[name]), self.forms.get(name)
            columns[name] = form.parse(cells) if form else cells
        return pa.table(columns)

    def _reading(self, name: str) -> Reading:
        return self.fitted[name].overridden(self.stated) if name in self.fitted else self.stated

    def _likely_numbers(self, names: list[str]) -> dict[str, pa.DataType]:
        """Return the types of the columns whose first cells are plain numbers in the usual form."""
        # The first rows of a short file include its footer, whose means would make integers look like floats.
        examples = [] if self.options.skip_footer else self.layout.examples
        columns = dict(zip(self.layout.names, map("\n".join, zip(*examples, strict=True)), strict=False))
        markers = "|".join(map(re.escape, ("", *MISSING_MARKERS)))
        plain = re.compile(rf"(?:(?:-?\d{{1,18}}(?:[{self.decimal}]\d+)?(?:[eE][-+]?\d+)?|{markers})\n)*+")
        usual = (Reading(), Reading(self.decimal))
        return {
            name: pa.float64() if self.decimal in text else pa.int64()
            for name in names
            if re.search(r"\d", text := columns.get(name, ""))
            and plain.fullmatch(text + "\n")
            and self._reading(name) in usual
        }

    def _settle_types(self, unknown: list[str], wanted: list[str]) -> list[Source]:
        """Put each unknown column in `numbers` or `forms`; return each file's wanted cells, held if small."""
        guesses = self._likely_numbers(unknown)
        floats = {name: kind for name, kind in guesses.items() if kind == pa.float64()}
        if len(floats) < len(guesses) and any(part.has_hexadecimal for part in self.parts):
            guesses = floats
        while guesses:
            self.numbers |= guesses
            try:
                return self._choose_forms(unknown, wanted)
            except ValueError:
                for name in guesses:
                    del self.numbers[name]
            # The commonest surprise is a fraction among integers, so floats get a second chance.
            guesses = floats if len(floats) < len(guesses) else {}
        return self._choose_forms(unknown, wanted) if unknown else list(self.parts)

    def _choose_forms(self, unknown: list[str], wanted: list[str]) -> list[Source]:
        cells = [in_memory_if_small(part, wanted) if self.may_cache else part for part in self.parts]
        finders = [
            FormFinder(name, self.kinds.get(name), self.stated, self.fitted.get(name, Reading()))
            for name in unknown
            if name not in self.numbers
        ]
        # Any pass over the files tests all guesses.
        for table in _tables(cells, [finder.name for finder in finders] or unknown[:1]):
            # The first rows of a long table are enough to show that a column is text.
            for rows in (table[:100], table[100:]) if len(table) > 10_000 else [table]:
                for finder in finders:
                    finder.see(rows[finder.name])
        forms = {finder.name: finder.choose(self.marks) for finder in finders}
        _check_text(cells, [f for f in finders if not forms[f.name] and f.kind not in ("category", "codes")])
        self.forms |= forms
        return cells


def _tables(sources: list[Source], names: list[str]) -> Iterator[pa.Table]:
    return (table for source in sources if names for table in source.read(names) if len(table))


def _check_text(cells: list[Source], finders: list[FormFinder]) -> None:
    found: dict[FormFinder, list[pa.Table]] = {finder: [] for finder in finders}
    for table in _tables(cells, [finder.name for finder in finders]):
        for tallies, column in zip(found.values(), table.columns, strict=True):
            if sum(map(len, tallies)) < 100_000:
                tallies.append(pa.table(pc.value_counts(column).flatten(), ["values", "counts"]))
    for finder, tallies in found.items():
        finder.check_text(pa.concat_tables(tallies))
