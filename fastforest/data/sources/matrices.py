"""NumPy arrays, lists and SciPy sparse matrices."""

import copy
from collections.abc import Iterator
from functools import cached_property

import numpy as np
import pyarrow as pa
from scipy import sparse

from fastforest.data.aliases import Block, Data, Matrix, Series
from fastforest.data.limits import block_rows
from fastforest.data.sources.source import Source, generated_names

_FLOATS = (np.dtype(np.float32), np.dtype(np.float64))


class MatrixSource(Source):
    """A 2-D array of any dtype, or a sparse matrix."""

    has_names = False

    def __init__(self, X: Data) -> None:
        self.values: Matrix = X if sparse.issparse(X) else _as_array(X)
        if self.values.dtype.kind == "c":
            raise ValueError("Complex data not supported in X.")
        if self.values.ndim != 2:
            raise ValueError(
                f"Expected a 2D array or a table for X, got a {self.values.ndim}D {type(X).__name__} "
                f"of shape {self.values.shape}. Reshape your data to (rows, features), for example with "
                "X.reshape(-1, 1) for a single feature or X.reshape(1, -1) for a single row."
            )
        self.n_rows, self.n_columns = self.values.shape
        self.is_numeric = self.values.dtype.kind in "fiub"
        self.converts_on_read = not self.is_numeric

    @cached_property
    def names(self) -> list[str]:  # type: ignore[override]
        """Generated names, which a plain numeric matrix never needs."""
        return generated_names(self.n_columns)

    def matrix(self, names: list[str]) -> Matrix | None:
        """Return these columns if they are numbers."""
        if not self.is_numeric:
            return None
        if names == self.names:
            return self.values
        values = _canonical_csr(self.values) if sparse.issparse(self.values) else self.values
        return values[:, [int(name[1:]) for name in names]]

    def read(self, names: list[str]) -> Iterator[pa.Table]:
        """Yield these columns as Arrow tables."""
        if sparse.issparse(self.values):
            raise ValueError("Sparse input cannot hold categories, times or named columns. Pass a table.")
        # Python objects get their type from the whole column, so they cannot be converted in blocks.
        step = block_rows(len(names)) if self.is_numeric else max(len(self.values), 1)
        for start in range(0, max(len(self.values), 1), step):
            rows = self.values[start : start + step]
            yield pa.table([to_arrow(rows[:, int(name[1:])], name) for name in names], names=names)


def _as_array(X: Data) -> np.ndarray:
    if isinstance(X, np.ma.MaskedArray):
        if X.dtype.kind in "fc":
            return X.filled(np.nan)
        return np.where(np.ma.getmaskarray(X), np.array(None), X.data)
    if not isinstance(X, list | tuple):
        return np.asarray(X)
    try:
        array = np.asarray(X)
    except ValueError as error:
        raise ValueError(f"The rows of X must be flat and of one length: {error}") from None
    # NumPy turns every cell into text if one is, and large integers into floats if one is a float.
    is_lossy = array.dtype.kind in "US" or (array.dtype.kind == "f" and np.any(np.abs(array) >= 2.0**53))
    return np.array(X, dtype=object) if is_lossy else array


def to_arrow(column: Series, name: str) -> pa.Array | pa.ChunkedArray:
    """Convert a 1-D array of NumPy or pandas, or a Series, with null for each kind of missing value."""
    if column.dtype.kind == "c":
        raise ValueError(f"Complex data not supported in column {name!r}.")
    if isinstance(column, np.ndarray):
        if column.dtype.kind in "UST":
            column = (column.astype(str) if column.dtype.kind == "S" else column).astype(object)
        elif column.dtype.kind in "fiu":
            wide = column.dtype.itemsize > 8
            column = column.astype(np.float64 if wide else column.dtype.newbyteorder("="), copy=False)
    try:
        return pa.array(column, from_pandas=column.dtype.kind != "f")
    except (pa.ArrowException, OverflowError, TypeError) as error:
        return _mixed_numbers(np.asarray(column), name, error)


def _mixed_numbers(cells: np.ndarray, name: str, error: Exception) -> pa.Array:
    """Convert cells that Arrow finds no one type for, such as booleans beside floats."""
    try:
        return pa.array([None if cell is None else float(cell) for cell in cells], pa.float64())
    except TypeError as cause:
        raise TypeError(f"Column {name!r} holds a value of an unsupported type: {cause}") from error
    except ValueError as cause:
        raise ValueError(f"Column {name!r} mixes text with other values: {cause}") from error


def matrix_blocks(matrix: Matrix) -> Iterator[Block]:
    """Yield a numeric matrix as floats, copying only what must change."""
    if not isinstance(matrix, np.ndarray):
        yield _canonical_csr(matrix)
    elif matrix.dtype in _FLOATS and matrix.flags.aligned:
        yield matrix
    else:
        step = block_rows(matrix.shape[1])
        for start in range(0, len(matrix), step):
            yield matrix[start : start + step].astype(_exact_float(matrix.dtype))


def _exact_float(dtype: np.dtype) -> type:
    return np.float32 if np.can_cast(dtype, np.float32) else np.float64


def _canonical_csr(matrix: sparse.sparray | sparse.spmatrix) -> sparse.csr_array:
    if matrix.format in ("csr", "csc", "bsr"):
        # Kernels and SciPy's own conversions trust the indices, which it checks only on request.
        matrix = copy.copy(matrix)  # the check replaces attributes
        try:
            matrix.check_format(full_check=True)
        except ValueError as error:
            raise ValueError(f"X is a malformed sparse matrix of shape {matrix.shape}: {error}") from None
    csr = sparse.csr_array(matrix)
    csr = csr.astype(_exact_float(csr.dtype), copy=False)
    if not csr.has_canonical_format:
        csr = csr.copy()
        csr.sum_duplicates()
    return csr
