import numpy as np
import pytest
from sklearn import metrics

from fastforest import RandomForestClassifier
from fastforest.model.decisions import judging

rng = np.random.default_rng(0)
SHARES = rng.integers(0, 20, 500) / 19
IS_CLASS = rng.random(500) < SHARES**2


@pytest.mark.parametrize("n_classes", [2, 4])
def test_out_of_bag_scores_equal_scikit_learns(n_classes):
    X = np.random.default_rng(1).random((300, 3))
    y = ((X[:, 0] + X[:, 2]) / 2 * n_classes).astype(int)
    model = RandomForestClassifier(40, oob_score=True, random_state=0).fit(X[:, :2], y)
    shares = model.oob_decision_function_
    ranked = shares[:, 1] if n_classes == 2 else shares
    expected = {
        "auc": metrics.roc_auc_score(y, ranked, multi_class="ovr"),
        "average_precision": metrics.average_precision_score(y, ranked),
        "log_loss": metrics.log_loss(y, shares),
    }
    assert model.model_.facts.oob_scores == pytest.approx(expected)
    assert f"AUC {expected['auc']:.4f}, average precision" in model.summary()


def test_one_class_has_no_ranking():
    scores = judging.probability_scores(np.zeros(3, int), np.full((3, 2), 0.5))
    assert scores == pytest.approx(
        {"auc": np.nan, "average_precision": np.nan, "log_loss": np.log(2)}, nan_ok=True
    )


def test_curves_equal_scikit_learns():
    roc = metrics.roc_curve(IS_CLASS, SHARES, drop_intermediate=False)[:2]
    np.testing.assert_allclose(judging.roc_curve(IS_CLASS, SHARES), roc)
    precision, recall, _ = metrics.precision_recall_curve(IS_CLASS, SHARES)
    curve = np.array(judging.precision_curve(IS_CLASS, SHARES))
    np.testing.assert_allclose(curve[:, 1:], [recall[-2::-1], precision[-2::-1]])


def test_lift_and_calibration():
    shares = np.repeat([0.1, 0.9], [75, 25])
    np.testing.assert_allclose(judging.lift_curve(shares > 0.5, shares).y[[0, 24, 49, 99]], [4, 4, 2, 1])
    np.testing.assert_allclose(judging.calibration_curve(shares > 0.5, shares), [[0.1, 0.9], [0, 1]])
