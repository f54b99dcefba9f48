"""Load a tree into the cache ahead of the crowds, which pass through it from front to back.

Memory gives consecutive lines four times as fast as scattered ones, so it pays to load unneeded ones too.
"""

from fastforest.engine.forest import Routes
from fastforest.engine.runtime.compiling import step
from fastforest.engine.runtime.pointers import stream
from fastforest.engine.values import Values

NODES_PER_ROW = 100
"""Rows reach too little of a tree with more nodes than this."""

_STRETCH = 4096


@step
def _stream_leaves(values: Values, start: int, stop: int) -> None:
    if values.is_sparse:
        stream(values.entry_start, start, stop)
        stream(values.entry_column, values.entry_start[start], values.entry_start[stop])
        stream(values.value, values.entry_start[start], values.entry_start[stop])
    else:
        stream(values.value, start * values.n_values, stop * values.n_values)


@step
def read_ahead(routes: Routes, values: Values, tree: int, loaded: int, reached: int) -> int:
    """Load on from node `loaded` until well past the children of node `reached`; return where that is."""
    root, end = routes.node_start[tree], routes.node_start[tree + 1]
    while loaded < min(reached + max(routes.child[reached], 0) + _STRETCH // 2, end):
        start, loaded = loaded, min(loaded + _STRETCH, end)
        stream(routes.child, start, loaded)
        stream(routes.feature_code, start, loaded)
        stream(routes.threshold, start, loaded)
        # Leaves are numbered in about the order of nodes, and are half as many.
        first_leaf = values.leaf_start[tree]
        _stream_leaves(values, first_leaf + (start - root) // 2, first_leaf + (loaded - root) // 2)
    return loaded
