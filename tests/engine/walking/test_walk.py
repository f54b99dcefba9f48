import numpy as np
import pytest
from scipy import sparse

from fastforest.data.ranks.sparse import rank_sparse
from fastforest.engine.walking import walk
from tests.engine import naive
from tests.engine.harness import Fit, make_target


def fitted(seed, criterion, n_classes, n_levels):
    rng = np.random.default_rng(seed)
    X = np.column_stack([rng.standard_normal((700, 3)), rng.permutation(700) % 9])
    y = make_target(rng, X[:, 0] + X[:, 3] % 2, criterion, n_classes)
    X[:, 2:][rng.random((700, 2)) < 0.1] = np.nan
    new = rng.permuted(X, axis=0)
    new[rng.random(new.shape) < 0.1] = np.nan
    return Fit(X, y, criterion, n_trees=5, bootstrap=True, n_levels=[0, 0, 0, n_levels]), new


@pytest.fixture(params=[5, 60, 600, 4096])
def _any_task_size(request, monkeypatch):
    monkeypatch.setattr(walk, "_TASK_CELLS", 6 * request.param)


@pytest.mark.usefixtures("_any_task_size")
@pytest.mark.parametrize("case", [(0, "squared_error", 0, 0), (1, "gini", 2, 9), (2, "gini", 6, 9)], ids=str)
def test_fast_traversal_equals_plain_traversal(case):
    fit, new = fitted(*case)
    forest, ranks = fit.forest, fit.rank(new)
    ends = np.array([[naive.path(forest, tree, row)[-1] for tree in range(5)] for row in ranks])
    np.testing.assert_array_equal(walk.find_leaves(forest, ranks, 2), ends)
    values = [forest.leaf_values(t)[~forest.child[forest.node_start[t] + ends[:, t]]] for t in range(5)]
    np.testing.assert_array_equal(fit.predict(new), sum(values) / 5)

    in_bag, totals = np.random.default_rng(0).random((5, len(new))) < 0.6, np.zeros_like(values[0])
    walk.add_predictions(forest, ranks, totals, 2, in_bag)
    np.testing.assert_array_equal(
        totals, sum(v * ~skip[:, None] for v, skip in zip(values, in_bag, strict=True))
    )


def test_batch_size_and_threads_change_no_bit():
    fit, new = fitted(3, "squared_error", 0, 9)
    new = np.tile(new, (3, 1))
    whole = fit.predict(new)
    np.testing.assert_array_equal(fit.predict(new, n_workers=3), whole)
    for size in 1, 7, 300:
        parts = [fit.predict(new[start : start + size]) for start in range(0, 600, size)]
        np.testing.assert_array_equal(np.concatenate(parts)[:600], whole[:600])


def test_unseen_missing_values_follow_the_heavier_child():
    x = np.arange(10.0)[:, None]
    for cut, expected in (3, 1), (7, 0):
        assert Fit(x, (x[:, 0] >= cut) * 1.0).predict(np.array([[np.nan]])) == expected


def test_ranks_of_another_width_are_refused():
    fit, _ = fitted(0, "squared_error", 0, 0)
    with pytest.raises(ValueError, match="4 features, not 3"):
        walk.find_leaves(fit.forest, fit.ranks[:, :3], 1)


@pytest.mark.usefixtures("_any_task_size")
@pytest.mark.parametrize(("dtype", "order"), [(np.float32, "C"), (np.float64, "F")])
def test_raw_values_go_where_their_ranks_do(dtype, order):
    fit, new = fitted(4, "gini", 3, 0)
    new[:60, 0], new[60:90, 1:3], new[90:120, 1:3] = fit.bins.edges[:600:10], np.inf, -np.inf
    new, edges = np.array(new, dtype, order=order), (fit.bins.edge_start, fit.bins.edges)
    # Some splits part missing values from all others.
    only_missing = (fit.forest.threshold == 0) & (fit.forest.feature_code % 2 == 1)
    assert only_missing.any() or (fit.forest.threshold == 65534).any()
    np.testing.assert_array_equal(walk.mean_predictions(fit.forest, new, 2, edges), fit.predict(new))


@pytest.mark.parametrize("task_rows", [1, 7, 300])
def test_sparse_ranks_go_where_dense_ones_do(monkeypatch, task_rows):
    fit, new = fitted(5, "gini", 3, 0)
    new[np.random.default_rng(0).random(new.shape) < 0.6] = 0
    monkeypatch.setattr(walk, "_SPARSE_CELLS", 7 * task_rows)
    monkeypatch.setattr(walk, "suits_columns", lambda *_: False)
    ranks = rank_sparse(sparse.csr_array(new), fit.bins, 1)
    np.testing.assert_array_equal(walk.mean_predictions(fit.forest, ranks, 2), fit.predict(new))
