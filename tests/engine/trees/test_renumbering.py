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
