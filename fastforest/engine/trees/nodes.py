"""How a node is packed, and the rule by which it sends a row left or right. No other module knows either.

A tree's root comes first, children follow their parent, and siblings are adjacent. A row with rank ``r``
in the node's feature steps to::

    node + child[node] + ((r + missing_left) % 65536 > threshold[node])

where ``feature_code[node]`` is ``2 * feature + missing_left``. A category's rank is first looked up in the
tree's own order of levels. A leaf has code 0 and threshold 65535, and ``~child`` numbers it within its tree.

The accessors take one node in a kernel, and an array of nodes as well in Python.
"""

from typing import NamedTuple, Protocol

import numpy as np
from numba import int64

from fastforest.engine.dtypes import MISSING
from fastforest.engine.runtime.compiling import step
from fastforest.engine.runtime.pointers import Pointer, pick
from fastforest.engine.runtime.simd.lanes import Lanes, mask_bits, where
from fastforest.engine.runtime.simd.transfers import gather


class Nodes(Protocol):
    """Anything that holds the three arrays of a node table."""

    @property
    def child(self) -> Pointer: ...  # noqa: D102
    @property
    def feature_code(self) -> Pointer: ...  # noqa: D102
    @property
    def threshold(self) -> Pointer: ...  # noqa: D102


class Routes(NamedTuple):
    """What a kernel needs to send a row down the trees."""

    node_start: Pointer
    child: Pointer
    feature_code: Pointer
    threshold: Pointer
    level_start: Pointer
    level_order: Pointer
    has_levels: bool


@step
def with_levels(routes: Routes, has_levels: bool) -> Routes:
    """Restate `has_levels` as a constant, so that a loop over numeric trees pays nothing for categories."""
    node_start, child, feature_code, threshold, level_start, level_order, _ = routes
    return Routes(node_start, child, feature_code, threshold, level_start, level_order, has_levels)


@step
def feature_at(nodes: Nodes, node: int) -> int:
    """Return the feature that a node splits on."""
    return int64(nodes.feature_code[node]) >> 1


@step
def missing_left_at(nodes: Nodes, node: int) -> int:
    """Return 1 if a node sends missing values left, and else 0."""
    return int64(nodes.feature_code[node]) & 1


@step
def last_left_rank_at(nodes: Nodes, node: int) -> int:
    """Return the highest rank that goes left: -1 if only missing values do."""
    return int64(nodes.threshold[node]) - missing_left_at(nodes, node)


@step
def is_leaf_at(nodes: Nodes, node: int) -> bool:
    """Tell whether a node is a leaf."""
    return nodes.child[node] < 0


@step
def leaf_at(nodes: Nodes, node: int) -> int:
    """Return a leaf's number within its tree. A split gives a negative number."""
    return ~nodes.child[node]


@step
def left_child_at(nodes: Nodes, node: int) -> int:
    """Return a split's left child, which the right one follows."""
    return node + nodes.child[node]


@step
def left_child_or_self(nodes: Nodes, node: int) -> int:
    """Return a split's left child, or a leaf itself, without a branch."""
    child = int64(nodes.child[node])
    return node + (child & ~(child >> 63))


@step
def split_code(feature: int, missing_left: int) -> int:
    """Return the `feature_code` of a split."""
    return 2 * feature + missing_left


@step
def set_children(nodes: Nodes, node: int, left: int) -> None:
    """Make a node the parent of `left` and ``left + 1``."""
    nodes.child[node] = left - node


@step
def set_leaf(nodes: Nodes, node: int, leaf: int) -> None:
    """Make a node the leaf of that number within its tree."""
    nodes.child[node], nodes.feature_code[node], nodes.threshold[node] = ~leaf, 0, MISSING


@step
def rank_goes_right(nodes: Nodes, node: int, rank: int) -> bool:
    """Tell which way a number's rank, or a level's place in the tree's order, goes at a node."""
    return np.uint16(rank + missing_left_at(nodes, node)) > nodes.threshold[node]


@step
def goes_right(routes: Routes, tree: int, node: int, ranks: Pointer) -> bool:
    """Tell which way a row, given as its ranks, goes at a node. At a leaf the answer is no."""
    feature = feature_at(routes, node)
    rank = int64(ranks[feature])
    if routes.has_levels:
        start = routes.level_start[feature]
        is_level = (start >= 0) & (rank != MISSING)
        rank = pick(is_level, routes.level_order[tree][pick(is_level, start + rank, 0)], rank)
    return rank_goes_right(routes, node, rank)


class SplitRule(NamedTuple):
    """One node's split, read once for many rows. `level_start` is -1 for a numeric feature."""

    missing_left: int
    threshold: int
    level_start: int
    level_order: Pointer


@step
def rule_at(routes: Routes, tree: int, node: int) -> SplitRule:
    """Read a split for `lanes_going_left`."""
    start = routes.level_start[feature_at(routes, node)] if routes.has_levels else -1
    return SplitRule(missing_left_at(routes, node), routes.threshold[node], start, routes.level_order[tree])


@step
def lanes_going_left(rule: SplitRule, ranks: Lanes) -> int:
    """Return a bit for each of eight uint16 ranks that goes left: the opposite of `goes_right`."""
    if rule.level_start >= 0:
        places = gather(rule.level_order + rule.level_start, where(ranks == MISSING, 0, ranks))
        ranks = where(ranks == MISSING, ranks, places)
    return mask_bits(ranks + rule.missing_left <= rule.threshold)
