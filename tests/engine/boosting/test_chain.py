"""A chain of boosted trees, against a slow and obvious one."""

import naive
import naive_boosting
import numpy as np
import pytest
from harness import assert_same_forest
from numpy.testing import assert_allclose

from fastforest.data.ranks.bins import learn_bins
from fastforest.data.ranks.ranking import rank_blocks
from fastforest.engine.boosting.chain import Chain, new_matrix
from fastforest.engine.boosting.losses import Logistic, Pinball, Poisson, Softmax, Squared
from fastforest.engine.boosting.rows import RATE, SHARE
from fastforest.engine.growth import Settings
from fastforest.engine.growth.search.dense import new_ranks
from fastforest.engine.walking import walk
from fastforest.training.recipe import join_grown

L2, LEARNING_RATE = 2.0, 0.4


def table(n_rows, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.integers(12, size=(n_rows, 3)).astype(float)
    signal = (X[:, 0] - X[:, 1] * (X[:, 2] > 5)) / 5 + rng.normal(size=n_rows)
    X[rng.random(n_rows) < 0.1, 1] = np.nan
    return X, signal, rng.uniform(0.5, 1.5, n_rows)


def new_chain(
    X, y, weights, loss, start, depth, share=1.0, n_levels=(0, 0, 0), n_workers=1, together=1, **options
):
    bins, features = learn_bins([X], np.array(n_levels), 1)
    ranks = np.concatenate(list(rank_blocks([X], bins, 1)), out=new_ranks(*X.shape))
    settings = Settings("squared_error", X.shape[1], depth, **options)
    chain = Chain(
        new_matrix(ranks, features, 1), loss, y, weights, np.array(start), settings, 0, n_workers, together
    )
    chain.dials[RATE], chain.dials[SHARE] = LEARNING_RATE, share
    return chain, ranks


@pytest.mark.parametrize("kind", [Squared, Logistic, Poisson])
@pytest.mark.parametrize("seed", range(2))
def test_scores_equal_the_obvious_ones(kind, seed):
    X, signal, weights = table(301, seed)
    y = {Squared: signal, Logistic: 1.0 * (signal > 0), Poisson: np.floor(np.exp(signal / 2))}[kind]
    chain, _ = new_chain(X, y, weights, kind(L2, np.inf), [0.1], depth=2)
    chain.grow(2), chain.grow(4)
    expected = naive_boosting.boost(kind.__name__, X, y, weights, [0.1], 6, 2, LEARNING_RATE, L2)
    assert_allclose(chain.scores, expected, atol=1e-4)


@pytest.mark.parametrize("n_classes", [1, 3, 8, 11])
@pytest.mark.parametrize("share", [1.0, 0.2])
def test_many_classes_take_the_obvious_steps_from_all_rows(n_classes, share):
    X, signal, weights = table(203)
    y, start = np.floor(signal * 3) % n_classes, np.linspace(-1, 1, n_classes)
    weights[::7] = 0
    chain, ranks = new_chain(X, y, weights, Softmax(L2, np.inf, n_classes), start, 3, share)
    forest = chain.grow(5).forest

    def leaves_of(stage):
        nodes = np.array([naive.path(forest, stage, row)[-1] for row in ranks])
        return [np.flatnonzero(nodes == node) for node in np.unique(nodes)]

    expected = naive_boosting.boost("Softmax", X, y, weights, start, 5, 3, LEARNING_RATE, L2, leaves_of)
    assert_allclose(chain.scores, expected, atol=1e-4)


@pytest.mark.parametrize("quantile", [0.1, 0.5, 0.8])
def test_pinball_scores_end_at_each_cells_quantile(quantile):
    X, signal, _ = table(4000)
    X = (X > 5).astype(float)
    chain, _ = new_chain(X, signal, np.ones(len(X)), Pinball(L2, np.inf, quantile), [0.0], depth=3)
    chain.grow(32), chain.grow(32)
    for cell in np.unique(X, axis=0):
        rows = (cell == X).all(axis=1)
        assert np.mean(signal[rows] < chain.scores[rows, 0]) == pytest.approx(quantile, abs=0.02)


@pytest.mark.parametrize("together", [1, 2])
def test_the_trees_add_up_to_the_scores_on_any_number_of_threads(together):
    X, signal, weights = table(70_001)
    weights[::3], forests = 0, []
    for n_workers in 1, 2, 3:
        options = {"n_levels": (0, 12, 12), "n_workers": n_workers, "together": together}
        chain, ranks = new_chain(X, signal, weights, Squared(L2, np.inf), [0.0], 11, 0.3, **options)
        forests.append(join_grown([chain.grow(3), chain.grow(2)]).forest)
        assert_allclose(5 * walk.mean_predictions(forests[-1], ranks, 1), chain.scores, atol=1e-5)
        assert_same_forest(forests[0], forests[-1])


def test_trees_that_are_searched_together_differ_and_fit_as_well():
    X, signal, weights = table(5000)
    errors = []
    for together in 1, 2:
        chain, ranks = new_chain(X, signal, weights, Squared(L2, np.inf), [0.0], 5, 0.3, together=together)
        leaves = walk.find_leaves(chain.grow(20).forest, ranks, 1)
        assert (leaves[:, 0] != leaves[:, 1]).any()
        errors.append(np.mean((chain.scores[:, 0] - signal) ** 2))
    assert errors[1] == pytest.approx(errors[0], rel=0.03)


def test_a_round_may_have_shallower_trees():
    X, signal, weights = table(5000)
    chain, _ = new_chain(X, signal, weights, Squared(L2, np.inf), [0.0], 4)
    assert [len(chain.grow(1, depth).forest.leaf_rows) for depth in (1, 3, 9, None)] == [2, 8, 16, 16]


@pytest.mark.parametrize("direction", [-1, 1])
def test_scores_follow_a_monotonic_direction(direction):
    X, signal, weights = table(2000)
    options = {"monotonic_cst": np.array([direction, 0, 0])}
    y = direction * (signal + np.sin(2 * X[:, 0]))
    chain, ranks = new_chain(X, y, weights, Squared(L2, np.inf), [0.0], 5, 0.5, **options)
    forest, rows = chain.grow(20).forest, np.repeat(ranks[:200], 12, axis=0)
    rows[:, 0] = np.tile(np.arange(12), 200)
    changes = direction * np.diff(walk.mean_predictions(forest, rows, 1).reshape(200, 12))
    assert changes.min() >= 0
    assert changes.mean() > 0.005
