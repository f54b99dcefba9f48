"""Which rows are alike, and which are unlike the rest of their class."""

import numpy as np
from scipy import sparse

from fastforest.data.aliases import Data, PerRow
from fastforest.estimators.base import model_of
from fastforest.model.proximity import nearest, remoteness_scores


def proximity(
    model: object, X: Data, k: int = 10, *, reference: Data | None = None, max_leaf_size: int | None = None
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
    return nearest(model_of(model), X, k, reference, max_leaf_size)


def outlier_scores(
    model: object, X: Data, y: PerRow = None, *, max_leaf_size: int | None = None
) -> np.ndarray:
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
    return remoteness_scores(model_of(model), X, y, max_leaf_size)
