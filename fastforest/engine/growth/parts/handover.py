"""A *part* is what one task grows: a whole tree, a subtree, or one split near the top of a tree.

A part is grown in its worker's own space, as if it were a tree. A top part then *hands over* to its
children all that one worker would have known on reaching them: their rows, and the features found constant.
"""

from typing import NamedTuple

import numpy as np
from numba import int64

from fastforest.engine.criteria.moments import Rows, rows_in
from fastforest.engine.growth.frontier import NODE_SIZE, Node, write_node
from fastforest.engine.growth.search.candidates import FeaturePool
from fastforest.engine.growth.tree_buffers import TreeBuffer, buffer_from, copy_items
from fastforest.engine.runtime.compiling import step
from fastforest.engine.runtime.pointers import Pointer
from fastforest.engine.trees.nodes import left_child_at, set_children


class Part(NamedTuple):
    """A task. Parts are numbered within their tree, and the root's is zero."""

    tree: int
    number: int
    parent: int
    is_top: int
    first_leaf: int
    first_value: int
    """Where the part's *piece* of the tree's buffer begins."""
    start: int
    size: int
    depth: int
    seed: int
    """Those of its first node."""


class Handover(NamedTuple):
    """What top parts leave for their children, a row for each tree."""

    weight: Pointer
    rows: Rows
    children: Pointer
    """Two nodes for each part; of size zero where a child is a leaf."""
    is_constant: Pointer
    """A flag for each part and feature."""


def new_handover(n_trees: int, n_parts: int, rows: Rows, n_features: int) -> Handover:
    """Return room for `n_parts` parts of each tree."""
    children = np.zeros((n_trees, n_parts * 2 * NODE_SIZE), np.int64)
    return Handover(np.empty((n_trees, 1)), rows, children, np.empty((n_trees, n_parts * n_features), bool))


@step
def read_part(at: Pointer) -> Part:
    """Load a part from a row of a table."""
    return Part(at[0], at[1], at[2], at[3], at[4], at[5], at[6], at[7], at[8], at[9])


@step
def piece_of(buffer: TreeBuffer, part: Part) -> TreeBuffer:
    """Return the room in which a part is grown."""
    return buffer_from(buffer, part.number, part.first_leaf, part.first_value)


@step
def _copy_rows(source: Rows, target: Rows) -> None:
    copy_items(source.row, target.row, source.size)
    copy_items(source.weight, target.weight, source.size)
    copy_items(source.target, target.target, source.size)


@step
def hand_over(handover: Handover, part: Part, bag: Rows, piece: TreeBuffer, child: Node) -> None:
    """Leave a child of a top part to another task."""
    start = part.start + child.start
    _copy_rows(rows_in(bag, child.start, child.size), rows_in(handover.rows, start, child.size))
    moved = Node(child.number, start, child.size, child.depth, child.seed, child.n_left)
    write_node(handover.children, 2 * part.number + child.number - 1, moved)
    set_children(piece, child.number, child.number)


@step
def is_handed_over(piece: TreeBuffer, node: int) -> bool:
    """Tell whether another part fills in a node."""
    return left_child_at(piece, node) == node


@step
def hand_over_constants(handover: Handover, part: Part, pool: FeaturePool) -> None:
    """Record the features that a top part knows to be constant. They decide which others share a tile."""
    for position in range(pool.size):
        feature = pool.order[position]
        handover.is_constant[part.number * pool.n_features + feature] = pool.constant_stop[feature] > 0


@step
def take_over(handover: Handover, part: Part, bag: Rows, pool: FeaturePool) -> None:
    """Put a part's rows at the start of a worker's bag, and tell its pool which features are constant."""
    _copy_rows(rows_in(handover.rows, part.start, part.size), rows_in(bag, int64(0), part.size))
    for position in range(pool.size):
        feature = pool.order[position]
        if handover.is_constant[part.parent * pool.n_features + feature]:
            pool.constant_start[feature], pool.constant_stop[feature] = 0, part.size
