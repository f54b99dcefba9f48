"""Turn trees of random cuts into isolation trees: raw cuts, path lengths and guards for rare levels."""

from dataclasses import replace

import numpy as np

from fastforest.engine.dtypes import MISSING, RANK
from fastforest.engine.ordering import starts_of
from fastforest.engine.ranks.inputs import Features
from fastforest.engine.runtime.randomness import derive_seeds
from fastforest.engine.trees.forest import NODE_FIELDS, Forest
from fastforest.engine.trees.nodes import (
    feature_at,
    is_leaf_at,
    last_left_rank_at,
    left_child_at,
    missing_left_at,
    set_children,
    set_leaf,
    split_code,
)
from fastforest.engine.trees.subtrees import node_depths

_CUT_STREAM = 4  # past the streams that the grower takes from a tree's seed
_MOST_LONE_SHARE = 0.05


def mean_path(n_rows: np.ndarray | int) -> np.ndarray:
    """Return the mean number of random cuts that isolate one of `n_rows` evenly spread rows."""
    n = np.maximum(n_rows, 2.0)
    # The approximation of the method's authors, so that scores compare with those of other libraries.
    return np.where(n > 2, 2 * (np.log(n - 1) + np.euler_gamma - (n - 1) / n), np.subtract(n_rows, 1))


def cut_ranks(forest: Forest) -> np.ndarray:
    """Return the last rank that goes left at each node; -1 at a leaf, or where only missing rows part."""
    ranks = forest.last_left_ranks
    return np.where(ranks < MISSING - 1, ranks, -1)


def number_cuts(forest: Forest) -> np.ndarray:
    """Return the nodes that cut a numeric feature between two values."""
    return np.flatnonzero((cut_ranks(forest) >= 0) & (forest.level_start[forest.features] < 0))


def without_cuts_past_the_top(forest: Forest, features: Features) -> Forest:
    """Make a cut above a feature's last rank what it is in effect: a split of present from missing."""
    is_past = cut_ranks(forest) >= np.diff(features.centre_start)[forest.features] - 1
    is_past &= ~forest.is_leaf
    return replace(forest, threshold=np.where(is_past, RANK(MISSING - 1), forest.threshold))


def draw_raw_cuts(forest: Forest, features: Features, tree_seeds: np.ndarray) -> np.ndarray:
    """Return a raw value for each of `number_cuts`, uniform within the gap that its cut fell in.

    The grower picks a gap with a chance in proportion to its width, so these are uniform over the
    node's range. The middle of the gap would make a new value inside it look like the nearer side.
    """
    nodes = number_cuts(forest)
    trees = forest.tree_of_nodes[nodes]
    below = features.centre_start[feature_at(forest, nodes)] + cut_ranks(forest)[nodes]
    low, high = features.centres[below], features.centres[below + 1]
    bits = derive_seeds(derive_seeds(tree_seeds, _CUT_STREAM)[trees], nodes - forest.node_start[trees])
    share = (bits & (2**53 - 1)) * 2.0**-53
    cuts = low * (1 - share) + high * share
    return np.where((low < cuts) & (cuts < high), cuts, low)


def with_path_lengths(forest: Forest, ranks: np.ndarray, n_levels: np.ndarray, bags: np.ndarray) -> Forest:
    """Return trees whose leaves hold path lengths, as multiples of the mean for a bag's rows.

    `bags` holds each tree's rows of `ranks`. A path is the leaf's depth, plus the cuts that its rows
    would still need.
    """
    depth, is_leaf = node_depths(forest), forest.is_leaf
    n_rows = np.ones(len(depth), np.int64)
    n_rows[is_leaf] = forest.leaf_rows[
        (forest.leaf_start[forest.tree_of_nodes] + forest.leaf_numbers)[is_leaf]
    ]
    guard_code = np.full(len(depth), -1)
    guard_threshold = np.zeros(len(depth), RANK)
    if n_levels.any():
        forest = replace(forest, threshold=forest.threshold.copy(), level_order=forest.level_order.copy())
    for feature in np.flatnonzero(n_levels).tolist():
        for tree, bag in enumerate(bags):
            nodes, code, threshold = _put_absent_levels_last(
                forest, tree, feature, n_levels[feature], ranks[bag, feature]
            )
            guard_code[nodes], guard_threshold[nodes] = code, threshold
    paths = np.where(is_leaf, depth + mean_path(n_rows), depth + 1.0)
    paths = paths / mean_path(bags.shape[1]) if bags.shape[1] > 1 else np.ones(len(paths))
    return _insert_guards(forest, paths, n_rows, guard_code, guard_threshold)


