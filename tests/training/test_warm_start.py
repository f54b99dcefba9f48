import pickle

import numpy as np
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from fastforest import RandomForestClassifier, RandomForestRegressor, inspection


def make_rows(seed, n_rows=300, scale=1.0):
    rng = np.random.default_rng(seed)
    X = scale * rng.normal(size=(n_rows, 3))
    y = X[:, 0] + (X[:, 1] > 0)
    X[rng.random(X.shape) < 0.1] = np.nan
    return X, y


def started(X, y, kind=RandomForestRegressor, **parameters):
    return kind(4, random_state=0, warm_start=True, **parameters).fit(X, y).set_params(n_estimators=8)


@pytest.mark.parametrize("kind", [RandomForestClassifier, RandomForestRegressor])
def test_steps_equal_one_larger_fit(kind):
    X, y = make_rows(0)
    y = np.digitize(y, [0, 1])
    stepped = pickle.loads(pickle.dumps(started(X, y, kind))).fit(X, y)
    stepped.set_params(n_estimators=40, oob_score=True).fit(X, y)
    whole = kind(40, random_state=0, oob_score=True).fit(X, y)
    assert_array_equal(stepped.apply(X), whole.apply(X))
    assert_array_equal(stepped.predict(X), whole.predict(X))
    assert_array_equal(stepped.estimators_samples_, whole.estimators_samples_)
    assert_allclose(stepped.feature_importances_, whole.feature_importances_)
    assert stepped.oob_score_ == whole.oob_score_


def test_on_other_data_each_tree_is_the_one_grown_on_its_own_data():
    batches = [make_rows(0), make_rows(1, 200, scale=10), make_rows(2, 50, scale=0.01)]
    batches[1][0][:5, 0] = np.inf, -np.inf, 1e300, -1e300, 0
    model = RandomForestRegressor(random_state=0, warm_start=True)
    for number, batch in enumerate(batches, 1):
        model.set_params(n_estimators=4 * number).fit(*batch)
    model = pickle.loads(pickle.dumps(model))
    for number, batch in enumerate(batches):
        alone = RandomForestRegressor(12, random_state=0).fit(*batch)
        edges = alone.model_.bins.edges.clip(max=1e301)[:, None].repeat(3, axis=1)
        probes = np.vstack([edges, np.nextafter(edges, np.inf), *(X for X, _ in batches)])
        trees = slice(4 * number, 4 * number + 4)
        assert_array_equal(model.apply(probes)[:, trees], alone.apply(probes)[:, trees])


def test_sparse_rows_can_follow_dense_ones():
    (first, y), (second, _) = make_rows(0), make_rows(1)
    second = np.where(second > 0, second, 0)
    model = started(first, y).fit(sparse.csr_array(second), y)
    alone = RandomForestRegressor(8, random_state=0).fit(sparse.csr_array(second), y)
    assert_array_equal(model.apply(sparse.csr_array(second))[:, 4:], alone.apply(second)[:, 4:])


def test_categories_keep_their_meaning_on_other_data():
    first = pa.table({"x": np.arange(60.0), "kind": list("abc") * 20})
    second = pa.table({"x": np.arange(60.0) * 7, "kind": list("cba") * 20})
    model = started(first, np.tile([0.0, 9, 3], 20) + np.arange(60) / 60)
    before = model.apply(second)
    assert_array_equal(model.fit(second, np.arange(60.0)).apply(second)[:, :4], before)


def levels_table(levels, ordered, seed):
    rng = np.random.default_rng(seed)
    codes = rng.integers(0, len(levels), 200)
    kind = pa.DictionaryArray.from_arrays(
        pa.array(codes, mask=rng.random(200) < 0.1), levels, ordered=ordered
    )
    serial = 2**60 + rng.integers(0, 50, 200)
    y = rng.normal(size=len(levels))[codes] + serial % 2**60 / 20
    return pa.table({"x": rng.random(200), "kind": kind, "serial": serial}), y


@pytest.mark.parametrize("ordered", [False, True])
@pytest.mark.parametrize("later", ["sml", "tsmlx", "ml", "mqlx"])
def test_levels_may_be_gained_and_lost(ordered, later):
    batches = levels_table(list("sml"), ordered, 0), levels_table(list(later), ordered, 1)
    model = pickle.loads(pickle.dumps(started(*batches[0]).fit(*batches[1])))
    for trees, (X, y) in zip((slice(4), slice(4, 8)), batches, strict=True):
        alone = RandomForestRegressor(8, random_state=0).fit(X, y)
        for rows in (
            [X] if ordered else [X for X, _ in batches]
        ):  # to a tree, a level of the other fit is unseen
            assert_array_equal(model.apply(rows)[:, trees], alone.apply(rows)[:, trees])
    rows = pa.concat_tables(X.set_column(1, "kind", X["kind"].cast(pa.string())) for X, _ in batches)
    exported = model.to_sklearn_encoder().transform(rows)
    assert exported.shape[0] == len(rows)
    result = inspection.shap_values(model, rows)
    assert_allclose(result.values.sum(axis=1) + result.base_values, model.predict(rows))


