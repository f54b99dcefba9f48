"""Learn what a schema needs from the training rows: levels, time parts and exact values.

A *learner* sees one column, array by array, and then gives its `Column`. Results depend only on the
set of rows, never on their order, chunking or encoding.
"""

import re
from collections.abc import Collection, Iterator, Mapping
from dataclasses import replace
from decimal import Decimal
from types import MappingProxyType

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fastforest.data import invalid_cells, values
from fastforest.data.encoding.columns import NUMBER, Column, unsupported_type_error, zone_of
from fastforest.data.encoding.exact_integers import choose_exact_values, is_exact
from fastforest.data.encoding.orders import merge_orders
from fastforest.data.encoding.schema import Schema
from fastforest.data.encoding.selection import Selection
from fastforest.data.limits import MAX_LEVELS
from fastforest.data.sources.source import Source
from fastforest.data.text import ISO_FORMS, Reading, parse_any

_YEAR_AND_MONTH = re.compile(r"\s*\d{4}-\d\d(-\d\d|\s*$)")
_LEAST_IDENTIFIERS, _IDENTIFIER_SHARE = 100, 0.9


class _LevelLearner:
    """Counts the rows of each level."""

    needs_exact_values = False

    def __init__(self) -> None:
        self.tallies: list[pa.Table] = []

    def see(self, array: pa.Array) -> None:
        if isinstance(array, pa.DictionaryArray):
            counts = np.bincount(array.indices.drop_null().to_numpy().astype(np.intp, copy=False))
            used = np.flatnonzero(counts)
            levels, counts = values.level_keys(array.dictionary.take(used)), counts[used]
        else:
            levels, counts = pc.value_counts(values.level_keys(array)).flatten()
        self.tallies.append(pa.table([levels, counts], names=["level", "rows"]))
        # Merging whenever the backlog has doubled bounds memory, at a constant cost per row.
        if sum(map(len, self.tallies)) > 2 * len(self.tallies[0]) + 2**20:
            self.tallies = [self._merged()]

    def _merged(self) -> pa.Table:
        tally = pa.concat_tables(self.tallies)
        levels = tally["level"].combine_chunks().dictionary_encode(null_encoding="encode")
        rows = np.bincount(levels.indices.to_numpy(), tally["rows"].to_numpy()).astype(np.int64)
        return pa.table([levels.dictionary, rows], names=["level", "rows"])

    def dates(self, name: str) -> pa.Array | None:
        """Return the levels as times if all are ISO dates, and refuse them if nearly all are."""
        heads = (level for tally in self.tallies for level in tally["level"][:100].to_pylist())
        if not any(level and _YEAR_AND_MONTH.match(level) for level in heads):
            return None
        self.tallies = [self._merged()]
        levels, rows = self.tallies[0].columns
        tally = pa.table({"values": Reading().cleaned(levels), "counts": rows}).drop_null()
        dates = parse_any(tally["values"].combine_chunks(), ISO_FORMS) if len(tally) else None
        if dates is None and pc.any(pc.match_substring_regex(levels, invalid_cells.ISO_DATE)).as_py():
            invalid_cells.check_dates(name, tally, invalid_cells.ISO_DATE, f"categorical_features=[{name!r}]")
        return dates

    def column(self) -> Column:
        if not self.tallies:
            return NUMBER
        tally = self._merged().drop_null()
        if pa.types.is_floating(tally["level"].type):
            tally = tally.filter(pc.is_finite(tally["level"]))
        n_seen, is_text = len(tally), values.family(tally["level"].type) == "text"
        repeated = tally.filter(pc.greater(tally["rows"], 1))
        if n_seen - len(repeated) > max(_LEAST_IDENTIFIERS, _IDENTIFIER_SHARE * n_seen):
            tally = repeated  # a level of one row tells no tree anything, and its name may be private
        if len(tally) > MAX_LEVELS - (len(tally) < n_seen):
            order = [("rows", "descending"), ("level", "ascending")]
            tally = tally.take(pc.sort_indices(tally, order)[: MAX_LEVELS - 1])
        levels = list(map(_whole, tally["level"].sort().to_pylist()))
        if not n_seen:
            return NUMBER
        return Column("category", tuple(levels), n_seen - len(levels), was_text=is_text and not levels)


