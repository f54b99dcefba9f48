"""Training data: any input as a schema, targets, weights and blocks of floats."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from numbers import Real
from typing import Any

import numpy as np
import pyarrow as pa

from fastforest.data import targets
from fastforest.data.encoding.columns import NUMBER
from fastforest.data.encoding.schema import Schema
from fastforest.data.encoding.survey import is_exact, survey_columns
from fastforest.data.limits import HOLD_BYTES, check_shape
from fastforest.data.sources.matrices import MatrixSource, matrix_blocks
from fastforest.data.sources.source import Source, quoted
from fastforest.data.sources.table import open_source
from fastforest.data.targets import Vector


@dataclass(frozen=True, eq=False)
class Dataset:
    """Checked training data. Rows dropped for a missing target appear nowhere but in `n_dropped`.

    Attributes
    ----------
    schema : Schema
        How the columns were encoded.
    n_rows, n_dropped : int
        The numbers of rows kept and dropped.
    y : ndarray or None
        The targets, 1-D or 2-D as given.
    target_names : list of str or None
        Their names, if they had any.
    sample_weight : ndarray of float64 or None
        The weight of each row.
    groups : ndarray or None
        The group of each row.
    blocks : callable
        Returns a new iterator over the encoded blocks, in row order. Blocks must not be written to.
    kept : ndarray or None
        Which of the rows read were kept, if not all.
    left_out : dict of str to list of str
        The "lines", "files" and "columns" of the input that were not used. Lines are given by number only.
    """

    schema: Schema
    n_rows: int
    n_dropped: int
    y: Any
    target_names: list[str] | None
    sample_weight: np.ndarray | None
    groups: np.ndarray | None
    blocks: Callable[[], Iterator[Any]] = field(repr=False)
    kept: np.ndarray | None = None
    left_out: dict[str, list[str]] = field(default_factory=lambda: {"lines": [], "files": [], "columns": []})


def read_training(
    X: Any,
    y: Any,
    sample_weight: Any = None,
    groups: Any = None,
    *,
    categorical_features: Any = None,
    drop_missing_target: bool = False,
    time_parts: bool = True,
    has_weight: Callable[[np.ndarray], np.ndarray | None] | None = None,
    earlier: Schema | None = None,
) -> Dataset:
    """Check training data and learn its schema.

    Parameters
    ----------
    X : array, sparse matrix, table, path or Table
        The features, and any columns that the next three arguments name.
    y, sample_weight, groups : array-like, str or None
        Values for each row, or the name of a column. `y` may also be a list of names.
    categorical_features : list of str or int, or boolean mask, optional
        Feature columns whose numbers are codes of categories.
    drop_missing_target : bool
        Whether to drop rows without a target, rather than refuse them.
    time_parts : bool
        Whether a timestamp's hour, weekday and month, where they vary, are features too.
    has_weight : callable, optional
        Given the targets, may return a mask. The rows outside it get zero weight.
    earlier : Schema, optional
        That of the fit which this one continues. Text is then read as it was, and what was text stays so.

    Returns
    -------
    Dataset
    """
    given = {"y": y, "sample_weight": sample_weight, "groups": groups}
    given = {role: value for role, value in given.items() if value is not None}
    source = open_source(X)
    named = _named_columns(source, given)
    features = _Features(source, named, categorical_features, earlier)
    table = features.read_whole(named_columns(named)) if named else None
    n_read = features.count_rows()
    vectors = read_vectors(given, named, table, n_read)

    target = vectors.get("y")
    kept = rows_with_target(target, drop_missing_target)
    n_rows = n_read if kept is None else int(kept.sum())
    weights = targets.kept_weights(vectors["sample_weight"], kept) if "sample_weight" in vectors else None
    y = None if target is None else targets.kept_target(target, kept)
    if has_weight is not None and (mask := has_weight(y)) is not None:
        weights = mask * (1.0 if weights is None else weights)
    schema = features.learn_schema(_counted_rows(kept, weights), time_parts)
    return Dataset(
        schema=schema,
        n_rows=n_rows,
        n_dropped=n_read - n_rows,
        y=y,
        target_names=None if target is None else target.names,
        sample_weight=weights,
        groups=targets.kept_groups(vectors["groups"], kept) if "groups" in vectors else None,
        blocks=features.block_maker(schema, kept),
        kept=kept,
        left_out={
            "lines": source.skipped_lines(),
            "files": list(source.skipped_files),
            "columns": unused_columns(source, named_columns(named)),
        },
    )


def unused_columns(source: Source, taken: list[str]) -> list[str]:
    """Return the columns that are neither features nor `taken` as a target, weights or groups."""
    unused = set(source.left_out).difference(taken)
    return [name for name in source.names if name in unused] if unused else []


def choose_features(
    source: Source, given: dict[str, Any], categorical_features: Any
) -> tuple[list[str], list[str], set[int]]:
    """Return a table's feature columns, those that the values of `given` name, and the categories' places."""
    named = _named_columns(source, given)
    features = _Features(source, named, categorical_features)
    return features.names, features.taken, features.categorical


def with_features(dataset: Dataset, X: Any, categorical_features: Any, time_parts: bool) -> Dataset:
    """Return a dataset with the same rows, whose features are the columns of `X`."""
    features = _Features(open_source(X), {}, categorical_features)
    if features.count_rows() != dataset.n_rows + dataset.n_dropped:
        raise ValueError("The data changed while it was being read: its number of rows differs.")
    schema = features.learn_schema(_counted_rows(dataset.kept, dataset.sample_weight), time_parts)
    return replace(dataset, schema=schema, blocks=features.block_maker(schema, dataset.kept))


def _named_columns(source: Source, given: dict[str, Any]) -> dict[str, list[str]]:
    return {role: names for role, value in given.items() if (names := targets.column_names(value, source))}


class _Features:
    """The feature columns of a source: as one numeric matrix if they are one, or else read through Arrow."""

    def __init__(
        self,
        source: Source,
        named: dict[str, list[str]],
        categorical_features: Any,
        earlier: Schema | None = None,
    ) -> None:
        self.source, self.reading_of = source, source.reading_of
        self.matrix: Any = None
        self.n_rows = source.n_rows
        is_whole = not (named or source.left_out)
        if (
            isinstance(source, MatrixSource)
            and is_whole
            and categorical_features is None
            and source.is_numeric
        ):
            check_shape(source.n_rows, source.n_columns)
            if _is_exact(source.values):
                self.matrix, self.keeps_names = source.values, False
                return
        for role, names in named.items():
            source.require(names, f"the column given as {role}")
        if unknown := [name for name in source.dropped if name not in source.names]:
            source.require(unknown, "columns listed in drop=")
        taken = dict.fromkeys(name for names in named.values() for name in names)
        self.taken, self.names = list(taken), [name for name in source.feature_names() if name not in taken]
        self.keeps_names = source.has_names or not is_whole
        check_shape(source.n_rows, len(self.names))
        source.require(self.names, "feature columns")
        self.categorical = _categorical_positions(categorical_features, self.names)
        self._announce_columns(named.get("y", []), earlier)
        matrix = None if self.categorical else source.matrix(self.names)
        if matrix is not None and _is_exact(matrix):
            self.matrix = matrix
        else:
            self.source = source.hold([*self.names, *taken])
        self.n_rows = self.source.n_rows

    def _announce_columns(self, target_names: list[str], earlier: Schema | None) -> None:
        """Note which columns stay text, and tell a source that parses text what each column is for."""
        before = dict(zip(earlier.names or self.names, earlier.columns, strict=False)) if earlier else {}
        self.text = {*self.source.text_columns, *(name for name in before if before[name].is_text)}
        if self.source.stores_no_types:
            kinds = dict.fromkeys(self.taken, "any") | dict.fromkeys(target_names, "target")
            kinds |= {self.names[index]: "codes" for index in self.categorical}
            self.source.expect(kinds | dict.fromkeys(self.text, "text"))
            self.source.expect_readings({name: column.reading for name, column in before.items()})

    def read_whole(self, names: list[str]) -> pa.Table:
        """Read a few columns into memory."""
        table = pa.concat_tables(self.source.read(names))
        self.n_rows = len(table)
        return table

    def count_rows(self) -> int:
        """Return the number of rows, reading one column if nothing has told it yet."""
        if self.n_rows is None:
            self.n_rows = sum(map(len, self.source.read(self.names[:1])))
        check_shape(self.n_rows, len(self.names) if self.matrix is None else self.matrix.shape[1])
        return self.n_rows

    def learn_schema(self, counted: np.ndarray | None, time_parts: bool) -> Schema:
        """Describe the columns from the rows marked in `counted`."""
        names = self.names if self.keeps_names else None
        if self.matrix is not None:
            return Schema(self.matrix.shape[1], names)
        described = survey_columns(self.source, self.names, self.categorical, counted, time_parts, self.text)
        for index, name in enumerate(self.names):
            if (reading := self.reading_of(name)) != NUMBER.reading:
                described[index] = replace(described.get(index, NUMBER), reading=reading)
        return Schema(len(self.names), names, described)

    def block_maker(self, schema: Schema, kept: np.ndarray | None) -> Callable[[], Iterator[Any]]:
        """Return a function that yields the blocks, encoding them now and only once if they are small."""
        n_rows = self.count_rows()

        def make() -> Iterator[Any]:
            blocks = (
                schema.blocks(self.source, self.names) if self.matrix is None else matrix_blocks(self.matrix)
            )
            return _kept_rows(blocks, kept, n_rows)

        if 8 * n_rows * schema.n_features > HOLD_BYTES and not hasattr(self.matrix, "nnz"):
            return make
        return list(make()).__iter__


def _is_exact(matrix: Any) -> bool:
    """Tell whether float64 can stand for a matrix. A sparse one has no other way."""
    if matrix.dtype.kind not in "iu" or matrix.dtype.itemsize < 8 or not isinstance(matrix, np.ndarray):
        return True
    return is_exact(matrix)


def named_columns(named: dict[str, list[str]]) -> list[str]:
    """Return, once each, the columns that any role names."""
    return list(dict.fromkeys(name for names in named.values() for name in names))


def read_vectors(
    given: dict[str, Any], named: dict[str, list[str]], table: Any, n_rows: int
) -> dict[str, Vector]:
    """Convert the argument of each role, taking those that are `named` from `table`."""
    vectors = {}
    for role, value in given.items():
        if isinstance(value, str):
            vectors[role] = targets.from_arrow(table[value], role)._replace(names=[value])
        elif role in named:
            vectors[role] = targets.from_table(table.select(named[role]), role)
        elif role == "sample_weight" and isinstance(value, Real):
            vectors[role] = targets.read_vector(np.full(n_rows, value), role)
        else:
            vectors[role] = targets.read_vector(value, role)
        if (length := len(vectors[role].values)) != n_rows:
            raise ValueError(
                f"Found inconsistent numbers of samples: X has {targets.count_rows(n_rows)}, "
                f"but {role} has {length:,}."
            )
    return vectors


def rows_with_target(target: Vector | None, drop: bool) -> np.ndarray | None:
    """Mark the rows that have a target, or return None if all do. Others are refused unless `drop`."""
    if target is None or target.missing is None:
        return None
    name = f" ({quoted(target.names)})" if target.names else ""
    if target.missing.all():
        raise ValueError(f"Input y contains NaN: the target{name} is missing in every row.")
    if not drop:
        raise ValueError(
            f"Input y contains NaN: the target{name} is missing in "
            f"{targets.count_rows(target.missing.sum())}. Set drop_missing_target=True to leave them out."
        )
    return ~target.missing


def _counted_rows(kept: np.ndarray | None, weights: np.ndarray | None) -> np.ndarray | None:
    """Mark, among all rows read, those that have a target and some weight."""
    if weights is None or weights.all():
        return kept
    if kept is None:
        return weights > 0
    counted = kept.copy()
    counted[kept] = weights > 0
    return counted


def _kept_rows(blocks: Iterator[Any], kept: np.ndarray | None, n_rows: int) -> Iterator[Any]:
    start = 0
    for block in blocks:
        stop = start + block.shape[0]
        if stop > n_rows:
            start = stop
            break
        if kept is None or kept[start:stop].all():
            yield block
        elif kept[start:stop].any():
            yield block[kept[start:stop]]
        start = stop
    # Callers size their arrays by the first count, and kernels check no bounds.
    if start != n_rows:
        raise ValueError(f"The data changed while it was being read: it no longer has {n_rows:,} rows.")


def _categorical_positions(given: Any, names: list[str]) -> set[int]:
    # scikit-learn's "from_dtype" asks for what is done in any case.
    if given is None or (isinstance(given, str) and given == "from_dtype" and given not in names):
        return set()
    items = [
        item.item() if isinstance(item, np.generic) else item for item in np.ravel(np.array(given, object))
    ]
    if items and all(isinstance(item, bool) for item in items):
        if len(items) != len(names):
            raise ValueError(
                f"categorical_features is a mask of {len(items)} values, for {len(names)} features."
            )
        return {index for index, is_marked in enumerate(items) if is_marked}
    position: dict[Any, int] = {name: index for index, name in enumerate(names)}
    position |= {index: index % len(names) for index in range(-len(names), len(names))}
    if unknown := [item for item in items if type(item) not in (str, int) or item not in position]:
        raise ValueError(
            f"categorical_features must hold names or positions of the {len(names)} feature columns, "
            f"but has {quoted(unknown)}."
        )
    return {position[item] for item in items}
