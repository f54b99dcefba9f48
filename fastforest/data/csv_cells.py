"""The ways to parse a column of CSV cells. A *reading* is a key of `_TYPES`, or a format of dates."""

import re
from collections.abc import Iterator
from contextlib import suppress
from typing import TYPE_CHECKING

import pyarrow as pa
import pyarrow.compute as pc

from fastforest.data.source import MISSING_MARKERS

if TYPE_CHECKING:
    from fastforest.data.table import Table

_TYPES = {
    "integer": pa.int64(),
    "unsigned": pa.uint64(),
    "point": pa.float64(),
    "comma": pa.float64(),
    "grouped point": pa.float64(),
    "grouped comma": pa.float64(),
    "boolean": pa.bool_(),
    "time": pa.timestamp("us"),
    "fine time": pa.timestamp("ns"),
    "zoned time": pa.timestamp("ns", "UTC"),
}
_DATES = "dates"  # stands for whichever formats the column's first cell suggests
DECIMAL_MARKS = {"point": ".", "comma": ",", "grouped point": ".", "grouped comma": ","}
_SPACES = " \xa0\u202f"
_GROUP_MARKS = {"grouped point": f",'{_SPACES}", "grouped comma": f".'{_SPACES}"}
_DAY_SHAPES = {
    r"\d\d?([-/.])\d\d?\1\d{4}": ("%d_%m_%Y", "%m_%d_%Y"),
    r"\d{4}([-/.])\d\d?\1\d\d?": ("%Y_%m_%d",),
    r"\d\d?(/)\d\d?/\d\d": ("%d_%m_%y", "%m_%d_%y", "%y_%m_%d"),
    r"\d\d?([- ])[A-Za-z]{3,9}\1\d{4}": ("%d_%b_%Y",),
    r"\d\d(\.)\d\d\.\d\d": ("%d_%m_%y",),
    r"\d\d?(-)[A-Za-z]{3}-\d\d": ("%d_%b_%y",),
    r"[A-Za-z]{3,9}( )\d\d?, \d{4}": ("%b_%d,_%Y",),
}
_CLOCK_SHAPES = {
    "": "",
    r" \d\d?:\d\d": " %H:%M",
    r" \d\d?:\d\d:\d\d": " %H:%M:%S",
    r" \d\d?:\d\d [AP]M": " %I:%M %p",
    r" \d\d?:\d\d:\d\d [AP]M": " %I:%M:%S %p",
}
_UNIT = r"([ \x{a0}\x{202f}]?[\p{Sc}%][ \x{a0}]?)?"
_DIGITS = r"(\d+([.,]\d+)*([eE][-+]\d+)?|\d{1,3}([ \x{a0}\x{202f}]\d{3})+([.,]\d+)?|\.\d+)"
_NUMBER_LIKE = rf"^[+(\p{{Pd}}\x{{2212}}]?{_UNIT}-?{_DIGITS}{_UNIT}[-)]?$"
_MOST_STRAY_WORDS = 10
DATE_LIKE = r"^(\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.]\d{4})([ T]\d\d?:.*)?$"


def all_readings(options: "Table") -> list[str]:
    """Return the readings that the options allow, the most preferred first."""
    numbers = [name for name in _TYPES if options.decimal in (None, DECIMAL_MARKS.get(name, options.decimal))]
    readings = [name for name in numbers if not (options.thousands and name in _GROUP_MARKS)]
    if options.date_format:
        readings.insert(readings.index("time"), options.date_format)
    return readings if options.date_format else [*readings, _DATES]


def likely_types(examples: list[list[str]], decimal: str) -> Iterator[pa.DataType | None]:
    """Yield for each column the type of plain numbers that its first cells suggest, if any."""
    markers = "|".join(map(re.escape, ("", *MISSING_MARKERS)))
    numbers = re.compile(rf"(?:(?:-?\d+(?:[{decimal}]\d+)?(?:[eE][-+]?\d+)?|{markers})\n)*+")
    for cells in zip(*examples, strict=True):
        text = "\n".join(cells) + "\n"
        if not (re.search(r"\d", text) and numbers.fullmatch(text)):
            yield None
        else:
            yield pa.float64() if decimal in text else pa.int64()


def is_date_format(reading: str) -> bool:
    """Tell whether a reading is a `strptime` format."""
    return "%" in reading


def parse(cells: pa.ChunkedArray, reading: str, options: "Table") -> pa.ChunkedArray:
    """Return trimmed cells as values, or raise ArrowInvalid."""
    if reading == "text":
        return cells
    if is_date_format(reading):
        instants = pc.strptime(cells, reading, "us")
        return instants.cast(pa.time64("us")) if f" {reading}" in _CLOCK_SHAPES.values() else instants
    if options.thousands and "time" not in reading:
        for mark in _SPACES if options.thousands in _SPACES else options.thousands:
            cells = pc.replace_substring(cells, mark, "")
    if reading == "zoned time":
        cells = pc.replace_substring(cells, " UTC", "Z")
    if reading in _GROUP_MARKS:
        cells = _ungrouped(cells, _GROUP_MARKS[reading], DECIMAL_MARKS[reading])
    if DECIMAL_MARKS.get(reading) == ",":
        cells = pc.replace_substring(pc.replace_substring(cells, ".", "!"), ",", ".")
    return cells.cast(_TYPES[reading])


