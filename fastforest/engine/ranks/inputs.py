"""What the engine takes besides a dense matrix of ranks."""

from typing import NamedTuple

import numpy as np
from scipy import sparse


class Features(NamedTuple):
    """What the ranks of each feature stand for.

    Attributes
    ----------
    centre_start : int64 array of shape (n_features + 1,)
        Where each feature's ranks begin in `centres`.
    centres : float64 array
        A finite raw value for each rank, in order. Thresholds and random cuts are placed by these.
    n_levels : int array of shape (n_features,)
        The number of levels of a category, whose ranks are its codes; zero for a number.
    """

    centre_start: np.ndarray
    centres: np.ndarray
    n_levels: np.ndarray


class SparseRanks(NamedTuple):
    """Ranks as a SciPy CSR matrix with sorted indices, whose absent entries have rank `zero_rank`."""

    entries: sparse.csr_array
    zero_rank: np.ndarray

    @property
    def shape(self) -> tuple[int, int]:
        """The numbers of rows and features."""
        return self.entries.shape
