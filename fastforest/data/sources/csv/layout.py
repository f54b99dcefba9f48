"""How a CSV file is laid out: its encoding, its delimiter, and where its names and rows begin."""

import csv
import io
import re
from itertools import groupby, islice, pairwise
from statistics import median_high, mode

import ftfy
import numpy as np

from fastforest.data.invalid_cells import DATE_LIKE
from fastforest.data.sources.source import generated_names, quoted
from fastforest.data.sources.table import Table
from fastforest.data.text import MISSING_MARKERS

Row = list[str]

SAMPLE_BYTES = 4 * 2**20
_LEAST_LINES, _MORE_LINES, _ENOUGH_BYTES = 30, 170, 2**15
NUMBER = re.compile(r"[-+]?(\d[\d.,]*|[.,]\d+)([eE][-+]?\d+)?")
_DATE = re.compile(DATE_LIKE)
_YEAR = re.compile(r"(19|20)\d\d")
_CLEAR_FRACTIONS = {mark: re.compile(rf"(?!-?[1-9]\d{{0,2}}[.,]\d{{3}}$)-?\d+[{mark}]\d+") for mark in ".,"}
# Other alphabets, taken for a Western one, give runs of accented letters, or signs inside words.
_GARBLED = re.compile(r"[^\x00-\x7f\xa0…]{4}|[\x80-\x9f]|[a-z][\xa3\xa5\xb1\xb3\xb9\xbf][a-z]")


class Layout:
    """The facts needed to split a file into named cells, from its first bytes where `table` leaves them open.

    `unnamed` columns have no name in the header, and `examples` are the first rows of data.
    """

    def __init__(self, sample: bytes, table: Table, path: str) -> None:
        self.encoding, skipped = table.encoding or _encoding(sample, path), table.skip_rows or 0
        lines = _first_lines(sample, self.encoding, skipped, path)
        self.delimiter = table.delimiter or _delimiter(lines, path)
        rows, ends = _split(lines, self.delimiter, path, table.quotes is not False)
        if not rows:
            raise ValueError(f"{path} has no rows.")
        width = mode(map(len, reversed(rows)))
        start = _count_titles(rows, width, path) if table.skip_rows is None else 0
        first, below = rows[start], [cells for cells in rows[start + 1 :] if len(cells) == width]
        header = _is_header(first, below, path) if table.header is None else table.header
        _check_titles(rows[:start], rows[start:], header is True, path)
        self.n_title_lines = skipped + (ends[start - 1] if start else 0)
        self.n_lines_above_rows = skipped + ends[start] if header is True else self.n_title_lines
        self.has_names, self.first_row = bool(header), first if table.header is None and not header else []
        self.examples = [first, *below] if header is not True and len(first) == width else below
        if header is True:
            first = _over_columns(first, below, "".join(lines[ends[start] :][:1]), path)
            self.names = [name or f"x{index}" for index, name in enumerate(first)]
            self.unnamed = {name for name, given in zip(self.names, first, strict=True) if not given}
        else:
            self.names = list(header or generated_names(width))
            self.unnamed = set() if header or any(cells[-1] for cells in self.examples) else {self.names[-1]}

    def decimal_marks(self) -> set[str]:
        """Return the marks that the first rows use beyond doubt."""
        cells = [cell for row in self.examples for cell in row[:200]]
        return {mark for mark, fraction in _CLEAR_FRACTIONS.items() if any(map(fraction.fullmatch, cells))}


