import numpy as np
import pytest
from numpy.testing import assert_array_equal

from fastforest.engine.walking import shallow, walk
from fastforest.engine.walking.arrivals import Answers
from tests.engine import naive
from tests.engine.harness import Fit, mixed_fit


def grown(depth, n_features=9):
    rng = np.random.default_rng(depth)
    X = rng.standard_normal((3000, n_features))
    y = X[:, 0] + X[:, -1] + rng.standard_normal(3000)
    X[rng.random(X.shape) < 0.1] = np.nan
    return Fit(X, y * (depth > 0), n_trees=3, bootstrap=True, max_depth=depth or None)


@pytest.mark.parametrize(("depth", "n_features"), [(0, 9), (1, 2), (4, 9), (7, 3), (12, 9)])
@pytest.mark.parametrize("rows", [range(0, 300, 300), range(5, 300, 37), range(0, 3, 1)], ids=str)
def test_heaps_equal_plain_traversal(depth, n_features, rows):
    fit = grown(depth, n_features)
    forest, ranks = fit.forest, fit.ranks[: rows.stop]
    ends = np.array([[naive.path(forest, tree, row)[-1] for tree in range(3)] for row in ranks])
    nodes, totals = np.zeros_like(ends, np.int32), np.full((len(ranks), 1), 0.1)
    expected = totals.copy()
    for tree in range(3):
        expected += forest.leaf_values(tree)[forest.leaf_numbers[forest.node_start[tree] + ends[:, tree]]]
    for out in Answers(wants_nodes=True, nodes=nodes), Answers(totals, totals.ravel()):
        shallow.walk_shallow(forest, ranks, out, rows, 2)
    assert_array_equal(nodes[rows.start :], ends[rows.start :])
    assert_array_equal(totals[rows.start :], expected[rows.start :])
    assert_array_equal(totals[: rows.start], 0.1)


def test_heaps_and_row_groups_give_the_same_bits(monkeypatch):
    fit = grown(8)
    assert shallow.suits_heaps(fit.forest, Answers(), 1500)
    by_heaps = fit.predict(fit.X, n_workers=2)
    monkeypatch.setattr(walk, "suits_heaps", lambda *_: False)
    assert_array_equal(fit.predict(fit.X), by_heaps)


def test_heaps_refuse_what_they_cannot_hold():
    assert not shallow.suits_heaps(grown(13).forest, Answers(), 10**6)
    assert not shallow.suits_heaps(grown(1, 1025).forest, Answers(), 10**6)
    assert not shallow.suits_heaps(mixed_fit(max_depth=3).forest, Answers(), 10**6)
    many_classes = mixed_fit(3, 0, max_depth=3).forest
    assert not shallow.suits_heaps(many_classes, Answers(), 10**6)
    assert shallow.suits_heaps(many_classes, Answers(wants_nodes=True), 10**6)


def test_the_last_feature_that_fits_is_read():
    fit = grown(6, 1024)
    nodes = np.zeros((40, 3), np.int32)
    assert 1023 in fit.forest.features
    shallow.walk_shallow(
        fit.forest, fit.ranks[:40], Answers(wants_nodes=True, nodes=nodes), range(0, 40, 40), 1
    )
    assert_array_equal(
        nodes, [[naive.path(fit.forest, t, row)[-1] for t in range(3)] for row in fit.ranks[:40]]
    )
