"""How well a model's probabilities rank and match the classes, and where its numbers err."""

from collections.abc import Callable
from typing import TypeVar

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import PercentFormatter

from fastforest.data.aliases import Data, Json, PerRow
from fastforest.inspection.judged import judged, read_values
from fastforest.inspection.rows import output_of
from fastforest.model.decisions import judging
from fastforest.plot.style import BLUE, GREY, LITERAL, RED, add_legend, axes_or_new, shorten

_MOST_LINES, _MOST_DOTS = 10, 5000
_Class = tuple[str, np.ndarray, np.ndarray]
_Plot = TypeVar("_Plot", bound=Callable[..., Axes])
_ARGUMENTS = """

    Parameters
    ----------
    model : fitted forest, tree or OOBSearch
    X : array, sparse matrix, table or path
        Held-out rows or, with `oob`, the training rows in their order.
    y : array-like or str
        Their target, or the name of that column in `X`.
    output : label, str or int, optional
        One class or target. The default is the second of two classes, the first ten of more, or the first
        target.
    oob : bool, default=False
        Whether each row is predicted only by the trees that did not draw it.
    ax : matplotlib axes, optional

    Returns
    -------
    matplotlib axes
    """


def _documented(plot: _Plot) -> _Plot:
    plot.__doc__ = (plot.__doc__ or "") + _ARGUMENTS
    return plot


def _classes(model: object, X: Data, y: PerRow, output: object, oob: bool) -> list[_Class]:
    """Return the name of each class to draw, which rows have it, and its probabilities."""
    task, truth, values = read_values(model, X, y, oob)
    if not task.classes:
        raise ValueError("This picture needs a classifier. For a regressor, use plot.residuals.")
    shares, marks = judged(task, truth, values)
    places = judging.judged_classes(shares.shape[1]) if output is None else [output_of(task, output)]
    places = [place for place in places if 0 < marks[:, place].sum() < len(marks)][:_MOST_LINES]
    if not places:
        raise ValueError("This picture needs rows that have the class, and rows that do not.")
    names = task.output_names or []
    return [(shorten(names[place], 24), marks[:, place], shares[:, place]) for place in places]


def _draw(
    ax: Axes | None, curves: list[tuple[str, judging.Curve]], titles: tuple[str, str], **style: Json
) -> Axes:
    ax = axes_or_new(ax, 5.2, 4.4)
    for label, curve in curves:
        ax.plot(*curve, **style)[0].set_gid(label)
    # Curves that were on the axes already, such as another model's, stay in the legend.
    lines = [line for line in ax.lines if line.get_gid()]
    add_legend(ax, lines, [line.get_gid() for line in lines])
    ax.set(xlabel=titles[0], ylabel=titles[1])
    ax.grid(True, alpha=0.3)
    return ax


def _reference(ax: Axes, left: float, right: float) -> Axes:
    ax.plot([0, 1], [left, right], color=GREY, linestyle="--", linewidth=0.8)
    return ax


@_documented
def roc(
    model: object, X: Data, y: PerRow, *, output: object = None, oob: bool = False, ax: Axes | None = None
) -> Axes:
    """Draw the share of a class that is found against the share of false alarms, at every threshold."""
    curves = [
        (f"{name}: AUC {judging.ranking_scores(*rows)[0]:.3f}", judging.roc_curve(*rows))
        for name, *rows in _classes(model, X, y, output, oob)
    ]
    return _reference(_draw(ax, curves, ("False positive rate", "True positive rate")), 0, 1)


@_documented
def precision_recall(
    model: object, X: Data, y: PerRow, *, output: object = None, oob: bool = False, ax: Axes | None = None
) -> Axes:
    """Draw precision against recall, at every threshold. The legend has the average precision."""
    curves = [
        (f"{name}: AP {judging.ranking_scores(*rows)[1]:.3f}", judging.precision_curve(*rows))
        for name, *rows in _classes(model, X, y, output, oob)
    ]
    return _draw(ax, curves, ("Recall", "Precision"), drawstyle="steps-pre")


@_documented
def calibration(
    model: object, X: Data, y: PerRow, *, output: object = None, oob: bool = False, ax: Axes | None = None
) -> Axes:
    """Draw how often a class occurs against its predicted probability, in tenths of the rows."""
    curves = [
        (name, judging.calibration_curve(marks, shares))
        for name, marks, shares in _classes(model, X, y, output, oob)
    ]
    return _reference(
        _draw(ax, curves, ("Mean predicted probability", "Share of the class"), marker="o"), 0, 1
    )


@_documented
def lift(
    model: object, X: Data, y: PerRow, *, output: object = None, oob: bool = False, ax: Axes | None = None
) -> Axes:
    """Draw how many times commoner a class is among the rows with its highest probabilities."""
    curves = [(name, judging.lift_curve(*rows)) for name, *rows in _classes(model, X, y, output, oob)]
    ax = _draw(ax, curves, ("Rows taken, from the most probable", "Lift"))
    ax.xaxis.set_major_formatter(PercentFormatter(1))
    return _reference(ax, 1, 1)


@_documented
def residuals(
    model: object, X: Data, y: PerRow, *, output: object = None, oob: bool = False, ax: Axes | None = None
) -> Axes:
    """Draw the errors of up to 5,000 rows against their predictions, and the mean error in each tenth."""
    task, truth, values = read_values(model, X, y, oob)
    if not task.estimates_target:
        raise ValueError("Residuals need a regressor. For a classifier, use plot.calibration.")
    place = 0 if output is None else output_of(task, output)
    predictions, targets = (array[:, place] for array in judged(task, truth, values))
    errors, dots = targets - predictions, np.random.default_rng(0).permutation(len(targets))[:_MOST_DOTS]
    ax = axes_or_new(ax)
    ax.scatter(predictions[dots], errors[dots], s=8, color=BLUE, alpha=0.4, linewidths=0)
    ax.plot(*judging.calibration_curve(errors, predictions), color=RED, marker=".")
    ax.axhline(0, color=GREY, linestyle="--", linewidth=0.8)
    title = task.answer_titles[place]
    ax.set_xlabel("Prediction" if title == "prediction" else f"Predicted {shorten(title)}", **LITERAL)
    ax.set_ylabel("Target less prediction")
    return ax
