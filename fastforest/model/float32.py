"""Find where a model may not survive having its input rounded to float32.

A *clash* is an edge that rounding would carry a training value across. Any large sample of float64
has a few, by chance, between values that mean the same; such rows are within one float32 step of the
threshold.
"""

import numpy as np

from fastforest.data.ranks.bins import Bins
from fastforest.engine.ranks.binning import ClashJob, mark_clashes
from fastforest.engine.ranks.inputs import Features
from fastforest.engine.runtime.pointers import as_input


def find_clashes(bins: Bins, features: Features) -> np.ndarray:
    """Return the places of the clashes among the edges."""
    is_clash = np.empty(len(bins.edges) - 1, bool)
    mark_clashes(ClashJob(as_input(bins.edges), as_input(features.centres), is_clash, len(is_clash)), 1)
    return np.flatnonzero(is_clash)