def _encoding(sample: bytes, path: str) -> str:
    """Return the encoding, judged by some whole lines from the first byte that is not ASCII."""
    start = int(np.argmax(np.frombuffer(sample or b" ", np.uint8) > 127))
    end = max(sample.find(b"\n", start + _ENOUGH_BYTES), 0) or sample.rfind(b"\r", start + _ENOUGH_BYTES)
    text, encoding = ftfy.guess_bytes(sample[start : end + end % 2 if end > 0 else None])  # even, for UTF-16
    if not encoding.startswith("utf") and _GARBLED.search(sample[max(start - 1, 0) : start].decode() + text):
        raise ValueError(f"{path} does not look like UTF-8, UTF-16 or cp1252. Set Table(..., encoding=).")
    # Arrow reads UTF-8, with or without a byte order mark, without calling into Python.
    return "utf8" if encoding.startswith("utf-8") else encoding


def _first_lines(sample: bytes, encoding: str, skipped: int, path: str) -> list[str]:
    """Return enough lines to judge a file by, which is fewer if they are long."""
    if "\0" in sample.decode(encoding, "replace"):
        raise ValueError(f"{path} holds NUL characters: it is damaged, or needs Table(..., encoding=).")
    text = islice(io.TextIOWrapper(io.BytesIO(sample), encoding, "replace"), skipped, None)
    lines = [line.removeprefix("\ufeff") for line in islice(text, _LEAST_LINES)]
    return lines + list(islice(text, _MORE_LINES if sum(map(len, lines)) < _ENOUGH_BYTES else 0))


def _split(lines: list[str], mark: str, path: str, quotes: bool = True) -> tuple[list[Row], list[int]]:
    """Return the rows that are not blank, and the line on which each ends."""
    reader = csv.reader(lines, delimiter=mark, quoting=csv.QUOTE_MINIMAL if quotes else csv.QUOTE_NONE)
    try:
        rows = [(list(map(str.strip, row)), reader.line_num) for row in reader if "".join(row).strip()]
    except csv.Error as error:
        raise ValueError(f"Cannot read {path} as CSV: {error}") from None
    return [cells for cells, _ in rows], [end for _, end in rows]


def _delimiter(lines: list[str], path: str) -> str:
    """Return the mark that divides the longest run of rows into equally many cells."""
    text, runs = "".join(lines), {}
    present = [mark for mark in "\t;|" if mark in text]
    if not present and all("," in line for line in lines[:1]):
        return ","
    for mark in *present, ",":
        # Line by line, since a quote that is never closed would hide the rows below it.
        widths = [len(row) for line in lines[:50] for row in _split([line], mark, path)[0]]
        if 3 * widths.count(1) < 2 * len(widths):
            runs[mark] = max(len(list(run)) for width, run in groupby(widths) if width > 1)
    best = [mark for mark, run in runs.items() if run == max(runs.values())]
    if len(best) > 1 and best[0] != "\t" and (best[1] != "," or re.search(r"\D,|,\D", lines[-1])):
        raise ValueError(
            f"Any of {quoted(best)} could divide the cells of {path}. Set Table(..., delimiter=)."
        )
    if not best:
        _check_spaces(lines, path)
    return [*best, ","][0]


def _check_spaces(lines: list[str], path: str) -> None:
    """Refuse to read as one column what spaces divide into several."""
    rows = csv.reader(filter(None, map(str.strip, lines)), delimiter=" ", skipinitialspace=True)
    first, *below = list(map(len, rows)) or [0]
    if below and min(first, mode(below)) > 1 and 5 * below.count(mode(below)) > 4 * len(below):
        raise ValueError(
            f"The cells of {path} seem to be separated by spaces. Set Table(..., delimiter=' ') if by one "
            "space each, or Table(..., delimiter=',') to read a single column. Padded columns cannot be read."
        )


def is_value(cell: str) -> bool:
    """Tell whether a cell is a number or a date."""
    return bool(NUMBER.fullmatch(cell) or _DATE.match(cell))


