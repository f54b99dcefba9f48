from dataclasses import replace

import numpy as np
import onnxruntime
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit, softmax
from sklearn.metrics import log_loss, mean_squared_error, r2_score

import fastforest
from fastforest import RandomForestClassifier, RandomForestRegressor, inspection, plot
from fastforest.model.labelled_rows import truth_of
from fastforest.model.scoring import score_values
from fastforest.model.tasks import LogMean, LogOdds
from fastforest.training.rows import Fit

X = np.random.default_rng(0).normal(size=(200, 3)).astype(np.float32)
LABELS = np.array(["a", "b", "c"])


def linked(n_classes):
    """Return an estimator whose trees were fitted to scores, those scores, and its expected answers."""
    plain = RandomForestRegressor(5, max_depth=3, random_state=0).fit(
        X, 3 * (X if n_classes == 3 else X[:, 0])
    )
    scores = plain.predict(X)
    if n_classes:
        model, task = RandomForestClassifier(), LogOdds(classes=[LABELS[:n_classes]])
        expected = softmax(scores, axis=1) if n_classes == 3 else expit(np.column_stack([-scores, scores]))
    else:
        model, task, expected = RandomForestRegressor(), LogMean(), np.exp(scores)
    model.fit_ = Fit(replace(plain.model_, task=task), plain.fit_.rows)
    return model, scores, expected


@pytest.mark.parametrize("n_classes", [2, 3])
def test_probabilities_labels_and_scorers_go_through_the_link(n_classes):
    model, _, expected = linked(n_classes)
    task, values, y = model.model_.task, model.model_.values(X), LABELS[np.arange(200) % n_classes]
    assert_allclose(model.predict_proba(X), expected)
    assert_array_equal(model.predict(X), LABELS[expected.argmax(axis=1)])
    assert_allclose(next(model.predict_batches(X, probabilities=True))["probability_b"], expected[:, 1])
    assert_allclose(
        score_values(task, truth_of(task, y, None), values, "neg_log_loss"), -log_loss(y, expected)
    )
    values[0] = np.nan
    assert_allclose(task.out_of_bag(values), np.vstack([np.full(n_classes, np.nan), expected[1:]]))


def test_huge_scores_give_finite_probabilities():
    assert_array_equal(LogOdds(classes=[LABELS]).answers(np.array([[1e4, 0, -1e4]])), [[1, 0, 0]])
    assert_array_equal(LogOdds(classes=[LABELS[:2]]).answers(np.array([[-1e4]])), [[1, 0]])


def test_predictions_and_scorers_of_logarithms():
    model, _, expected = linked(0)
    task, values, y = model.model_.task, model.model_.values(X), np.exp(X[:, 0], dtype=float)
    truth = truth_of(task, y, None)
    assert_allclose(model.predict(X), expected)
    assert_allclose(task.out_of_bag(values), expected)
    assert_allclose(task.encoded_predictions(values)[:, 0], expected)
    assert_allclose(score_values(task, truth, values, None), r2_score(y, expected))
    assert_allclose(task.error(truth, values) ** 2, mean_squared_error(y, expected))
    assert_allclose(score_values(task, truth, values, "neg_mean_absolute_error"), -abs(y - expected).mean())


@pytest.mark.parametrize("n_classes", [0, 2, 3])
def test_files_and_exports_keep_the_link(n_classes, tmp_path):
    model, _, expected = linked(n_classes)
    model.save(tmp_path / "model.forest")
    loaded = fastforest.load(tmp_path / "model.forest")
    assert_allclose(loaded.predict_proba(X) if n_classes else loaded.predict(X), expected)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(model.to_onnx().SerializeToString(), options)
    assert_allclose(session.run(None, {"X": X})[-1], expected, rtol=1e-5)
    with pytest.raises(ValueError, match="to_onnx"):
        model.to_sklearn()


@pytest.mark.parametrize(("n_classes", "title"), [(0, "log(prediction)"), (2, "log odds("), (3, "score(")])
def test_explanations_and_single_trees_are_on_the_scale_of_scores(n_classes, title):
    model, scores, _ = linked(n_classes)
    result = inspection.shap_values(model, X)
    by_answer = np.column_stack([-scores, scores]) if n_classes == 2 else scores
    assert_allclose(result.base_values + result.values.sum(axis=1), by_answer, atol=1e-9)
    assert_allclose(np.mean([tree.predict(X) for tree in model.estimators_], axis=0), scores, atol=1e-9)
    assert plot.shap_waterfall(model, X, ax=Figure().subplots()).get_title("left").startswith(title)
    assert title in plot.tree(model, ax=Figure().subplots()).texts[0].get_text()
