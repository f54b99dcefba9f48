import pickle

import numpy as np
import onnx
import onnxruntime
import pandas as pd
import pytest
import treelite
from mixed_table import mixed_table
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import ensemble, tree
from sklearn.pipeline import make_pipeline

from fastforest import (
    DecisionTreeRegressor,
    ExtraTreesRegressor,
    RandomForestClassifier,
    RandomForestRegressor,
)
from fastforest.data.encoding.columns import Column
from fastforest.data.encoding.schema import Schema


def run_onnx(exported, inputs):
    onnx.checker.check_model(exported, full_check=True)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    return onnxruntime.InferenceSession(exported.SerializeToString(), options).run(None, inputs)


def onnx_inputs(X):
    when = X["when"]
    return {
        "size": X["size"].to_numpy(np.float32),
        "shop": X["shop"].fillna("\uffff").to_numpy(object),
        "when": (when - pd.Timestamp(0)).dt.total_seconds().to_numpy(),
        "when (hour)": when.dt.hour.to_numpy(float),
        "when (weekday)": when.dt.day_of_week.to_numpy(float),
        "when (month)": when.dt.month.to_numpy(float),
        "flag": X["flag"].to_numpy(np.float32),
    }


@pytest.fixture(scope="module")
def new_rows():
    X = mixed_table(seed=1)[0]
    X.loc[:9, "shop"] = "unseen"
    X.loc[10:19, "size"], X.loc[20:29, "flag"] = np.inf, -np.inf
    return X


TARGETS = {
    "number": lambda y: y + 1e9,
    "numbers": lambda y: np.column_stack([y * 1e60, -y]),
    "two classes": lambda y: np.where(y > 2, "yes", "no"),
    "classes": lambda y: np.digitize(y, [1, 2, 3]) * 10,
    "class lists": lambda y: np.column_stack([y > 2, np.digitize(y, [1, 3])]),
}


@pytest.fixture(scope="module", params=TARGETS)
def model(request):
    X, y = mixed_table()
    kind = RandomForestClassifier if "class" in request.param else RandomForestRegressor
    return kind(5, random_state=0).fit(X, TARGETS[request.param](y))


def test_sklearn_export_predicts_the_same(model, new_rows):
    encoder, exported = pickle.loads(pickle.dumps((model.to_sklearn_encoder(), model.to_sklearn())))
    assert type(exported) is getattr(ensemble, type(model).__name__)
    assert_array_equal(exported.apply(encoder.transform(new_rows)), model.apply(new_rows))
    assert_array_equal(make_pipeline(encoder, exported).predict(new_rows), model.predict(new_rows))
    assert list(encoder.get_feature_names_out()[4:8]) == [
        "shop (tree 3)",
        "shop (tree 4)",
        "when",
        "when (hour)",
    ]
    assert list(encoder.source_columns_) == [0, *[1] * 5, *[2] * 4, 3]


def test_onnx_export_predicts_the_same(model, new_rows):
    outputs, expected = run_onnx(model.to_onnx(), onnx_inputs(new_rows)), model.predict(new_rows)
    if not hasattr(model, "classes_"):
        assert (np.abs(outputs[0] - expected) < 1e-6 * np.ptp(expected, axis=0)).all()
        return
    assert_array_equal(np.column_stack(outputs[::2]).reshape(expected.shape), expected)
    shares = model.predict_proba(new_rows)
    assert_allclose(np.hstack(outputs[1::2]), np.hstack(shares) if expected.ndim == 2 else shares, atol=1e-6)


def test_treelite_takes_the_export(new_rows):
    model = RandomForestRegressor(5, random_state=0).fit(*mixed_table())
    imported = treelite.sklearn.import_model(model.to_sklearn())
    predictions = treelite.gtil.predict(imported, model.to_sklearn_encoder().transform(new_rows), nthread=1)
    assert_allclose(predictions.ravel(), model.predict(new_rows), atol=1e-6)


