"""Copy the pieces of trees to their buffers, with the numbers that one worker would have given."""

from typing import NamedTuple

from numba import int64

from fastforest.engine.growth.parts.handover import is_handed_over, piece_of, read_part
from fastforest.engine.growth.tree_buffers import (
    N_LEAVES,
    N_NODES,
    N_VALUES,
    TreeBuffer,
    copy_items,
    copy_split,
)
from fastforest.engine.runtime.compiling import step
from fastforest.engine.runtime.pointers import Pointer, rows_of
from fastforest.engine.runtime.threads import Kernel
from fastforest.engine.trees.nodes import is_leaf_at, leaf_at, left_child_at, set_children, set_leaf


class Place(NamedTuple):
    """Where a piece goes in its tree: its first node, and the runs of its other nodes, leaves and values."""

    root: int
    first_node: int
    first_leaf: int
    first_value: int


class SpliceJob(NamedTuple):
    """Tables with a `Part` and a `Place` for each task."""

    parts: Pointer
    places: Pointer
    pieces: TreeBuffer
    buffers: TreeBuffer


@step
def _copy_node(piece: TreeBuffer, node: int, buffer: TreeBuffer, place: Place) -> None:
    at = place.first_node + node - 1 if node else place.root
    copy_split(piece, node, buffer, at)
    if is_leaf_at(piece, node):
        set_leaf(buffer, at, place.first_leaf + leaf_at(piece, node))
    else:
        set_children(buffer, at, place.first_node + left_child_at(piece, node) - 1)


@step
def _copy_leaves(piece: TreeBuffer, buffer: TreeBuffer, place: Place) -> None:
    n_leaves, n_values = piece.sizes[N_LEAVES], piece.sizes[N_VALUES]
    copy_items(piece.leaf_rows, buffer.leaf_rows + place.first_leaf, n_leaves)
    copy_items(piece.leaf_weight, buffer.leaf_weight + place.first_leaf, n_leaves)
    copy_items(piece.leaf_impurity, buffer.leaf_impurity + place.first_leaf, n_leaves)
    copy_items(piece.leaf_entries, buffer.leaf_entries + place.first_leaf, n_leaves)
    copy_items(piece.value, buffer.value + place.first_value, n_values)
    copy_items(piece.entry_column, buffer.entry_column + place.first_value, n_values)


@Kernel
def splice(job: SpliceJob, task: int, worker: int) -> None:
    """Copy one piece."""
    part, at = read_part(job.parts[task]), job.places[task]
    piece, buffer = piece_of(rows_of(job.pieces, part.tree), part), rows_of(job.buffers, part.tree)
    place = Place(at[0], at[1], at[2], at[3])
    for node in range(piece.sizes[N_NODES]):
        if not is_handed_over(piece, node):
            _copy_node(piece, int64(node), buffer, place)
    _copy_leaves(piece, buffer, place)
