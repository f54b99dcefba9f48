"""Choose the form of a column of CSV cells, by trying each on all of them."""

import re
from datetime import datetime

import pyarrow as pa
import pyarrow.compute as pc

from fastforest.data import invalid_cells
from fastforest.data.text import BOOLEAN, Form, Reading, date_form

_INTEGER, _FLOAT = Form(pa.int64()), Form(pa.float64(), ".")
_DAY_SHAPES = {
    r"\d\d?([-/.])\d\d?\1\d{4}": ("%d_%m_%Y", "%m_%d_%Y"),
    r"\d{4}([-/.])\d\d?\1\d\d?": ("%Y_%m_%d",),
    r"\d\d?(/)\d\d?/\d\d": ("%d_%m_%y", "%m_%d_%y", "%y_%m_%d"),
    r"\d\d?([- ])[A-Za-z]{3,9}\1\d{4}": ("%d_%b_%Y",),
    r"\d\d(\.)\d\d\.\d\d": ("%d_%m_%y",),
    r"\d\d?(-)[A-Za-z]{3}-\d\d": ("%d_%b_%y",),
    r"[A-Za-z]{3,9}( )\d\d?, \d{4}": ("%b_%d,_%Y",),
    r"[A-Za-z]{3,9}([- /])\d{4}": ("%b_%Y",),
    r"[A-Za-z]{3}([- /])\d\d": ("%b_%y", "%b_%d"),
    r"\d\d?([-/])(?:19|20)\d\d": ("%m_%Y",),
    r"(?:19|20)\d\d(/)\d\d?": ("%Y_%m",),
}
_CLOCK_SHAPES = {
    "": "",
    r" \d\d?:\d\d": " %H:%M",
    r" \d\d?:\d\d:\d\d": " %H:%M:%S",
    r" \d\d?:\d\d [AP]M": " %I:%M %p",
    r" \d\d?:\d\d:\d\d [AP]M": " %I:%M:%S %p",
}