def test_a_column_that_no_tree_split_may_matter_later():
    x, kind = np.arange(60.0), list("abc") * 20
    model = started(pa.table({"x": x, "kind": kind}), x > 30, max_depth=1)
    assert model.schema_.columns[1].levels == ()
    model.fit(pa.table({"x": x, "kind": kind}), 10.0 * (x % 3 == 1))
    assert model.predict(pa.table({"x": [0.0, 0.0], "kind": ["a", "b"]})).tolist() == [0, 5]


def test_orders_that_leave_two_levels_open_are_refused():
    model = started(*levels_table(list("ml"), True, 0))
    with pytest.raises(ValueError, match="do not say which of"):
        model.fit(*levels_table(list("sl"), True, 0))


@pytest.mark.parametrize("empty", [pa.nulls(31), pa.nulls(31, pa.string())])
def test_next_month_may_lack_a_category_and_have_one_month(empty):
    days = np.arange("2024-01-01", "2024-04-01", dtype="M8[D]")
    first = pa.table({"day": days[:60], "kind": list("ab") * 30})
    model = started(first, np.arange(60) % 2)
    before = model.apply(first)
    assert_array_equal(
        model.fit(pa.table({"day": days[60:], "kind": empty}), range(31)).apply(first)[:, :4], before
    )


def test_a_category_that_had_no_order_keeps_none():
    model = started(*levels_table(list("sml"), False, 0)).fit(*levels_table(list("sml"), True, 0))
    assert model.schema_.columns[1].levels == ("l", "m", "s")


def test_orders_that_disagree_are_refused():
    model = started(*levels_table(list("sml"), True, 0))
    with pytest.raises(ValueError, match="'kind' comes with orders that disagree"):
        model.fit(*levels_table(list("lms"), True, 0))


@pytest.mark.parametrize(
    ("columns", "y", "cause"),
    [
        ({"x": [1, 2, 3], "kind": [1, 2, 3]}, [0, 1, 1], "'kind' was a category of text and is now a number"),
        ({"z": [1, 2, 3], "kind": list("abc")}, [0, 1, 1], "names"),
        ({"x": [1, 2, 3]}, [0, 1, 1], "1 features instead of 2"),
        ({"x": [1, 2, 3], "kind": list("abc")}, [0, 2, 2], "classes of the first fit"),
        ({"x": [1, 2, 3], "kind": list("abc")}, [[0, 1]] * 3, "1 outputs, not 2"),
    ],
)
def test_data_that_old_trees_cannot_share_is_refused(columns, y, cause):
    model = started(pa.table({"x": [1, 2, 3], "kind": list("abc")}), [0, 1, 1], RandomForestClassifier)
    with pytest.raises(ValueError, match=cause):
        model.fit(pa.table(columns), y)
    assert len(model) == 4


def test_more_thresholds_than_ranks_are_refused():
    x = np.arange(40_000.0)
    model = started(x[:, None], x, bootstrap=False)
    with pytest.raises(ValueError, match="would split 'x0' at 79,999 values"):
        model.fit(x[:, None] + 0.25, x)


@pytest.mark.parametrize("change", ["order", "max_samples"])
def test_bags_of_other_rows_give_no_out_of_bag_estimate(change):
    X, _ = make_rows(0)
    y = np.arange(300) // 150
    model = started(X, y)
    if change == "order":
        X = X[::-1]
    else:
        model.set_params(max_samples=0.5)
    with pytest.raises(ValueError, match="oob_score is not available"):
        model.set_params(oob_score=True).fit(X, y)
    with pytest.raises(ValueError, match="drew are not known"):
        _ = model.set_params(oob_score=False).fit(X, y).estimators_samples_


def test_a_forest_cannot_shrink_and_warns_if_it_does_not_grow():
    X, y = make_rows(0)
    model = started(X, y)
    before = model.predict(X)
    with pytest.raises(ValueError, match="must be larger or equal"):
        model.set_params(n_estimators=3).fit(X, y)
    with pytest.warns(UserWarning, match="does not fit new trees"):
        model.set_params(n_estimators=4, random_state=1).fit(X, y)
    assert_array_equal(model.predict(X), before)
