"""One column of a schema: what was learnt about it at fit, and how its values become floats."""

import math
from dataclasses import dataclass, fields
from datetime import timedelta
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fastforest.data import values
from fastforest.data.anchors import Anchors
from fastforest.data.limits import MAX_LEVELS
from fastforest.data.source import MISSING_MARKERS

KINDS = ("number", "category", "timestamp", "duration")
_WEEKDAYS = ("Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday")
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
    anchors : tuple of int
        Exact training values (nanoseconds for times), kept only if float64 would merge some.
    """

    kind: str = "number"
    levels: tuple[Any, ...] = ()
    n_pooled: int = 0
    time_zone: str | None = None
    parts: tuple[str, ...] = ()
    anchors: tuple[int, ...] = ()
    ordered: bool = False
    was_text: bool = False

    @property
    def n_levels(self) -> int:
        """The number of category codes, the pooled one included."""
        return len(self.levels) + (self.n_pooled > 0)

    @cached_property
    def is_text(self) -> bool:
        """Whether the column is a category with text for levels."""
        return isinstance(self.levels[0], str) if self.levels else self.was_text

    @cached_property
    def code_of_level(self) -> dict[Any, float]:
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
        is_clean = all(
            level == level.strip() and level not in ("", *MISSING_MARKERS) for level in self.levels
        )
        return "text" if is_clean or self.n_pooled else "exact text"

    def code_of(self, key: Any) -> float:
        """Return a value's code. Unseen text is tried again trimmed, as the cells of a CSV file were."""
        code = self.code_of_level.get(key)
        if code is None and self.is_text and not self.n_pooled:
            code = self.code_of_level.get(key.strip())
        return self.other_code if code is None else code

    @cached_property
    def _text_levels(self) -> pa.Array:
        return pa.array(self.levels, pa.large_string())

    @cached_property
    def _anchors(self) -> Anchors:
        return Anchors(self.anchors, self.kind != "number")

    def fits_float32(self, arrow_type: pa.DataType) -> bool:
        """Tell whether float32 holds this column's encoding of an Arrow type exactly."""
        return self.kind == "category" or (self is NUMBER and values.fits_float32(arrow_type))

    def encode(self, array: pa.Array, out: np.ndarray, name: str) -> None:
        """Write the features of an array into the columns of `out`."""
        if array.null_count == len(array):
            out[:] = np.nan
        elif not self._accepts(array.type):
            self._encode_other_type(array, out, name)
        elif self.kind == "category":
            out[:, 0] = self._codes(array) if self.n_levels else np.nan
        else:
            array = values.decoded(array)
            if self.anchors:
                out[:, 0] = values.with_nan(self._anchors.encode(values.exact_values(array)), array)
            else:
                out[:, 0] = values.numbers(array)
            if self.parts:
                for index, part in enumerate(values.time_parts(array, self.parts, self.time_zone), 1):
                    out[:, index] = part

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
        was = "text" if self.is_text else _FAMILY_WORDS.get(self.kind, "numbers")
        raise ValueError(
            f"Column {name!r} held {was} at fit, but holds {_FAMILY_WORDS[family]} now, "
            f"such as {present[0].as_py()!r}."
        )

    def _codes(self, array: pa.Array) -> np.ndarray:
        if isinstance(array, pa.DictionaryArray) and len(array.dictionary) <= len(array):
            codes = self._codes(array.dictionary).astype(np.float32)
            return values.with_nan(codes.take(values.filled(array.indices)), array.indices)
        keys = values.level_keys(values.decoded(array))
        if self.is_text and len(keys) * 4 > len(self.levels):
            found = pc.index_in(keys, self._text_levels)
            if found.null_count > keys.null_count and not self.n_pooled:
                found = pc.coalesce(found, pc.index_in(pc.utf8_trim_whitespace(keys), self._text_levels))
            if self.n_pooled:
                return values.with_nan(found.fill_null(len(self.levels)).to_numpy(), keys)
            return found.to_numpy(zero_copy_only=False)
        # Python compares integers with floats exactly, and a few keys are not worth hashing all levels.
        distinct = keys.dictionary_encode(null_encoding="encode")
        codes = np.array(list(map(self.code_of, distinct.dictionary.to_pylist())))
        return codes.take(distinct.indices.to_numpy())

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
            return str(self._anchors.value_at(value)) if self.anchors else _number_text(value)
        if self.kind == "duration":
            return ("-" if value < 0 else "") + str(timedelta(seconds=abs(value)))
        if self.anchors:
            instant = pa.array([self._anchors.value_at(value)], pa.timestamp("ns", self.time_zone))
        elif value == int(value):
            instant = pa.array([int(value)], pa.timestamp("s", self.time_zone))
        else:
            instant = pa.array([round(value * 1e6)], pa.timestamp("us", self.time_zone))
        return instant.cast(pa.string())[0].as_py().removesuffix(" 00:00:00")

    def to_dict(self) -> dict[str, Any]:
        """Return the fields that differ from a plain number's, as JSON values."""
        state = {field.name: getattr(self, field.name) for field in fields(self)}
        return {key: list(value) if type(value) is tuple else value for key, value in state.items() if value}

    @classmethod
    def from_dict(cls, state: Any) -> "Column":
        """Rebuild a column from `to_dict`, raising ValueError if it is damaged."""
        types = dict(kind=str, levels=list, n_pooled=int, time_zone=str, parts=list, anchors=list)
        types |= dict(ordered=bool, was_text=bool)
        if not isinstance(state, dict) or any(
            type(value) is not types.get(key) for key, value in state.items()
        ):
            raise ValueError(
                "The schema is damaged: a column has an unknown field, or one of the wrong type."
            )
        arguments: dict[str, Any] = {k: tuple(v) if type(v) is list else v for k, v in state.items()}
        column = cls(**arguments)
        for field, is_valid in column._validity().items():
            if not is_valid:
                raise ValueError(f"The schema is damaged: a column has an invalid {field!r}.")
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
            "time_zone": self.time_zone is None or (is_timestamp and _is_zone(self.time_zone)),
            "parts": self.parts == tuple(p for p in values.TIME_PARTS if is_timestamp and p in self.parts),
            "anchors": not self.anchors or (not is_category and self._anchors_are_valid()),
        }

    def _anchors_are_valid(self) -> bool:
        if not (2 <= len(self.anchors) <= MAX_LEVELS and _ascending(self.anchors, (int,))):
            return False
        low, high = self.anchors[0], self.anchors[-1]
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


def _are_plain(items: tuple[Any, ...], types: tuple[type, ...]) -> bool:
    return all(type(item) in types and (type(item) is not float or math.isfinite(item)) for item in items)


def _ascending(items: tuple[Any, ...], types: tuple[type, ...]) -> bool:
    return _are_plain(items, types) and all(before < after for before, after in pairwise(items))


def _is_zone(zone: str) -> bool:
    try:
        pc.local_timestamp(pa.array([0], pa.timestamp("s", zone)))
    except (pa.ArrowException, ValueError):
        return False
    return bool(zone)
