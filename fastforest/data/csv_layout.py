"""How a CSV file is laid out: its encoding, its delimiter, and where its names and rows begin."""

import codecs
import csv
import re
from collections import Counter
from itertools import islice, zip_longest
from typing import TYPE_CHECKING, NamedTuple

import chardet
import clevercsv

from fastforest.data.csv_cells import DATE_LIKE
from fastforest.data.source import MISSING_MARKERS, generated_names, quoted

if TYPE_CHECKING:
    from fastforest.data.table import Table

SAMPLE_BYTES = 4 * 2**20
_MOST_LINES, _LEAST_LINES, _ENOUGH_CHARACTERS = 200, 30, 2**17
_ENCODINGS = ("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252")
_NUMBER = re.compile(r"[-+]?(\d[\d.,]*|[.,]\d+)([eE][-+]?\d+)?")
_DATE = re.compile(DATE_LIKE)
_LINE = re.compile(r"(?!\Z)([^\r\n]*)(\r\n?|\n)?")
_COMMENT = re.compile(r"#+\s")
_CLEAR_FRACTIONS = {mark: re.compile(rf"(?!-?[1-9]\d{{0,2}}[.,]\d{{3}}$)-?\d+[{mark}]\d+") for mark in ".,"}


class Layout(NamedTuple):
    """The facts needed to split a file into named cells. `skip_lines` includes the header.

    `decimal_marks` are those that the first rows use beyond doubt, or else the one usual with the delimiter.
    `first_row` has the cells of a first row that was taken for data without the user's word.
    `examples` has the first rows of data.
    """

    encoding: str
    delimiter: str
    skip_lines: int
    names: list[str]
    has_names: bool
    unnamed: set[str]
    decimal_marks: set[str]
    examples: list[list[str]]
    first_row: tuple[str, ...] = ()


def find_layout(sample: bytes, table: "Table", path: str) -> Layout:
    """Work out from a file's first bytes whatever the table's options leave open."""
    encoding = table.encoding or _encoding(sample, path)
    text = codecs.decode(sample, encoding, "replace").removeprefix("\ufeff")
    if "\0" in text:
        raise ValueError(f"{path} holds NUL characters: it is damaged, or not text in {encoding}.")
    skipped = table.skip_rows or 0
    lines = _first_lines(text, skipped)
    delimiter = table.delimiter or _delimiter(lines)
    reader = csv.reader(lines, delimiter=delimiter)
    try:
        rows = [([cell.strip() for cell in row], reader.line_num) for row in reader if "".join(row).strip()]
    except csv.Error as error:
        raise ValueError(f"Cannot read {path} as CSV: {error}") from None
    if not rows:
        raise ValueError(f"{path} has no rows.")
    width = Counter(len(cells) for cells, _ in reversed(rows)).most_common(1)[0][0]
    if width == 1 and not table.delimiter:
        _check_spaces(lines, path)
    start = 0
    if table.skip_rows is None:
        start = _first_table_row([cells for cells, _ in rows], width)
        start += _count_comments([cells for cells, _ in rows[start:]], path)
    (first, end), below = rows[start], [cells for cells, _ in rows[start + 1 :] if len(cells) == width]
    header = _is_header(first, below, path) if table.header is None else table.header
    marks = _decimal_marks([first, *below]) or {"," if delimiter == ";" else "."}
    if header is True:
        first = _over_columns(first, below, width)
        names = [name or f"x{index}" for index, name in enumerate(first)]
        unnamed = {name for name, given in zip(names, first, strict=True) if not given}
        return Layout(encoding, delimiter, skipped + end, names, True, unnamed, marks, below)
    names = list(header) if header else generated_names(width)
    trailing = set() if header or any(cells[-1] for cells in [first, *below]) else {names[-1]}
    if start:
        _check_title(rows[start - 1][0], [first, *below], path)
        skipped += rows[start - 1][1]
    first_row = tuple(first) if table.header is None else ()
    return Layout(encoding, delimiter, skipped, names, bool(header), trailing, marks, below, first_row)


def _first_lines(text: str, skipped: int) -> list[str]:
    """Return enough lines to judge a file by, which is fewer if they are long."""
    lines, size = [], 0
    for match in islice(_LINE.finditer(text), skipped, skipped + _MOST_LINES):
        lines.append(match[1] + "\n" * bool(match[2]))
        size += len(match[1])
        if size > _ENOUGH_CHARACTERS and len(lines) >= _LEAST_LINES:
            break
    return lines


def _over_columns(header: list[str], below: list[list[str]], width: int) -> list[str]:
    """Give a cell to each column, where only the header or only the rows end in a delimiter."""
    if len(header) == width - 1:
        # Otherwise it is from R, which writes no name above its row names.
        return [*header, ""] if not any(cells[-1] for cells in below) else ["", *header]
    return header if any(header[width:]) else header[:width]


