"""Proximities: two rows are as near as the share of trees in which they reach the same leaf."""

from collections.abc import Iterable
from numbers import Integral
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.utils._param_validation import Interval, validate_params

from fastforest.data import targets
from fastforest.data.ranks.ranking import training_blocks
from fastforest.engine.proximity.neighbours import nearest_rows
from fastforest.engine.proximity.remoteness import squared_proximities
from fastforest.engine.walking import walk
from fastforest.estimators.fitted import FittedTrees, join_rows
from fastforest.estimators.labelled import fitted_model
from fastforest.model.labelled_rows import read_beside
from fastforest.model.labels import number_classes
from fastforest.training.settings import count_workers

MAX_NEIGHBOURS = 2**31 - 1
_COUNT = [Interval(Integral, 1, None, closed="left")]
_NORMAL_DEVIATION = 1.4826  # standard deviations of a normal distribution per median absolute deviation
_LEAST_SPREAD = 0.1
_LEAST_LEAF_LIMIT, _PAIRS_PER_TREE = 64, 2**22


def _leaf_limit(max_leaf_size: int | None, n_rows: int) -> int:
    return int(max_leaf_size or max(_LEAST_LEAF_LIMIT, _PAIRS_PER_TREE // n_rows))


def _leaves_of(model: FittedTrees, blocks: Iterable[np.ndarray]) -> np.ndarray:
    """Return the leaves of blocks of ranks, in half the memory that `apply` takes."""
    return join_rows(
        [walk.find_leaves(model.forest_, ranks, count_workers(model.n_jobs)) for ranks in blocks]
    )


@validate_params({"k": _COUNT, "max_leaf_size": [*_COUNT, None]}, prefer_skip_nested_validation=True)
def proximity(
    model: Any, X: Any, k: int = 10, *, reference: Any = None, max_leaf_size: int | None = None
) -> sparse.csr_array:
    """Find each row's nearest rows: those with which it shares a leaf in the most trees.

    Parameters
    ----------
    model : fitted forest
    X : array, sparse matrix, table or path
        Rows with the columns seen at fit.
    k : int, default=10
        The most neighbours that a row gets. Ties go to the earlier row.
    reference : array, sparse matrix, table or path, optional
        The rows among which to look. By default they are the other rows of `X`.
    max_leaf_size : int, optional
        A row whose leaves each hold at most this many reference rows (or ``k + 1``, if that is more)
        gets exactly its nearest rows. Larger leaves are searched in a sample of this size, which may
        miss a neighbour; the proximities of those found are still exact. The default is 2**22 divided by
        the number of reference rows, and at least 64: up to 2,048 rows, nothing is sampled.

    Returns
    -------
    scipy.sparse.csr_array of shape (n_rows, n_reference_rows)
        Shares of the trees, above 0 and up to 1. Rows that share no leaf are never neighbours.
    """
    model = fitted_model(model, FittedTrees, "forest")
    leaves = _leaves_of(model, model._rank(X))
    others = None if reference is None else _leaves_of(model, model._rank(reference))
    n_others = len(leaves if others is None else others)
    if len(leaves) * min(int(k), n_others) > MAX_NEIGHBOURS:
        raise ValueError(
            f"k={k:,} neighbours for each of {len(leaves):,} rows pass the limit of {MAX_NEIGHBOURS:,}."
        )
    return nearest_rows(
        model.forest_,
        leaves,
        others,
        int(k),
        _leaf_limit(max_leaf_size, n_others),
        count_workers(model.n_jobs),
    )


@validate_params({"max_leaf_size": [*_COUNT, None]}, prefer_skip_nested_validation=True)
def outlier_scores(model: Any, X: Any, y: Any = None, *, max_leaf_size: int | None = None) -> np.ndarray:
    """Measure how far each row lies from the other rows of its class, as mislabelled rows do.

    A row's remoteness is one over the sum of its squared proximities to the others of its class
    (Breiman and Cutler's measure). Its score says by how many robust standard deviations that exceeds
    the median of the class, or of all rows if the class has only one or two.

    Parameters
    ----------
    model : fitted forest
    X : array, sparse matrix, table or path
        Rows with the columns seen at fit; usually the training rows.
    y : array-like of shape (n_rows,) or str, optional
        The classes, or the name of their column. By default all rows are one class.
    max_leaf_size : int, optional
        A row's sum is exact if none of its leaves holds more rows of its class than this. Otherwise it
        is estimated, without bias, from this many of the rows that it meets. The default is that of
        `proximity`.

    Returns
    -------
    ndarray of shape (n_rows,)
        About 0 for a typical row, and the higher the more remote.
    """
    model = fitted_model(model, FittedTrees, "forest")
    leaves, classes = _leaves_and_classes(model, X, y)
    forest = model.forest_
    sums = squared_proximities(
        forest, leaves, classes, _leaf_limit(max_leaf_size, len(leaves)), count_workers(model.n_jobs)
    )
    # A row that meets no other counts as half of the rarest meeting, so that its score is finite.
    remoteness = 1 / np.maximum(sums, 0.5 / forest.n_trees**2)
    scores = _standardised(remoteness)
    for rows in np.split(np.argsort(classes, kind="stable"), np.cumsum(np.bincount(classes))[:-1]):
        # One row or two, as a misspelt label has, are their own median and would always score 0.
        if len(rows) > 2:
            scores[rows] = _standardised(remoteness[rows])
    return scores


def _leaves_and_classes(model: FittedTrees, X: Any, y: Any) -> tuple[np.ndarray, np.ndarray]:
    if y is None:
        leaves = _leaves_of(model, model._rank(X))
        return leaves, np.zeros(len(leaves), np.int32)
    ranks, vectors = read_beside(model, X, {"y": y}, ["any"])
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
    return _leaves_of(model, blocks), number_classes(labels.ravel())[1]


def _standardised(remoteness: np.ndarray) -> np.ndarray:
    median = np.median(remoteness)
    spread = _NORMAL_DEVIATION * np.median(np.abs(remoteness - median))
    # A class of near duplicates has next to no spread, which would magnify the slightest difference.
    return (remoteness - median) / max(spread, _LEAST_SPREAD * median)
