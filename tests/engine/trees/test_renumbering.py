import numpy as np
from numpy.testing import assert_array_equal

from fastforest.engine.dtypes import RANK
from fastforest.engine.ordering import starts_of
from fastforest.engine.trees.renumbering import mapped_rows, mapped_trees, rank_sorted, used_edges
from fastforest.engine.walking.walk import mean_predictions
from tests.engine.harness import mixed_fit


def test_trees_predict_the_same_in_bins_of_only_their_own_edges():
    fit = mixed_fit(n_levels=0, max_depth=4)
    forest, start, edges = fit.forest, fit.bins.edge_start, fit.bins.edges
    kept = used_edges(forest, start, 1) | np.isinf(edges)
    assert kept.mean() < 0.5
    rank_map = rank_sorted(start, edges, starts_of(kept)[start], edges[kept], 1)
    trees = mapped_trees(forest, start, rank_map, np.zeros(4, np.int64), np.zeros((5, 1), RANK), 1)
    assert_array_equal(
        mean_predictions(trees, mapped_rows(fit.ranks, start, rank_map), 1), fit.predict(fit.X)
    )


def test_sorted_values_are_ranked_as_a_search_would():
    rng = np.random.default_rng(0)
    values = [np.sort(rng.integers(0, 50, size)).astype(float) for size in (1, 7, 8, 9, 100, 30)]
    edges = [
        np.append(np.sort(rng.choice(50, size, replace=False)), np.inf) for size in (3, 40, 0, 50, 9, 25)
    ]
    value_start, edge_start = (starts_of(np.array(list(map(len, runs)))) for runs in (values, edges))
    ranks = rank_sorted(value_start, np.concatenate(values), edge_start, np.concatenate(edges), 1)
    assert_array_equal(ranks, np.concatenate(list(map(np.searchsorted, edges, values))))
