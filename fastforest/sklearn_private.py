"""All use of scikit-learn's private interfaces, which may change in any of its releases."""

from typing import TYPE_CHECKING

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils._param_validation import (
    Hidden,
    Interval,
    RealNotInt,
    StrOptions,
    validate_parameter_constraints,
)
from sklearn.utils._set_output import _get_output_config

if TYPE_CHECKING:
    from sklearn.tree._tree import Tree

__all__ = [
    "Hidden",
    "Interval",
    "RealNotInt",
    "StrOptions",
    "Tree",
    "new_tree",
    "output_container",
    "tree_attributes",
    "validate_parameter_constraints",
]

_LEAF_KIND, _NUMERIC_KIND, _NO_CATEGORIES = -1, 0, -1


def output_container(transformer: BaseEstimator) -> str:
    """Return what `set_output` has asked of a transformer: "default", "pandas" or "polars"."""
    return _get_output_config("transform", transformer)["dense"]


def _knows_categories() -> bool:
    """Tell whether trees can split categories, as from 1.10 on. Those built here compare numbers only."""
    from sklearn.tree._tree import NODE_DTYPE  # a fifth of a second, which most programs can spare

    return "split_kind" in NODE_DTYPE.names


def tree_attributes() -> dict[str, None]:
    """Return the attributes that a fitted tree or forest has in only some releases."""
    return {"is_categorical_": None} if _knows_categories() else {}


def new_tree(
    fields: dict[str, np.ndarray],
    is_leaf: np.ndarray,
    values: np.ndarray,
    widths: np.ndarray,
    n_features: int,
    depth: int,
) -> "Tree":
    """Return a `Tree` with these fields of its nodes. A leaf's links, feature and threshold are ignored."""
    from sklearn.tree._tree import NODE_DTYPE, TREE_LEAF, TREE_UNDEFINED, Tree

    at_leaves = dict(
        left_child=TREE_LEAF, right_child=TREE_LEAF, feature=TREE_UNDEFINED, threshold=TREE_UNDEFINED
    )
    nodes, categories = np.zeros(len(is_leaf), NODE_DTYPE), []
    for name, field in fields.items():
        nodes[name] = np.where(is_leaf, at_leaves[name], field) if name in at_leaves else field
    if _knows_categories():
        nodes["split_kind"] = np.where(is_leaf, _LEAF_KIND, _NUMERIC_KIND)
        categories = [np.full(n_features, _NO_CATEGORIES, np.intp)]
    tree = Tree(n_features, widths, len(widths), *categories)
    tree.__setstate__({"max_depth": depth, "node_count": len(nodes), "nodes": nodes, "values": values})
    return tree
