import numpy as np
import pytest
from scipy import sparse

from fastforest.engine.criteria import Target, description
from fastforest.engine.growth.search import dense
from fastforest.engine.ranks.inputs import SparseRanks
from fastforest.engine.trees.subtrees import node_depths, sum_leaves
from fastforest.engine.walking import walk
from tests.engine import naive
from tests.engine.harness import Fit, assert_same_forest, make_target

TASKS = [
    ("squared_error", 0, 1),
    ("squared_error", 0, 3),
    ("gini", 2, 1),
    ("gini", 5, 1),
    ("gini", 3, 2),
    ("entropy", 4, 1),
    ("poisson", 0, 1),
    ("absolute_error", 0, 2),
]


def coarse_data(seed, n_rows, n_features, criterion, n_classes=2, n_outputs=1, missing=0.0):
    """Few enough distinct values that every search is exact."""
    rng = np.random.default_rng(seed)
    X = rng.integers(0, rng.integers(2, 12, n_features), (n_rows, n_features)).astype(float)
    y = make_target(rng, (X[:, 0] - X[:, -1]) / 3, criterion, n_classes, n_outputs)
    X[rng.random(X.shape) < missing] = np.nan
    return rng, X, y


def assert_every_node_is_optimal(fit, min_rows=1):
    weights = fit.sampler.weights(fit.seeds)[0].astype(float) * fit.sampler.weight_unit
    forest, leaf_values, gains = fit.forest, fit.forest.leaf_values(0), np.zeros(fit.X.shape[1])
    passing = naive.rows_by_node(forest, 0, fit.ranks, np.flatnonzero(weights))
    for node, rows in enumerate(passing):
        X, Y, w, child = fit.X[rows], fit.Y[rows], weights[rows], forest.child[node]
        best = -np.inf if (Y[0] == Y).all() else naive.best_gain(fit.criterion, X, Y, w, min_rows)
        if child < 0:
            assert best == -np.inf
            assert forest.leaf_rows[~child] == len(rows) >= min_rows
            assert forest.leaf_weight[~child] * forest.weight_unit == pytest.approx(w.sum())
            np.testing.assert_allclose(
                leaf_values[~child], naive.leaf_value(fit.criterion, Y, w, fit.n_classes)
            )
        else:
            gain = naive.gain(fit.criterion, Y, w, np.isin(rows, passing[node + child]))
            assert gain == pytest.approx(best, abs=1e-5 * naive.loss(fit.criterion, Y, w))
            gains[forest.feature_code[node] >> 1] += gain
    np.testing.assert_allclose(fit.gains[0] * forest.weight_unit, gains, rtol=1e-3, atol=1e-4 * gains.max())


@pytest.mark.parametrize("task", TASKS, ids=str)
@pytest.mark.parametrize(
    ("missing", "min_rows", "weighted"), [(0, 1, False), (0.2, 1, True), (0.05, 3, False)]
)
def test_every_split_is_the_best_of_a_naive_search(task, missing, min_rows, weighted):
    rng, X, y = coarse_data(len(str(task)), 90, 4 if weighted else 10, *task, missing=missing)
    weights = rng.lognormal(size=len(X)) * 1e-3 if weighted else None
    fit = Fit(X, y, task[0], weights=weights, bootstrap=not weighted, min_samples_leaf=min_rows)
    assert_every_node_is_optimal(fit, min_rows)


@pytest.mark.parametrize("seed", range(4))
def test_tiny_nodes_are_exact_on_continuous_values(seed):
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((2000, 3))
    kept = np.arange(len(X)) < 24  # the other rows only spread the ranks out
    assert_every_node_is_optimal(Fit(X, rng.lognormal(0, 3, len(X)), weights=kept * 1.0))


