"""The schema that a model stores: how the user's columns become its features.

A *column* is the user's; a *feature* is one float per row. A timestamp column gives up to four
features, and every other column one. A *block* is a matrix of rows by features, with NaN for missing.
"""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cached_property

import numpy as np
import pyarrow as pa

from fastforest.data.aliases import Block, Data, Json
from fastforest.data.encoding.columns import NUMBER, Column
from fastforest.data.encoding.encoder import TableEncoder
from fastforest.data.encoding.records import RecordEncoder
from fastforest.data.limits import MAX_COLUMNS, block_rows, no_rows_error
from fastforest.data.mixed import unmixed
from fastforest.data.sources.matrices import MatrixSource, matrix_blocks
from fastforest.data.sources.opening import open_source
from fastforest.data.sources.source import Source, generated_names, regroup
from fastforest.data.text import Reading


class Schema:
    """The columns that a model was fitted on. Immutable, and equal to another with the same content.

    Parameters
    ----------
    n_columns : int
        The number of the user's feature columns.
    names : sequence of str, optional
        Their names, if they had any.
    described : mapping of int to Column, optional
        The columns that are not plain numbers, by position.
    """

    def __init__(
        self,
        n_columns: int,
        names: Sequence[str] | None = None,
        described: Mapping[int, Column] | None = None,
    ) -> None:
        self._n_columns = n_columns
        self._names = None if names is None else list(names)
        self._described = {
            index: column
            for index, column in sorted((described or {}).items())
            if not column.is_plain or column.reading != NUMBER.reading
        }
        # How text was written is no part of what a column is, so it counts for nothing in comparisons.
        self._not_plain = {index: column for index, column in self._described.items() if not column.is_plain}
        self._n_features = n_columns + sum(len(column.parts) for column in self._described.values())
        self._last_encoder: TableEncoder | None = None

    @property
    def n_columns(self) -> int:
        """The number of the user's feature columns."""
        return self._n_columns

    @property
    def n_features(self) -> int:
        """The number of encoded features."""
        return self._n_features

    @property
    def names(self) -> list[str] | None:
        """The names of the columns, or None if they had none."""
        return None if self._names is None else list(self._names)

    @property
    def column_names(self) -> list[str]:
        """The names of the columns, which are x0, x1 and so on if they had none."""
        return self.names or generated_names(self._n_columns)

    @property
    def described(self) -> Mapping[int, Column]:
        """The columns of which there is more to know than that they are numbers, by position."""
        return self._described

    @property
    def is_plain(self) -> bool:
        """Whether every column is encoded as its own float value."""
        return not self._not_plain

    @cached_property
    def columns(self) -> tuple[Column, ...]:
        """The description of each column."""
        columns = [NUMBER] * self._n_columns
        for index, column in self._described.items():
            columns[index] = column
        return tuple(columns)

    @cached_property
    def column_of_feature(self) -> np.ndarray:
        """The position of the column from which each feature comes."""
        widths = np.ones(self._n_columns, np.intp)
        for index, column in self._described.items():
            widths[index] += len(column.parts)
        return _read_only(np.arange(self._n_columns).repeat(widths))

    @cached_property
    def first_features(self) -> np.ndarray:
        """The first feature of each column."""
        return _read_only(self.column_of_feature.searchsorted(np.arange(self._n_columns)))

    @cached_property
    def n_levels(self) -> np.ndarray:
        """The number of category codes of each feature, or 0 for one that trees split as a number."""
        by_column = np.zeros(self._n_columns, np.int64)
        for index, column in self._described.items():
            by_column[index] = 0 if column.ordered else column.n_levels
        return _read_only(by_column[self.column_of_feature])

    @property
    def feature_names(self) -> list[str]:
        """The name of each feature, such as "date" and "date (hour)"."""
        return [
            feature
            for name, column in zip(self.column_names, self.columns, strict=True)
            for feature in (name, *(f"{name} ({part})" for part in column.parts))
        ]

    def describe_value(self, feature: int, value: float) -> str:
        """Return an encoded value of a feature as the user would write it."""
        index = self.column_of_feature[feature]
        column = self.columns[index]
        offset = feature - self.first_features[index]
        return column.describe(float(value), column.parts[offset - 1] if offset else None)

    def is_block_of_one(self, X: Data) -> bool:
        """Tell whether `X` is one row that `encode` would return as it is."""
        return (
            type(X) is np.ndarray
            and X.shape == (1, self._n_features)
            and X.dtype.char in "fd"
            and self.is_plain
        )

    @cached_property
    def encode_record(self) -> Callable[[Json], np.ndarray | None]:
        """Encodes a dict of one row quickly, or returns None to leave it to `encode`."""
        if self._names is None:  # such columns are matched by position
            return lambda record: None
        return RecordEncoder(self._names, self.columns, self._n_features)

    def encode(self, X: Data, owner: str = "the model") -> Iterator[Block]:
        """Return the blocks of data to predict on, in row order. `owner` names the model in errors."""
        if type(X) is pa.Table and len(X) == 1 and X.schema.names == self._names:
            return iter([self._encode_table(X)])  # there is nothing to match or regroup
        source = open_source(X)
        if isinstance(source, MatrixSource) and source.is_numeric and self.is_plain and not source.left_out:
            self._check_width(source.n_columns, owner)
            if source.n_rows == 0:
                raise no_rows_error(source.n_columns)
            return matrix_blocks(source.values)
        return self.blocks(source, self.match(source, owner))

    def encode_batches(
        self,
        X: Data,
        keep: Sequence[str] = (),
        owner: str = "the model",
        *,
        parse: Mapping[str, str] | None = None,
    ) -> Iterator[tuple[pa.Table, Block]]:
        """Yield, in constant memory, pairs of a table of the columns `keep` and the block of its rows.

        A kept column of a CSV file that is no feature stays text, as it was written. To have it read
        like a feature, list it in `parse`, which maps names to "text", "number" or "any". Input without rows
        yields nothing, unless `parse` is given: a score needs rows.
        """
        source, keep = open_source(X), list(dict.fromkeys(keep))
        source.require(keep, "columns that were asked for")
        names = self.match(source, owner, dict.fromkeys(keep, "verbatim") | dict(parse or {}))
        if not keep and source.n_rows:
            return ((pa.table({}), block) for block in self.blocks(source, names))
        tables = self._tables(source, list(dict.fromkeys(names + keep)), needs_rows=parse is not None)
        return ((unmixed(table.select(keep)), self._encode_table(table.select(names))) for table in tables)

    def blocks(self, source: Source, names: list[str]) -> Iterator[Block]:
        """Yield the blocks of the columns of a source that stand for this schema's."""
        if self.is_plain and source.n_rows and (matrix := source.matrix(names)) is not None:
            yield from matrix_blocks(matrix)
            return
        for table in self._tables(source, names):
            yield self._encode_table(table)

    def _tables(self, source: Source, names: list[str], needs_rows: bool = True) -> Iterator[pa.Table]:
        table = None
        for table in regroup(source.read_mixed(names), block_rows(self._n_features)):
            yield table
        if table is None and needs_rows:
            raise no_rows_error(len(names))

    def match(self, source: Source, owner: str, extras: Mapping[str, str] | None = None) -> list[str]:
        """Return the source's name for each column, and tell it what they held at fit."""
        extras = extras or {}
        if self._names is not None and source.has_names:
            names = self._names
        else:
            names = self._match_by_position(source, extras)
            self._check_width(len(names), owner)
        if names != source.names or names is not self._names:
            source.require(names, f"columns that {owner} was fitted on")
        if source.stores_no_types:
            kinds = (column.kind_in_text for column in self.columns)
            source.expect({**extras, **dict(zip(names, kinds, strict=True))}, self._readings(names, extras))
        return names

    def _readings(self, names: list[str], extras: Mapping[str, str]) -> dict[str, Reading]:
        """Return the reading of each column. A target is written like the features beside it."""
        readings = {names[index]: column.reading for index, column in self._described.items()}
        usual = Counter(reading._replace(date_format="") for reading in readings.values()).most_common(1)
        return {name: reading for reading, _ in usual for name in extras if name not in names} | readings

    def _match_by_position(self, source: Source, extras: Mapping[str, str]) -> list[str]:
        names, fitted = source.feature_names(), self._names or []
        if fitted and source.first_row and set(fitted) <= set(source.first_row):
            raise ValueError(
                "The file's first row looks like data, but holds the names of the columns seen at fit. "
                "Set Table(..., header=True)."
            )
        if len(names) != self._n_columns:
            # A feature that is merely passed through is still a feature.
            others = {name for name, kind in extras.items() if kind != "verbatim" or name not in fitted}
            names = [name for name in names if name not in others]
        # A file without a header may still hold its target, as it did at fit.
        is_as_at_fit = len(names) != self._n_columns and fitted and set(fitted) <= set(source.names)
        return fitted if is_as_at_fit else names

    def _check_width(self, n_columns: int, owner: str) -> None:
        if n_columns != self._n_columns:
            raise ValueError(
                f"X has {n_columns} features, but {owner} is expecting {self._n_columns} features as input."
            )

    def _encode_table(self, table: pa.Table) -> np.ndarray:
        encoder = self._last_encoder
        if encoder is None or not encoder.arrow_schema.equals(table.schema):
            encoder = self._last_encoder = TableEncoder(self.columns, table.schema)
        return encoder(table)

    def to_dict(self) -> dict[str, Json]:
        """Return the schema as plain JSON values."""
        described = [[index, column.to_dict()] for index, column in self._described.items()]
        return {"n_columns": self._n_columns, "names": self.names, "described": described}

    @classmethod
    def from_dict(cls, state: Json) -> "Schema":
        """Rebuild a schema from `to_dict`, raising ValueError if it is damaged."""
        if not isinstance(state, dict) or state.keys() != {"n_columns", "names", "described"}:
            raise ValueError("The schema is damaged: it does not have the expected fields.")
        n_columns, names, entries = state["n_columns"], state["names"], state["described"]
        if type(n_columns) is not int or not 0 < n_columns <= MAX_COLUMNS:
            raise ValueError("The schema is damaged: the number of columns is invalid.")
        if names is not None and not (_is_list_of(names, str) and len(set(names)) == len(names) == n_columns):
            raise ValueError("The schema is damaged: the column names are invalid.")
        if not _is_list_of(entries, list) or not all(
            len(entry) == 2 and type(entry[0]) is int and 0 <= entry[0] < n_columns for entry in entries
        ):
            raise ValueError("The schema is damaged: the list of column descriptions is invalid.")
        described = {index: Column.from_dict(column) for index, column in entries}
        if len(described) < len(entries):
            raise ValueError("The schema is damaged: a column is described twice.")
        return cls(n_columns, names, described)

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Schema):
            return NotImplemented
        return (self._n_columns, self._names, self._not_plain) == (
            other._n_columns,
            other._names,
            other._not_plain,
        )

    def __hash__(self) -> int:
        return hash((self._n_columns, tuple(self._names or ()), tuple(self._not_plain.items())))

    def __reduce__(self) -> tuple[Callable[[Json], "Schema"], tuple[Json]]:
        return Schema.from_dict, (self.to_dict(),)

    def __repr__(self) -> str:
        return f"Schema({self._n_columns} columns, {self._n_features} features)"


def _read_only(array: np.ndarray) -> np.ndarray:
    array.flags.writeable = False
    return array


def _is_list_of(items: object, item_type: type) -> bool:
    return type(items) is list and all(type(item) is item_type for item in items)
