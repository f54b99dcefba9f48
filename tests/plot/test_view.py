import numpy as np
import pytest
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from sklearn.datasets import load_iris

from fastforest import IsolationForest, UnsupervisedForest, plot

X, y = load_iris(return_X_y=True)


@pytest.fixture(scope="module")
def model():
    return UnsupervisedForest(3, n_estimators=20, random_state=0).fit(X)


@pytest.mark.parametrize("names", [None, [r"$\a{$", "_b", "c"]])
def test_each_row_is_a_dot_in_the_colour_of_its_label(model, names):
    ax = FigureCanvasAgg(Figure()).figure.subplots()
    assert plot.embedding(model, None if names is None else np.array(names)[y], ax=ax) is ax
    ax.figure.canvas.draw()
    legend, (dots,) = ax.get_legend(), ax.collections
    assert [text.get_text() for text in legend.get_texts()] == (names or ["0", "1", "2"])
    for number, key in enumerate(legend.legend_handles):
        drawn = dots.get_offsets()[(dots.get_facecolors()[:, :3] == key.get_color()).all(axis=1)]
        expected = model.embedding_[(y if names else model.labels_) == number]
        assert sorted(drawn.tolist()) == sorted(expected.tolist())


def test_other_models_and_wrong_labels_are_refused(model):
    with pytest.raises(TypeError, match="not IsolationForest"):
        plot.embedding(IsolationForest())
    with pytest.raises(ValueError, match="150 rows"):
        plot.embedding(model, y[1:])
