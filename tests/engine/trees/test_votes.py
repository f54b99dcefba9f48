import numpy as np
from numpy.testing import assert_array_equal

from fastforest.engine.trees.votes import with_votes
from tests.engine.harness import mixed_fit


def test_each_leaf_votes_for_its_first_largest_class():
    forest = mixed_fit(n_classes=3, max_depth=4).forest
    voting = with_votes(forest, (3,))
    for tree in range(forest.n_trees):
        assert_array_equal(voting.leaf_values(tree), np.eye(3)[forest.leaf_values(tree).argmax(axis=1)])
