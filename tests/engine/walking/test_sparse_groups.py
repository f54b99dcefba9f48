import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse

from fastforest.data.ranks.sparse import rank_sparse
from fastforest.engine.walking import walk
from fastforest.engine.walking.sparse_groups import suits_columns
from tests.engine.harness import Fit, make_target


@pytest.mark.parametrize("task_rows", [1, 50, 1000])
@pytest.mark.parametrize("criterion", ["squared_error", "gini"])
def test_walking_by_column_equals_walking_dense_rows(monkeypatch, criterion, task_rows):
    rng = np.random.default_rng(0)
    X = rng.standard_normal((600, 30))
    X[rng.random(X.shape) < 0.05] = np.nan
    X[rng.random(X.shape) > np.geomspace(0.9, 0.01, 30)] = 0
    X[:60] = X[-3:] = 0  # a whole task without entries, and empty rows at the end
    fit = Fit(X, make_target(rng, np.nansum(X, axis=1), criterion, 6), criterion, n_trees=4, bootstrap=True)
    monkeypatch.setattr(walk, "_SPARSE_TASK_ROWS", task_rows)
    monkeypatch.setattr(walk, "suits_columns", lambda *_: True)
    ranks = rank_sparse(sparse.csr_array(X), fit.bins, 1)
    assert_array_equal(walk.mean_predictions(fit.forest, ranks, 2), fit.predict(X))


def test_the_columns_that_splits_ask_about_decide_the_method():
    rng = np.random.default_rng(0)
    X = np.column_stack([1.0 + np.arange(600) % 2, rng.random((600, 50)) < 0.02])
    for y, expected in (X[:, 0], False), (X[:, 1:4].sum(axis=1), True):
        fit = Fit(X, y, max_depth=8)
        ranks = rank_sparse(sparse.csr_array(X), fit.bins, 1)
        assert suits_columns(fit.forest, ranks, 600) is expected
        assert not suits_columns(fit.forest, ranks, 10)
