"""How the out-of-bag error falls as trees are added."""

from typing import NamedTuple

import numpy as np

from fastforest.data.aliases import Data, PerRow
from fastforest.inspection.labelled import read_labelled
from fastforest.model.scoring import Scoring, check_scoring, counted_rows, score_values
from fastforest.model.tasks import Supervised, Truth
from fastforest.training.out_of_bag import staged_means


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


def oob_curve(
    model: object, X: Data, y: PerRow, *, scoring: Scoring = None, sample_weight: PerRow = None
) -> OOBCurve:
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
    check_scoring(scoring)
    fit, ranks, truth = read_labelled(model, X, y, sample_weight, oob=True)
    forest, task, sizes = fit.model.forest, fit.model.task, range(1, fit.model.forest.n_trees + 1)
    stages = staged_means(forest, ranks, fit.rows.sampler(), fit.rows.seeds, fit.model.n_workers, sizes)
    points = [(_error(task, truth, values), score_values(task, truth, values, scoring)) for values in stages]
    return OOBCurve(np.array(sizes), *np.array(points).T)


def _error(task: Supervised, truth: Truth, values: np.ndarray) -> float:
    truth, values = counted_rows(truth, values)
    return task.error(truth, values) if len(values) else np.nan
