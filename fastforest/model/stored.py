"""What a model keeps for intervals and input checks. Every number here stands for several rows."""

from dataclasses import dataclass

import numpy as np

LEAST_ROWS = 5
"""The fewest rows that a stored number may be about."""


@dataclass(frozen=True, eq=False)
class ErrorScores:
    """How large the out-of-bag errors were: the means of runs of their sorted scores.

    Attributes
    ----------
    levels : float64 array of shape (n_levels,)
        Ascending shares of new rows.
    scores : float64 array of shape (n_bands, n_outputs, n_levels)
        The score that each share of the rows stays within. Only a quantile forest has several bands.
    offsets : float64 array of shape (n_outputs,), or None
        If errors were divided by the spread of the trees, what was first added to that.
    sizes : float64 array of shape (2, n_points), or None
        If errors were divided by their usual size, ascending answers and that size at each.
    """

    levels: np.ndarray
    scores: np.ndarray
    offsets: np.ndarray | None = None
    sizes: np.ndarray | None = None


@dataclass(frozen=True, eq=False)
class Profile:
    """How a sample of the training rows was spread over the model's own ranks, in the columns that it splits.

    It holds no value of any column, and its counts are multiples of `LEAST_ROWS`.

    Attributes
    ----------
    n_rows : int
        The size of the sample.
    features : int32 array of shape (n_columns,)
        The first feature of each column.
    cuts, counts : uint16 arrays of shape (n_columns, n_cuts)
        Ascending ranks, and how many rows lay below each. The last is that of missing values.
    n_rare : uint16 array of shape (n_columns,)
        How many of so many new rows may be expected to bring a level that the fit did not see.
    """

    n_rows: int
    features: np.ndarray
    cuts: np.ndarray
    counts: np.ndarray
    n_rare: np.ndarray
