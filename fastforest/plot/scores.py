"""How good a model is, and what that depends on."""

from collections.abc import Mapping
from numbers import Integral, Real

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator
from sklearn.base import BaseEstimator
from sklearn.metrics import ConfusionMatrixDisplay
from sklearn.utils import check_scalar
from sklearn.utils.validation import check_is_fitted

from fastforest.data.aliases import Data, PerRow
from fastforest.data.sources.source import generated_names, quoted
from fastforest.estimators.base import model_of
from fastforest.inspection import OOBCurve
from fastforest.inspection.labelled import read_labelled
from fastforest.plot.style import BLUE, GREY, LITERAL, add_legend, axes_or_new, shorten

_MOST_LINES = 10
_MOST_CLASSES, _MOST_CLASSES_WITH_COUNTS = 200, 30


def importances(source: object, *, top: int = 20, ax: Axes | None = None) -> Axes:
    """Draw a bar for each of the most important columns.

    Parameters
    ----------
    source : fitted forest, tree or OOBSearch, or the result of `inspection.permutation_importance`
        A model gives its decrease in impurity. Permutation importances come with their spread.
    top : int, default=20
        The most bars to draw.
    ax : matplotlib axes, optional

    Returns
    -------
    matplotlib axes
    """
    check_scalar(top, "top", Integral, min_val=1)
    if isinstance(source, Mapping):
        means, spreads, names = source["importances_mean"], source["importances_std"], source.get("names")
        measure = "Fall in score when shuffled"
    else:
        fitted = model_of(source)
        if fitted.importances is None:
            raise TypeError(f"Expected a fitted fastforest forest that has importances, not {fitted.name}.")
        means, spreads, names = np.asarray(fitted.importances), None, fitted.schema.names
        measure = "Share of the decrease in impurity"
    names, shown = names or generated_names(len(means)), np.argsort(-means, kind="stable")[:top][::-1]
    ax, places = axes_or_new(ax, 6.4, 1 + 0.28 * len(shown)), np.arange(len(shown))
    ax.barh(places, means[shown], xerr=None if spreads is None else spreads[shown], color=BLUE, ecolor=GREY)
    ax.set_yticks(places, [shorten(names[index]) for index in shown], **LITERAL)
    ax.set_xlabel(measure + (f" (top {top} of {len(means):,})" if top < len(means) else ""))
    return ax


def oob_curve(curve: OOBCurve, *, label: str | None = None, ax: Axes | None = None) -> Axes:
    """Draw the out-of-bag error against the number of trees.

    Parameters
    ----------
    curve : OOBCurve
        The result of `inspection.oob_curve`.
    label : str, optional
        The curve's name in a legend, to tell it from others on the same axes.
    ax : matplotlib axes, optional

    Returns
    -------
    matplotlib axes
    """
    if not hasattr(curve, "n_trees"):
        raise TypeError(
            f"Expected the result of inspection.oob_curve(model, X, y), not {type(curve).__name__}."
        )
    ax = axes_or_new(ax)
    ax.plot(curve.n_trees, curve.error, label=label)
    ax.set(xlabel="Trees", ylabel="Out-of-bag error")
    ax.xaxis.set_major_locator(MaxNLocator(integer=True, steps=[1, 2, 5, 10]))
    ax.grid(True, axis="y", alpha=0.3)
    if label is not None:
        add_legend(ax, *ax.get_legend_handles_labels())
    return ax


