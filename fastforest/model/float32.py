"""Tell whether a model survives having its input rounded to float32.

A *clash* is an edge that rounding would carry a training value across. Any large sample of float64
has a few, by chance, between values that mean the same; such rows are within one float32 step of the
threshold. A column whose splits lean on clashes, such as dates written as 20180131, is refused.
"""

import numpy as np

from fastforest.data.ranks.bins import Bins
from fastforest.engine.growth import Features
from fastforest.model.tree_view import TreeView

_CHANCE_SHARE = 0.01


def find_clashes(bins: Bins, features: Features) -> np.ndarray:
    """Return the places of the clashes among the edges."""
    with np.errstate(over="ignore"):
        rounded = features.centres.astype(np.float32)
    edges = bins.edges[:-1]
    return np.flatnonzero((rounded[:-1] > edges) | ((rounded[1:] <= edges) & (edges < np.inf)))


def check_float32(trees: TreeView, clashes: np.ndarray, is_rounded: np.ndarray, remedy: str) -> None:
    """Refuse if rounding the features marked in `is_rounded` would merge values that splits separate."""
    bins, n_features = trees.bins, trees.bins.n_features
    is_clash = np.zeros(len(bins.edges), bool)
    is_clash[clashes] = is_rounded[bins.edge_start.searchsorted(clashes, "right") - 1]
    if not is_clash.any():
        return
    weight = np.where(trees.is_leaf, 0, trees.weight)
    at_clashes = np.bincount(trees.feature, weight * is_clash[trees.edge], n_features)
    for feature in np.flatnonzero(
        at_clashes > _CHANCE_SHARE * np.bincount(trees.feature, weight, n_features)
    ):
        node = np.argmax((trees.feature == feature) * is_clash[trees.edge] * weight)
        edge = float(bins.edges[trees.edge[node]])
        raise ValueError(
            f"Column {trees.schema.feature_names[feature]!r} cannot be exported: float32 would merge values "
            f"that the model separates, such as those around {edge!r}. {remedy}"
        )