def _check_title(title: list[str], rows: list[list[str]], path: str) -> None:
    """Refuse to pass over what may be the first row of a file without a header, with most cells empty."""
    columns = zip(title, zip(*rows, strict=False), strict=False)
    if len(title) == len(rows[0]) and not any(
        cell and any(map(_NUMBER.fullmatch, cells)) for cell, cells in columns
    ):
        raise ValueError(
            f"A row at the top of {path} could be a title or data: {quoted(title)}. "
            "Set Table(..., skip_rows=) to the number of lines above the data."
        )


def _decimal_marks(rows: list[list[str]]) -> set[str]:
    cells = [cell for row in rows for cell in row[:200]]
    return {mark for mark, fraction in _CLEAR_FRACTIONS.items() if any(map(fraction.fullmatch, cells))}


def _encoding(sample: bytes, path: str) -> str:
    found = chardet.detect(sample, max_bytes=SAMPLE_BYTES, include_encodings=_ENCODINGS)["encoding"]
    if found is None:
        raise ValueError(f"{path} is not UTF-8, UTF-16 or cp1252 text. Set Table(..., encoding=).")
    # Arrow reads UTF-8, with or without a byte order mark, without calling into Python.
    return "utf8" if found.lower() in ("ascii", "utf-8", "utf-8-sig") else found


def _delimiter(lines: list[str]) -> str:
    text = "".join(lines[:50])[:65_536]
    present = [delimiter for delimiter in ",;\t|" if delimiter in text]
    dialect = None if present in ([], [","]) else clevercsv.Sniffer().sniff(text, delimiters=present)
    return (dialect and dialect.delimiter) or ","


def _check_spaces(lines: list[str], path: str) -> None:
    """Refuse to read as one column what spaces divide into several."""
    rows = csv.reader(filter(None, map(str.strip, lines)), delimiter=" ", skipinitialspace=True)
    first, *below = map(len, rows)
    width = max(below, key=below.count, default=1)
    if min(first, width) > 1 and 5 * below.count(width) > 4 * len(below):
        raise ValueError(
            f"The cells of {path} seem to be separated by spaces. Set Table(..., delimiter=' ') if by one "
            "space each, or Table(..., delimiter=',') to read a single column. Padded columns cannot be read."
        )


def _count_comments(rows: list[list[str]], path: str) -> int:
    """Count the lines like "# ..." above a header. Such a line may be the header, as NumPy writes it."""
    n_marked = next((index for index, cells in enumerate(rows) if not _COMMENT.match(cells[0])), 0)
    if not n_marked:
        return 0
    columns = zip_longest(*rows[n_marked:], fillvalue="")
    tops = [cells[0] for cells in columns if any(map(_is_value, cells))]
    if not tops:
        raise ValueError(
            f"The first row of {path} could be a comment or part of the table: {quoted(rows[0])}. "
            "Set Table(..., skip_rows=) to the number of lines above the table, which may be 0."
        )
    return 0 if any(_is_value(top) or top in ("", *MISSING_MARKERS) for top in tops) else n_marked


def _is_value(cell: str) -> bool:
    return bool(_NUMBER.fullmatch(cell) or _DATE.match(cell))


def _first_table_row(rows: list[list[str]], width: int) -> int:
    """Pass over titles: short rows, or rows that a spreadsheet padded with empty cells."""
    for index, cells in enumerate(rows):
        n_filled = sum(map(bool, cells))
        is_title = n_filled < min(3, width - 1) and not any(map(_NUMBER.fullmatch, cells))
        if width == 2 and cells[0] and n_filled == 1:
            is_title = any(_are_words(following) for following in rows[index + 1 : index + 2])
        if len(cells) >= max(width - 1, min(width, 2)) and not is_title:
            return index
    return 0


def _are_words(cells: list[str]) -> bool:
    return all(cells) and not any(map(_NUMBER.fullmatch, cells))


def _is_header(first: list[str], below: list[list[str]], path: str) -> bool:
    """Tell names from data: names are words above numbers, and do not recur in their columns."""
    columns = list(zip(first, zip(*below, strict=True), strict=False))
    numbers = [cell for cell in first if _NUMBER.fullmatch(cell)]
    numbers += [cell for cell, cells in columns if _DATE.match(cell) and any(map(_DATE.match, cells))]
    no_words = {"", "inf", "-inf", *MISSING_MARKERS, *numbers}
    n_words_above_numbers = sum(
        cell not in no_words and any(map(_NUMBER.fullmatch, cells)) for cell, cells in columns
    )
    counts_up = len(numbers) > 2 and numbers == [str(index) for index in range(len(numbers))]
    if n_words_above_numbers > len(numbers) or counts_up:
        return True
    if numbers and not n_words_above_numbers:
        return False
    if numbers or 2 * sum(cell in cells for cell, cells in columns) > len(first):
        raise ValueError(
            f"The first row of {path} could be names or data: {quoted(first)}. "
            "Set Table(..., header=), or Table(..., skip_rows=) if it is a title."
        )
    return True
