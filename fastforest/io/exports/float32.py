"""Refuse to export a column whose splits lean on differences that float32 loses, as in 20180131."""

import numpy as np

from fastforest.model.tree_view import TreeView

_CHANCE_SHARE = 0.01


def check_float32(trees: TreeView, is_rounded: np.ndarray, remedy: str) -> None:
    """Refuse if rounding the features marked in `is_rounded` would merge values that splits separate."""
    bins, clashes, is_clash = trees.bins, trees.model.float32_clashes, np.zeros(len(trees.bins.edges), bool)
    is_clash[clashes] = is_rounded[bins.edge_start.searchsorted(clashes, "right") - 1]
    if not is_clash.any():
        return
    weight = np.where(trees.is_leaf, 0, trees.weight)
    at_clashes = np.bincount(trees.feature, weight * is_clash[trees.edge], bins.n_features)
    for feature in np.flatnonzero(
        at_clashes > _CHANCE_SHARE * np.bincount(trees.feature, weight, bins.n_features)
    ):
        node = np.argmax((trees.feature == feature) * is_clash[trees.edge] * weight)
        edge = float(bins.edges[trees.edge[node]])
        raise ValueError(
            f"Column {trees.schema.feature_names[feature]!r} cannot be exported: float32 would merge values "
            f"that the model separates, such as those around {edge!r}. {remedy}"
        )