class FormFinder:
    """Narrows down the `forms` of one column. If none is left, the column is text.

    `stated` has the user's options, `fitted` what the model stores, and `kind` is as in `Source.expect`.
    """

    def __init__(self, name: str, kind: str | None, stated: Reading, fitted: Reading) -> None:
        self.name, self.kind, self.stated = name, kind, stated
        self.reading = fitted.overridden(stated)
        self.forms: list[Form] = []
        self.has_cells, self.example = False, ""
        self.is_date = kind == "timestamp"
        # What settled a doubt at fit settles it again. Cells that are plainly in another form still read.
        self.known = self.reading.number_forms() if fitted.decimal or fitted.thousands else []
        self.known += [date_form(self.reading.date_format)] if fitted.date_format else []

    def see(self, cells: pa.ChunkedArray) -> None:
        """Keep the forms that parse these cells too."""
        if (self.has_cells and not self.forms) or not len(cells := self.reading.cleaned(cells).drop_null()):
            return
        if not self.has_cells:
            self.forms, self.has_cells = self._possible_forms(cells), True
        self.forms = self._narrowed(cells)
        if self.forms and self.forms[0].decimal:
            self._check_long_integers(cells)
        if not self.example and self._has_rival():
            self.example = cells[pc.index(pc.utf8_is_digit(cells), False).as_py()].as_py()

    def _possible_forms(self, cells: pa.ChunkedArray) -> list[Form]:
        first, stated = cells[0].as_py(), self.stated
        if stated.date_format and self.kind is None and _are_compact_dates(cells, stated.date_format):
            self.is_date = True
        is_word = first[0].isalpha() and not first.lower().startswith(("inf", "nan"))
        numbers = [BOOLEAN] if is_word else [*stated.number_forms(".,"), BOOLEAN]
        if self.kind in ("number", "codes"):
            return list(dict.fromkeys(self.known + numbers))
        formats = [stated.date_format] if stated.date_format else _formats(first)
        dates = [*(Reading().date_forms() if first[4:5] == "-" else ()), *map(date_form, formats)]
        if stated.date_format:
            dates.insert(0, dates.pop())
        return list(dict.fromkeys(self.known + ([] if self.is_date else numbers) + dates))

    def _narrowed(self, cells: pa.ChunkedArray) -> list[Form]:
        # Plain numbers fit the wider forms too, which would be slow to try.
        if self.forms[:1] == [_INTEGER] and (whole := _INTEGER.attempt(cells)) is not None:
            types = (pa.int64(), pa.float64(), *([pa.uint64()] if pc.min(whole).as_py() >= 0 else []))
            return [form for form in self.forms if form.type in types]
        is_float = _FLOAT in self.forms and _FLOAT.attempt(cells) is not None
        kept: list[Form] = []
        for form in self.forms:
            is_implied = (is_float and form.decimal == ".") or (form.truncates and Form(form.type) in kept)
            kept += [form] if is_implied or form.attempt(cells) is not None else []
        return kept

    def _check_long_integers(self, cells: pa.ChunkedArray) -> None:
        """Keep codes that are too long for 64 bits from merging as floats."""
        long = cells.filter(pc.greater(pc.binary_length(cells), 18))
        codes = pc.unique(long.filter(pc.ascii_is_decimal(long)))
        if not codes or self.stated.decimal or self.kind not in (None, "codes", "target"):
            return
        if self.kind == "codes":
            self.forms = []
        elif len(pc.unique(codes.cast(pa.float64()))) < len(codes):
            raise ValueError(
                f"Column {self.name!r} holds whole numbers such as {codes[0]}, too long to tell apart as "
                f"numbers. Set Table(..., text=[{self.name!r}]), or Table(..., decimal='.') to round them."
            )

    def _has_rival(self) -> bool:
        """Tell whether forms that all parse the column disagree on it, as on 01/02/2024 or 1,234."""
        if len(self.forms) < 2 or self.forms[0] in self.known:
            return False
        best, *others = self.forms
        if best.date_format:
            return bool(others[0].date_format)
        rivals = [form for form in others if best.decimal and form.decimal not in ("", best.decimal)]
        return bool(rivals) and not best.thousands and all(form.thousands for form in rivals)

    def choose(self, decimal_marks: set[str]) -> Form | None:
        """Return the column's form, or None for text. `decimal_marks` are those that the file uses."""
        best = next(iter(self.forms), None) if self.has_cells else _INTEGER
        if best and best.decimal and best.thousands and best not in self.known:
            # Digits grouped by spaces fit either decimal mark, and the model should store the file's.
            return next((form for form in self.forms if form.decimal in decimal_marks), best)
        if best is None or not self._has_rival() or best.decimal in decimal_marks:
            return best
        if best.date_format:
            doubt = "the order of day, month and year is unclear"
            options = [f"date_format={form.date_format!r}" for form in self.forms]
        else:
            doubt = f"the {'point' if best.decimal == '.' else 'comma'} may mark decimals or thousands"
            options = [f"decimal={best.decimal!r}", f"thousands={best.decimal!r}"]
        advice = " or ".join(f"Table(..., {option})" for option in options)
        raise ValueError(f"Column {self.name!r} holds {self.example!r}, where {doubt}. Set {advice}.")

    def check_text(self, tally: pa.Table) -> None:
        """Refuse a column that fits no form, if only a few faults keep it from one."""
        if self.kind == "target" and self.stated.missing is None:
            self._check_label_na(tally["values"].combine_chunks())
        tally = tally.set_column(0, "values", self.reading.cleaned(tally["values"])).drop_null()
        if (
            self.is_date
            or self.kind == "number"
            or invalid_cells.has_digits_first(tally["values"].combine_chunks())
        ):
            advice = f"or text=[{self.name!r}] in Table(...)"
            like = (
                r"^\d+$" if self.is_date and tally["values"][0].as_py().isdigit() else invalid_cells.DATE_LIKE
            )
            invalid_cells.check_dates(
                self.name, tally, like, f"missing=, date_format= {advice}", self.is_date
            )
            advice = f"missing=, decimal=, thousands= {advice}"
            invalid_cells.check_numbers(self.name, tally, advice, self.kind == "number")

    def _check_label_na(self, labels: pa.Array) -> None:
        """Refuse NA among codes such as EU and APAC, where it may be North America or Namibia."""
        labels = pc.unique(pc.utf8_trim_whitespace(labels))
        if pa.scalar("NA") in labels and pc.match_substring_regex(labels, r"^[A-Z]{2,5}$").true_count > 1:
            raise ValueError(
                f"In the target {self.name!r}, 'NA' may be a class or a missing value. Set "
                "Table(..., missing=['']) if it is a class, or Table(..., missing=['NA']) if it is missing."
            )


def _are_compact_dates(cells: pa.ChunkedArray, date_format: str) -> bool:
    """Tell whether most cells are dates such as 20240131, which would otherwise pass for numbers."""
    instants = pc.strptime(cells := cells[:100], date_format, "s", error_is_null=True)
    width = len(datetime(2000, 10, 10).strftime(date_format))  # strptime would take 111111 for a date too
    n_exact = pc.sum(pc.and_(instants.is_valid(), pc.equal(pc.utf8_length(cells), width))).as_py()
    return bool(5 * n_exact > 4 * len(cells))


def _formats(cell: str) -> list[str]:
    """Return the formats of dates or times of day that have the shape of a cell."""
    for day_shape, formats in _DAY_SHAPES.items() if re.search(r"\d", cell) else ():
        if day := re.match(day_shape, cell):
            for shape, clock in _CLOCK_SHAPES.items():
                if re.fullmatch(shape, cell[day.end() :]):
                    return [order.replace("_", day[1]) + clock for order in formats]
    return [clock.strip() for shape, clock in _CLOCK_SHAPES.items() if re.fullmatch(shape, f" {cell}")]