def _ungrouped(cells: pa.ChunkedArray, marks: str, decimal: str) -> pa.ChunkedArray:
    """Remove the marks from the cells in which they group thousands properly."""
    groups = "|".join(rf"([{mark}]\d{{3}})+" for mark in marks)
    is_grouped = pc.match_substring_regex(cells, rf"^[-+]?[1-9]\d{{0,2}}({groups})([{decimal}]\d*)?$")
    return pc.if_else(is_grouped, pc.replace_substring_regex(cells, f"[{marks}]", ""), cells)


def _parses(cells: pa.ChunkedArray, reading: str, options: "Table") -> bool:
    with suppress(pa.ArrowInvalid):
        # Failing is slow, so fail on a few cells where that is possible.
        if len(cells) > 40:
            parse(cells[:20], reading, options)
        parse(cells, reading, options)
        return True
    return False


def narrowed(readings: list[str], cells: pa.ChunkedArray, options: "Table") -> list[str]:
    """Keep the readings that parse these cells, none of which is missing."""
    first = cells[0].as_py()
    if first[0].isalpha() and not first.lower().startswith(("inf", "nan")):
        readings = [reading for reading in readings if reading == "boolean" or reading not in _TYPES]
    if readings[:1] == ["integer"] and _parses(cells, "integer", options):
        if pc.any(pc.match_substring(cells, "x")).as_py() or pc.any(pc.match_substring(cells, "X")).as_py():
            return []  # Arrow reads 0x1F as an integer.
        kept = {
            "integer",
            *DECIMAL_MARKS,
            *([] if pc.any(pc.starts_with(cells, "-")).as_py() else ["unsigned"]),
        }
        return [reading for reading in readings if reading in kept]
    if "point" in readings and _parses(cells, "point", options):
        # An ordinary float rules out the other readings without a trial.
        rivals = (
            ()
            if re.fullmatch(r"-?(0\.\d+|\d+\.(\d\d?|\d{4,}))", first)
            else ("unsigned", "comma", "grouped comma")
        )
        return [r for r in readings if r.endswith("point") or (r in rivals and _parses(cells, r, options))]
    if _DATES in readings:
        readings = readings[:-1] + _formats(first)
    return [reading for reading in readings if _parses(cells, reading, options)]


def _formats(cell: str) -> list[str]:
    """Return the formats of dates or times of day that have the shape of a cell."""
    for day_shape, formats in _DAY_SHAPES.items():
        for clock_shape, clock in _CLOCK_SHAPES.items():
            if match := re.fullmatch(day_shape + clock_shape, cell):
                return [day.replace("_", match[1]) + clock for day in formats]
    return [clock.strip() for shape, clock in _CLOCK_SHAPES.items() if re.fullmatch(shape, f" {cell}")]


def check_text(name: str, tally: pa.Table, kind_at_fit: str | None) -> None:
    """Refuse to make a category of each value in a column of numbers or dates with a few faults.

    `tally` has the column's "values", perhaps repeated, and their "counts".
    """
    distinct = pc.unique(tally["values"])
    # Compiling the patterns takes longer than all else in a small file, and neither starts with a letter.
    initials = pc.utf8_slice_codeunits(distinct, 0, 1)
    if kind_at_fit not in ("timestamp", "number") and not pc.utf8_is_alpha(initials).false_count:
        return
    if kind_at_fit == "timestamp" or _mostly(distinct, tally, DATE_LIKE):
        strays = distinct.filter(pc.invert(pc.match_substring_regex(distinct, DATE_LIKE)))
        fault = (
            f"{strays[0].as_py()!r} cannot be read as one" if len(strays) else "no one format reads them all"
        )
        raise ValueError(
            f"Column {name!r} holds dates, but {fault}. "
            f"Correct it, or set missing=, date_format= or text=[{name!r}] in Table(...)."
        )
    if kind_at_fit == "number" or _mostly(distinct, tally, _NUMBER_LIKE):
        words = distinct.filter(pc.invert(pc.match_substring_regex(distinct, _NUMBER_LIKE)))
        strays = words or distinct.filter(
            pc.invert(pc.match_substring_regex(distinct, r"^-?\d+(\.\d+)?([eE][-+]\d+)?$"))
        )
        raise ValueError(
            f"Column {name!r} holds numbers, but {(strays or distinct)[0].as_py()!r} cannot be read as one. "
            f"Correct it, or set missing=, decimal=, thousands= or text=[{name!r}] in Table(...)."
        )


def _mostly(distinct: pa.Array, tally: pa.Table, pattern: str) -> bool:
    """Tell whether the cells unlike a pattern are strays: few among the values, or among the rows."""
    n_matching = pc.match_substring_regex(distinct, pattern).true_count
    n_others = len(distinct) - n_matching
    if n_matching > 4 * n_others or n_others < min(n_matching, 3):
        return True
    if n_matching < 2 or n_others > _MOST_STRAY_WORDS:
        return False
    matching = tally["counts"].filter(pc.match_substring_regex(tally["values"], pattern))
    return 5 * pc.sum(matching).as_py() > 4 * pc.sum(tally["counts"]).as_py()
