"""Slow, obvious trees on raw values, which the kernels must agree with."""

import numpy as np

from fastforest.engine.dtypes import MISSING


def weighted_median(y, w):
    order = np.argsort(y)
    y, below = y[order], np.cumsum(w[order])
    middle = np.searchsorted(below, below[-1] / 2)
    return (y[middle] + y[middle + 1]) / 2 if below[middle] == below[-1] / 2 else y[middle]


def loss(criterion, Y, w):
    """Impurity times weight, averaged over the columns of Y."""
    return np.mean([_loss(criterion, y, w) for y in Y.T])


def _loss(criterion, y, w):
    if criterion in ("gini", "entropy"):
        shares = np.bincount(y, w)[np.unique(y)] / w.sum()
        return w.sum() * (1 - shares @ shares if criterion == "gini" else -shares @ np.log2(shares))
    if criterion == "absolute_error":
        return w @ np.abs(y - weighted_median(y, w))
    mean = np.average(y, weights=w)
    if criterion == "poisson":
        return w[y > 0] @ (y[y > 0] * np.log(y[y > 0] / mean)) if mean > 0 else np.inf
    return w @ (y - mean) ** 2


def leaf_value(criterion, Y, w, n_classes):
    if criterion == "absolute_error":
        return np.array([weighted_median(y, w) for y in Y.T])
    if n_classes in ((), (2,)):
        return np.average(Y, axis=0, weights=w)
    return np.concatenate([np.bincount(y, w, n) / w.sum() for y, n in zip(Y.T, n_classes, strict=True)])


def gain(criterion, Y, w, left):
    return loss(criterion, Y, w) - loss(criterion, Y[left], w[left]) - loss(criterion, Y[~left], w[~left])


def splits(X, min_rows=1):
    """Yield every way to split rows: feature, threshold, and the mask of the left side."""
    for feature, x in enumerate(X.T):
        values = np.unique(x[~np.isnan(x)])
        for threshold in [*(values[1:] + values[:-1]) / 2, np.inf]:
            for left in [x <= threshold, ~(x > threshold)][: 1 + np.isnan(x).any()]:
                if min_rows <= left.sum() <= len(x) - min_rows:
                    yield feature, threshold, left


def best_gain(criterion, X, Y, w, min_rows=1):
    return max((gain(criterion, Y, w, left) for _, _, left in splits(X, min_rows)), default=-np.inf)


def cart(criterion, X, Y, w, max_depth, n_classes=()):
    """Grow a tree on complete data, and return its function from a row to a prediction."""
    options = list(splits(X))
    if max_depth == 0 or not options or (Y[0] == Y).all():
        return lambda row: leaf_value(criterion, Y, w, n_classes)
    feature, threshold, left = max(options, key=lambda split: gain(criterion, Y, w, split[2]))
    low, high = (
        cart(criterion, X[side], Y[side], w[side], max_depth - 1, n_classes) for side in (left, ~left)
    )
    return lambda row: low(row) if row[feature] <= threshold else high(row)


def path(forest, tree, ranks):
    """Return the nodes, numbered within the tree, that one row of ranks visits."""
    root = forest.node_start[tree]
    nodes = [0]
    while forest.child[root + nodes[-1]] > 0:
        node = root + nodes[-1]
        feature, missing_left = divmod(int(forest.feature_code[node]), 2)
        rank = int(ranks[feature])
        if rank != MISSING and forest.level_start[feature] >= 0:
            rank = int(forest.level_order[tree, forest.level_start[feature] + rank])
        is_left = missing_left if rank == MISSING else rank + missing_left <= forest.threshold[node]
        nodes.append(nodes[-1] + int(forest.child[node]) + (not is_left))
    return nodes


def rows_by_node(forest, tree, ranks, rows):
    """Return which of `rows` pass through each node of a tree."""
    passing = [[] for _ in range(forest.node_start[tree + 1] - forest.node_start[tree])]
    for row in rows:
        for node in path(forest, tree, ranks[row]):
            passing[node].append(row)
    return [np.array(rows, int) for rows in passing]