@pytest.mark.parametrize("seed", range(4))
def test_predictions_equal_a_naive_cart(seed):
    rng, X, y = coarse_data(seed, 400, 5, "squared_error")
    tree, new = naive.cart("squared_error", X, y, np.ones(len(X)), 3), rng.permuted(X, axis=0)
    np.testing.assert_allclose(Fit(X, y, max_depth=3).predict(new), [tree(row) for row in new])


def as_sparse(ranks):
    zero_rank = np.zeros(ranks.shape[1], np.uint16)
    return SparseRanks(sparse.csr_array(ranks), zero_rank)


@pytest.mark.parametrize(
    "task", [("squared_error", 0, 1), ("gini", 2, 1), ("gini", 4, 1), ("gini", 3, 2)], ids=str
)
@pytest.mark.parametrize("min_rows", [1, 3])
def test_sparse_splits_are_the_best_too(task, min_rows):
    rng, X, y = coarse_data(5, 120, 11, *task, missing=0.1)
    X[:, 1:][rng.random((len(X), 10)) < 0.93] = 0
    X[:, 0] *= rng.random(len(X)) < 0.7
    fit = Fit(X, y, task[0], bootstrap=True, min_samples_leaf=min_rows, convert=as_sparse)
    assert_every_node_is_optimal(fit, min_rows)


def mixed_data(seed, n_rows=3000):
    rng = np.random.default_rng(seed)
    X = np.column_stack([rng.standard_normal((n_rows, 10)), rng.permutation(n_rows) % 40, np.zeros(n_rows)])
    y = X[:, 0] * X[:, 1] + X[:, 10] % 3 + rng.standard_normal(n_rows)
    X[:, 1:11][rng.random((n_rows, 10)) < 0.05] = np.nan
    return X, y, {"n_levels": [0] * 10 + [40, 0], "bootstrap": True, "max_features": 3}


def assert_leaves_count_their_rows(fit, y):
    leaves = walk.find_leaves(fit.forest, fit.ranks, 1)
    for tree, weights in enumerate(fit.sampler.weights(fit.seeds)):
        forest = fit.forest.select(tree, tree + 1)
        leaf = ~forest.child[leaves[:, tree]]
        np.testing.assert_array_equal(np.bincount(leaf, weights > 0), forest.leaf_rows)
        np.testing.assert_allclose(np.bincount(leaf, weights * y) / np.bincount(leaf, weights), forest.value)
        assert sum_leaves(forest, forest.leaf_weight)[0] == len(y)


@pytest.mark.parametrize("random_cuts", [False, True])
def test_in_bag_rows_reach_the_leaves_that_counted_them(random_cuts):
    X, y, options = mixed_data(0)
    fit = Fit(X, y, n_trees=3, min_samples_leaf=2, random_cuts=random_cuts, **options)
    assert_leaves_count_their_rows(fit, y)
    assert fit.forest.leaf_rows.min() == 2


def test_a_tree_depends_on_its_seed_alone():
    X, y, options = mixed_data(1)
    forest = Fit(X, y, n_trees=7, **options).forest
    assert_same_forest(forest, Fit(X, y, n_trees=7, n_workers=3, **options).forest)
    assert_same_forest(forest.select(0, 2), Fit(X, y, n_trees=2, **options).forest)
    assert_same_forest(forest, Fit(X, y, n_trees=7, convert=np.asfortranarray, **options).forest)
    assert not set(np.diff(forest.node_start)) <= set(
        np.diff(Fit(X, y, n_trees=7, seed=1, **options).forest.node_start)
    )


@pytest.mark.parametrize("n_features", [12, 30, 50, 90])
@pytest.mark.parametrize("max_features", [3, None])
def test_copies_of_rows_and_columns_change_nothing(monkeypatch, n_features, max_features):
    X, y, options = mixed_data(2, 8000)
    X = np.hstack([X, np.random.default_rng(0).integers(0, 3, (len(X), n_features - 12))])
    options |= {
        "n_levels": options["n_levels"] + [0] * (n_features - 12),
        "max_features": max_features or n_features,
    }
    fit = Fit(X, y, n_trees=2, **options)
    assert_leaves_count_their_rows(fit, y)
    monkeypatch.setattr(dense, "_COPY_BYTES", (3600 * n_features, 1000 * n_features))
    assert_same_forest(fit.forest, Fit(X, y, n_trees=2, **options).forest)
    monkeypatch.setattr(dense, "_COLUMN_BYTES", (0, 2**30))
    assert_same_forest(fit.forest, Fit(X, y, n_trees=2, **options).forest)


