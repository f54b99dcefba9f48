"""Refuse to make a category of each value in a column of numbers or dates that has a few faults.

A *tally* is a table of a column's trimmed "values", perhaps repeated, and their "counts".
"""

import pyarrow as pa
import pyarrow.compute as pc

DATE_LIKE = r"^(\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.]\d{4})([ T]\d\d?:.*)?$"
ISO_DATE = r"^\d{4}-(0[1-9]|1[0-2])-(0[1-9]|[12]\d|3[01])([ T]\d\d:[\d:.]+ ?(Z|UTC|[-+][\d:]+)?)?$"
_UNIT = r"([ \x{a0}\x{202f}]?[\p{Sc}%][ \x{a0}]?)?"
_DIGITS = r"(\d+([.,]\d+)*([eE][-+]\d+)?|\d{1,3}([ \x{a0}\x{202f}]\d{3})+([.,]\d+)?|\.\d+)"
_NUMBER_LIKE = rf"^[+(\p{{Pd}}\x{{2212}}]?{_UNIT}-?{_DIGITS}{_UNIT}[-)]?$"
_COUNT_OR_RANGE = r"(?i)^([<>≤≥]?=? ?\d+ ?(\+|- ?\d+)?|.*\b\d*(more|less|fewer|over|under|plus)\b.*)$"
_MOST_INVALID_WORDS = 10
_MOST_RANGES = 25


def has_digits_first(cells: pa.Array) -> bool:
    """Tell whether any cell could be a number or a date, sooner than the patterns can be compiled."""
    return bool(pc.utf8_is_alpha(pc.utf8_slice_codeunits(cells, 0, 1)).false_count)


def check_dates(name: str, tally: pa.Table, pattern: str, advice: str, is_known: bool = False) -> None:
    """Refuse text that is mostly dates, or `is_known` to be dates."""
    distinct = pc.unique(tally["values"])
    if is_known or _mostly(distinct, tally, pattern):
        invalid = _unlike(distinct, pattern)
        fault = f"{invalid[0].as_py()!r} cannot be read as one" if invalid else "no one format reads them all"
        raise ValueError(f"Column {name!r} holds dates, but {fault}. Correct it, or set {advice}.")


def check_numbers(name: str, tally: pa.Table, advice: str, is_known: bool = False) -> None:
    """Refuse text that is mostly numbers, or `is_known` to be. A short scale such as 0, 1, 2+ is fine."""
    distinct = pc.unique(tally["values"])
    is_scale = len(distinct) <= _MOST_RANGES and not _unlike(distinct, _COUNT_OR_RANGE)
    if is_known or (not is_scale and _mostly(distinct, tally, _NUMBER_LIKE)):
        invalid = _unlike(distinct, _NUMBER_LIKE) or _unlike(distinct, r"^-?\d+(\.\d+)?([eE][-+]\d+)?$")
        raise ValueError(
            f"Column {name!r} holds numbers, but {(invalid or distinct)[0].as_py()!r} cannot be read as one. "
            f"Correct it, or set {advice}."
        )


def _unlike(cells: pa.Array, pattern: str) -> pa.Array:
    return cells.filter(pc.invert(pc.match_substring_regex(cells, pattern)))


def _mostly(distinct: pa.Array, tally: pa.Table, pattern: str) -> bool:
    """Tell whether the cells unlike a pattern are faults: few among the values, or among the rows."""
    n_matching = pc.match_substring_regex(distinct, pattern).true_count
    n_others = len(distinct) - n_matching
    if n_matching > 4 * n_others or n_others < min(n_matching, 3):
        return True
    if n_matching < 2 or n_others > _MOST_INVALID_WORDS:
        return False
    matching = tally["counts"].filter(pc.match_substring_regex(tally["values"], pattern))
    return 5 * pc.sum(matching).as_py() > 4 * pc.sum(tally["counts"]).as_py()
