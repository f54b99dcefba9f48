from dataclasses import replace

import numpy as np
import onnxruntime
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import softmax
from sklearn.metrics import log_loss

import fastforest
from fastforest import ExtraTreesClassifier, OOBSearch, RandomForestClassifier, inspection
from fastforest.model.tasks import Classification, Truth
from fastforest.training.calibration import calibrated

X = np.random.default_rng(0).normal(size=(600, 4)).astype(np.float32)
NOISY = X[:, 0] + X[:, 1] * np.random.default_rng(1).normal(size=600)
TARGETS = {
    "two": np.where(NOISY > 0.5, "yes", "no"),
    "three": np.digitize(NOISY, [-1, 1]),
    "outputs": np.column_stack([NOISY > 0, np.digitize(NOISY, [-1, 1])]),
}


def forest(n_trees=40, **parameters):
    return RandomForestClassifier(n_trees, **{"random_state": 0, "calibrate": True} | parameters)


def flat(probabilities):
    return np.hstack(probabilities) if isinstance(probabilities, list) else probabilities


def fitted_to(shares, labels, weights=None):
    task = Classification(classes=[np.arange(shares.shape[1])])
    return calibrated(task, Truth(labels[:, None], labels[:, None], weights), shares)


@pytest.mark.parametrize("n_rows", [20_000, 120_000])  # the larger is thinned
def test_a_known_curve_is_found(n_rows):
    rng = np.random.default_rng(0)
    shares = rng.dirichlet([1, 1, 1], n_rows)
    true = softmax(2 * np.log(shares + 0.05) + [1, 0, -2], axis=1)
    labels = (rng.random((n_rows, 1)) > true.cumsum(axis=1)).sum(axis=1)
    assert abs(fitted_to(shares, labels).answers(shares) - true).mean() < 0.005


def test_useless_shares_give_the_weighted_frequencies():
    rng = np.random.default_rng(0)
    shares, labels = rng.dirichlet([1, 1, 1], 3000), np.arange(3000) % 3
    answers = fitted_to(shares, labels, np.array([0.0, 1, 3])[labels]).answers(shares)
    assert_allclose(answers, np.tile([0, 0.25, 0.75], (3000, 1)), atol=0.003)


@pytest.mark.parametrize("options", [{}, {"class_weight": "balanced"}, {"equal_class_draws": True}])
@pytest.mark.parametrize("signal", [0, 1])
def test_a_rare_class_is_no_worse_than_a_constant(signal, options):
    rng = np.random.default_rng(0)
    rows = rng.normal(size=(24_000, 4))
    y = rng.random(24_000) < 0.01 * np.exp(signal * rows[:, 0])
    constant = log_loss(y[4000:], np.full(20_000, y[:4000].mean()))
    model = forest(**options).fit(rows[:4000], y[:4000])
    assert log_loss(y[4000:], model.predict_proba(rows[4000:])) < constant * (1 if signal else 1.001)


@pytest.mark.parametrize("target", TARGETS)
def test_every_answer_is_calibrated(target, tmp_path):
    model = forest().fit(X, TARGETS[target])
    task, plain = model.model_.task, forest(calibrate=False).fit(X, TARGETS[target]).predict_proba(X)
    curves = zip(
        plain if target == "outputs" else [plain], task.offsets, task.powers, task.biases, strict=True
    )
    odds = [(shares + offset) ** power * np.exp(bias) for shares, offset, power, bias in curves]
    expected = np.hstack([one / one.sum(axis=1, keepdims=True) for one in odds])
    assert_allclose(flat(model.predict_proba(X)), expected)
    assert abs(expected - flat(plain)).max() > 0.02
    batch = next(model.predict_batches(X, probabilities=True)).to_pandas()
    assert_allclose(batch.filter(like="probability"), expected)
    model.save(tmp_path / "model.forest")
    assert_allclose(flat(fastforest.load(tmp_path / "model.forest").predict_proba(X)), expected)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    outputs = onnxruntime.InferenceSession(model.to_onnx().SerializeToString(), options).run(None, {"X": X})
    assert_allclose(flat(outputs[1::2]), expected, atol=1e-4)
    assert_array_equal(np.column_stack(outputs[::2]).squeeze(), model.predict(X))
    with pytest.raises(ValueError, match="calibrated"):
        model.to_sklearn()


def test_trees_and_shap_values_stay_uncalibrated():
    model, plain = (forest(5, calibrate=flag).fit(X, TARGETS["two"]) for flag in (True, False))
    assert_array_equal(model[0].predict_proba(X), plain[0].predict_proba(X))
    assert_array_equal(*(inspection.shap_values(one, X[:5]).values for one in (model, plain)))


def test_a_search_scores_what_the_forest_reports_out_of_bag():
    y = TARGETS["three"]
    search = OOBSearch(forest(), {"calibrate": [False, True]}, scoring="neg_log_loss").fit(X, y)
    reported = [
        forest(calibrate=flag, oob_score=True).fit(X, y).oob_decision_function_ for flag in (False, True)
    ]
    assert_allclose(search.cv_results_["mean_test_score"], [-log_loss(y, one) for one in reported])
    assert search.best_params_ == {"calibrate": True}


@pytest.mark.filterwarnings("ignore:Warm-start")
def test_a_warm_start_calibrates_anew():
    y = TARGETS["two"]
    model = forest(20, warm_start=True).fit(X, y).set_params(n_estimators=40).fit(X, y)
    assert_allclose(model.predict_proba(X), forest().fit(X, y).predict_proba(X))
    with pytest.raises(ValueError, match="calibrate is not available"):
        model.fit(X[1:], y[1:])
    model.set_params(calibrate=False).fit(X, y)
    assert_allclose(model.predict_proba(X), forest(calibrate=False).fit(X, y).predict_proba(X))


def test_one_class_and_no_bootstrap():
    assert_array_equal(forest(5).fit(X, np.zeros(600)).predict_proba(X), 1)
    with pytest.raises(ValueError, match="bootstrap=True"):
        ExtraTreesClassifier(calibrate=True).fit(X, TARGETS["two"])


@pytest.mark.parametrize("damage", [{"powers": []}, {"offsets": [-1.0]}, {"biases": [np.zeros(3)]}])
def test_a_damaged_curve_is_noticed(damage):
    task = forest(5).fit(X, TARGETS["two"]).model_.task
    assert task.suits(1)
    assert not replace(task, **damage).suits(1)