@pytest.mark.parametrize("task", [("squared_error", 0), ("gini", 2), ("gini", 5), ("entropy", 3)], ids=str)
def test_sums_of_whole_and_of_fractional_weights_agree(task):
    rng, X, y = coarse_data(7, 3000, 5, *task, missing=0.1)
    weights, options = rng.integers(1, 4, len(X)), {"max_depth": 4, "min_samples_leaf": 40}
    whole, halved = (Fit(X, y, task[0], weights=weights * share, **options).forest for share in (1.0, 0.5))
    np.testing.assert_array_equal(whole.feature_code, halved.feature_code)
    np.testing.assert_array_equal(whole.threshold, halved.threshold)


@pytest.mark.parametrize(("place", "n_outputs"), [(0, 1), (500_000, 1), (-1, 1), (0, 2)])
def test_an_outlier_rounds_no_other_target_away_wherever_it_stands(place, n_outputs):
    rng = np.random.default_rng(0)
    X = rng.integers(0, 200, (1_000_000, 1)).astype(np.float32)
    y = (X[:, 0] > 100) + rng.standard_normal(len(X)) / 2
    X[place], y[place] = 150, 20_000
    fit, left = Fit(X, np.tile(y[:, None], n_outputs), max_depth=1), X[:, 0] <= 100
    assert set(fit.forest.leaf_rows) == {left.sum(), (~left).sum()}
    gain = left.sum() * (~left).mean() * (y[left].mean() - y[~left].mean()) ** 2
    assert fit.gains.sum() == pytest.approx(gain, rel=1e-4)


def test_a_trend_holds_in_nodes_that_begin_with_an_outlier():
    x = np.arange(80_000) % 4.0
    y = x + 10.1
    y[:4] = -1000
    options = {"max_leaf_nodes": 4, "ccp_alpha": 1e-9, "monotonic_cst": np.array([1])}
    predicted = Fit(x[:, None], y, **options).predict(x[:4, None])[:, 0]
    np.testing.assert_allclose(predicted, np.bincount(x.astype(int), y) / 20_000)


def test_a_node_too_heavy_for_fixed_point_is_summed_in_parts():
    x = np.arange(2**20 + 1000) % 7.0
    y, weights = (x > 2) + 2.0 * (x > 4), np.full(len(x), 5.0)
    fit = Fit(x[:, None], y, weights=weights, min_samples_leaf=2)
    np.testing.assert_array_equal(fit.predict(x[:7, None])[:, 0], y[:7])
    assert len(fit.forest.value) == 3
    assert fit.gains.sum() == pytest.approx(weights.sum() * y.var(), rel=1e-5)


@pytest.mark.parametrize("n_classes", [32, 33, 60])
def test_classes_are_numbered_with_and_without_a_mask(n_classes):
    _, X, y = coarse_data(8, 120, 3, "gini", n_classes)
    assert_every_node_is_optimal(Fit(X, y, "gini", bootstrap=True))


@pytest.mark.parametrize("task", [("squared_error", 0), ("gini", 5)], ids=str)
def test_what_unset_memory_holds_changes_nothing(monkeypatch, task):
    _, X, y = coarse_data(9, 1003, 11, *task, missing=0.1)
    options = {"n_trees": 2, "bootstrap": True, "max_features": 4}
    clean = Fit(X, y, task[0], **options)
    expected = clean.predict(X)

    def all_ones(shape, dtype=float):
        array = np.zeros(shape, dtype)
        array.reshape(-1).view(np.uint8)[:] = 255
        return array

    monkeypatch.setattr(np, "empty", all_ones)
    dirty = Fit(X, y, task[0], **options)
    assert_same_forest(clean.forest, dirty.forest)
    np.testing.assert_array_equal(dirty.predict(X), expected)


