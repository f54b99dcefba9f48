"""How the out-of-bag error falls as trees are added."""

from typing import Any, NamedTuple

import numpy as np

from fastforest.estimators.labelled import fitted_forest, read_labelled
from fastforest.model.scoring import check_scoring, error_of_means, score_means
from fastforest.training.out_of_bag import staged_means
from fastforest.training.settings import count_workers


class OOBCurve(NamedTuple):
    """Out-of-bag results of a forest's first tree, its first two, and so on.

    Attributes
    ----------
    n_trees : ndarray of int
        From 1 to the forest's size.
    error : ndarray of float
        The share of wrong labels, or the root mean squared error.
    score : ndarray of float
        Accuracy or R², unless `scoring` was given.
    """

    n_trees: np.ndarray
    error: np.ndarray
    score: np.ndarray


def oob_curve(model: Any, X: Any, y: Any, *, scoring: Any = None, sample_weight: Any = None) -> OOBCurve:
    """Return the out-of-bag error against the number of trees.

    Each point is the result of the forest with that `n_estimators`, on the rows that it left out.

    Parameters
    ----------
    model : fitted forest or OOBSearch
        It needs ``bootstrap=True``, but not `oob_score`.
    X, y
        The training data, in its order and in any form that `fit` takes. Other rows are refused.
    scoring : str or scorer, optional
        A scorer of scikit-learn, or its name.
    sample_weight : array-like of shape (n_rows,) or str, optional
        Weights for the error and the score.

    Returns
    -------
    OOBCurve
        A named tuple of the arrays `n_trees`, `error` and `score`.
    """
    model = fitted_forest(model)
    check_scoring(scoring)
    ranks, truth = read_labelled(model, X, y, sample_weight, oob=True)
    sizes, sampler = range(1, model.forest_.n_trees + 1), model._fitted_sampler()
    stages = staged_means(
        model.forest_, ranks, sampler, model.tree_seeds_, count_workers(model.n_jobs), sizes
    )
    points = [(error_of_means(truth, means), score_means(truth, means, scoring)) for means in stages]
    return OOBCurve(np.array(sizes), *np.array(points).T)
