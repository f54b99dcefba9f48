import numpy as np
import pytest
from numpy.testing import assert_allclose

from fastforest.engine.walking.stages import add_cut_predictions
from tests.engine.harness import MIXED_TASKS, mixed_fit


@pytest.mark.parametrize("task", MIXED_TASKS)
def test_a_cut_tree_predicts_as_the_shallower_tree(task):
    fit, depths = mixed_fit(*task), np.array([1, 3, 99])
    totals = np.zeros((300, 3 * fit.forest.n_values))
    add_cut_predictions(depths, fit.forest, fit.ranks, totals, 2, np.zeros((5, 300), bool))
    shallower = [mixed_fit(*task, max_depth=depth).predict(fit.X) for depth in depths]
    assert_allclose(totals / 5, np.hstack(shallower))
