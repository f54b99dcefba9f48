"""A fitted model keeps what prediction needs and no more, and answers as if it had kept everything."""

import pickle
import zipfile

import numpy as np
import onnxruntime
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import fastforest as ff
from fastforest import inspection
from fastforest.io.archive import read_archive
from fastforest.model.model import Model

N = 1500


def people(seed):
    rng = np.random.default_rng(seed)
    shop, size = rng.integers(0, 30, N), rng.integers(0, 5, N)
    table = pa.table(
        {
            "x": pa.array(rng.normal(size=N), mask=rng.random(N) < 0.1),
            "shop": pa.array([f"shop{code}" for code in shop], mask=rng.random(N) < 0.1),
            "size": pa.DictionaryArray.from_arrays(size, ["XS", "S", "M", "L", "XL"], ordered=True),
            "serial": 2**62 + rng.integers(0, 3000, N),
            "at": (10**18 + rng.integers(0, 10**4, N)).astype("M8[ns]"),
            "email": [f"person{i}@mail.example" for i in range(N)],
        }
    )
    return table, np.sin(shop) + size + table["serial"].to_numpy() % 2**62 / 1000 + rng.normal(size=N)


@pytest.mark.parametrize("depth", [1, 3, None])
@pytest.mark.parametrize("kind", [ff.RandomForestRegressor, ff.ExtraTreesRegressor])
def test_trimming_changes_no_leaf(kind, depth, monkeypatch):
    (X, y), (others, _) = people(0), people(1)
    trimmed = kind(6, max_depth=depth, max_features=2, random_state=0).fit(X, y)
    monkeypatch.setattr(Model, "trimmed", lambda model, **_: model)
    whole = kind(6, max_depth=depth, max_features=2, random_state=0).fit(X, y)
    assert len(trimmed.model_.bins.edges) < len(whole.model_.bins.edges)
    for rows in X, others:
        assert_array_equal(trimmed.apply(rows), whole.apply(rows))


@pytest.mark.parametrize(
    "model",
    [
        ff.RandomForestRegressor(4, max_depth=2, random_state=0),
        ff.RandomForestQuantileRegressor(4, max_depth=2, random_state=0),
        ff.DecisionTreeRegressor(max_depth=3, random_state=0),
        ff.UnsupervisedForest(2, n_estimators=4, max_depth=2, random_state=0),
    ],
)
def test_a_model_has_no_more_edges_and_places_than_splits(model):
    X, y = people(0)
    model.fit(X, y)
    forest, schema, n_splits = (
        model.model_.forest,
        model.schema_,
        np.count_nonzero(model.model_.forest.child > 0),
    )
    assert (np.diff(model.model_.bins.edge_start) - 1)[schema.n_levels == 0].sum() <= n_splits
    assert sum(len(column.exact_values) for column in schema.columns) <= 2 * n_splits
    assert all(len(set(places)) <= 8 for places in forest.level_order)
    assert b"@mail" not in pickle.dumps(model)


def test_identifiers_beside_missing_values_lose_their_names():
    is_known = np.arange(4000) % 3 > 0
    X = pa.table({"email": pa.array([f"person{i}@mail.example" for i in range(4000)], mask=~is_known)})
    model = ff.RandomForestClassifier(5, random_state=0).fit(X, is_known)
    assert b"@mail" not in pickle.dumps(model) + model.to_onnx().SerializeToString()
    rows = ["person1@mail.example", "new@mail.example", None]
    assert model.predict(pa.table({"email": rows})).tolist() == [True, True, False]
    session = onnxruntime.InferenceSession(model.to_onnx().SerializeToString())
    labels = session.run(["label"], {"email": np.array([*rows[:2], "\uffff"], object)})[0]
    assert labels.tolist() == [True, True, False]


@pytest.mark.parametrize(
    "model",
    [
        ff.RandomForestRegressor(5, max_samples=30),
        ff.UnsupervisedForest(2, n_estimators=5),
        ff.ForestImputer(3),
    ],
)
def test_a_column_of_identifiers_loses_its_names_whatever_the_trees_draw(model):
    X, y = people(0)
    assert b"@mail" not in pickle.dumps(model.fit(X[:150], y[:150]))


