import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse

from fastforest.data.ranks.sparse import rank_sparse
from fastforest.engine.walking import walk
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
    ranks = rank_sparse(sparse.csr_array(X), fit.bins, 1)
    assert_array_equal(walk.mean_predictions(fit.forest, ranks, 2), fit.predict(X))