def _put_absent_levels_last(
    forest: Forest, tree: int, feature: int, n_levels: int, codes: np.ndarray
) -> tuple[np.ndarray, int, int]:
    """Reorder one tree's levels in place. Return its splits on them, and the split that guards those.

    A level that the tree's rows lack would follow some common level, and look as normal. So a *guard*
    above each split sends it straight to a leaf. Where many levels have one row each, as identifiers
    do, an absent level is no surprise, and there are no guards.
    """
    own = slice(*forest.node_start[tree : tree + 2])
    is_split = (feature_at(forest, own) == feature) & ~is_leaf_at(forest, own)
    nodes, present = own.start + np.flatnonzero(is_split), codes[codes != MISSING]
    counts = np.bincount(present, minlength=n_levels)
    order = forest.level_order[tree, forest.level_start[feature] :][:n_levels]
    are_many_lone = np.count_nonzero(counts == 1) > max(1, _MOST_LONE_SHARE * len(codes))
    if not len(nodes) or are_many_lone or order.max() < n_levels - 1:  # identifiers share a place
        return nodes[:0], 0, 0
    is_present = np.empty(n_levels, bool)
    is_present[order] = counts > 0
    n_before, n_present = starts_of(is_present), int(np.count_nonzero(counts))
    order[:] = np.where(counts > 0, n_before[order], n_present + order - n_before[order])
    flags, thresholds = missing_left_at(forest, nodes), forest.threshold[nodes].astype(np.int64)
    new_thresholds = n_before[np.minimum(last_left_rank_at(forest, nodes) + 1, n_levels)] - 1 + flags
    forest.threshold[nodes] = np.where(thresholds == MISSING - 1, thresholds, new_thresholds)
    has_missing = len(present) < len(codes)
    return nodes, split_code(feature, has_missing), n_present - 1 + has_missing


def _insert_guards(
    forest: Forest, paths: np.ndarray, n_rows: np.ndarray, codes: np.ndarray, thresholds: np.ndarray
) -> Forest:
    """Make each node with a code a guard, whose children are its old self and a leaf without rows."""
    nodes = np.arange(len(paths))
    guards = nodes[codes >= 0]
    # A guard's two new children go just before its old ones.
    added = np.zeros(len(nodes), np.int64)
    added[left_child_at(forest, guards)] = 2
    moved, splits = nodes + np.cumsum(added), nodes[~forest.is_leaf]
    inner = moved[left_child_at(forest, guards)] - 2
    source = np.empty(moved[-1] + 1, np.int64)
    source[moved], source[inner], source[inner + 1] = nodes, guards, guards
    table = replace(forest, **{name: getattr(forest, name)[source] for name in NODE_FIELDS})
    set_children(table, moved[splits], moved[left_child_at(forest, splits)])
    set_children(table, moved[guards], inner)
    set_children(table, inner, inner + 2)
    table.feature_code[moved[guards]], table.threshold[moved[guards]] = codes[guards], thresholds[guards]
    is_leaf = table.is_leaf
    is_leaf[inner + 1] = True
    node_start, leaves = np.append(moved, len(source))[forest.node_start], source[is_leaf]
    leaf_start = starts_of(is_leaf)[node_start]
    set_leaf(table, is_leaf, np.arange(len(leaves)) - np.repeat(leaf_start[:-1], np.diff(leaf_start)))
    leaf_rows = np.where(codes[leaves] < 0, n_rows[leaves], 0).astype(forest.leaf_rows.dtype)
    return replace(
        table,
        node_start=node_start,
        leaf_start=leaf_start,
        value=paths[leaves],
        leaf_rows=leaf_rows,
        leaf_weight=leaf_rows,
        leaf_impurity=np.zeros(len(leaves), np.uint8),
    )