def test_exports_take_ordered_and_forgotten_categories():
    X, y = people(0)
    X = X.select(["size", "email", "x"])
    model = ff.RandomForestRegressor(3, max_depth=4, random_state=0).fit(X, y)
    inputs = {name: X[name].cast(pa.string()).to_numpy() for name in ("size", "email")}
    session = onnxruntime.InferenceSession(model.to_onnx(dtype="float64").SerializeToString())
    assert_allclose(session.run(None, inputs | {"x": X["x"].to_numpy()})[0], model.predict(X), rtol=1e-5)
    assert_allclose(model.to_sklearn().predict(model.to_sklearn_encoder().transform(X)), model.predict(X))


def test_an_imputer_keeps_only_the_levels_that_it_asks_about_or_fills_in():
    X = people(0)[0].select(["x", "shop", "email"])
    model = ff.ForestImputer(3, max_depth=2, skip_complete=True, random_state=0).fit(X)
    assert model.schema_.columns[2].levels == ()
    filled = model.transform(X.set_column(2, "email", pa.array(["a@b", None] * (N // 2))))
    assert filled["email"][:2].to_pylist() == ["a@b", None]
    assert filled["shop"].null_count == 0


def longest_array(path):
    with path.open("rb") as file:
        return max(map(len, read_archive(file)[2]))


@pytest.mark.parametrize(
    ("model", "options", "attribute"),
    [
        (ff.RandomForestRegressor(oob_score=True), {}, "oob_prediction_"),
        (ff.RandomForestClassifier(oob_score=True), {}, "oob_decision_function_"),
        (ff.RandomForestClassifier(), {"sample_weight": np.arange(N)}, "estimators_samples_"),
        (ff.RandomForestClassifier(), {"groups": np.arange(N) // 3}, "estimators_samples_"),
        (ff.RandomForestClassifier(class_weight="balanced"), {}, "estimators_samples_"),
        (ff.RandomForestClassifier(class_weight="balanced_subsample"), {}, "estimators_samples_"),
        (ff.RandomForestClassifier(equal_class_draws=True), {}, "estimators_samples_"),
        (ff.UnsupervisedForest(2), {}, "labels_"),
    ],
)
def test_rows_are_saved_only_on_request(model, options, attribute, tmp_path):
    (X, y), path = people(0), tmp_path / "model.forest"
    model.set_params(n_estimators=30, max_depth=2, random_state=0).fit(X, y > 4, **options).save(path)
    assert longest_array(path) < N
    assert_array_equal(ff.load(path).predict(X), model.predict(X))
    with pytest.raises((AttributeError, ValueError), match="keep_rows=True"):
        getattr(ff.load(path), attribute)
    model.save(path, keep_rows=True)
    for whole in ff.load(path), pickle.loads(pickle.dumps(model)):
        np.testing.assert_equal(getattr(whole, attribute), getattr(model, attribute))


def test_a_search_saves_its_best_without_rows(tmp_path):
    (X, y), path = people(0), tmp_path / "model.forest"
    search = ff.OOBSearch(ff.RandomForestRegressor(20), {"max_depth": [1, 2]}).fit(X, y, np.arange(N))
    search.save(path)
    assert longest_array(path) < N
    assert "The best of 2 candidates" in ff.load(path).summary()
    assert_array_equal(next(ff.load(path).predict_batches(X))["prediction"], search.predict(X))


def test_plain_bags_need_no_rows(tmp_path):
    (X, y), path = people(0), tmp_path / "model.forest"
    model = ff.RandomForestRegressor(20, max_depth=3, oob_score=True, random_state=0).fit(X, y)
    model.save(path)
    assert inspection.oob_curve(ff.load(path), X, y).score[-1] == pytest.approx(model.oob_score_)
    assert b"@mail" not in zipfile.ZipFile(path).read("model.json")


def test_huge_integers_far_from_any_cut_keep_their_own_values():
    serials = 2**60 + np.array([0, 1, 2, 2**40, 2**50])
    model = ff.DecisionTreeRegressor(max_depth=1).fit(serials[:, None], [0, 0, 1, 1, 1])
    assert model.predict(serials[:, None]).tolist() == [0, 0, 1, 1, 1]
    assert inspection.shap_values(model, serials[3:, None]).data.ravel().tolist() == serials[3:].tolist()
