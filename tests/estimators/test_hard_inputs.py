"""Small inputs on which forest libraries are known to go wrong."""

import numpy as np
import pyarrow as pa
import pytest
from scipy import sparse

from fastforest import ExtraTreesRegressor, RandomForestClassifier, RandomForestRegressor


def exact(x, y, kind=RandomForestRegressor, **parameters):
    return kind(3, bootstrap=False, random_state=0, **parameters).fit(np.reshape(x, (len(y), -1)), y)


@pytest.mark.parametrize("n_rows", [5000, 1_000_000])
def test_the_largest_of_a_heavy_tail_predict_their_own_values(n_rows):
    x = np.random.default_rng(0).lognormal(0, 2, n_rows)
    largest = np.sort(x)[-100:]
    np.testing.assert_allclose(exact(x, x).predict(largest[:, None]), largest)


@pytest.mark.parametrize("n_rows", [5000, 1_000_000])
def test_rare_values_are_told_apart(n_rows):
    x = np.random.default_rng(0).permutation(np.repeat([0, 1, 2], [n_rows - 10, 5, 5]))
    model = exact(x, x == 2, RandomForestClassifier)
    np.testing.assert_array_equal(model.predict_proba([[1], [2]])[:, 1], [0, 1])


@pytest.mark.parametrize("is_packed", [False, True])
def test_thresholds_lie_in_the_middle_of_the_raw_gap(is_packed):
    x = np.arange(1000.0)
    is_marked = (x >= 100) & (x < 900)
    y = np.where(is_marked, 100, x >= 900)
    if is_packed:
        x[is_marked] = np.linspace(100, 200, 800)
    np.testing.assert_array_equal(exact(np.c_[x, is_marked], y).predict([[300, 0], [700, 0]]), [0, 1])


def test_growth_goes_on_past_constant_columns():
    X = np.zeros((60, 10))
    X[:, 6] = y = np.arange(60.0)
    np.testing.assert_array_equal(exact(X, y, max_features=1).predict(X), y)


@pytest.mark.parametrize(
    "pair",
    [
        (20180131, 20180132),
        (1_700_000_000, 1_700_000_001),
        (2**60, 2**60 + 1),
        (0, 1e-8),
        (1.0, np.nextafter(1, 2)),
    ],
)
def test_close_values_are_separated(pair):
    x, y = np.tile(pair, 20)[:, None], np.tile([0, 1], 20)
    np.testing.assert_array_equal(exact(x, y, RandomForestClassifier).predict(x), y)


@pytest.mark.parametrize(("scale", "offset"), [(1e-9, 0), (1, 1e9), (1e-140, 0), (1e140, 0)])
def test_the_scale_and_offset_of_the_target_do_not_matter(scale, offset):
    x, new = np.random.default_rng(0).random((2, 2000, 2))
    predictions = exact(x, x[:, 0] * scale + offset, max_depth=7).predict(new)
    np.testing.assert_allclose((predictions - offset) / scale, new[:, 0], atol=0.02)


def test_sums_do_not_drift_over_twenty_million_rows():
    rng = np.random.default_rng(0)
    x = (rng.random(20_000_000, np.float32) < 0.05).astype(np.float32)
    y = 1000 + rng.random(len(x)) / 2 + x / 2
    model = RandomForestRegressor(1, bootstrap=False, n_jobs=1).fit(x[:, None], y)
    np.testing.assert_allclose(model.predict([[0], [1]]), [y[x == 0].mean(), y[x == 1].mean()], rtol=1e-12)
    assert model.model_.forest.leaf_rows.sum() == len(x)


@pytest.mark.parametrize("x", [[0, 1, np.inf, np.nan], [-np.inf, 0, np.inf, np.nan]])
def test_infinity_and_missing_are_values_of_their_own(x):
    np.testing.assert_array_equal(exact(x, [1, 2, 3, 4]).predict(np.c_[x]), [1, 2, 3, 4])


def test_missingness_alone_can_split():
    model = exact([0, 0, 0, np.nan, np.nan], list("aaabb"), RandomForestClassifier)
    assert list(model.predict([[0], [np.nan], [-5], [5]])) == list("abaa")
    assert len(model.model_.forest.child) == 3 * 3


