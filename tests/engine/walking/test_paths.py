import numpy as np
from numpy.testing import assert_array_equal

from fastforest.engine.walking.paths import paths_of
from fastforest.engine.walking.walk import find_leaves
from tests.engine.harness import mixed_fit


def test_paths_lead_from_each_root_through_children_to_the_leaf():
    fit = mixed_fit(n_classes=3, n_trees=9)
    forest, ranks = fit.forest, fit.ranks
    nodes, row_start = paths_of(forest, ranks, 2)
    is_leaf = forest.is_leaf[nodes]
    assert np.isin((np.roll(nodes, -1) - forest.left_children[nodes])[~is_leaf], (0, 1)).all()
    assert_array_equal(nodes[is_leaf], (find_leaves(forest, ranks, 1) + forest.node_start[:-1]).ravel())
    assert_array_equal(nodes[np.roll(is_leaf, 1)], np.tile(forest.node_start[:-1], len(ranks)))
    assert_array_equal(np.flatnonzero(nodes == 0), row_start[:-1])
