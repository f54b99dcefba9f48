"""What is worked out after a fit is the same for a sparse matrix as for its dense form."""

import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse

from fastforest import OOBSearch, RandomForestQuantileRegressor, RandomForestRegressor
from fastforest.inspection import oob_curve, permutation_importance

X = sparse.random_array((200, 60), density=0.03, format="csr", random_state=0)
Y = X @ np.arange(60.0)


@pytest.fixture(autouse=True)
def small_blocks(monkeypatch):
    monkeypatch.setattr("fastforest.data.ranks.ranking._BLOCK_CELLS", 4000)
    monkeypatch.setattr("fastforest.training.rows._MOST_CELLS", 4000)


def test_either_form_is_accepted_as_the_training_rows():
    model = RandomForestQuantileRegressor(10, random_state=0).fit(X, Y)
    for answer in (
        lambda rows: oob_curve(model, rows, Y).error,
        lambda rows: permutation_importance(model, rows, Y, oob=True, random_state=0).importances,
        lambda rows: model.predict(rows, [0.1, 0.9], oob=True),
    ):
        assert_array_equal(answer(X), answer(X.toarray()))
        with pytest.raises(ValueError, match="X differs"):
            answer(X[::-1])


@pytest.mark.filterwarnings("ignore:Some inputs do not have OOB scores")
def test_a_search_scores_as_separate_fits_do():
    forest = RandomForestRegressor(10, random_state=0, oob_score=True)
    search = OOBSearch(forest, {"max_depth": [2, None]}, group_duplicates=False).fit(X, Y)
    expected = [forest.set_params(max_depth=depth).fit(X, Y).oob_score_ for depth in (2, None)]
    assert search.cv_results_["mean_test_score"] == pytest.approx(expected)
    assert search.score(X, Y) == pytest.approx(search.best_estimator_.score(X, Y))


def test_a_curve_makes_dense_only_the_columns_that_each_tree_uses(monkeypatch):
    monkeypatch.undo()
    wide = sparse.hstack([sparse.csr_array((200, 20_000)), X.multiply(np.resize([1, -1], 60))], format="csr")
    model = RandomForestRegressor(3, random_state=0).fit(wide, Y)
    expected = oob_curve(model, wide.toarray(), Y).error
    monkeypatch.setattr("fastforest.training.rows.Fit.check_training_rows", lambda *_: None)
    tracemalloc.start()
    error = oob_curve(model, wide, Y).error
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert_array_equal(error, expected)
    assert peak < 200 * 20_000  # half of the dense ranks
