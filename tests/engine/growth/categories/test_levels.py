"""Categories keep their signal, and identifiers stay harmless."""

import numpy as np
import pyarrow as pa
import pytest

from fastforest import DecisionTreeClassifier, RandomForestClassifier, RandomForestRegressor

FEW = {"n_estimators": 20, "random_state": 0}


def table(rng, n_noise=2, **codes):
    n_rows = len(next(iter(codes.values())))
    text = {name: [f"v{code:06}" for code in column] for name, column in codes.items()}
    return pa.table(text | {f"noise{i}": rng.normal(size=n_rows) for i in range(n_noise)})


@pytest.mark.parametrize("n_frequent", [1, 40])
def test_a_frequent_level_counts_among_thousands_of_rare_ones(n_frequent):
    rng = np.random.default_rng(0)
    codes = np.concatenate([np.arange(n_frequent).repeat(60), 100 + np.arange(12_000)])
    y = rng.normal(size=len(codes)) + 2 * (codes == 0)
    model = RandomForestRegressor(min_samples_leaf=5, **FEW).fit(table(rng, shop=codes), y)
    assert model.predict(table(rng, shop=np.zeros(200, int))).mean() == pytest.approx(2, abs=0.4)


@pytest.mark.parametrize("outlier", [1e3, -1e9])
def test_outliers_do_not_undo_an_order(outlier):
    rng = np.random.default_rng(0)
    codes, effect = rng.integers(0, 300, 6000), rng.normal(size=300)
    y = effect[codes] + 0.1 * rng.normal(size=6000)
    y[:6] = outlier
    model = RandomForestRegressor(3, random_state=0, max_features=None).fit(table(rng, 0, shop=codes), y)
    for tree in model.estimators_:
        order = [int(level[1:]) for level in tree.levels_["shop"]]
        assert np.corrcoef(np.arange(300), effect[order])[0, 1] > 0.9


@pytest.mark.parametrize("scale", [0.01, 2.0])
def test_other_outputs_do_not_undo_an_order(scale):
    rng = np.random.default_rng(0)
    codes, effect = rng.integers(0, 300, 6000), rng.normal(size=300)
    y = np.column_stack([scale * rng.normal(size=(6000, 4)), effect[codes]])
    model = RandomForestRegressor(3, random_state=0).fit(table(rng, 0, shop=codes), y)
    for tree in model.estimators_:
        order = [int(level[1:]) for level in tree.levels_["shop"]]
        assert np.corrcoef(np.arange(300), effect[order])[0, 1] > 0.9


@pytest.mark.parametrize("model", [RandomForestClassifier(**FEW), DecisionTreeClassifier(random_state=0)])
def test_sorted_order_serves_columns_that_act_only_together(model):
    rng = np.random.default_rng(1)
    a, b = rng.integers(0, 60, (2, 4000))
    X, y = table(rng, 0, a=a, b=b), (a < 30) ^ (b < 30)
    assert model.fit(X[:2000], y[:2000]).score(X[2000:], y[2000:]) > 0.93


@pytest.mark.parametrize("n_rows", [600, 6000])
def test_identifiers_sorted_by_the_target_do_not_flatter_the_out_of_bag_score(n_rows):
    rng = np.random.default_rng(0)
    y = np.arange(n_rows) < n_rows // 2
    model = RandomForestClassifier(oob_score=True, **FEW).fit(table(rng, patient=np.arange(n_rows)), y)
    assert model.oob_score_ < 0.56


def test_identifiers_beside_a_placeholder_that_matters_are_not_split():
    rng = np.random.default_rng(0)
    codes = np.arange(8000) * (rng.random(8000) < 0.7)
    y = rng.normal(size=8000) + 2 * (codes == 0)
    model = RandomForestRegressor(**FEW).fit(table(rng, customer=codes), y)
    rows = table(rng, 0, customer=codes[codes > 0][:500])
    rows = rows.append_column("noise0", [np.zeros(500)]).append_column("noise1", [np.zeros(500)])
    assert np.ptp(model.predict(rows)) == 0


def test_sorted_order_serves_over_a_thousand_levels():
    rng = np.random.default_rng(0)
    a, b = rng.integers(0, 1200, (2, 12_000))
    X, y = table(rng, 0, a=a, b=b), (a < 600) ^ (b < 600)
    assert RandomForestClassifier(**FEW).fit(X[:9000], y[:9000]).score(X[9000:], y[9000:]) > 0.9


def test_outliers_do_not_undo_an_order_where_most_targets_are_zero():
    rng = np.random.default_rng(0)
    codes = rng.integers(0, 500, 8000)
    y = 10.0 * (codes % 50 == 7)
    y[:5] = 1e6
    model = RandomForestRegressor(min_samples_leaf=10, **FEW).fit(table(rng, 0, shop=codes), y)
    assert np.median(model.predict(table(rng, 0, shop=np.arange(7, 500, 50)))) == pytest.approx(10, abs=0.5)