@pytest.mark.parametrize(
    ("model", "kind"),
    [
        (DecisionTreeRegressor(), tree.DecisionTreeRegressor),
        (ExtraTreesRegressor(3), ensemble.ExtraTreesRegressor),
    ],
)
def test_plain_arrays_need_no_encoding(model, kind, tmp_path):
    X = np.random.default_rng(0).normal(size=(200, 3)).astype(np.float32)
    model.fit(X[:100], X[:100].sum(axis=1))
    assert type(model.to_sklearn()) is kind
    assert_allclose(model.to_sklearn().predict(X), model.predict(X))
    assert_allclose(model.to_sklearn().feature_importances_, model.feature_importances_, atol=1e-5)
    model.to_onnx(tmp_path / "model.onnx")
    assert_allclose(run_onnx(onnx.load(tmp_path / "model.onnx"), {"X": X})[0], model.predict(X), atol=1e-6)


def test_onnx_takes_numbered_and_pooled_levels_under_any_name():
    X = pd.DataFrame({"prediction": [10, 20, 30, np.nan] * 4, "Cast_2": np.repeat(["a", "b", "c", None], 4)})
    model = DecisionTreeRegressor(categorical_features=["prediction"]).fit(X, np.arange(16))
    model.schema_ = Schema(
        2, X.columns, {0: Column("category", (10, 20), 2), 1: Column("category", ("a", "b"), 2)}
    )
    inputs = {
        "prediction": X["prediction"].to_numpy(),
        "Cast_2": X["Cast_2"].fillna("\uffff").to_numpy(object),
    }
    assert_allclose(run_onnx(model.to_onnx(), inputs)[0], np.arange(16))


@pytest.mark.parametrize(
    "values", [[20180131, 20180132], 1.7e9 + np.arange(500), [1, 1 + 1e-9], [1e39, 2e39]]
)
def test_a_column_that_float32_would_merge_is_refused_by_name(values):
    X = pd.DataFrame({"fine": 0.5, "day": np.array(values, float)})
    y = np.arange(len(X)) % 2
    model = pickle.loads(pickle.dumps(DecisionTreeRegressor().fit(X, y)))
    for export in model.to_sklearn, model.to_onnx:
        with pytest.raises(ValueError, match=r"Column 'day' .* float32 would merge"):
            export()
    inputs = {name: X[name].to_numpy() for name in X}
    assert_array_equal(run_onnx(model.to_onnx(dtype="float64"), inputs)[0], y)


def test_values_that_float32_keeps_apart_or_no_split_separates_are_exported():
    X = np.array([[20000000, 20180131], [40360263, 20180131], [40360263, 20180132]], float)
    model = DecisionTreeRegressor(random_state=0).fit(X, [0, 1, 1])
    assert_array_equal(model.to_sklearn().predict(X), [0, 1, 1])


def test_chance_neighbours_in_a_large_sample_do_not_stop_an_export():
    X = np.random.default_rng(0).random((30_000, 1))
    model = DecisionTreeRegressor().fit(X, X[:, 0])
    assert len(model.model_.float32_clashes)
    assert_allclose(model.to_sklearn().predict(X), X[:, 0], rtol=2**-22)


def test_onnx_refuses_integers_that_float64_would_merge():
    model = DecisionTreeRegressor().fit(pd.DataFrame({"id": [2**60, 2**60 + 1]}), [0, 1])
    with pytest.raises(ValueError, match=r"Column 'id' .* float64 would merge"):
        model.to_onnx(dtype="float64")
    with pytest.raises(ValueError, match=r"Column 'id' .* float32 would merge"):
        model.to_sklearn()


def test_infinities_seen_at_fit_keep_their_own_leaves():
    X = np.array([[-np.inf], [0], [1], [np.inf], [np.nan]], np.float32)
    model = DecisionTreeRegressor().fit(X, np.arange(5))
    assert_array_equal(model.to_sklearn().predict(model.to_sklearn_encoder().transform(X)), np.arange(5))
    assert_array_equal(run_onnx(model.to_onnx(), {"X": X})[0], np.arange(5))
