import numpy as np
from numpy.testing import assert_allclose

from fastforest.engine.proximity.leaf_means import LeafMeans
from tests.engine.harness import leaves_and_proximities


def test_smoothing_averages_the_means_of_a_rows_leaves():
    forest, leaves, _ = leaves_and_proximities()
    values, meets = np.random.default_rng(0).random((len(leaves), 3)), leaves[:, None] == leaves
    expected = (meets / meets.sum(axis=1, keepdims=True)).mean(axis=2) @ values
    assert_allclose(LeafMeans(forest, leaves, 2).smooth(values), expected)
