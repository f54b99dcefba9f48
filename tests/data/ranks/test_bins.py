import numpy as np
from numpy.testing import assert_array_equal

from fastforest.data.ranks.bins import learn_bins


def test_edges_part_all_values_however_the_rows_are_chunked():
    X = np.random.default_rng(0).integers(0, 30, (500, 2)).astype(float)
    for blocks in [X], np.array_split(X, 7):
        bins, _ = learn_bins(blocks, np.zeros(2, np.int64), 1)
        assert_array_equal(bins.inner_edges(1), np.arange(29) + 0.5)
