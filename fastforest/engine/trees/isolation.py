"""Turn trees of random cuts into isolation trees: raw cuts, path lengths and guards for rare levels."""

from dataclasses import replace

import numpy as np

from fastforest.engine.dtypes import CHILD, MISSING, RANK
from fastforest.engine.growth import Features
from fastforest.engine.runtime.randomness import derive_seeds
from fastforest.engine.trees.forest import Forest, starts_of
from fastforest.engine.trees.subtrees import node_depths

_CUT_STREAM = 4  # past the streams that the grower takes from a tree's seed
_MOST_LONE_SHARE = 0.05


def mean_path(n_rows: np.ndarray | int) -> np.ndarray:
    """Return the mean number of random cuts that isolate one of `n_rows` evenly spread rows."""
    n = np.maximum(n_rows, 2.0)
    # The approximation of the method's authors, so that scores compare with those of other libraries.
    return np.where(n > 2, 2 * (np.log(n - 1) + np.euler_gamma - (n - 1) / n), np.subtract(n_rows, 1))


def tree_of_nodes(forest: Forest) -> np.ndarray:
    """Return the tree that each node belongs to."""
    return np.repeat(np.arange(forest.n_trees), np.diff(forest.node_start))


def cut_ranks(forest: Forest) -> np.ndarray:
    """Return the last rank that goes left at each node; -1 at a leaf, or where only missing rows part."""
    ranks = forest.threshold.astype(np.int64) - (forest.feature_code & 1)
    return np.where(ranks < MISSING - 1, ranks, -1)


def number_cuts(forest: Forest) -> np.ndarray:
    """Return the nodes that cut a numeric feature between two values."""
    return np.flatnonzero((cut_ranks(forest) >= 0) & (forest.level_start[forest.feature_code >> 1] < 0))


def without_cuts_past_the_top(forest: Forest, features: Features) -> Forest:
    """Make a cut above a feature's last rank what it is in effect: a split of present from missing."""
    is_past = cut_ranks(forest) >= np.diff(features.centre_start)[forest.feature_code >> 1] - 1
    is_past &= forest.child > 0
    return replace(forest, threshold=np.where(is_past, RANK(MISSING - 1), forest.threshold))


def draw_raw_cuts(forest: Forest, features: Features, tree_seeds: np.ndarray) -> np.ndarray:
    """Return a raw value for each of `number_cuts`, uniform within the gap that its cut fell in.

    The grower picks a gap with a chance in proportion to its width, so these are uniform over the
    node's range. The middle of the gap would make a new value inside it look like the nearer side.
    """
    nodes = number_cuts(forest)
    trees = tree_of_nodes(forest)[nodes]
    below = features.centre_start[forest.feature_code[nodes] >> 1] + cut_ranks(forest)[nodes]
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
    depth, is_leaf = node_depths(forest), forest.child < 0
    n_rows = np.ones(len(depth), np.int64)
    n_rows[is_leaf] = forest.leaf_rows[(forest.leaf_start[tree_of_nodes(forest)] + ~forest.child)[is_leaf]]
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
    first, stop = forest.node_start[tree : tree + 2]
    is_split = (forest.feature_code[first:stop] >> 1 == feature) & (forest.child[first:stop] > 0)
    nodes, present = first + np.flatnonzero(is_split), codes[codes != MISSING]
    counts = np.bincount(present, minlength=n_levels)
    order = forest.level_order[tree, forest.level_start[feature] :][:n_levels]
    are_many_lone = np.count_nonzero(counts == 1) > max(1, _MOST_LONE_SHARE * len(codes))
    if not len(nodes) or are_many_lone or order.max() < n_levels - 1:  # identifiers share a place
        return nodes[:0], 0, 0
    is_present = np.empty(n_levels, bool)
    is_present[order] = counts > 0
    n_before, n_present = starts_of(is_present), int(np.count_nonzero(counts))
    order[:] = np.where(counts > 0, n_before[order], n_present + order - n_before[order])
    flags, thresholds = forest.feature_code[nodes] & 1, forest.threshold[nodes].astype(np.int64)
    new_thresholds = n_before[np.minimum(thresholds - flags + 1, n_levels)] - 1 + flags
    forest.threshold[nodes] = np.where(thresholds == MISSING - 1, thresholds, new_thresholds)
    has_missing = len(present) < len(codes)
    return nodes, 2 * feature + has_missing, n_present - 1 + has_missing


def _insert_guards(
    forest: Forest, paths: np.ndarray, n_rows: np.ndarray, codes: np.ndarray, thresholds: np.ndarray
) -> Forest:
    """Make each node with a code a guard, whose children are its old self and a leaf without rows."""
    nodes = np.arange(len(paths))
    guards = nodes[codes >= 0]
    # A guard's two new children go just before its old ones.
    added = np.zeros(len(nodes), np.int64)
    added[guards + forest.child[guards]] = 2
    moved = nodes + np.cumsum(added)
    left = np.where(forest.child > 0, moved[nodes + np.maximum(forest.child, 0)] - 2 * (codes >= 0), -1)
    source = np.empty(moved[-1] + 1, np.int64)
    source[moved], source[left[guards]], source[left[guards] + 1] = nodes, guards, guards
    child = np.full(len(source), -1, CHILD)
    child[moved], child[left[guards]] = np.where(left < 0, -1, left - moved), 2
    feature_code, threshold, is_leaf = forest.feature_code[source], forest.threshold[source], child < 0
    feature_code[moved[guards]], threshold[moved[guards]] = codes[guards], thresholds[guards]
    feature_code[is_leaf], threshold[is_leaf] = 0, MISSING
    node_start, leaves = np.append(moved, len(source))[forest.node_start], source[is_leaf]
    leaf_start = starts_of(is_leaf)[node_start]
    child[is_leaf] = ~(np.arange(len(leaves)) - np.repeat(leaf_start[:-1], np.diff(leaf_start)))
    leaf_rows = np.where(codes[leaves] < 0, n_rows[leaves], 0).astype(forest.leaf_rows.dtype)
    return replace(
        forest,
        node_start=node_start,
        leaf_start=leaf_start,
        child=child,
        feature_code=feature_code,
        threshold=threshold,
        value=paths[leaves],
        leaf_rows=leaf_rows,
        leaf_weight=leaf_rows,
        leaf_impurity=np.zeros(len(leaves), np.uint8),
    )
