import copy
import pickle
import zipfile

import joblib
import numpy as np
import pyarrow as pa
import pytest
from sklearn.base import clone, is_classifier
from sklearn.exceptions import NotFittedError
from sklearn.metrics import mean_absolute_error

import fastforest
from fastforest import RandomForestClassifier, RandomForestRegressor, load


class Doubling(RandomForestRegressor):
    def predict(self, X):
        return 2 * super().predict(X)


@pytest.fixture(scope="module")
def table():
    rng = np.random.default_rng(0)
    size = rng.normal(size=200)
    return pa.table(
        {
            "size": pa.array(size, mask=rng.random(200) < 0.1),
            "colour": rng.choice(["red", "green", "blå"], 200),
            "when": rng.integers(0, 10**9, 200).astype("datetime64[s]"),
            "price": size + rng.normal(size=200),
            "grade": np.array(["a", "b", "c"])[np.digitize(size, [-0.5, 0.5])],
        }
    )


def through_file(model, folder):
    model.save(folder / "model.forest", keep_rows=True)
    return load(folder / "model.forest")


def through_pickle(model, folder):
    return pickle.loads(pickle.dumps(model))


def through_memory_map(model, folder):
    joblib.dump(model, folder / "model.joblib")
    return joblib.load(folder / "model.joblib", mmap_mode="r")


def through_copy(model, folder):
    return copy.deepcopy(model)


@pytest.mark.parametrize("trip", [through_file, through_pickle, through_memory_map, through_copy])
@pytest.mark.parametrize(
    ("model", "target"),
    [
        (RandomForestRegressor(30, oob_score=True, max_features=np.float64(0.5)), "price"),
        (RandomForestClassifier(5, class_weight={"a": 2, "b": 1, "c": 0.5}), "grade"),
    ],
)
def test_a_model_comes_back_the_same(table, tmp_path, trip, model, target):
    model = clone(model).set_params(random_state=0).fit(table, target)
    loaded = trip(model, tmp_path)
    assert type(loaded) is type(model)
    assert loaded.get_params() == model.get_params()
    assert vars(loaded).keys() == vars(model).keys()
    np.testing.assert_array_equal(loaded.predict(table), model.predict(table), strict=True)
    np.testing.assert_array_equal(loaded.apply(table), model.apply(table))
    np.testing.assert_array_equal(loaded.feature_importances_, model.feature_importances_)
    np.testing.assert_equal(loaded.fit_.rows.sampling, model.fit_.rows.sampling)


@pytest.mark.parametrize(
    "labels",
    [
        np.array(["x", "yy", "é"]),
        np.array([b"x", b"y", b"z"], object),
        np.array([-1, 2**62, 5]),
        np.array(["2020-01-01", "2021-01-01", "2022-01-01"], "datetime64[D]"),
    ],
)
def test_labels_keep_their_type(tmp_path, labels):
    X, y = np.arange(30.0)[:, None], labels.repeat(10)
    model = RandomForestClassifier(3, random_state=0).fit(X, y)
    np.testing.assert_array_equal(through_file(model, tmp_path).classes_, model.classes_, strict=True)


def test_the_file_is_a_zip_archive_that_is_the_same_each_time(table, tmp_path):
    model = RandomForestRegressor(3, random_state=0).fit(table, "price")
    through_file(model, tmp_path).save(tmp_path / "again.forest")
    assert (tmp_path / "again.forest").read_bytes() == (tmp_path / "model.forest").read_bytes()
    assert zipfile.ZipFile(tmp_path / "again.forest").testzip() is None


def test_a_subclass_pickles_but_is_refused_a_file(table, tmp_path):
    model = Doubling(3).fit(table, "price")
    model.note = model.note_ = {1, 2}
    loaded = through_pickle(model, tmp_path)
    np.testing.assert_array_equal(loaded.predict(table), model.predict(table))
    assert loaded.note == loaded.note_ == {1, 2}
    with pytest.raises(TypeError, match=r"Doubling is neither.*pickle"):
        model.save(tmp_path / "model.forest")
    assert not list(tmp_path.iterdir())


def test_a_function_pickles_but_is_saved_as_the_default(table, tmp_path):
    model = RandomForestRegressor(30, oob_score=mean_absolute_error, random_state=0).fit(table, "price")
    assert through_pickle(model, tmp_path).oob_score is mean_absolute_error
    with pytest.warns(UserWarning, match=r"cannot hold oob_score=.*saved as False"):
        loaded = through_file(model, tmp_path)
    assert loaded.oob_score_ == model.oob_score_


def test_unfitted_and_failed_models_pickle_and_clone(table, tmp_path):
    model = RandomForestRegressor(n_estimators=-1)
    with pytest.raises(ValueError, match="n_estimators"):
        model.fit(table, "price")
    assert vars(through_pickle(model, tmp_path)) == vars(clone(model)) == vars(model)
    with pytest.raises(NotFittedError):
        model.save(tmp_path / "model.forest")


def test_a_failed_save_leaves_the_old_file(table, tmp_path, monkeypatch):
    def fail(descriptor):
        raise OSError("No space left on device")

    path = tmp_path / "model.forest"
    path.write_bytes(b"old")
    model = RandomForestRegressor(3).fit(table, "price")
    monkeypatch.setattr("os.fsync", fail)
    with pytest.raises(OSError, match="No space"):
        model.save(path)
    assert list(tmp_path.iterdir()) == [path]
    assert path.read_bytes() == b"old"


ESTIMATORS = [kind for name in fastforest.__all__ if hasattr(kind := getattr(fastforest, name), "fit")]


@pytest.mark.parametrize("kind", ESTIMATORS)
def test_every_estimator_can_be_saved(table, tmp_path, kind):
    X = table.drop_columns(["price", "grade"])
    if kind is fastforest.OOBSearch:
        model = kind(RandomForestRegressor(30, random_state=0), {"max_depth": [2, None]})
    else:
        model = kind(
            random_state=0, **({"n_estimators": 30} if "n_estimators" in kind().get_params() else {})
        )
    y, flags = table["grade" if is_classifier(model) else "price"], np.arange(len(X)) % 2
    if kind is fastforest.RandomSurvivalForest:
        y = np.column_stack([flags, np.abs(y)])
    model.fit(X, y, **({"treatment": flags} if kind is fastforest.CausalForest else {}))
    methods = [name for name in ("predict", "score_samples", "transform", "apply") if hasattr(model, name)]
    for loaded in (through_file(model, tmp_path), through_pickle(model, tmp_path)):
        assert repr(loaded) == repr(model)
        for method in methods:
            assert pickle.dumps(getattr(loaded, method)(X)) == pickle.dumps(getattr(model, method)(X))
        if hasattr(model, "summary"):
            assert loaded.summary() == model.summary()