def _count_titles(rows: list[Row], width: int, path: str) -> int:
    """Count the first rows that are comments, are too short, or are a word or two padded by a spreadsheet."""
    usual = median_high(sum(map(bool, cells)) for cells in rows)
    for index, (cells, following) in enumerate(pairwise(rows)):
        is_padded = cells[0] and sum(map(bool, cells)) < min(3, usual) and not any(map(is_value, cells))
        if len(cells) < max(width - 1, min(width, 2)) or (is_padded and len(cells) >= width):
            continue
        # NumPy writes its header as a comment, right above the numbers.
        if not re.match(r"#+\s", cells[0]) or (any(map(is_value, following)) and following[0][:1] != "#"):
            return index
    return len(rows) - 1


def _check_titles(titles: list[Row], rows: list[Row], has_header: bool, path: str) -> None:
    """Refuse to pass over what could be a row of the table, unless names above numbers follow."""
    is_sure = has_header and any(is_value(cell) for cells in rows[1:] for cell in cells)
    for cells in () if is_sure else titles:
        is_comment = cells[0].startswith("#")
        if (is_comment or sum(map(bool, cells)) > 1) if has_header else not is_comment:
            raise ValueError(
                f"A row at the top of {path} could be a comment, a title or data: {quoted(cells)}. "
                "Set Table(..., skip_rows=) to the number of lines above the table, which may be 0."
            )


def _over_columns(header: list[str], below: list[Row], first_line: str, path: str) -> list[str]:
    """Give a cell to each column, where only the header or only the rows end in a delimiter."""
    width = len(below[0]) if below else len(header)
    if len(header) >= width:
        return header if any(header[width:]) else header[:width]
    if not any(any(cells[len(header) :]) for cells in below):
        return header + [""] * (width - len(header))
    if len(header) == width - 1 and first_line.startswith('"1"'):
        return ["", *header]  # R writes no name above the numbers of its rows
    raise ValueError(
        f"The header of {path} has {len(header)} names, but its rows have {width} cells. "
        "Name every column, in the file or with Table(..., header=[...], skip_rows=1)."
    )


def _is_header(first: list[str], below: list[Row], path: str) -> bool:
    """Tell names from data: names are words above numbers, and do not recur in their columns."""
    columns = list(zip(first, map(list, zip(*below, strict=True)), strict=False))
    numbers = [cell for cell in first if NUMBER.fullmatch(cell)]
    numbers += [cell for cell, cells in columns if _DATE.match(cell) and any(map(_DATE.match, cells))]
    no_words = {"", "inf", "-inf", *MISSING_MARKERS, *numbers}
    words = [(cell, cells) for cell, cells in columns if cell not in no_words]
    n_words_above_numbers = sum(any(map(NUMBER.fullmatch, cells)) for _, cells in words)
    counts_up = len(numbers) > 2 and numbers == [str(index) for index in range(len(numbers))]
    if n_words_above_numbers > len(numbers) or counts_up:
        return True
    if numbers and not n_words_above_numbers and not _could_be_names(numbers, words, below):
        return False
    if numbers or 2 * sum(cell in cells for cell, cells in columns if cell) > sum(map(bool, first)):
        raise ValueError(
            f"The first row of {path} could be names or data: {quoted(first)}. "
            "Set Table(..., header=), or Table(..., skip_rows=) if it is a title."
        )
    return True


def _could_be_names(numbers: list[str], words: list[tuple[str, Row]], below: list[Row]) -> bool:
    """Tell whether a row of numbers is unlike those below: years, even steps, or with words of its own."""
    if len(set(numbers)) < len(numbers) or len(below) < 2:
        return False
    if all(map(_YEAR.fullmatch, numbers)) and not all(any(map(_YEAR.fullmatch, row)) for row in below):
        return True
    if words and all(word not in cells and 3 * len(set(cells)) < len(cells) for word, cells in words):
        return True
    return _has_even_steps(numbers) and not _has_even_steps(below[0])


def _has_even_steps(cells: list[str]) -> bool:
    whole = [int(cell) for cell in cells if cell.isdecimal()]
    return len(whole) > 2 and len({after - before for before, after in pairwise(whole)}) == 1
