"""Text as numbers, booleans and times, by the same rules in every container.

A *form* is one way to write values, such as floats with a decimal comma. A *reading* is what a model
stores about the way in which a column was written.
"""

import re
from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple, TypeVar

import pyarrow as pa
import pyarrow.compute as pc

Cells = TypeVar("Cells", pa.Array, pa.ChunkedArray)

MISSING_MARKERS = ("NA", "N/A", "n/a", "#N/A", "NaN", "nan", "null", "NULL", "<NA>", "?")
SPACES = " \xa0\u202f"
_GROUP_MARKS = {".": f",'{SPACES}", ",": f".'{SPACES}"}
_ISO_MONTH = r"^((?:19|20)\d\d-\d\d)$"
_CLOCK_FORMAT = re.compile(r"%[HI]:%M(:%S)?( %p)?")
_FEW_CELLS = 20  # Arrow fails slowly, so it is first given the chance to fail on a few


class Form(NamedTuple):
    """One way to write values of an Arrow type. Times without a `date_format` are in ISO 8601.

    `thousands` has every mark that may group digits. `truncates` allows dropping what is below a microsecond.
    """

    type: pa.DataType
    decimal: str = ""
    thousands: str = ""
    date_format: str = ""
    truncates: bool = False

    def parse(self, cells: Cells) -> Cells:
        """Return trimmed cells as values, or raise ArrowInvalid."""
        if self.date_format:
            instants = pc.strptime(cells, self.date_format, "us")
            return instants if instants.type == self.type else instants.cast(self.type)
        if pa.types.is_timestamp(self.type):
            return self._parse_iso(cells)
        if self.thousands:
            cells = self._ungrouped(cells)
        if self.decimal == ",":
            cells = pc.replace_substring(pc.replace_substring(cells, ".", "!"), ",", ".")
        return cells.cast(self.type)

    def attempt(self, cells: Cells) -> Cells | None:
        """Return trimmed cells as values, or None if any is not in this form."""
        with suppress(pa.ArrowInvalid):
            if len(cells) > 2 * _FEW_CELLS:
                self.parse(cells[:_FEW_CELLS])
            parsed = self.parse(cells)
            return None if pa.types.is_integer(self.type) and has_hexadecimal(cells) else parsed
        return None

    def _parse_iso(self, cells: Cells) -> Cells:
        if self.type.unit == "ns":
            _check_nanosecond_range(cells)
        with suppress(pa.ArrowInvalid):
            cells[:_FEW_CELLS].cast(self.type)
            return cells.cast(self.type)
        if self.type.tz:
            cells = pc.replace_substring_regex(cells, r" ?(UTC|Z)$", "Z")
            cells = pc.replace_substring_regex(cells, r" ([-+][\d:]+)$", r"\1")
        else:
            cells = pc.replace_substring_regex(cells, _ISO_MONTH, r"\1-01")
        if self.truncates:
            cells = pc.replace_substring_regex(cells, r"(\.\d{6})\d+", r"\1")
        return cells.cast(self.type)

    def _ungrouped(self, cells: Cells) -> Cells:
        """Remove the marks from the cells in which they group digits properly, in threes or as in India."""
        marks = [rf"\x{{{ord(mark):x}}}" for mark in self.thousands]
        groups = "|".join(rf"(({mark}\d{{3}})*|({mark}\d\d)+){mark}\d{{3}}" for mark in marks)
        fraction = rf"([{self.decimal}]\d*)?" if self.decimal else ""
        is_grouped = pc.match_substring_regex(cells, rf"^[-+]?[1-9]\d{{0,2}}({groups}){fraction}$")
        return pc.if_else(is_grouped, pc.replace_substring_regex(cells, f"[{''.join(marks)}]", ""), cells)


def _check_nanosecond_range(cells: Cells) -> None:
    """Raise ArrowInvalid for ISO dates that would wrap round, as pyarrow itself does only from version 23."""
    first, last = pc.min_max(cells).as_py().values()
    if first is not None and not "1677-09-23" <= first <= last < "2262-04-10":
        raise pa.ArrowInvalid(f"Nanoseconds cannot span {first} to {last}.")


BOOLEAN = Form(pa.bool_())
# Nanoseconds end in 2262, so seven decimals beside the year 9999 must be cut.
ISO_FORMS = tuple(
    Form(pa.timestamp(unit, zone), truncates=truncates)
    for zone in (None, "UTC")
    for unit, truncates in (("us", False), ("ns", False), ("us", True))
)


