import numpy as np
import pytest
from mixed_table import mixed_table

from fastforest import IsolationForest, RandomForestRegressor
from fastforest.engine import small_trees, walk
from fastforest.engine.small_trees import sum_predictions


@pytest.mark.parametrize("model", [IsolationForest(n_estimators=9), RandomForestRegressor(9, max_depth=6)])
@pytest.mark.parametrize("n_rows", [1, 128, 1024, 2500])
def test_sums_equal_the_walks_bit_for_bit(model, n_rows, monkeypatch):
    monkeypatch.setattr(small_trees, "_LEAST_WALKS", 0)
    model.set_params(random_state=0).fit(*mixed_table())
    (ranks,) = model._rank(mixed_table(n_rows, seed=1)[0])
    walked = np.zeros((n_rows, 1))
    walk.add_predictions(model.forest_, ranks, walked, 1)
    np.testing.assert_array_equal(sum_predictions(model.forest_, ranks, 2), walked)
