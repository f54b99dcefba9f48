import numpy as np
import pytest
from matplotlib.figure import Figure
from mixed_table import mixed_table
from numpy.testing import assert_allclose
from sklearn import metrics

from fastforest import RandomForestClassifier, RandomForestRegressor, plot

X, Y = mixed_table()
LABELS = np.where(Y > 2, "yes $\\x$", "no")


@pytest.fixture(scope="module")
def model():
    return RandomForestClassifier(30, oob_score=True, random_state=0).fit(X, LABELS)


def test_roc_out_of_bag(model):
    ax = plot.roc(model, X, LABELS, oob=True, ax=Figure().subplots())
    auc = metrics.roc_auc_score(LABELS, model.oob_decision_function_[:, 1])
    assert metrics.auc(*ax.lines[0].get_data()) == pytest.approx(auc)
    plot.roc(model, X, LABELS, output="no", ax=ax)
    assert [text.get_text() for text in ax.get_legend().texts] == [
        f"yes $\\x$: AUC {auc:.3f}",
        "no: AUC 1.000",
    ]


@pytest.mark.parametrize(
    ("draw", "last"), [(plot.precision_recall, np.mean(Y > 2)), (plot.calibration, 1), (plot.lift, 1)]
)
def test_curves_end_where_they_must(model, draw, last):
    ax = draw(model, X, LABELS, ax=Figure().subplots())
    ax.figure.draw_without_rendering()
    assert ax.lines[0].get_ydata()[-1] == pytest.approx(last)


def test_residuals_and_refusals(model):
    regressor = RandomForestRegressor(3).fit(X, Y)
    dots = plot.residuals(regressor, X, Y, ax=Figure().subplots()).collections[0].get_offsets()
    assert_allclose(np.sort(dots.sum(axis=1)), np.sort(Y))
    with pytest.raises(ValueError, match="needs a classifier"):
        plot.roc(regressor, X, Y)
    with pytest.raises(ValueError, match="need a regressor"):
        plot.residuals(model, X, LABELS)
    with pytest.raises(ValueError, match="rows that do not"):
        plot.lift(model, X[Y > 2], LABELS[Y > 2])
