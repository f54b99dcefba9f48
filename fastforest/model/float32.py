"""Find where a model may not survive having its input rounded to float32.

A *clash* is an edge that rounding would carry a training value across. Any large sample of float64
has a few, by chance, between values that mean the same; such rows are within one float32 step of the
threshold.
"""

import numpy as np

from fastforest.data.ranks.bins import Bins
from fastforest.engine.ranks.inputs import Features


def find_clashes(bins: Bins, features: Features) -> np.ndarray:
    """Return the places of the clashes among the edges."""
    with np.errstate(over="ignore"):
        rounded = features.centres.astype(np.float32)
    edges = bins.edges[:-1]
    return np.flatnonzero((rounded[:-1] > edges) | ((rounded[1:] <= edges) & (edges < np.inf)))