def date_form(date_format: str) -> Form:
    """Return the form of dates, or of times of day, in a `strptime` format."""
    if _CLOCK_FORMAT.fullmatch(date_format):
        return Form(pa.time64("us"), date_format=date_format)
    return Form(pa.timestamp("us", "UTC" if "%z" in date_format else None), date_format=date_format)


class Reading(NamedTuple):
    """How a column's text is written, as far as that is known. `missing` replaces the default markers."""

    decimal: str = ""
    thousands: str = ""
    date_format: str = ""
    missing: tuple[str, ...] | None = None

    @property
    def markers(self) -> tuple[str, ...]:
        """The cells that mean a missing value."""
        return ("", *(MISSING_MARKERS if self.missing is None else self.missing))

    def overridden(self, stated: "Reading") -> "Reading":
        """Return the reading with what the user has stated in place of its own."""
        marks = stated if stated.decimal or stated.thousands else self
        missing = self.missing if stated.missing is None else stated.missing
        return Reading(marks.decimal, marks.thousands, stated.date_format or self.date_format, missing)

    def to_dict(self) -> dict[str, object]:
        """Return the fields that are known, as JSON values."""
        known = {key: value for key, value in self._asdict().items() if value not in ("", None)}
        return known if self.missing is None else known | {"missing": list(self.missing)}

    @classmethod
    def from_dict(cls, state: dict[str, object]) -> "Reading":
        """Rebuild a reading from `to_dict`, raising ValueError if it is damaged."""
        decimal, thousands, date_format = (state.get(key, "") for key in cls._fields[:3])
        missing = state.get("missing", [])
        if not (
            set(state) <= set(cls._fields)
            and decimal in ("", ".", ",")
            and isinstance(thousands, str)
            and len(thousands) < 2
            and isinstance(date_format, str)
            and isinstance(missing, list)
            and all(isinstance(marker, str) for marker in missing)
        ):
            raise ValueError("The schema is damaged: a column has an invalid 'reading'.")
        return cls(str(decimal), thousands, date_format, tuple(missing) if "missing" in state else None)

    def cleaned(self, cells: Cells) -> Cells:
        """Return cells trimmed, with null for each marker."""
        cells = pc.utf8_trim_whitespace(cells)
        is_missing = pc.is_in(cells, pa.array(self.markers, cells.type))
        return pc.if_else(is_missing, None, cells) if pc.any(is_missing).as_py() else cells

    def number_forms(self, unstated_marks: str = ".") -> list[Form]:
        """Return the forms of numbers that agree with the reading, the most preferred first."""
        marks = self.decimal or {".": ",", ",": "."}.get(self.thousands, unstated_marks)
        stated = SPACES if self.thousands.isspace() else self.thousands
        forms = [Form(whole, thousands=stated) for whole in (pa.int64(), pa.uint64())]
        forms += [Form(pa.float64(), mark, stated) for mark in marks]
        # Digits that nobody said were grouped can be told from decimals only if the decimal mark is known.
        if not stated and (self.decimal or len(marks) > 1):
            forms += [Form(pa.float64(), mark, _GROUP_MARKS[mark]) for mark in marks]
        return forms

    def date_forms(self) -> list[Form]:
        """Return the forms of times that agree with the reading, the most preferred first."""
        return [date_form(self.date_format), *ISO_FORMS] if self.date_format else list(ISO_FORMS)


def has_hexadecimal(cells: Cells) -> bool:
    """Tell whether cells that Arrow reads as integers include one such as 0x1F."""
    return any(pc.any(pc.match_substring(cells, letter)).as_py() for letter in "xX")


def parse_any(cells: pa.Array, forms: Sequence[Form]) -> pa.Array | None:
    """Return trimmed cells as values in the first form that fits them all, or None."""
    attempts = (form.attempt(cells) for form in forms)
    return next((parsed for parsed in attempts if parsed is not None), None)


def typed(array: pa.Array) -> pa.Array:
    """Return text as whole numbers, numbers, booleans or ISO times if all of it is one of those."""
    parsed = parse_any(array, [*Reading().number_forms(), BOOLEAN, *ISO_FORMS])
    return array if parsed is None else parsed
