import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.text import Text
from mixed_table import mixed_table
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.metrics import confusion_matrix

from fastforest import (
    DecisionTreeClassifier,
    DecisionTreeRegressor,
    OOBSearch,
    RandomForestClassifier,
    RandomForestRegressor,
    inspection,
    plot,
)

NOT_MATH = r"$\a{$"


@pytest.fixture
def ax():
    return FigureCanvasAgg(Figure()).figure.subplots()


@pytest.fixture(scope="module")
def fitted():
    X, y = mixed_table()
    return RandomForestRegressor(10, random_state=0).fit(X, y), X, y


def texts(items):
    return [item.get_text() for item in items]


def conditions(ax):
    return [text.split("\n")[0] for text in texts(ax.texts)]


def test_a_tree_lists_only_the_levels_that_reach_a_box(ax):
    X = pd.DataFrame({"shop": list("abcd") * 50})
    plot.tree(DecisionTreeRegressor(random_state=0).fit(X, [0, 10, 1, 11] * 50), ax=ax)
    assert conditions(ax) == ["all rows", *(f"shop: {levels}" for levels in ["a, c", *"ac", "b, d", *"bd"])]


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        ([20180131, 20180132], ["x ≤ 20180131.5", "x > 20180131.5"]),
        ([1.0, np.nan], ["x is missing", "x is present"]),
        (pd.to_datetime(["2024-03-01", "2024-03-03"]), ["x ≤ 2024-03-02", "x > 2024-03-02"]),
    ],
)
def test_a_tree_writes_thresholds_as_the_user_would(ax, values, expected):
    plot.tree(DecisionTreeClassifier(time_parts=False).fit(pd.DataFrame({"x": values}), ["no", "yes"]), ax=ax)
    assert set(conditions(ax)[1:]) == set(expected)


def test_a_tree_is_cut_and_marks_the_way_of_missing_values(ax):
    X = np.array([0, 1, 2, 3, np.nan])[:, None]
    plot.tree(DecisionTreeRegressor().fit(X, [0, 1, 10, 10, 10]), max_depth=1, ax=ax)
    assert texts(ax.texts)[1] == "x0 ≤ 1.5\nprediction = 0.50\n2 rows, 2 leaves …"
    assert [line.get_markevery() for line in ax.lines] == [[], [2]]


@pytest.mark.parametrize("column", ["size", "shop"])
def test_partial_dependence_is_the_mean_prediction(fitted, ax, column):
    model, X, _ = fitted
    curve, missing = plot.partial_dependence(model, X, column, ax=ax).lines
    grid = texts(ax.get_xticklabels()) if column == "shop" else curve.get_xdata()
    expected = [model.predict(X.assign(**{column: value})).mean() for value in (*grid, np.nan)]
    assert_allclose([*curve.get_ydata(), missing.get_ydata()[0]], expected)


def test_a_timestamp_has_dates_and_its_parts_have_names(fitted, ax):
    model, X, _ = fitted
    plot.partial_dependence(model, X, "when", ax=ax).figure.canvas.draw()
    assert "Mar" in texts(ax.get_xticklabels())
    ax.clear()
    assert texts(plot.partial_dependence(model, X, "when (weekday)", ax=ax).get_xticklabels())[0] == "Monday"


def test_a_surface_holds_the_predictions_and_dots_keep_their_targets(ax):
    X = pd.DataFrame(np.random.default_rng(0).random((1500, 2)), columns=["a", "b"])
    model = RandomForestRegressor(3).fit(X, X["a"] + 2 * X["b"])
    mesh, dots = plot.decision_surface(model, X.assign(y=X["a"]), "y", ax=ax).collections
    corners = mesh.get_coordinates()
    centres = ((corners[1:, 1:] + corners[:-1, :-1]) / 2).reshape(-1, 2)
    assert_allclose(mesh.get_array().ravel(), model.predict(np.asarray(centres)))
    assert_array_equal(dots.get_array(), dots.get_offsets()[:, 0])
    assert len(dots.get_array()) == 1000


def test_a_waterfall_leads_from_the_mean_to_the_prediction(fitted, ax):
    model, X, _ = fitted
    bars = plot.shap_waterfall(model, X, 5, top=2, ax=ax).patches
    result = inspection.shap_values(model, X[5:6])
    assert_allclose(bars[0].get_x(), result.base_values[0])
    assert_allclose(bars[-1].get_x() + bars[-1].get_width(), model.predict(X)[5])
    labels = texts(ax.get_yticklabels())
    assert labels[0] == "2 other columns"
    assert labels[-1].startswith(X.columns[np.abs(result.values).argmax()])