def test_a_tree_cut_at_a_depth_is_the_tree_of_that_depth():
    X, y, options = mixed_data(3)
    full, shallow = Fit(X, y, **options).forest, Fit(X, y, max_depth=5, **options).forest
    above, shallow_above = node_depths(full) < 5, node_depths(shallow) < 5
    np.testing.assert_array_equal(full.feature_code[above], shallow.feature_code[shallow_above])
    np.testing.assert_array_equal(full.threshold[above], shallow.threshold[shallow_above])


def test_weights_equal_repeated_rows_in_any_order():
    rng, X, y = coarse_data(4, 200, 6, "gini", 3)
    repeats = rng.integers(1, 4, len(X))
    rows = rng.permutation(np.repeat(np.arange(len(X)), repeats))
    for criterion in "gini", "squared_error":
        weighted, repeated = Fit(X, y, criterion, weights=repeats * 1.0), Fit(X[rows], y[rows], criterion)
        np.testing.assert_array_equal(weighted.forest.threshold, repeated.forest.threshold)
        np.testing.assert_allclose(weighted.predict(X + 0.3), repeated.predict(X + 0.3))


def test_ties_favour_no_column():
    x = np.arange(40.0)
    forest = Fit(np.tile(x, (10, 1)).T, x, n_trees=400, max_depth=1).forest
    assert np.bincount(forest.feature_code[forest.child > 0] >> 1, minlength=10).min() > 20


def test_options_of_growth_together():
    rng, X, y = coarse_data(6, 600, 4, "squared_error")
    options = {"max_leaf_nodes": 12, "ccp_alpha": 1e-9, "monotonic_cst": np.array([0, 1, 0, 0])}
    fit = Fit(X, y, **options)
    assert len(fit.forest.value) == 12
    shifted = X + np.array([0, 1, 0, 0]) * rng.integers(1, 4, (len(X), 1))
    assert (fit.predict(shifted) >= fit.predict(X)).all()
    errors = []
    for alpha in 1e-9, 0.02, 100:
        pruned = Fit(X, y, **{**options, "ccp_alpha": alpha})
        errors.append(np.mean((pruned.predict(X) - y) ** 2))
        assert pruned.forest.leaf_rows.sum() == len(X)
    assert errors[0] < errors[1] < errors[2] == pytest.approx(y.var())


def test_a_known_seed_grows_a_known_forest():
    # Any CPU must give these numbers; the data is made with integer arithmetic for the same reason.
    cells = np.arange(4000 * 6, dtype=np.int64).reshape(-1, 6)
    X = (cells**2 * 7919 % 10007).astype(float)
    y = (X[:, 0] * X[:, 1] + X[:, 2] * 3000) % 30_000_001
    forest = Fit(X, y, n_trees=3, bootstrap=True, max_features=3, min_samples_leaf=2).forest
    assert (len(forest.child), int(forest.threshold.sum()), int(forest.feature_code.sum())) == (
        6639,
        223086129,
        14319,
    )


@pytest.mark.parametrize("scale", [2.0**-25, 1, 2.0**30])
def test_float32_targets_give_the_trees_of_float64_ones(monkeypatch, scale):
    X, y, options = mixed_data(5)
    y = (y**3 / 100).astype(np.float32).astype(float) * scale
    y[abs(y) < 2.0**-39] = 0
    assert Target(y[:, None]).first.dtype == np.float32
    narrow = Fit(X, y, n_trees=2, **options).forest
    monkeypatch.setattr(description, "_FLOAT32_RANGE", 1e-9)
    assert_same_forest(narrow, Fit(X, y, n_trees=2, **options).forest)
