"""One column of a schema: what was learnt about it at fit, and how its values become floats."""

import math
from collections import Counter
from dataclasses import dataclass, field, fields
from datetime import timedelta
from functools import cached_property
from itertools import pairwise

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fastforest.data import values
from fastforest.data.aliases import Json, Level
from fastforest.data.encoding.exact_integers import ExactValues
from fastforest.data.encoding.spellings import all_folded, folded
from fastforest.data.limits import MAX_LEVELS
from fastforest.data.mixed import is_mixed
from fastforest.data.text import BOOLEAN, Reading, parse_any
from fastforest.data.zones import find_zone, utc_offsets

KINDS = ("number", "category", "timestamp", "duration")
_WEEKDAYS = ("Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday")
# Model files name two fields differently.
_STORED_AS = {"exact_values": "anchors", "only_around_cuts": "anchors_are_cuts"}
_FAMILY_WORDS = {"number": "numbers", "text": "text", "timestamp": "timestamps", "duration": "durations"}


@dataclass(frozen=True)
class Column:
    """The description of one of the user's columns.

    Attributes
    ----------
    kind : {"number", "category", "timestamp", "duration"}
        Booleans and decimals are numbers, dates are timestamps, and times of day are durations.
    levels : tuple of str, or of numbers
        A category's levels, sorted unless `ordered`. A level's code is its index. A fitted model keeps
        none for a column that no tree splits.
    ordered : bool
        Whether the levels are in an order that the user declared. Trees then split the code as a number.
    was_text : bool
        Whether a category that has no levels left held text.
    n_pooled : int
        How many rarer levels share the code after the last of `levels`.
    time_zone : str or None
        The zone in which a timestamp's parts are read.
    parts : tuple of str
        Which of "hour", "weekday" and "month" follow a timestamp as features of their own.
    exact_values : tuple of int
        Exact training values (nanoseconds for times), kept only if float64 would merge some.
    only_around_cuts : bool
        Whether those are no training values, but the two integers around each of a model's cuts.
    reading : Reading
        How the column's text was written at fit, and so how text is read at prediction.
    """

    kind: str = "number"
    levels: tuple[Level, ...] = ()
    n_pooled: int = 0
    time_zone: str | None = None
    parts: tuple[str, ...] = ()
    exact_values: tuple[int, ...] = ()
    ordered: bool = False
    was_text: bool = False
    only_around_cuts: bool = False
    reading: Reading = field(default=Reading(), compare=False)

    @cached_property
    def is_plain(self) -> bool:
        """Whether the column is encoded as its own float value."""
        return self == NUMBER

    @property
    def n_levels(self) -> int:
        """The number of category codes, the pooled one included."""
        return len(self.levels) + (self.n_pooled > 0)

    @cached_property
    def is_text(self) -> bool:
        """Whether the column is a category with text for levels."""
        return isinstance(self.levels[0], str) if self.levels else self.was_text

    @cached_property
    def code_of_level(self) -> dict[Level, float]:
        """The code of each level, and NaN for None."""
        return {None: math.nan} | {level: float(code) for code, level in enumerate(self.levels)}

    @cached_property
    def other_code(self) -> float:
        """The code of any value that is not among `levels`."""
        return float(len(self.levels)) if self.n_pooled else math.nan

    @cached_property
    def kind_in_text(self) -> str:
        """How to read the column from text: exactly, if cleaning a cell could lose one of the levels."""
        if not self.is_text:
            return self.kind
        markers = self.reading.markers
        is_clean = all(level == level.strip() and level not in markers for level in self.levels)
        return "text" if is_clean or self.n_pooled else "exact text"

    def code_of(self, key: Level) -> float:
        """Return a value's code. Unseen text is tried again trimmed, and then in any case or Unicode form."""
        code = self.code_of_level.get(key)
        if code is None and self.is_text:
            code = self._code_of_trimmed.get(key.strip())
            code = self._code_of_folded.get(folded(key)) if code is None else code
        return self.other_code if code is None else code

    @cached_property
    def _code_of_folded(self) -> dict[str, float]:
        """The code of each folded level that stands for only one."""
        keys = self._folded_words[: len(self.levels)].to_pylist()
        counts = Counter(keys)
        return {key: float(code) for code, key in enumerate(keys) if counts[key] == 1}

    @cached_property
    def _code_of_trimmed(self) -> dict[str, float]:
        """The code of each level, and NaN for the markers of missing values that are not among them."""
        markers = self.reading.markers
        taken = {folded(level) for level in self.levels if level.strip() in markers}
        absent = {marker: math.nan for marker in markers if folded(marker) not in taken}
        return absent | {level: float(code) for code, level in enumerate(self.levels)}

    @cached_property
    def _folded_words(self) -> pa.Array:
        """The levels and then the markers of missing values, folded."""
        return all_folded(
            pa.concat_arrays([self._text_levels, pa.array(self.reading.markers, pa.large_string())])
        )

    def _unseen_codes(self, keys: pa.Array) -> np.ndarray:
        """Return the codes of text that is no level, asking `code_of` only about what resembles one."""
        codes = np.full(len(keys), self.other_code)
        is_close = pc.is_in(all_folded(keys), self._folded_words)
        codes[is_close.to_numpy(zero_copy_only=False)] = self._codes_in_python(keys.filter(is_close))
        return codes

    def _codes_in_python(self, keys: pa.Array) -> np.ndarray:
        distinct = keys.dictionary_encode(null_encoding="encode")
        codes = np.array(list(map(self.code_of, distinct.dictionary.to_pylist())))
        return codes.take(distinct.indices.to_numpy())

    @cached_property
    def _text_levels(self) -> pa.Array:
        return pa.array(self.levels, pa.large_string())

    @cached_property
    def exact(self) -> ExactValues:
        """The exact values, ready to encode with."""
        return ExactValues(self.exact_values, self.kind != "number")

    def fits_float32(self, arrow_type: pa.DataType) -> bool:
        """Tell whether float32 holds this column's encoding of an Arrow type exactly."""
        return self.kind == "category" or (self.is_plain and values.fits_float32(arrow_type))

    def encode(self, array: pa.Array, out: np.ndarray, name: str) -> None:
        """Write the features of an array into the columns of `out`."""
        if array.null_count == len(array):
            out[:] = np.nan
        elif is_mixed(array.type):
            out[:] = np.nan
            for cells in array.storage.flatten():
                self._encode_rows(cells, cells.is_valid(), out, name)
        elif self._is_written(array.type):
            self._encode_written(array, out, name)
        elif not self._accepts(array.type):
            self._encode_other_type(array, out, name)
        elif self.kind == "category":
            out[:, 0] = self._codes(array) if self.n_levels else np.nan
        else:
            array = values.decoded(array)
            if self.exact_values:
                encode = self.exact.encode_between if self.only_around_cuts else self.exact.encode
                out[:, 0] = values.with_nan(encode(values.unrounded(array)), array)
            else:
                out[:, 0] = values.numbers(array)
            if self.parts:
                for index, part in enumerate(values.time_parts(array, self.parts, self.time_zone), 1):
                    out[:, index] = part

    def _encode_rows(self, array: pa.Array, is_chosen: pa.Array, out: np.ndarray, name: str) -> None:
        features = np.empty((is_chosen.true_count, out.shape[1]), out.dtype)
        self.encode(array.filter(is_chosen), features, name)
        out[is_chosen.to_numpy(zero_copy_only=False)] = features

    def _is_written(self, arrow_type: pa.DataType) -> bool:
        """Tell whether values must be parsed first. A date such as 20240131 may come as an integer."""
        if self.reading.date_format and pa.types.is_integer(arrow_type):
            return True
        return not self.is_text and values.family(arrow_type) == "text"

    def _encode_written(self, array: pa.Array, out: np.ndarray, name: str) -> None:
        cells = self.reading.cleaned(values.decoded(array).cast(pa.large_string()))
        is_time = self.kind in ("timestamp", "duration")
        forms = self.reading.date_forms() if is_time else [*self.reading.number_forms(), BOOLEAN]
        if (parsed := parse_any(cells, forms)) is not None:
            self.encode(parsed, out, name)
            return
        # Cells such as "1" and "true" share no form, so they are halved until each half has one.
        distinct = cells.drop_null().unique()
        if len(distinct) == 1:
            raise self._other_type_error(name, "text", distinct[0].as_py())
        is_first = pc.is_in(cells, distinct[: len(distinct) // 2])
        self._encode_rows(cells, is_first, out, name)
        self._encode_rows(cells, pc.invert(is_first), out, name)

    def _accepts(self, arrow_type: pa.DataType) -> bool:
        family = values.family(arrow_type)
        if self.kind == "category":
            return family is not None and (family == "text") == self.is_text
        if family == self.kind == "timestamp":
            return (zone_of(arrow_type) is None) == (self.time_zone is None)
        return family == self.kind

    def _encode_other_type(self, array: pa.Array, out: np.ndarray, name: str) -> None:
        """Accept a column of another type only if it has no values, as NaN is any type's blank."""
        family = values.family(array.type)
        if family is None:
            raise unsupported_type_error(name, array.type)
        array = values.decoded(array)
        present = array.filter(pc.invert(array.is_null(nan_is_null=True)))
        if not len(present):
            out[:] = np.nan
            return
        if family == self.kind:
            was, now = ("no", "one") if self.time_zone is None else ("a", "none")
            raise ValueError(f"Column {name!r} had {was} time zone at fit, but has {now} now.")
        raise self._other_type_error(name, family, present[0].as_py())

    def _other_type_error(self, name: str, family: str, example: object) -> ValueError:
        was = "text" if self.is_text else _FAMILY_WORDS.get(self.kind, "numbers")
        return ValueError(
            f"Column {name!r} held {was} at fit, but holds {_FAMILY_WORDS[family]} now, such as {example!r}."
        )

    def _codes(self, array: pa.Array) -> np.ndarray:
        if isinstance(array, pa.DictionaryArray) and len(array.dictionary) <= len(array):
            codes = self._codes(array.dictionary).astype(np.float32)
            return values.with_nan(codes.take(values.filled(array.indices)), array.indices)
        keys = values.level_keys(values.decoded(array))
        if self.is_text and len(keys) * 4 > len(self.levels):
            found = pc.index_in(keys, self._text_levels)
            codes = found.to_numpy(zero_copy_only=False, writable=True)
            if found.null_count > keys.null_count:
                is_unseen = pc.and_(found.is_null(), keys.is_valid())
                codes[is_unseen.to_numpy(zero_copy_only=False)] = self._unseen_codes(keys.filter(is_unseen))
            return codes
        # Python compares integers with floats exactly, and a few keys are not worth hashing all levels.
        return self._codes_in_python(keys)

    def describe(self, value: float, part: str | None = None) -> str:
        """Return an encoded value, or a value of one of the time parts, as the user would write it."""
        if math.isnan(value):
            return "missing"
        if part == "weekday" and value in range(7):
            return _WEEKDAYS[int(value)]
        if part is not None or math.isinf(value):
            return _number_text(value)
        if self.kind == "category":
            return str(self.levels[int(value)]) if value < len(self.levels) else "(rare levels)"
        if self.kind == "number":
            return str(self.exact.value_at(value)) if self._has_exact_value(value) else _number_text(value)
        if self.kind == "duration":
            return ("-" if value < 0 else "") + str(timedelta(seconds=abs(value)))
        return self._instant_text(value)

    def _has_exact_value(self, value: float) -> bool:
        return bool(self.exact_values) and (not self.only_around_cuts or value in self.exact.positions)

    def _instant_text(self, seconds: float) -> str:
        if self._has_exact_value(seconds):
            ticks, unit, per_second = self.exact.value_at(seconds), "ns", values.NANOSECONDS
        elif seconds == int(seconds):
            ticks, unit, per_second = int(seconds), "s", 1
        else:
            ticks, unit, per_second = round(seconds * 1e6), "us", 10**6
        offset = int(utc_offsets(np.array([ticks // per_second]), self.time_zone or "+00:00")[0])
        text = pa.array([ticks + offset * per_second], pa.timestamp(unit)).cast(pa.string())[0].as_py()
        if self.time_zone in (None, "UTC"):
            return f"{text}Z" if self.time_zone else text.removesuffix(" 00:00:00")
        return f"{text}{'-' if offset < 0 else '+'}{abs(offset) // 3600:02}{abs(offset) // 60 % 60:02}"

    def to_dict(self) -> dict[str, Json]:
        """Return the fields that differ from a plain number's, as JSON values."""
        state = {_STORED_AS.get(field.name, field.name): getattr(self, field.name) for field in fields(self)}
        state["reading"] = self.reading.to_dict()
        return {key: list(value) if type(value) is tuple else value for key, value in state.items() if value}

    @classmethod
    def from_dict(cls, state: Json) -> "Column":
        """Rebuild a column from `to_dict`, raising ValueError if it is damaged."""
        types = dict(kind=str, levels=list, n_pooled=int, time_zone=str, parts=list, anchors=list)
        types |= dict(ordered=bool, was_text=bool, anchors_are_cuts=bool, reading=dict)
        if not isinstance(state, dict) or any(
            type(value) is not types.get(key) for key, value in state.items()
        ):
            raise ValueError(
                "The schema is damaged: a column has an unknown field, or one of the wrong type."
            )
        field_of = {stored: name for name, stored in _STORED_AS.items()}
        arguments: Json = {field_of.get(k, k): tuple(v) if type(v) is list else v for k, v in state.items()}
        arguments["reading"] = Reading.from_dict(state.get("reading", {}))
        column = cls(**arguments)
        for name, is_valid in column._validity().items():
            if not is_valid:
                raise ValueError(f"The schema is damaged: a column has an invalid {name!r}.")
        return column

    def _validity(self) -> dict[str, bool]:
        is_category, is_timestamp = self.kind == "category", self.kind == "timestamp"
        level_types = (str,) if self.is_text else (int, float)
        return {
            "kind": self.kind in KINDS,
            "levels": (is_category or not self.levels)
            and self.n_levels <= MAX_LEVELS
            and _are_plain(self.levels, level_types)
            and _ascending(tuple(sorted(self.levels)) if self.ordered else self.levels, level_types),
            "ordered": not self.ordered or (bool(self.levels) and not self.n_pooled),
            "was_text": not self.was_text or (is_category and not self.levels),
            "n_pooled": self.n_pooled == 0 or (is_category and self.n_pooled > 0),
            "time_zone": self.time_zone is None or (is_timestamp and bool(find_zone(self.time_zone))),
            "parts": self.parts == tuple(p for p in values.TIME_PARTS if is_timestamp and p in self.parts),
            "anchors": not self.exact_values or (not is_category and self._exact_values_are_valid()),
        }

    def _exact_values_are_valid(self) -> bool:
        if not (2 <= len(self.exact_values) <= MAX_LEVELS and _ascending(self.exact_values, (int,))):
            return False
        low, high = self.exact_values[0], self.exact_values[-1]
        return (low >= -(2**63) and high < 2**63) or (self.kind == "number" and low >= 0 and high < 2**64)


NUMBER = Column()


def zone_of(arrow_type: pa.DataType) -> str | None:
    """Return the time zone of a timestamp type, with one name for UTC."""
    zone = getattr(values.value_type(arrow_type), "tz", None)
    return "UTC" if zone in ("+00:00", "Etc/UTC", "utc") else zone


def unsupported_type_error(name: str, arrow_type: pa.DataType) -> TypeError:
    """Return the error for a column that a forest cannot use."""
    return TypeError(
        f"Column {name!r} has the unsupported type {arrow_type}. Convert it to numbers, text or times, "
        f"or leave it out with Table(..., drop=[{name!r}])."
    )


def _number_text(value: float) -> str:
    return f"{value:.0f}" if abs(value) < 1e16 and value == int(value) else f"{value:.12g}"


def _are_plain(items: tuple[Json, ...], types: tuple[type, ...]) -> bool:
    return all(type(item) in types and (type(item) is not float or math.isfinite(item)) for item in items)


def _ascending(items: tuple[Json, ...], types: tuple[type, ...]) -> bool:
    return _are_plain(items, types) and all(before < after for before, after in pairwise(items))
