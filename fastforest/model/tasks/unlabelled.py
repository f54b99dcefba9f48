"""The tasks that have no target: finding outliers, and finding clusters."""

from dataclasses import dataclass

import numpy as np
from sklearn.metrics import pairwise_distances_argmin

from fastforest.model.tasks.task import Task


@dataclass(frozen=True, eq=False)
class Isolation(Task):
    """A row's value is its path length, as a multiple of the mean.

    Attributes
    ----------
    offset : float
        The score below which a row is an outlier.
    n_samples : int
        The number of rows that each tree drew.
    """

    offset: float
    n_samples: int

    def suits(self, n_values: int) -> bool:
        """Tell whether there is one value, and an offset."""
        return n_values == 1 and isinstance(self.offset, float)

    def scores(self, values: np.ndarray) -> np.ndarray:
        """Return scores between -1 and 0; the lower, the more abnormal."""
        return -np.exp2(-values[:, 0])

    def predict(self, values: np.ndarray) -> np.ndarray:
        """Return -1 for an outlier, and 1 for any other row."""
        return np.where(self.scores(values) - self.offset < 0, -1, 1)


@dataclass(frozen=True, eq=False)
class Clustering(Task):
    """A row's values are sums of its coordinates, and then the share of trees in which it met training rows.

    Attributes
    ----------
    centres : ndarray of shape (n_clusters, n_clusters)
        The clusters' centres, among the `directions`.
    """

    centres: np.ndarray

    def suits(self, n_values: int) -> bool:
        """Tell whether there are coordinates for each cluster."""
        return self.centres.dtype == np.float64 and self.centres.ndim == 2 and len(self.centres) <= n_values

    def predict(self, values: np.ndarray) -> np.ndarray:
        """Return the nearest cluster."""
        return pairwise_distances_argmin(directions(values, len(self.centres)), self.centres)


def coordinates(values: np.ndarray) -> np.ndarray:
    """Return the mean coordinates over the trees in which a row met training rows."""
    return values[:, :-1] / np.where(values[:, -1:] > 0, values[:, -1:], 1)


def directions(values: np.ndarray, n_clusters: int) -> np.ndarray:
    """Scale rows of the leading eigenvectors to length one, as Ng, Jordan and Weiss (2001) do."""
    rows = np.column_stack((np.ones(len(values)), coordinates(values)[:, : n_clusters - 1]))
    return rows / np.linalg.norm(rows, axis=1, keepdims=True)
