import numpy as np
import pytest
from sklearn.metrics import root_mean_squared_error

from fastforest import RandomForestClassifier, RandomForestRegressor
from fastforest.inspection import oob_curve
from tests.mixed_table import mixed_table

pytestmark = pytest.mark.filterwarnings("ignore:Some inputs do not have OOB scores")
X, Y = mixed_table()


@pytest.mark.parametrize("n_trees", [1, 7, 12])
def test_each_point_is_the_smaller_forest(monkeypatch, n_trees):
    monkeypatch.setattr("fastforest.training.out_of_bag.BAG_CELLS", 1500)
    weights = np.arange(300) % 3
    curve = oob_curve(RandomForestRegressor(12, random_state=0).fit(X, Y, weights), X, Y)
    smaller = RandomForestRegressor(n_trees, random_state=0, oob_score=True).fit(X, Y, weights)
    counted = ~np.isnan(smaller.oob_prediction_) & (weights > 0)
    error = root_mean_squared_error(Y[counted], smaller.oob_prediction_[counted])
    assert [values[n_trees - 1] for values in curve] == pytest.approx([n_trees, error, smaller.oob_score_])


def test_a_classifier_s_error_is_the_share_of_wrong_labels():
    frame = X.assign(label=np.array(list("abc"))[np.digitize(Y, [1, 2.5])])
    model = RandomForestClassifier(20, random_state=0, oob_score=True).fit(frame, "label")
    curve = oob_curve(model, frame, "label", scoring="neg_log_loss")
    assert curve.error[-1] == pytest.approx(1 - model.oob_score_)
    assert curve.score[0] < curve.score[-1] < 0


def test_other_rows_are_refused():
    with pytest.raises(ValueError, match="need the training rows"):
        oob_curve(RandomForestRegressor(3).fit(X, Y), *mixed_table(seed=1))
