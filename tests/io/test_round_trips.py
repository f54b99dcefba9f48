"""Over seeded random estimators, parameters and data, a file, a pickle and each export answer alike.

The options are common ones, so that few kernels are compiled for these tests alone.
"""

import pickle
import random

import numpy as np
import onnxruntime
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone, is_classifier

import fastforest as ff

FAMILIES = "RandomForest", "ExtraTrees", "DecisionTree", "BoostedForest"
N_SEEDS = 4
CHOICES = {
    "n_estimators": [1, 2, 7],
    "max_depth": [None, 1, 3, 14],
    "min_samples_leaf": [1, 4, 200],
    "max_features": [1, "sqrt", 0.7, None],
    "class_weight": [None, "balanced"],
    "bootstrap": [False, True],
    "n_jobs": [1, 2],
    "n_bags": [1, 3],
    "max_stages": [1, 12],
    "learning_rate": [None, 0.5],
    "loss": ["squared_error", "poisson"],
}


def random_rows(rng, n_rows, is_table, missing_share, levels):
    numbers = (rng.normal(size=(n_rows, 3)) * [1, 1e4, 2]).astype(np.float32)
    numbers[:, 2] = numbers[:, 2].round()
    signal = numbers[:, 0] + numbers[:, 2] / 2
    numbers[rng.random(numbers.shape) < missing_share] = np.nan
    if not is_table:
        return numbers, signal
    shops = pd.Series(rng.choice(list(levels), n_rows)).mask(rng.random(n_rows) < missing_share)
    X = pd.DataFrame(numbers, columns=["a", "b", "c"]).assign(shop=shops)
    return X, signal + 2 * shops.isin(["p", "s"]).to_numpy()


def random_target(pick, model, signal, takes_outputs):
    if is_classifier(model):
        targets = [signal > 0, np.where(signal > 1, "yes", "no"), np.digitize(signal, [-1, 0, 1]) * 10]
        outputs = np.column_stack([signal > 0, np.digitize(signal, [-1, 1])])
    else:
        targets = [np.exp(signal / 3, dtype=float), np.abs(signal).round()]
        outputs = np.column_stack([signal, signal**2]).astype(float)
    return pick(targets + [outputs] * takes_outputs)


@pytest.fixture(
    scope="module",
    params=[(f + t, seed) for f in FAMILIES for t in ("Classifier", "Regressor") for seed in range(N_SEEDS)],
    ids=lambda case: f"{case[0]}-{case[1]}",
)
def case(request):
    """A fitted model, and new rows with missing values and a level that it has not seen."""
    name, seed = request.param
    draws = random.Random(f"{name} {seed}")
    pick, rng = draws.choice, np.random.default_rng(draws.getrandbits(32))
    model = getattr(ff, name)(random_state=seed)
    model.set_params(**{key: pick(values) for key, values in CHOICES.items() if key in model.get_params()})
    is_table, n_rows = pick([False, True]), pick([30, 400])
    X, signal = random_rows(rng, n_rows, is_table, pick([0, 0.2]), "pqrstu")
    y = random_target(pick, model, signal, takes_outputs=name.startswith(("Random", "Decision")))
    model.fit(X, y, sample_weight=pick([None, rng.integers(1, 4, n_rows)]))
    return model, random_rows(rng, 100, is_table, 0.1, "pqrstuv")[0]


def answers(model, X):
    """Return the probabilities or the predicted numbers, with a row for each row."""
    found = model.predict_proba(X) if is_classifier(model) else model.predict(X)
    return np.hstack(found) if isinstance(found, list) else found.reshape(len(X), -1)


@pytest.mark.parametrize("way", ["file", "file with rows", "pickle"])
def test_a_stored_model_gives_the_same_bits(case, way, tmp_path):
    model, X = case
    if way == "pickle":
        again = pickle.loads(pickle.dumps(model))
    else:
        model.save(tmp_path / "first.forest", keep_rows=way == "file with rows")
        again = ff.load(tmp_path / "first.forest")
        again.save(tmp_path / "second.forest", keep_rows=way == "file with rows")
        assert (tmp_path / "second.forest").read_bytes() == (tmp_path / "first.forest").read_bytes()
    assert (type(again), again.get_params()) == (type(model), model.get_params())
    assert again.summary() == model.summary()
    assert_array_equal(again.predict(X), model.predict(X), strict=True)
    assert_array_equal(answers(again, X), answers(model, X))
    assert_array_equal(answers(again, X[:1]), answers(model, X)[:1])


@pytest.mark.parametrize("seed", range(N_SEEDS))
@pytest.mark.parametrize("kind", [ff.RandomSurvivalForest, ff.CausalForest])
def test_stored_survival_and_causal_forests_give_the_same_bits(kind, seed, tmp_path):
    pick, rng = random.Random(seed).choice, np.random.default_rng(seed)
    options = {key: pick(CHOICES[key]) for key in ("max_depth", "min_samples_leaf", "max_features", "n_jobs")}
    model, is_table = kind(n_estimators=40, random_state=seed, **options), pick([False, True])
    X, signal = random_rows(rng, 400, is_table, pick([0, 0.2]), "pqrstu")
    flags = rng.random(400) < 0.5
    if kind is ff.CausalForest:
        model.fit(X, signal * flags, treatment=flags)
    else:
        model.fit(X, np.column_stack([flags, np.exp(signal / 3)]))
    model.save(tmp_path / "model.forest")
    new = random_rows(rng, 100, is_table, 0.1, "pqrstuv")[0]
    for again in ff.load(tmp_path / "model.forest"), pickle.loads(pickle.dumps(model)):
        for method in "predict", "predict_interval" if kind is ff.CausalForest else "predict_median_time":
            assert_array_equal(getattr(again, method)(new), getattr(model, method)(new))


def test_scikit_learn_gives_the_same_answers_or_a_link_is_refused(case):
    model, X = case
    if model.model_.task.link(0):
        with pytest.raises(ValueError, match="to_onnx"):
            model.to_sklearn()
        return
    exported = model.to_sklearn()
    rows = model.to_sklearn_encoder().transform(X)
    assert_array_equal(exported.apply(rows).reshape(len(X), -1), model.apply(X).reshape(len(X), -1))
    assert_allclose(answers(exported, rows), answers(model, X), atol=1e-9)


def test_a_boosted_export_has_parameters_that_scikit_learn_accepts():
    X = np.random.default_rng(0).random((50, 2), np.float32)
    model = ff.BoostedForestRegressor(n_bags=1, max_stages=2, max_samples=0.5).fit(X, X[:, 0])
    clone(model.to_sklearn()).fit(X, X[:, 0])


def test_onnx_gives_the_same_answers(case):
    model, X = case
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(model.to_onnx().SerializeToString(), options)
    inputs = {"X": X}
    if isinstance(X, pd.DataFrame):
        inputs = {name: X[name].to_numpy() for name in "abc"}
        inputs["shop"] = X["shop"].fillna("\uffff").to_numpy(object)
    outputs = session.run(None, inputs)
    found = np.column_stack(outputs[1::2] if is_classifier(model) else outputs)
    assert_allclose(found, answers(model, X), rtol=1e-5, atol=1e-5)
    if is_classifier(model) and len(outputs) == 2:
        best, second = -np.sort(-found, axis=1)[:, :2].T
        is_clear = best - second > 1e-4  # float32 may break a near tie the other way
        assert_array_equal(outputs[0][is_clear], model.predict(X)[is_clear])
