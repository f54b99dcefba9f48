import numpy as np
import pytest
from numpy.testing import assert_allclose

from fastforest.engine.explaining.permuting import add_changes
from fastforest.engine.walking.walk import mean_predictions
from tests.engine.harness import MIXED_TASKS, mixed_fit


@pytest.mark.parametrize("task", MIXED_TASKS)
def test_changes_are_those_of_predicting_again(task):
    fit, donors = mixed_fit(*task), np.random.default_rng(0).integers(0, 300, (300, 7))
    forest, ranks, group_of_feature = fit.forest, fit.ranks, np.array([1, 0, -1, 1])
    changes = np.zeros((2, 7, 300, forest.n_values))
    add_changes(forest, ranks, group_of_feature, donors, changes, 2)
    for group, repeat in np.ndindex(2, 7):
        permuted = np.where(group_of_feature == group, ranks[donors[:, repeat]], ranks)
        expected = mean_predictions(forest, permuted, 1) - mean_predictions(forest, ranks, 1)
        assert_allclose(changes[group, repeat] / 5, expected, atol=1e-12)
