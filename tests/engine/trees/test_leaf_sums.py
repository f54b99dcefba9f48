"""Sums by leaf."""

import numpy as np

from fastforest.engine.trees.leaf_sums import sum_by_leaf
from tests.engine.harness import leaves_and_proximities


def test_each_leaf_sums_its_weighted_rows():
    (forest, nodes, _), rng = leaves_and_proximities(), np.random.default_rng(0)
    weights, numbers = rng.integers(0, 3, nodes.T.shape).astype(np.float32), rng.random((len(nodes), 2))
    leaves = forest.leaf_start[:-1] + forest.leaf_numbers[forest.node_start[:-1] + nodes]
    expected = [((leaves == leaf) * weights.T).sum(axis=1) @ numbers for leaf in range(forest.leaf_start[-1])]
    np.testing.assert_allclose(sum_by_leaf(forest, nodes.T.copy(), weights, numbers, 1), expected)