def test_exclusive_or_is_fitted():
    X = np.tile([[0, 0], [0, 1], [1, 0], [1, 1]], (10, 1))
    np.testing.assert_array_equal(
        exact(X, X[:, 0] ^ X[:, 1], RandomForestClassifier).predict(X), X[:, 0] ^ X[:, 1]
    )


def test_a_very_light_row_keeps_its_own_leaf():
    x, y = np.c_[[0, 1, 2]], [0.0, 1.0, 2.0]
    model = RandomForestRegressor(1, bootstrap=False).fit(x, y, sample_weight=[1e-15, 1, 1e-15])
    np.testing.assert_array_equal(model.predict(x), y)


def test_one_split_separates_scattered_levels():
    codes = np.arange(3000) % 30
    table = pa.table({"level": [f"level {code}" for code in codes], "y": codes % 2})
    assert (
        RandomForestClassifier(10, max_depth=1, random_state=0).fit(table, "y").score(table, codes % 2) == 1
    )


def test_an_identifier_leaks_nothing_into_out_of_bag_scores():
    rng = np.random.default_rng(0)
    table = pa.table({"id": rng.integers(0, 1000, 4000).astype(str), "y": rng.integers(0, 2, 4000)})
    model = RandomForestClassifier(50, oob_score=True, random_state=0).fit(table, "y")
    assert model.oob_score_ == pytest.approx(0.5, abs=0.04)


def test_a_hundred_thousand_columns():
    X = np.zeros((12, 100_000), np.float32)
    X[:, -1] = y = np.arange(12)
    np.testing.assert_array_equal(exact(X, y, max_features="sqrt").predict(X), y)


@pytest.mark.parametrize("kind", [np.uint8, np.int16, np.int32])
def test_parameters_may_be_narrow_numpy_integers(kind):
    x = np.arange(300.0)
    model = exact(x, x, max_depth=kind(31), min_samples_leaf=kind(1), min_samples_split=kind(2))
    np.testing.assert_array_equal(model.predict(x[:, None]), x)


def test_balancing_many_outputs_keeps_every_drawn_row():
    rng = np.random.default_rng(0)
    X, Y = rng.random((300, 3)), rng.random((300, 300)) < 0.02
    model = RandomForestClassifier(2, max_depth=2, class_weight="balanced_subsample", random_state=0).fit(
        X, Y
    )
    assert model.model_.forest.leaf_rows.sum() == sum(len(set(rows)) for rows in model.estimators_samples_)
    np.testing.assert_allclose(model.predict_proba(X)[0].sum(axis=1), 1)


def test_a_random_split_on_missingness_sends_all_values_one_way():
    X, y = np.array([[0, 0], [0, np.nan], [1, 5], [1, 9]]), [0.0, 1.0, 100.0, 100.0]
    model = ExtraTreesRegressor(30, random_state=0).fit(X, y)
    by_group = model.model_.forest.feature_code[model.model_.forest.node_start[:-1]] >> 1 == 0
    leaves = model.apply([[0, 0], [0, 9]])[:, by_group]
    assert by_group.any()
    np.testing.assert_array_equal(leaves[0], leaves[1])


def test_the_first_split_is_exact_among_thousands_of_values():
    x = np.arange(5000.0)
    np.testing.assert_array_equal(exact(x, x > 4321, max_depth=1).predict([[4321], [4322]]), [0, 1])


def test_very_sparse_rows_predict_as_their_dense_form_does(monkeypatch):
    monkeypatch.setattr("fastforest.data.ranks.ranking._REUSED_CELLS", 7 * 60)
    rng = np.random.default_rng(0)
    X = rng.standard_normal((200, 60)) * (rng.random((200, 60)) < 0.03)
    model = exact(X, X.sum(axis=1) > 0, RandomForestClassifier)
    np.testing.assert_array_equal(model.predict_proba(sparse.csr_array(X)), model.predict_proba(X))
    np.testing.assert_array_equal(model.predict(sparse.csr_array(X)), model.predict(X))
