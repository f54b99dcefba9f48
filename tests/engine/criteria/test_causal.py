"""The causal criterion, against a search of every cut."""

import numpy as np
import pytest

from fastforest.engine.criteria.causal import causal_target
from fastforest.engine.walking import walk
from tests.engine.harness import Fit


def rows(seed, n_rows):
    rng = np.random.default_rng(seed)
    X, w = rng.integers(0, 20, (n_rows, 3)).astype(float), (rng.random(n_rows) < 0.3) - 0.3
    return X, w, w * (X[:, 0] > 8) + X[:, 1] / 20 + rng.standard_normal(n_rows)


def pulls(w, y):
    return (w - w.mean()) * (y - np.polyval(np.polyfit(w, y, 1), w))


@pytest.mark.parametrize("n_rows", [20, 300])
@pytest.mark.parametrize("seed", range(4))
def test_the_cut_is_the_best_allowed_for_the_relabelled_rows(seed, n_rows):
    X, w, y = rows(seed, n_rows)
    fit, labels = Fit(X, causal_target(y, w).values, "causal", max_depth=1), pulls(w, y)

    def gain(left):
        if any(len(set(w[side])) < 2 or side.mean() < 0.05 for side in (left, ~left)):
            return -1
        return sum(labels[side].sum() ** 2 / side.sum() for side in (left, ~left))

    leaves = walk.find_leaves(fit.forest, fit.ranks, 1)[:, 0]
    best = max(gain(column <= cut) for column in X.T for cut in range(20))
    assert gain(leaves == leaves[0]) == pytest.approx(best, rel=1e-4)


def test_every_leaf_has_both_arms():
    X, w, y = rows(0, 400)
    fit = Fit(X, causal_target(y, w).values, "causal")
    leaves = walk.find_leaves(fit.forest, fit.ranks, 1)[:, 0]
    assert len(set(leaves)) > 30
    assert set(leaves[w > 0]) == set(leaves[w < 0])


def test_the_roots_labels_order_the_levels():
    _, w, y = rows(0, 50)
    assert np.corrcoef(causal_target(1e100 * y, w).relabelled, pulls(w, y))[0, 1] == pytest.approx(1)
