import numpy as np
from numpy.testing import assert_allclose

from fastforest.engine.proximity.leaf_means import LeafMeans
from tests.engine.harness import leaves_and_proximities


def test_smoothing_averages_the_means_of_a_rows_leaves():
    forest, leaves, _ = leaves_and_proximities()
    values, meets = np.random.default_rng(0).random((len(leaves), 3)), leaves[:, None] == leaves
    expected = (meets / meets.sum(axis=1, keepdims=True)).mean(axis=2) @ values
    assert_allclose(LeafMeans(forest, leaves, np.ones(len(leaves)), 2).smooth(values), expected)


def test_counts_equal_repeated_rows():
    forest, leaves, _ = leaves_and_proximities()
    values, counts = np.random.default_rng(0).random((len(leaves), 3)), 1 + np.arange(len(leaves)) % 4
    rows = np.arange(len(leaves)).repeat(counts)
    repeated = LeafMeans(forest, leaves[rows], np.ones(len(rows)), 1).smooth(values[rows])
    assert_allclose(LeafMeans(forest, leaves, counts, 1).smooth(values)[rows], repeated)
