"""Each stored type, named once by its role."""

import numpy as np

RANK = np.uint16
"""A value's position among its feature's bins. Eight bits cost several percent of accuracy."""

MISSING = 65535
"""The rank of a missing value. Adding one wraps it to zero, which sends it left at a split."""

LARGEST = float(np.finfo(np.float64).max)
"""Stands in for an infinite value wherever arithmetic on raw values must stay finite."""

ROW = np.uint32
"""A row of the training matrix."""

WEIGHT = np.float32
"""A row's weight in one tree: exact for draw counts, and as wide as a SIMD lane."""

LEAST_WEIGHT = 2.0**-40
"""The lightest row, relative to the heaviest, whose products float32 still holds."""

WHOLE_GAP = 2**16
"""A threshold's place in the gap between two values is a uint16 share of this."""

CHILD = np.int32
"""The distance from a node to its left child; negative at a leaf."""


def feature_code_dtype(n_features: int) -> type:
    """Return the type of twice a feature's index plus a flag: two bytes unless the table is very wide."""
    return np.uint16 if n_features <= 2**15 else np.uint32
