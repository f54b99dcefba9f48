"""Load the trees into the cache ahead of the groups, which pass through them from front to back.

Memory gives consecutive lines several times as fast as scattered ones, so it pays to load unneeded ones too.
"""

from numba import int64

from fastforest.engine.runtime.compiling import step
from fastforest.engine.runtime.pointers import prefetch_early
from fastforest.engine.trees.leaf_values import Values
from fastforest.engine.trees.nodes import Routes, left_child_or_self

NODES_PER_ROW = 64
"""Rows reach too little of a tree with more nodes than this."""

_LEAD = 1024
_LINE_NODES = 32  # in a cache line of thresholds; their leaves' values fill two


@step
def read_ahead(routes: Routes, values: Values, tree: int, loaded: int, reached: int) -> int:
    """Load on from node `loaded` until well past the children of node `reached`; return where that is."""
    stop = left_child_or_self(routes, reached) + _LEAD
    while loaded < stop:
        leaf = (loaded + tree) >> 1  # leaves are in about the order of nodes, and half as many
        entry = int64(leaf * values.per_leaf)
        prefetch_early(routes.feature_code, loaded)
        prefetch_early(routes.threshold, loaded)
        for half in range(2):
            prefetch_early(routes.child, loaded + half * _LINE_NODES // 2)
            prefetch_early(values.value, entry + half * _LINE_NODES // 4)
            if values.is_sparse:
                prefetch_early(values.entry_start, leaf + half * _LINE_NODES // 4)
        if values.is_sparse:
            prefetch_early(values.entry_column, entry)
        loaded += _LINE_NODES
    return loaded