def search_results(search: BaseEstimator, parameter: str | None = None, *, ax: Axes | None = None) -> Axes:
    """Draw the scores of a search against one parameter, with a line for each setting of the others.

    Parameters
    ----------
    search : fitted OOBSearch or GridSearchCV
        Its ten best lines are drawn, and a ring marks its best candidate.
    parameter : str, optional
        The parameter to lay across. The default is the one with the most values.
    ax : matplotlib axes, optional

    Returns
    -------
    matplotlib axes
    """
    check_is_fitted(search)
    if not hasattr(search, "cv_results_"):
        raise TypeError(f"Expected a search over parameters, such as OOBSearch, not {type(search).__name__}.")
    results = search.cv_results_
    candidates, scores = results["params"], results["mean_test_score"]
    names = sorted({name for candidate in candidates for name in candidate})
    texts = {name: [str(candidate.get(name, "default")) for candidate in candidates] for name in names}
    parameter = parameter or max(names, key=lambda name: len(set(texts[name])), default=None)
    if parameter not in texts:
        raise ValueError(f"The search did not vary {parameter!r}. Its parameters are {quoted(names)}.")
    others = [name for name in names if name != parameter and len(set(texts[name])) > 1]
    lines: dict[str, list[int]] = {}
    for index in np.argsort(-scores, kind="stable").tolist():
        lines.setdefault(", ".join(texts[name][index] for name in others), []).append(index)
    ax, labels = axes_or_new(ax), sorted(list(lines)[:_MOST_LINES], key=lambda label: min(lines[label]))
    places = _lay_across(ax, [candidate.get(parameter, "default") for candidate in candidates])
    ordered = (sorted(lines[label], key=places.__getitem__) for label in labels)
    handles = [ax.plot(places[line], scores[line], marker=".")[0] for line in ordered]
    best = next(iter(lines.values()))[0]
    ax.plot(places[best], scores[best], marker="o", markersize=11, fillstyle="none", color="black")
    ax.set_xlabel(str(parameter), **LITERAL)
    ax.set_ylabel("Score")
    ax.grid(True, axis="y", alpha=0.3)
    if others:
        beside = {"loc": "upper left", "bbox_to_anchor": (1, 1), "frameon": False}
        add_legend(ax, handles, labels, title=",\n".join(others), title_fontsize="small", **beside)
    return ax


def _lay_across(ax: Axes, values: list[object]) -> np.ndarray:
    """Return where each value goes: numbers at themselves, and anything else in order of appearance."""
    if all(isinstance(value, Real) and not isinstance(value, bool) for value in values):
        ax.xaxis.set_major_locator(MaxNLocator("auto", integer=True, steps=[1, 2, 5, 10]))
        return np.array(values, float)
    place = {text: index for index, text in enumerate(dict.fromkeys(map(str, values)))}
    ax.set_xticks(range(len(place)), [shorten(text, 20) for text in place], **LITERAL)
    return np.array([place[str(value)] for value in values])


def confusion_matrix(
    model: object, X: Data, y: PerRow, *, normalize: str | None = None, ax: Axes | None = None
) -> Axes:
    """Draw how often each class is predicted for the rows of each true class.

    Parameters
    ----------
    model : fitted classifier or OOBSearch
        With one target, and at most 200 classes.
    X : array, sparse matrix, table or path
        Held-out rows.
    y : array-like or str
        Their labels, or the name of that column in `X`.
    normalize : {"true", "pred", "all"}, optional
        Show shares of each row, of each column or of the whole, rather than counts.
    ax : matplotlib axes, optional

    Returns
    -------
    matplotlib axes
    """
    fit, ranks, truth = read_labelled(model, X, y)
    fitted = fit.model
    if not fitted.task.classes or fitted.task.n_outputs > 1 or len(fitted.task.classes[0]) > _MOST_CLASSES:
        raise ValueError(
            f"A confusion matrix needs a classifier with one target and at most {_MOST_CLASSES} classes."
        )
    actual, predicted = (
        truth.encoded[:, 0],
        fitted.task.encoded_predictions(fitted.values_of_ranks(ranks))[:, 0],
    )
    places = [*range(len(fitted.task.classes[0])), *([-1] if actual.min() < 0 else [])]
    labels = [shorten(fitted.task.classes[0][place], 20) if place >= 0 else "(unseen)" for place in places]
    side = min(3.2 + 0.3 * len(labels), 24)
    ax = ConfusionMatrixDisplay.from_predictions(
        actual,
        predicted,
        labels=places,
        display_labels=labels,
        normalize=normalize,
        include_values=len(labels) <= _MOST_CLASSES_WITH_COUNTS,
        values_format=",d" if normalize is None else ".2f",
        xticks_rotation="vertical" if len(labels) * max(map(len, labels)) > 10 * side else "horizontal",
        cmap="Blues",
        colorbar=False,
        ax=axes_or_new(ax, side, side),
    ).ax_
    for text in (*ax.get_xticklabels(), *ax.get_yticklabels()):
        text.set(**LITERAL)
    return ax
