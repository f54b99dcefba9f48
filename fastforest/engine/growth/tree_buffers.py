"""A *tree buffer* holds a tree as the grower leaves it, in space that the next batch of trees reuses."""

from typing import NamedTuple

import numpy as np

from fastforest.engine.criteria.description import LeafKind
from fastforest.engine.criteria.leaves import write_values
from fastforest.engine.criteria.moments import Rows
from fastforest.engine.dtypes import CHILD, RANK, ROW, WEIGHT
from fastforest.engine.growth.search.constraints import Monotonic, clip_leaf
from fastforest.engine.runtime.compiling import step
from fastforest.engine.runtime.pointers import Pointer
from fastforest.engine.trees.nodes import set_leaf

N_NODES, N_LEAVES, N_VALUES = range(3)
SIZES_STRIDE = 16  # so that no two workers count in one cache line


class TreeBuffer(NamedTuple):
    """Fields of the node table.

    A split still has a gap, from `threshold` to `above`, with the `share` of it at which to cut.
    A leaf's `gain` is its weight.
    """

    sizes: Pointer
    child: Pointer
    feature_code: Pointer
    threshold: Pointer
    above: Pointer
    share: Pointer
    saw_missing: Pointer
    gain: Pointer
    leaf_rows: Pointer
    leaf_weight: Pointer
    leaf_impurity: Pointer
    leaf_entries: Pointer
    value: Pointer
    entry_column: Pointer


def new_buffers(n_trees: int, max_leaves: int, max_values: int, n_pieces: int = 1) -> TreeBuffer:
    """Return room for a batch of trees, a row each. Memory that no tree reaches is never touched."""
    nodes = (
        np.empty((n_trees, 2 * max_leaves), kind)
        for kind in (CHILD, np.int32, RANK, RANK, np.uint16, np.bool_, np.float64)
    )
    leaves = (np.empty((n_trees, max_leaves), kind) for kind in (ROW, WEIGHT, np.float32, np.int32))
    values = (np.empty((n_trees, max_values), kind) for kind in (np.float64, np.int32))
    return TreeBuffer(np.zeros((n_trees, n_pieces * SIZES_STRIDE), np.int64), *nodes, *leaves, *values)


@step
def buffer_from(buffer: TreeBuffer, piece: int, leaf: int, value: int) -> TreeBuffer:
    """Return the room from a leaf and a value on, with sizes of its own."""
    return TreeBuffer(
        buffer.sizes + piece * SIZES_STRIDE,
        buffer.child + 2 * leaf,
        buffer.feature_code + 2 * leaf,
        buffer.threshold + 2 * leaf,
        buffer.above + 2 * leaf,
        buffer.share + 2 * leaf,
        buffer.saw_missing + 2 * leaf,
        buffer.gain + 2 * leaf,
        buffer.leaf_rows + leaf,
        buffer.leaf_weight + leaf,
        buffer.leaf_impurity + leaf,
        buffer.leaf_entries + leaf,
        buffer.value + value,
        buffer.entry_column + value,
    )


@step
def copy_items(source: Pointer, target: Pointer, size: int) -> None:
    """Copy a run of elements."""
    for i in range(size):
        target[i] = source[i]


@step
def copy_split(source: TreeBuffer, old: int, target: TreeBuffer, new: int) -> None:
    """Copy all of a node but its link to its children or its leaf."""
    target.feature_code[new], target.gain[new] = source.feature_code[old], source.gain[old]
    target.threshold[new], target.above[new] = source.threshold[old], source.above[old]
    target.share[new], target.saw_missing[new] = source.share[old], source.saw_missing[old]


@step
def add_leaf(buffer: TreeBuffer, node: int, rows: Rows, kind: LeafKind, monotonic: Monotonic | None) -> None:
    """Make a node the buffer's next leaf."""
    leaf, first_value, weight = buffer.sizes[N_LEAVES], buffer.sizes[N_VALUES], 0.0
    for i in range(rows.size):
        weight += rows.weight[i]
    values = buffer.value + first_value
    n_values, impurity = write_values(kind, rows, weight, values, buffer.entry_column + first_value)
    clip_leaf(monotonic, node, values)
    set_leaf(buffer, node, leaf)
    buffer.leaf_rows[leaf], buffer.leaf_weight[leaf], buffer.gain[node] = rows.size, weight, weight
    buffer.leaf_impurity[leaf], buffer.leaf_entries[leaf] = impurity, n_values
    buffer.sizes[N_LEAVES], buffer.sizes[N_VALUES] = leaf + 1, first_value + n_values
