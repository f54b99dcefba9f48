"""Targets, weights and groups: the values beside the features, one per row."""

from collections.abc import Sequence
from numbers import Real
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from scipy import sparse

from fastforest.data import values
from fastforest.data.aliases import PerRow, Series
from fastforest.data.sources.frames import series_to_arrow
from fastforest.data.sources.opening import is_instance, is_single_column, open_source
from fastforest.data.sources.source import Source, quoted

TIMES_AS_NUMBERS = (
    "A time must be a number, such as the days since each row's start: "
    "pass (end - start) / np.timedelta64(1, 'D')."
)


class Vector(NamedTuple):
    """Values in their own dtype, and a mask of the rows that lack one (None if no row does)."""

    values: np.ndarray
    missing: np.ndarray | None
    names: list[str] | None = None


def columns_by_role(given: dict[str, PerRow], source: Source) -> dict[str, list[str]]:
    """Return, for each argument that names columns, their names."""
    return {role: names for role, value in given.items() if (names := column_names(value, source))}


def column_names(given: PerRow, source: Source) -> list[str]:
    """Return the columns that an argument names, or none if it holds the values themselves."""
    if isinstance(given, str):
        return [given]
    if not isinstance(given, list | tuple) or not all(isinstance(item, str) for item in given):
        return []
    # A list of text may also be one label for each row.
    could_be_names = len(given) != source.n_rows and len(set(given)) == len(given)
    return list(given) if could_be_names and not set(given).isdisjoint(source.names) else []


def read_vectors(
    given: dict[str, PerRow], named: dict[str, list[str]], table: pa.Table, n_rows: int
) -> dict[str, Vector]:
    """Convert the argument of each role, taking those that are `named` from `table`."""
    vectors = {}
    for role, value in given.items():
        if isinstance(value, str):
            vectors[role] = from_arrow(table[value], role)._replace(names=[value])
        elif role in named:
            vectors[role] = from_table(table.select(named[role]), role)
        elif role in ("sample_weight", "propensity") and isinstance(value, Real):
            vectors[role] = read_vector(np.full(n_rows, value), role)
        else:
            vectors[role] = read_vector(value, role)
        if (length := len(vectors[role].values)) != n_rows:
            raise ValueError(
                f"Found inconsistent numbers of samples: X has {count_rows(n_rows)}, "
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
            f"{count_rows(target.missing.sum())}. Set drop_missing_target=True to leave them out."
        )
    return ~target.missing


def read_vector(given: PerRow, role: str) -> Vector:
    """Convert an array-like of one or two dimensions. `role` is the argument's name, for errors."""
    if isinstance(given, np.ndarray) and given.dtype.names:
        fields = _stack([given[name] for name in given.dtype.names], given.dtype.names, role)
        return _from_numpy(fields, role)._replace(names=list(given.dtype.names))
    if isinstance(given, np.ndarray | list | tuple):
        return _from_numpy(given, role)
    if sparse.issparse(given):
        kind = "multilabel-indicator" if role == "y" else "matrix"  # as scikit-learn words it
        raise ValueError(f"sparse {kind} for {role} is not supported. Pass {role}.toarray().")
    if is_single_column(given):
        name = getattr(given, "name", None)
        return _from_series(given, role)._replace(names=[name] if isinstance(name, str) and name else None)
    if isinstance(given, pa.RecordBatch) or hasattr(given, "__arrow_c_stream__"):
        source = open_source(given)
        names = source.feature_names()
        source.require(names, f"columns of {role}")
        vector = from_table(pa.concat_tables(source.read(names)), role)
        return vector if source.has_names else vector._replace(names=None)
    return _from_numpy(given, role)


def from_table(table: pa.Table, role: str) -> Vector:
    """Convert columns into a 2-D vector."""
    if not table.num_columns:
        raise ValueError(f"{role} has no columns.")
    vectors = [from_arrow(column, role) for column in table.columns]
    masks = [vector.missing for vector in vectors if vector.missing is not None]
    stacked = _stack([vector.values for vector in vectors], table.column_names, role)
    return Vector(stacked, np.any(masks, axis=0) if masks else None, table.column_names)


def _stack(columns: list[np.ndarray], names: Sequence[str], role: str) -> np.ndarray:
    """Join columns, refusing times beside other values, since no dtype holds both."""
    times = [name for name, column in zip(names, columns, strict=True) if column.dtype.kind in "mM"]
    if times and len({column.dtype.kind for column in columns}) > 1:
        raise ValueError(f"{role} has dates or durations in {quoted(times)}. {TIMES_AS_NUMBERS}")
    return np.column_stack(columns)


def from_arrow(column: pa.ChunkedArray, role: str) -> Vector:
    """Convert one column. Integers and booleans keep their type even if some are missing."""
    if values.family(column.type) is None:
        raise TypeError(f"{role} has the unsupported type {column.type}.")
    pieces = [_labels(array) for array in values.chunks(column)] or [(np.empty(0), np.empty(0, bool))]
    labels, missing = (np.concatenate(arrays) for arrays in zip(*pieces, strict=True))
    return Vector(labels, missing if missing.any() else None)


