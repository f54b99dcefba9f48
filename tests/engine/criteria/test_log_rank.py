"""The log-rank criterion, against the exact statistic."""

import numpy as np
import pytest

from fastforest.engine.criteria.log_rank import survival_target, time_keys
from fastforest.engine.walking import walk
from tests.engine import naive_survival as naive
from tests.engine.harness import Fit


def grown(X, events, times, weights=None, **options):
    """Return a tree, and the leaf of each row."""
    keys = time_keys(events, times)[1]
    order = np.argsort(keys, kind="stable")
    weights = None if weights is None else weights[order]
    fit = Fit(X[order], keys[order], "log_rank", weights=weights, **options)
    return fit, walk.find_leaves(fit.forest, fit.rank(X), 1)[:, 0]


@pytest.mark.parametrize("n_rows", [22, 150])
def test_cuts_come_close_to_the_exact_log_ranks_best(n_rows):
    shares = []
    for rng in map(np.random.default_rng, range(8)):
        X = rng.standard_normal((n_rows, 3)).round(1)
        events, times = naive.tied_times(rng, X[:, 0] + X[:, 1] / 2)
        _, leaves = grown(X, events, times, max_depth=1, min_samples_leaf=5)
        lefts = [column <= cut for column in X.T for cut in np.unique(column)]
        best = max(naive.log_rank(events, times, left) for left in lefts if 5 <= left.sum() <= n_rows - 5)
        shares.append(naive.log_rank(events, times, leaves == leaves[0]) / best)
    assert min(shares) > 0.85
    assert np.mean(shares) > 0.97


def test_a_leafs_risk_is_its_hazard_summed_over_all_event_times():
    rng = np.random.default_rng(0)
    X, weights = rng.standard_normal((200, 3)), rng.uniform(0.5, 3, 200)
    events, times = naive.tied_times(rng, X[:, 0])
    fit, leaves = grown(X, events, times, weights, min_samples_leaf=8)
    at = np.unique(times[events])
    risks = [naive.curves(events, times, weights * (leaves == leaf), at)[1].sum() for leaf in leaves[:20]]
    np.testing.assert_allclose(fit.predict(X[:20])[:, 0], risks, rtol=1e-5)


def test_the_root_is_relabelled_with_martingale_residuals():
    events, times = naive.tied_times(np.random.default_rng(0), np.zeros(50))
    residuals = events - naive.curves(events, times, np.ones(50), times)[1]
    np.testing.assert_allclose(survival_target(time_keys(events, times)[1]).relabelled, residuals, atol=1e-12)