class _RangeLearner:
    """Notes whether float64 may merge values, and which parts of a timestamp vary."""

    def __init__(self, arrow_type: pa.DataType, with_parts: bool) -> None:
        self.kind = str(values.family(arrow_type))
        self.zone = zone_of(arrow_type)
        self.needs_exact_values = False
        self.parts = values.TIME_PARTS if with_parts and self.kind == "timestamp" else ()
        self.constant_parts: dict[str, float | None] = dict.fromkeys(self.parts)

    def see(self, array: pa.Array) -> None:
        if self.kind == "number":
            self.needs_exact_values |= not is_exact(values.unrounded(array.drop_null()))
            return
        array = array.drop_null()
        if getattr(array.type, "unit", None) == "ns" and not self.needs_exact_values:
            ticks = array.view(pa.int64()).to_numpy()
            self.needs_exact_values = bool(np.any(ticks // 1000 * 1000 != ticks))
        if len(array) and self.constant_parts:
            parts = tuple(self.constant_parts)
            for part, found in zip(parts, values.time_parts(array, parts, self.zone), strict=True):
                if self.constant_parts[part] is None:
                    self.constant_parts[part] = found[0]
                if np.any(found != self.constant_parts[part]):
                    del self.constant_parts[part]

    def column(self) -> Column:
        if self.kind == "number":
            return NUMBER
        parts = tuple(part for part in self.parts if part not in self.constant_parts)
        return Column(self.kind, time_zone=self.zone, parts=parts)


def learn_schema(features: Selection, counted: np.ndarray | None, time_parts: bool) -> Schema:
    """Describe the selected columns from the rows marked in `counted`, or from all if it is None."""
    source, rows, matrix, names, keeps_names, categorical, text, before = features
    described = {}
    if matrix is None:
        described = learn_columns(rows, names, categorical, counted, time_parts, text, before)
        for index, name in enumerate(names):
            if (reading := source.reading_of(name)) != NUMBER.reading:
                described[index] = replace(described.get(index, NUMBER), reading=reading)
    return Schema(features.n_columns, names if keeps_names else None, described)


def learn_columns(
    source: Source,
    names: list[str],
    categorical: set[int],
    counted: np.ndarray | None,
    with_parts: bool,
    text: Collection[str] = (),
    before: Mapping[str, Column] = MappingProxyType({}),
) -> dict[int, Column]:
    """Describe, by position in `names`, the columns that are not plain numbers.

    Only the rows marked in `counted` are looked at, or all of them if it is None. Text that is all ISO
    dates is dates, unless it is `categorical` or named in `text`. `before` has the columns of a fit that
    this one continues.
    """
    learners: dict[str, _LevelLearner | _RangeLearner] = {}
    types = dict(zip(names, source.types(names), strict=True))
    unordered = {name for name, column in before.items() if column.n_levels and not column.ordered}
    declared = [name for name in names if values.is_ordered(types[name]) and name not in unordered]
    ordered = _ordered_categories(source, declared)
    for index, (name, arrow_type) in enumerate(types.items()):
        family = values.family(arrow_type)
        if family is None:
            raise unsupported_type_error(name, arrow_type)
        if name in ordered:
            continue
        if index in categorical or family == "text" or pa.types.is_dictionary(arrow_type):
            learners[name] = _LevelLearner()
        elif family != "number" or values.is_long(values.value_type(arrow_type)):
            learners[name] = _RangeLearner(arrow_type, with_parts)
    for name, array in _counted_arrays(source, list(learners), counted):
        learners[name].see(array)
    stay_text = {*text, *(names[index] for index in categorical)}
    columns = dict(ordered)
    for name, learner in learners.items():
        is_free = name not in stay_text and values.family(types[name]) == "text"
        dates = learner.dates(name) if is_free and isinstance(learner, _LevelLearner) else None
        columns[name] = learner.column() if dates is None else _date_column(dates, with_parts, name)
    for name, old in before.items():
        is_empty = types.get(name) == pa.null() or (
            isinstance(learners.get(name), _LevelLearner) and columns[name] is NUMBER
        )
        if old.kind == "category" and is_empty:
            columns[name] = Column("category", was_text=old.is_text)
        elif old.kind == columns.get(name, NUMBER).kind == "timestamp":
            columns[name] = replace(columns[name], parts=old.parts)

    exact: dict[str, list[pa.Array]] = {name: [] for name in learners if learners[name].needs_exact_values}
    for name, array in _counted_arrays(source, list(exact), counted):
        exact[name].append(values.decoded(array).drop_null())
    for name, pieces in exact.items():
        columns[name] = _with_exact_values(columns[name], pa.concat_arrays(pieces), name)
    return {
        index: columns[name] for index, name in enumerate(names) if columns.get(name, NUMBER) is not NUMBER
    }


def _date_column(dates: pa.Array, with_parts: bool, name: str) -> Column:
    learner = _RangeLearner(dates.type, with_parts)
    learner.see(dates)
    return (
        _with_exact_values(learner.column(), dates, name) if learner.needs_exact_values else learner.column()
    )


def _with_exact_values(column: Column, array: pa.Array, name: str) -> Column:
    distinct = _distinct(np.array(values.unrounded(array)))
    if distinct.dtype.kind != "f":
        return replace(column, exact_values=choose_exact_values(distinct, column.kind != "number"))
    if array.type.scale == 0 and len(distinct) < len(array.unique()):
        raise ValueError(
            f"Column {name!r} holds whole numbers beyond 64 bits, too long to tell apart as numbers. "
            f"Set categorical_features=[{name!r}], or convert them to floats."
        )
    return column


def _ordered_categories(source: Source, names: list[str]) -> dict[str, Column]:
    """Describe ordered dictionaries by all their declared levels: one without rows still has its place."""
    orders: dict[str, dict[tuple[str | float, ...], None]] = {name: {} for name in names}
    for table in source.read(names) if names else ():
        for name, column in zip(names, table.columns, strict=True):
            for chunk in column.chunks:
                keys = values.level_keys(chunk.dictionary).drop_null()
                keys = keys.filter(pc.is_finite(keys)) if pa.types.is_floating(keys.type) else keys
                orders[name][tuple(map(_whole, keys.unique().to_pylist()))] = None
    merged = {name: merge_orders(list(orders[name]), name) for name in names}
    return {
        name: Column("category", levels, ordered=True)
        for name, levels in merged.items()
        if 0 < len(levels) <= MAX_LEVELS
    }


def _counted_arrays(
    source: Source, names: list[str], counted: np.ndarray | None
) -> Iterator[tuple[str, pa.Array]]:
    if not names:
        return
    start = 0
    for table in source.read(names):
        for name, column in zip(names, table.columns, strict=True):
            row = start
            for array in values.chunks(column):
                yield name, array if counted is None else array.filter(counted[row : row + len(array)])
                row += len(array)
        start += len(table)


def _distinct(integers: np.ndarray) -> np.ndarray:
    # np.unique hashes integers first, which is many times slower when most are distinct.
    integers.sort()
    return integers[np.append(True, integers[1:] != integers[:-1])]


def _whole(level: str | float | Decimal) -> str | float:
    """Write 3.0 as 3, so that codes give the same levels whether they come as integers or floats."""
    if isinstance(level, Decimal):
        return int(level)
    return int(level) if isinstance(level, float) and level.is_integer() else level
