import numpy as np
import pytest
from scipy import sparse

from fastforest.data.ranks import bins as bins_module
from fastforest.data.ranks.bins import Bins, learn_bins
from fastforest.data.ranks.ranking import rank_blocks
from fastforest.data.ranks.sparse import learn_sparse_bins
from fastforest.engine.dtypes import MISSING
from fastforest.engine.ordering import starts_of
from fastforest.engine.ranks.binning import MAX_BINS
from fastforest.engine.ranks.ranking import GROUP
from fastforest.model.float32 import find_clashes


def learn(*blocks):
    return learn_bins(blocks, np.zeros(blocks[0].shape[1], np.int64), 2)[0]


def rank(X, bins):
    return np.concatenate(list(rank_blocks([X], bins, 2)))


def awkward_columns(rng, n_rows, dtype):
    columns = [
        rng.standard_normal(n_rows),
        rng.lognormal(0, 8, n_rows),
        rng.choice([-np.inf, -0.0, 0.0, 1e-40, 1, np.nextafter(dtype(1), dtype(2)), np.inf, np.nan], n_rows),
        rng.choice([np.finfo(dtype).min, np.finfo(dtype).max], n_rows),
        np.full(n_rows, np.nan),
        np.ones(n_rows),
    ]
    return np.column_stack(columns).astype(dtype)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("order", "CF")
def test_ranks_are_exact_and_equal_a_plain_search(dtype, order):
    rng = np.random.default_rng(0)
    X = np.asarray(awkward_columns(rng, 5000, dtype), order=order)
    bins, new = learn(X), rng.permuted(awkward_columns(rng, 3000, dtype), axis=1)
    for feature, (x, ranks) in enumerate(zip(X.T, rank(X, bins).T, strict=True)):
        np.testing.assert_array_equal(
            ranks, np.where(np.isnan(x), MISSING, np.unique(x, return_inverse=True)[1])
        )
        edges, x = bins.edges[bins.edge_start[feature] : bins.edge_start[feature + 1]], new[:, feature]
        expected = np.where(np.isnan(x), MISSING, np.searchsorted(edges, x))
        np.testing.assert_array_equal(rank(new, bins)[:, feature], expected)


def test_each_way_to_search_edges_equals_a_plain_search():
    even = [np.append(np.arange(size), np.inf) for size in (0, 7, 8, 500)]
    # Edges far off press the others into one cell of the search grid.
    far = [1e8, 2e8, 3e8, 4e8, np.inf]
    edges = even + [np.append(np.arange(size), far) for size in (4, 7, 8, 15, 16, 3000, 65_000)]
    bins = Bins(starts_of(np.array(list(map(len, edges)))), np.concatenate(edges))
    assert {1, 3, 4, 5, 12} <= set(bins.search_grids.n_halvings)
    x = np.append(np.arange(-2, 65_002, 0.5), [*far, 2.5e8, 1e9, -np.inf])
    for own, ranks in zip(edges, rank(np.tile(x[:, None], len(edges)), bins).T, strict=True):
        np.testing.assert_array_equal(ranks, np.searchsorted(own, x))


def test_rows_wider_than_a_group_of_features_are_ranked():
    X = np.random.default_rng(3).random((21, GROUP + 3))
    for matrix in X, np.asfortranarray(X):
        np.testing.assert_array_equal(rank(matrix, learn(X)), X.argsort(axis=0).argsort(axis=0))


@pytest.mark.parametrize("run_rows", [2**20, 70_000])
def test_rare_values_and_tails_keep_bins_of_their_own(monkeypatch, run_rows):
    monkeypatch.setattr(bins_module, "_RUN_CELLS", run_rows)
    monkeypatch.setattr(bins_module, "_LEAST_RUN_ROWS", 1)
    rng = np.random.default_rng(1)
    rare = np.array([300.0, 500.0, 501.0])
    x = rng.permutation(np.concatenate([rng.random(200_000), rare, 1000 + rng.lognormal(0, 2, 200_000)]))
    bins = learn(x[:, None])
    ranks = rank(x[:, None], bins)[:, 0]
    sizes = np.bincount(ranks)
    assert 50_000 < len(sizes) <= MAX_BINS
    assert (sizes[ranks[np.isin(x, rare)]] == 1).all()
    assert (sizes[:500] == 1).all()
    assert (sizes[-500:] == 1).all()
    assert sizes.max() < 100
    np.testing.assert_array_equal(learn(*np.array_split(x[:, None], 13)).edges, bins.edges)


def test_sparse_input_gets_the_bins_and_ranks_of_its_dense_form():
    rng = np.random.default_rng(2)
    X = awkward_columns(rng, 400, np.float64).repeat(3, axis=1)
    X[rng.random(X.shape) < np.linspace(0, 1, X.shape[1])] = 0
    bins = learn_sparse_bins(sparse.csr_array(X), 1)[0]
    np.testing.assert_array_equal(bins.edges, learn(X).edges)
    np.testing.assert_array_equal(rank(sparse.csr_array(X), bins), rank(X, bins))


def test_an_edge_clashes_where_rounding_carries_a_value_across_it():
    X = np.array([[0.0], [1 + 2e-9], [1 + 4e-9], [2 - 4e-9], [2 - 2e-9], [3.0]])
    assert find_clashes(*learn_bins([X], np.zeros(1, np.int64), 1)).tolist() == [1, 3]
