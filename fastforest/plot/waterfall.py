"""One row's SHAP values, as steps from the mean prediction to its own."""

from numbers import Integral

import numpy as np
from matplotlib.axes import Axes
from sklearn.utils import check_scalar

from fastforest.data.aliases import Data
from fastforest.estimators.base import supervised_fit
from fastforest.inspection.rows import dense, output_of, with_levels_of
from fastforest.inspection.shap import explain_blocks
from fastforest.model.model import Model
from fastforest.model.tasks import Supervised
from fastforest.plot.style import BLUE, GREY, LITERAL, RED, axes_or_new, number_text, shorten


def shap_waterfall(
    model: object, X: Data, row: int = 0, *, output: object = None, top: int = 10, ax: Axes | None = None
) -> Axes:
    """Draw how each column moves one row's prediction away from the mean.

    Parameters
    ----------
    model : fitted forest, tree or OOBSearch
    X : array, sparse matrix, table or path
    row : int, default=0
        The position in `X` of the row to explain.
    output : label, str or int, optional
        A class or a target. The default is the most probable class, or the first target.
    top : int, default=10
        How many columns have a bar of their own. The others share one.
    ax : matplotlib axes, optional

    Returns
    -------
    matplotlib axes
    """
    fitted, X = with_levels_of(supervised_fit(model).model, X)
    check_scalar(top, "top", Integral, min_val=1)
    encoded = _encoded_row(fitted, X, check_scalar(row, "row", Integral, min_val=0))
    means = fitted.values_of_block(encoded)
    answer = fitted.task.additive(means)[0]
    default = int(fitted.task.answers(means).argmax()) if fitted.task.classes else 0
    index = default if output is None else output_of(fitted.task, output)
    result = explain_blocks(fitted, [encoded])
    values, base = result.values.reshape(-1, len(answer))[:, index], result.base_values.ravel()[index]
    order = np.argsort(-np.abs(values), kind="stable")
    shown = order if len(order) <= top + 1 else order[:top]
    steps = list(values[shown])
    labels = [f"{shorten(result.feature_names[c], 30)} = {_value_text(fitted, encoded[0], c)}" for c in shown]
    if len(shown) < len(order):
        steps.append(values[order[top:]].sum())
        labels.append(f"{len(order) - top:,} other columns")
    ax = axes_or_new(ax, 6.4, 1.2 + 0.32 * len(steps))
    spread = _draw_steps(ax, base, np.array(steps[::-1]), labels[::-1])
    name = shorten(fitted.task.additive_titles[index])
    ax.set_title(f"{name} = {number_text(answer[index], spread)}", loc="left", **LITERAL)
    ax.set_xlabel(f"From the mean, {number_text(base, spread)}, to this row's prediction")
    return ax


def _encoded_row(model: Model[Supervised], X: Data, row: int) -> np.ndarray:
    first = 0
    for block in model.schema.encode(X):
        if row < first + block.shape[0]:
            return dense(block[row - first : row - first + 1])
        first += block.shape[0]
    raise ValueError(f"X has {first:,} rows, so there is no row {row:,}.")


def _value_text(model: Model[Supervised], encoded: np.ndarray, column: int) -> str:
    schema = model.schema
    feature = int(schema.first_features[column])
    value, kind = encoded[feature], schema.columns[column].kind
    if kind == "category" and np.isnan(value):
        return "missing or unseen"
    if kind == "number" and value != np.round(value):
        value = round(value, 2) if abs(value) >= 100 else float(f"{value:.4g}")
    return shorten(schema.describe_value(feature, value), 26)


def _draw_steps(ax: Axes, base: float, steps: np.ndarray, labels: list[str]) -> float:
    """Draw bars from the bottom up, each starting where the last ended; return the range they cover."""
    ends, places = base + np.cumsum(np.append(0, steps)), np.arange(len(steps))
    spread = float(np.ptp(ends))
    ax.barh(places, steps, left=ends[:-1], height=0.65, color=np.where(steps > 0, RED, BLUE))
    ax.vlines(ends[1:-1], places[:-1], places[1:], color=GREY, linewidth=0.6)
    for place, step, right in zip(places, steps, np.maximum(ends[:-1], ends[1:]), strict=True):
        text = ("+" if step > 0 else "") + number_text(step, spread)
        ax.annotate(text, (right, place), (4, 0), textcoords="offset points", va="center", fontsize="small")
    ax.axvline(base, color=GREY, linestyle="--", linewidth=0.8, zorder=0)
    ax.set_yticks(places, labels, **LITERAL)
    if spread:
        ax.set_xlim(ends.min() - 0.05 * spread, ends.max() + 0.18 * spread)
    return spread
