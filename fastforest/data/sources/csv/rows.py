"""Refuse rows of a CSV file that may be no data, or that a stray quote has merged."""

import re
from collections.abc import Iterator
from itertools import chain

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fastforest.data.sources.csv.layout import is_value
from fastforest.data.text import MISSING_MARKERS

_TOTAL = re.compile(r"(?i)((grand |sub-?)?total[es]?|totaal|sum|summe|somme|gesamt|合计|合計|итого):?")
_MOST_SUMMED_COLUMNS = 64
_FOOTER_ADVICE = "Set Table(..., skip_footer=1) to leave out one line, or skip_footer=0 to keep it."


def check_quotes(batch: pa.RecordBatch, delimiter: str, path: str) -> None:
    """Refuse a quoted cell whose lines, with the cells around it, would make whole rows."""
    width = batch.num_columns
    for index in (index for index, kind in enumerate(batch.schema.types) if kind == pa.string()):
        cells = batch.column(index)
        if np.frombuffer(cells.buffers()[2] or b"", np.uint8).min(initial=255) > ord("\r"):
            continue
        for cell in cells.filter(pc.match_substring_regex(cells, r"[\r\n]")).to_pylist():
            lines = re.split(r"[\r\n]+", cell.rstrip())
            counts = [line.replace(", ", "").count(delimiter) for line in lines]  # ", " is prose
            is_likely = len(lines) > (1 if width > 2 else 2)
            if is_likely and counts == [width - 1 - index, *[width - 1] * (len(lines) - 2), index]:
                raise ValueError(
                    f"In {path}, the quote before {lines[0][:50]!r} joins {len(lines):,} lines that look "
                    "like rows. Set Table(..., quotes=False) if they are, or Table(..., quotes=True) if not."
                )


def check_last_row(batch: pa.RecordBatch, path: str) -> None:
    """Refuse a last row with a label of its own that is a word like "Total", or has nothing beside it."""
    cells = enumerate(batch.column(index)[-1].as_py() for index in range(batch.num_columns))
    filled = ((index, str(cell).strip()) for index, cell in cells if cell is not None and str(cell).strip())
    index, label = next(filled)
    column = batch.column(index)
    if column.type != pa.string() or pc.index(column, column[-1]).as_py() < len(column) - 1:
        return
    is_word = label.rstrip(":").isalpha() and batch.num_columns > 2
    is_prose = (is_word or " " in label) and not is_value(label) and label not in MISSING_MARKERS
    is_alone = next(filled, None) is None and any(map(_is_ever_filled, batch[-50:].columns[1:]))
    if _TOTAL.fullmatch(label) or (index == 0 and is_prose and (is_alone or label.endswith(":"))):
        raise ValueError(
            f"The last row of {path} begins with {label[:50]!r}, so it may be a total or a note. "
            + _FOOTER_ADVICE
        )


def _is_ever_filled(cells: pa.Array) -> bool:
    return any(cell not in (None, "") for cell in cells.to_pylist())


def checked_for_total(tables: Iterator[pa.Table], path: str) -> Iterator[pa.Table]:
    """Pass on a file's tables, and then refuse a last row that holds the sums of the others."""
    first = next(tables)
    names = [f.name for f in first.schema if pa.types.is_integer(f.type) or pa.types.is_floating(f.type)]
    sums, peaks, last = np.zeros((3, len(names := names[:_MOST_SUMMED_COLUMNS])))
    for table in chain([first], tables):
        for index, name in enumerate(names if len(table) else ()):
            cells = np.concatenate([last[index : index + 1], table[name].to_numpy()])
            cells[~np.isfinite(cells)] = 0
            sums[index] += cells[:-1].sum()
            peaks[index], last[index] = max(peaks[index], cells[:-1].max(), -cells[:-1].min()), cells[-1]
        yield table
    if (is_total := _are_totals(last, sums, peaks)).any():
        raise ValueError(
            f"In the last row of {path}, {names[is_total.argmax()]!r} is the sum of the rows above, so that "
            f"row may be a total. {_FOOTER_ADVICE}"
        )


def _are_totals(last: np.ndarray, sums: np.ndarray, peaks: np.ndarray) -> np.ndarray:
    """Mark the cells that equal the sums above them more clearly than small counts do by chance."""
    size = np.abs(last)
    is_sum = (size > 0) & np.isclose(last, sums, rtol=2e-3, atol=0)  # cells may be rounded
    is_exact = np.isclose(last, sums, rtol=1e-9, atol=0) & ((size % 1 > 0) | (size > 1000))
    if 2 * is_sum.sum() < np.count_nonzero(size):
        return is_sum & (size > 5 * peaks)
    return is_sum & ((size > (1 if is_sum.sum() > 1 else 2) * peaks) | (is_exact & (size != peaks)))