def _labels(array: pa.Array) -> tuple[np.ndarray, np.ndarray]:
    if values.family(array.type) == "text":
        # One Python string for each distinct label, rather than for each row.
        array = array if isinstance(array, pa.DictionaryArray) else array.dictionary_encode()
        distinct = np.array([*array.dictionary.to_pylist(), None], dtype=object)
        codes = array.indices.cast(pa.int64()).fill_null(len(distinct) - 1).to_numpy()
        return distinct.take(codes), np.equal(distinct, np.array(None)).take(codes)
    array = values.decoded(array)
    missing = array.is_null(nan_is_null=True).to_numpy(zero_copy_only=False)
    if pa.types.is_decimal(array.type) or pa.types.is_null(array.type):
        return values.numbers(array), missing
    if array.null_count and (pa.types.is_integer(array.type) or pa.types.is_boolean(array.type)):
        array = array.fill_null(pa.scalar(0).cast(array.type))
    return array.to_numpy(zero_copy_only=False), missing


def _from_series(series: Series, role: str) -> Vector:
    if is_instance(series, "pandas", "Series"):
        if isinstance(series.dtype, np.dtype):
            return _from_numpy(series.to_numpy(), role)
        series = series_to_arrow(series, role)
    return from_arrow(pa.chunked_array([series] if isinstance(series, pa.Array) else series), role)


def _from_numpy(given: PerRow, role: str) -> Vector:
    array = np.asarray(given)
    if array.dtype.kind == "c":
        raise ValueError(f"Complex data not supported in {role}.")
    if array.ndim not in (1, 2) or array.shape[1:] == (0,):
        raise ValueError(f"{role} must hold a value for each row, but has the shape {array.shape}.")
    if array.dtype.kind == "U" and isinstance(given, list | tuple) and (array == "nan").any():
        # NumPy has turned any NaN among the text into the label "nan".
        array = np.array(given, dtype=object)
    missing = _missing_cells(array)
    if isinstance(given, np.ma.MaskedArray):
        missing = np.ma.getmaskarray(given) | (False if missing is None else missing)
    if missing is None or not missing.any():
        return Vector(array, None)
    return Vector(array, np.asarray(missing.reshape(len(array), -1).any(axis=1)))


def _missing_cells(array: np.ndarray) -> np.ndarray | None:
    if array.dtype.kind in "fmM":
        return np.isnan(array)
    if array.dtype.kind not in "OT":
        return None
    cells = array.astype(object, copy=False).ravel()
    try:
        converted = pa.array(cells, from_pandas=True)
    except (pa.ArrowException, OverflowError, TypeError):
        return np.array([cell is None or cell != cell for cell in cells]).reshape(array.shape)
    return np.asarray(converted.is_null(nan_is_null=True)).reshape(array.shape)


def kept_target(target: Vector, kept: np.ndarray | None) -> np.ndarray:
    """Return the targets of the rows that stay, refusing infinity."""
    y = target.values if kept is None else target.values[kept]
    if kept is not None and y.dtype == object and not isinstance(y.flat[0], str):
        # Only the None among them made these numbers objects.
        y = np.array(y.tolist())
    if y.dtype.kind == "f" and not np.isfinite(y).all():
        n_rows = np.isinf(y).reshape(len(y), -1).any(axis=1).sum()
        raise ValueError(f"Input y contains infinity in {count_rows(n_rows)}.")
    return y


def kept_numbers(vector: Vector, kept: np.ndarray | None, role: str) -> np.ndarray:
    """Return a number for each row that stays, as float64, refusing those that are not finite."""
    if vector.values.ndim != 1:
        raise ValueError(f"{role} must be 1D, but has the shape {vector.values.shape}.")
    if vector.values.dtype.kind in "mM" and role != "sample_weight":  # only weights need no unit
        raise ValueError(f"{role} holds dates or durations. {TIMES_AS_NUMBERS}")
    given = vector.values if vector.missing is None else np.where(vector.missing, np.nan, vector.values)
    try:
        result = np.asarray(given if kept is None else given[kept], np.float64)
    except (TypeError, ValueError) as error:
        raise ValueError(f"{role} must hold numbers: {error}") from None
    for fault, rows in (("missing (NaN)", np.isnan(result)), ("infinite", np.isinf(result))):
        if rows.any():
            raise ValueError(f"{role} is {fault} in {count_rows(rows.sum())}.")
    return result


def kept_weights(weights: Vector, kept: np.ndarray | None) -> np.ndarray:
    """Return the weights of the rows that stay as float64, refusing impossible ones."""
    result = kept_numbers(weights, kept, "sample_weight")
    if n_negative := np.count_nonzero(result < 0):
        raise ValueError(f"sample_weight is negative in {count_rows(n_negative)}.")
    if not result.any():
        raise ValueError("Every sample_weight is zero. At least one weight must be above zero.")
    return result


def kept_groups(groups: Vector, kept: np.ndarray | None) -> np.ndarray:
    """Return the groups of the rows that stay, refusing missing ones."""
    if groups.values.ndim != 1:
        raise ValueError(f"groups must be 1D, but has the shape {groups.values.shape}.")
    rows = slice(None) if kept is None else kept
    if groups.missing is not None and (n_missing := groups.missing[rows].sum()):
        raise ValueError(f"groups is missing in {count_rows(n_missing)}.")
    return groups.values[rows]


def count_rows(n_rows: int | np.integer) -> str:
    """Write a number of rows for a message."""
    return "1 row" if n_rows == 1 else f"{n_rows:,} rows"
