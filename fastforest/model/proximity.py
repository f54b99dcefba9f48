"""Proximities: two rows are as near as the share of trees in which they reach the same leaf."""

from numbers import Integral

import numpy as np
from scipy import sparse

from fastforest.data import targets
from fastforest.data.aliases import Data, PerRow
from fastforest.data.ranks.ranking import training_blocks
from fastforest.engine.proximity.neighbours import nearest_rows
from fastforest.engine.proximity.remoteness import squared_proximities
from fastforest.model.labelled_rows import read_with_vectors
from fastforest.model.model import Model
from fastforest.model.tasks.labels import number_classes
from fastforest.sklearn_private import Interval, validate_parameter_constraints

MAX_NEIGHBOURS = 2**31 - 1
_COUNT = Interval(Integral, 1, None, closed="left")
_CONSTRAINTS = {"k": [_COUNT], "max_leaf_size": [_COUNT, None]}
_NORMAL_DEVIATION = 1.4826  # standard deviations of a normal distribution per median absolute deviation
_LEAST_SPREAD = 0.1
_LEAST_LEAF_LIMIT, _PAIRS_PER_TREE = 64, 2**22


def _leaf_limit(max_leaf_size: int | None, n_rows: int) -> int:
    return int(max_leaf_size or max(_LEAST_LEAF_LIMIT, _PAIRS_PER_TREE // n_rows))


def nearest(
    model: Model, X: Data, k: int, reference: Data | None, max_leaf_size: int | None
) -> sparse.csr_array:
    """Return each row's proximities to its `k` nearest rows of `reference`, or else of `X`."""
    validate_parameter_constraints(_CONSTRAINTS, {"k": k, "max_leaf_size": max_leaf_size}, "proximity")
    leaves = model.leaves(model.rank(X))
    others = None if reference is None else model.leaves(model.rank(reference))
    n_others = len(leaves if others is None else others)
    if len(leaves) * min(int(k), n_others) > MAX_NEIGHBOURS:
        raise ValueError(
            f"k={k:,} neighbours for each of {len(leaves):,} rows pass the limit of {MAX_NEIGHBOURS:,}."
        )
    return nearest_rows(
        model.forest, leaves, others, int(k), _leaf_limit(max_leaf_size, n_others), model.n_workers
    )


def remoteness_scores(model: Model, X: Data, y: PerRow, max_leaf_size: int | None) -> np.ndarray:
    """Return by how many robust standard deviations each row is more remote than is usual in its class."""
    validate_parameter_constraints(_CONSTRAINTS, {"max_leaf_size": max_leaf_size}, "outlier_scores")
    (leaves, classes), forest = _leaves_and_classes(model, X, y), model.forest
    sums = squared_proximities(
        forest, leaves, classes, _leaf_limit(max_leaf_size, len(leaves)), model.n_workers
    )
    # A row that meets no other counts as half of the rarest meeting, so that its score is finite.
    remoteness = 1 / np.maximum(sums, 0.5 / forest.n_trees**2)
    scores = _standardised(remoteness)
    for rows in np.split(np.argsort(classes, kind="stable"), np.cumsum(np.bincount(classes))[:-1]):
        # One row or two, as a misspelt label has, are their own median and would always score 0.
        if len(rows) > 2:
            scores[rows] = _standardised(remoteness[rows])
    return scores


def _leaves_and_classes(model: Model, X: Data, y: PerRow) -> tuple[np.ndarray, np.ndarray]:
    if y is None:
        leaves = model.leaves(model.rank(X))
        return leaves, np.zeros(len(leaves), np.int32)
    ranks, vectors = read_with_vectors(model, X, {"y": y}, ["any"])
    labels, missing, _ = vectors["y"]
    if labels.size != ranks.shape[0]:
        raise ValueError(f"y must hold one class for each row, but has shape {labels.shape}.")
    if missing is not None:
        raise ValueError(
            f"Input y contains NaN: the class is missing in {targets.count_rows(missing.sum())}."
        )
    if labels.dtype.kind == "f" and np.any(labels != np.floor(labels)):
        raise ValueError("y must hold classes, but has fractions. Leave it out to compare all rows.")
    blocks = (block for _, block in training_blocks(ranks))
    return model.leaves(blocks), number_classes(labels.ravel())[1]


def _standardised(remoteness: np.ndarray) -> np.ndarray:
    median = np.median(remoteness)
    spread = _NORMAL_DEVIATION * np.median(np.abs(remoteness - median))
    # A class of near duplicates has next to no spread, which would magnify the slightest difference.
    return (remoteness - median) / max(spread, _LEAST_SPREAD * median)
