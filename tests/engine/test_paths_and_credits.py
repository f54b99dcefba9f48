import numpy as np
import pytest
from mixed_table import mixed_table
from numpy.testing import assert_allclose, assert_array_equal

from fastforest import RandomForestClassifier
from fastforest.engine.explaining.explainer import Explainer
from fastforest.engine.walking.paths import paths_of
from fastforest.engine.walking.walk import find_leaves


@pytest.fixture(scope="module")
def fitted():
    """More classes than one pass explains, and more trees than there are groups."""
    X, y = mixed_table()
    model = RandomForestClassifier(9, random_state=0).fit(X, y.argsort().argsort() // 8)
    return model, next(model._rank(X))


@pytest.mark.parametrize("n_rows", [1, 9, 65])
@pytest.mark.parametrize("n_players", [1, 7])
def test_credits_sum_to_the_prediction(fitted, n_rows, n_players):
    model, ranks = fitted
    explainer = Explainer(model.forest_, np.arange(7) % n_players, 2)
    credits = explainer.explain(ranks[:n_rows])
    assert_allclose(explainer.expected + credits.sum(axis=1), model._mean_of(ranks[:n_rows]), atol=1e-14)


def test_paths_lead_from_each_root_through_children_to_the_leaf(fitted):
    model, ranks = fitted
    forest = model.forest_
    nodes, row_start = paths_of(forest, ranks, 2)
    is_leaf = forest.child[nodes] < 0
    assert np.isin((np.roll(nodes, -1) - nodes - forest.child[nodes])[~is_leaf], (0, 1)).all()
    assert_array_equal(nodes[is_leaf], (find_leaves(forest, ranks, 1) + forest.node_start[:-1]).ravel())
    assert_array_equal(nodes[np.roll(is_leaf, 1)], np.tile(forest.node_start[:-1], len(ranks)))
    assert_array_equal(np.flatnonzero(nodes == 0), row_start[:-1])