def test_importances_are_sorted_and_named(fitted, ax):
    model, X, _ = fitted
    widths = [bar.get_width() for bar in plot.importances(model, top=3, ax=ax).patches]
    expected = pd.Series(model.feature_importances_, X.columns).sort_values()[1:]
    assert (texts(ax.get_yticklabels()), widths) == (list(expected.index), list(expected))


def test_a_search_has_a_line_for_each_other_setting(fitted, ax):
    _, X, y = fitted
    search = OOBSearch(RandomForestRegressor(), {"n_estimators": [5, 10, 20], "max_depth": [1, None]}).fit(
        X, y
    )
    *lines, ring = plot.search_results(search, ax=ax).lines
    assert texts(ax.get_legend().get_texts()) == ["1", "None"]
    assert_array_equal(lines[0].get_ydata(), search.cv_results_["mean_test_score"][:3])
    assert ring.get_xydata().tolist() == [[search.best_params_["n_estimators"], search.best_score_]]


def test_a_confusion_matrix_counts_unseen_labels_too(ax):
    X, y = mixed_table()
    labels = np.digitize(y, [1, 3])
    model = RandomForestClassifier(3).fit(X[labels < 2], labels[labels < 2])
    plot.confusion_matrix(model, X, labels, ax=ax)
    assert_array_equal(ax.images[0].get_array(), confusion_matrix(labels, model.predict(X)))


@pytest.mark.parametrize(
    "draw",
    [
        lambda model, X, y, ax: plot.tree(model, ax=ax),
        lambda model, X, y, ax: plot.importances(model, ax=ax),
        lambda model, X, y, ax: plot.importances(inspection.permutation_importance(model, X, y), ax=ax),
        lambda model, X, y, ax: plot.oob_curve(inspection.oob_curve(model, X, y), label=NOT_MATH, ax=ax),
        lambda model, X, y, ax: plot.confusion_matrix(model, X, y, ax=ax),
        lambda model, X, y, ax: plot.decision_surface(model, X, y, ax=ax),
        lambda model, X, y, ax: plot.partial_dependence(model, X, 1, ax=ax),
        lambda model, X, y, ax: plot.shap_waterfall(model, X, ax=ax),
    ],
)
def test_the_users_text_is_never_read_as_mathematics(ax, draw):
    X, y = mixed_table()
    X = X.assign(shop=X["shop"] + NOT_MATH).add_prefix(NOT_MATH)
    y = np.array([f"_{label}{NOT_MATH}" for label in np.digitize(y, [1, 3])])
    assert draw(RandomForestClassifier(5, random_state=0).fit(X, y), X, y, ax) is ax
    ax.figure.canvas.draw()
    assert any(NOT_MATH in text for text in texts(ax.figure.findobj(Text)))


@pytest.mark.parametrize(
    ("draw", "message"),
    [
        (lambda model, X, y: plot.partial_dependence(model, X, "price"), "no column 'price'"),
        (lambda model, X, y: plot.shap_waterfall(model, X, 300), "no row 300"),
        (lambda model, X, y: plot.shap_waterfall(model, X, output="yes"), "no class or target 'yes'"),
        (lambda model, X, y: plot.decision_surface(model, X, y[1:]), "X has 300 rows, but y has 299"),
        (lambda model, X, y: plot.confusion_matrix(model, X, y), "needs a classifier"),
        (lambda model, X, y: plot.tree(model, max_depth=30), "over 128 boxes"),
    ],
)
def test_a_request_that_cannot_be_drawn_says_why(fitted, draw, message):
    with pytest.raises(ValueError, match=message):
        draw(*fitted)


def test_confusion_matrix_of_a_sparse_matrix(ax):
    X = sparse.random_array((100, 40), density=0.03, format="csr", random_state=0)
    y = X.sum(axis=1) > 0.5
    model = RandomForestClassifier(3, max_depth=2, random_state=0).fit(X, y)
    drawn = plot.confusion_matrix(model, X, y, ax=ax).images[0].get_array()
    assert_array_equal(drawn, confusion_matrix(y, model.predict(X)))


def test_a_column_that_no_tree_splits_is_drawn_with_its_own_values():
    rows = pa.table({"x": np.arange(40.0), "shop": ["north", "south"] * 20, "id": 2**60 + np.arange(40) % 3})
    model = RandomForestRegressor(3, max_depth=1).fit(rows, np.arange(40) > 20)
    ticks = plot.partial_dependence(model, rows, "shop").get_xticklabels()
    assert [tick.get_text() for tick in ticks] == ["north", "south"]
    assert "shop = south" in [
        tick.get_text() for tick in plot.shap_waterfall(model, rows, 1).get_yticklabels()
    ]
