"""Names, by role, for what users pass in and what passes between the stages."""

import os
from typing import Any, TypeAlias

import numpy as np
from scipy import sparse

from fastforest.engine.ranks.inputs import SparseRanks

# Users' objects are told apart at run time, and pandas and polars are never imported, so no union fits.
Data: TypeAlias = Any
"""Anything that may be passed as `X`: an array, a sparse matrix, a frame, a stream, paths or a `Table`."""
PerRow: TypeAlias = Any
"""A value for each row in any container, or the names of the columns that hold them."""
ColumnChoice: TypeAlias = Any
"""Names, positions or a mask of columns, or None."""
Frame: TypeAlias = Any
"""A pandas or polars frame."""
Series: TypeAlias = Any
"""One column, in pandas, polars, Arrow or NumPy."""
Level: TypeAlias = Any
"""A category's value. All those of one column are text, or all are numbers."""
Json: TypeAlias = Any
"""What a model file holds, before it is checked."""

Matrix: TypeAlias = np.ndarray | sparse.sparray | sparse.spmatrix
"""A user's numbers, in any dtype and format."""
Block: TypeAlias = np.ndarray | sparse.csr_array
"""Encoded floats, rows by features, with NaN for missing."""
Ranks: TypeAlias = np.ndarray | SparseRanks
"""Ranked rows, dense or sparse."""
Facts: TypeAlias = dict[str, Json]
"""Plain values by name, such as parameters or the contents of a summary."""
Path: TypeAlias = str | os.PathLike[str]
Seed: TypeAlias = int | np.random.RandomState | None
