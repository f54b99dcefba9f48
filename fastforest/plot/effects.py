"""How predictions change with one column or two."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import Normalize
from matplotlib.lines import Line2D

from fastforest.data.aliases import Data, Facts, PerRow
from fastforest.estimators.base import supervised_fit
from fastforest.inspection.dependence import TAIL, answers_at
from fastforest.inspection.rows import (
    answering_model,
    answers,
    feature_of,
    output_of,
    sample_rows,
    with_levels_of,
)
from fastforest.model.model import Model
from fastforest.model.tasks import Supervised
from fastforest.plot.scales import Scale
from fastforest.plot.style import GREY, LITERAL, add_legend, axes_or_new, class_colours, shorten, tinted

_DEPENDENCE_ROWS, _DEPENDENCE_POINTS = 1000, 60
_SURFACE_ROWS, _SURFACE_POINTS = 1000, 200
_MOST_LINES, _MOST_LEGEND_ENTRIES = 10, 20


def partial_dependence(
    model: object, X: Data, column: str | int, *, output: object = None, ax: Axes | None = None
) -> Axes:
    """Draw the mean prediction as one column is set to each of its values in every row.

    A dashed line is the mean with the column missing, if it is anywhere, and ticks mark its deciles.

    Parameters
    ----------
    model : fitted forest, tree or OOBSearch
    X : array, sparse matrix, table or path
        The mean is over at most 1,000 of these rows.
    column : str or int
        A name or position. A timestamp's parts stay as they are, and have names such as "date (hour)".
    output : label, str or int, optional
        One class or target. The default is the first ten, or the second of two classes.
    ax : matplotlib axes, optional

    Returns
    -------
    matplotlib axes
    """
    fitted, X = with_levels_of(answering_model(model), X)
    feature, names = feature_of(fitted.schema, column), fitted.task.answer_titles
    outputs = list(range(len(names))[-fitted.forest.n_values :][:_MOST_LINES])
    outputs = outputs if output is None else [output_of(fitted.task, output)]
    rows = sample_rows(fitted, X, _DEPENDENCE_ROWS)[0]
    scale = Scale(fitted.schema, feature, rows, _DEPENDENCE_POINTS, TAIL)
    has_missing = np.isnan(rows[:, feature]).any()
    curves = answers_at(fitted, rows, [feature], [np.append(scale.points, np.nan)])[0][:, outputs]
    ax = axes_or_new(ax)
    lines = _draw_curves(ax, scale, curves[:-1])
    labels = [names[index] for index in outputs]
    ax.set_ylabel(f"Mean {shorten(labels[0]) if len(labels) == 1 else 'prediction'}", **LITERAL)
    legend = list(zip(lines, labels, strict=True)) if len(lines) > 1 else []
    if has_missing:
        for line, mean in zip(lines, curves[-1], strict=True):
            ax.axhline(mean, color=line.get_color(), linestyle="--", linewidth=0.8)
        legend.append((Line2D([], [], color=GREY, linestyle="--", linewidth=0.8), "if missing"))
    if legend:
        add_legend(ax, *zip(*legend, strict=True))
    scale.label(ax.xaxis)
    ax.grid(True, axis="x" if scale.is_category else "y", alpha=0.3)
    return ax


def _draw_curves(ax: Axes, scale: Scale, curves: np.ndarray) -> list[Line2D]:
    places, n_curves = scale.places(scale.points), curves.shape[1]
    if scale.is_category:
        side_by_side = (np.arange(n_curves) - (n_curves - 1) / 2) * 0.4 / n_curves
        return ax.plot(places[:, None] + side_by_side, curves, marker="o", linestyle="none")
    deciles = scale.places(np.quantile(scale.present, np.arange(1, 10) / 10))
    ax.vlines(deciles, 0, 0.03, transform=ax.get_xaxis_transform(), color=GREY, linewidth=0.8)
    return ax.plot(places, curves, marker="." if len(places) < _DEPENDENCE_POINTS else None)


def decision_surface(
    model: object,
    X: Data,
    y: PerRow = None,
    *,
    columns: tuple[str | int, str | int] = (0, 1),
    ax: Axes | None = None,
) -> Axes:
    """Draw the predictions over two columns, with any others at their median or commonest level.

    Parameters
    ----------
    model : fitted forest, tree or OOBSearch
        With one target. A class's region is paler where it leads by less.
    X : array, sparse matrix, table or path
        At most 1,000 of these rows set the ranges, and are drawn as dots.
    y : array-like or str, optional
        The target, or the name of its column, by which to colour the dots.
    columns : pair of str or int, default=(0, 1)
        The columns to lay across and upwards, by name or position.
    ax : matplotlib axes, optional

    Returns
    -------
    matplotlib axes
    """
    fitted, X = with_levels_of(supervised_fit(model).model, X)
    features = [feature_of(fitted.schema, column) for column in columns]
    if len(features) != 2 or features[0] == features[1] or fitted.task.n_outputs > 1:
        raise ValueError("A decision surface needs two different columns, and a model with one target.")
    rows, targets = sample_rows(fitted, X, _SURFACE_ROWS, y)
    across, up = (Scale(fitted.schema, feature, rows, _SURFACE_POINTS, 0) for feature in features)
    surface, ax = _surface(fitted, rows, across, up), axes_or_new(ax, 6, 4.5)
    paint = _paint_classes if fitted.task.classes else _paint_numbers
    colours = paint(
        ax, fitted, (across.places(across.points), up.places(up.points)), surface, targets.ravel()
    )
    dots = [scale.places(rows[:, scale.feature]) for scale in (across, up)]
    ax.scatter(
        dots[0],
        dots[1],
        s=20,
        edgecolors="white",
        linewidths=0.4,
        **({"color": GREY} if y is None else colours),
    )
    across.label(ax.xaxis)
    up.label(ax.yaxis)
    return ax


def _surface(model: Model[Supervised], rows: np.ndarray, across: Scale, up: Scale) -> np.ndarray:
    """Return the answers on the grid: shape (len(up.points), len(across.points), n_answers)."""
    typical = list(map(_typical_value, rows.T, model.schema.n_levels > 0))
    line, lines = np.tile(typical, (len(across.points), 1)), []
    line[:, across.feature] = across.points
    for value in up.points:
        line[:, up.feature] = value
        lines.append(answers(model, line))
    return np.array(lines)


def _typical_value(values: np.ndarray, is_category: bool) -> float:
    present = np.sort(values[~np.isnan(values)])
    if not len(present):
        return np.nan
    return float(np.bincount(present.astype(np.intp)).argmax() if is_category else present[len(present) // 2])


def _paint_classes(
    ax: Axes,
    model: Model[Supervised],
    grid: tuple[np.ndarray, np.ndarray],
    shares: np.ndarray,
    targets: np.ndarray,
) -> Facts:
    """Colour the surface, and return the arguments that colour the dots alike."""
    tints = tinted(shares.reshape(-1, shares.shape[2])).reshape(*shares.shape[:2], 3)
    ax.pcolormesh(*grid, tints, shading="nearest", rasterized=True)
    colours = dict(
        zip(model.task.classes[0].tolist(), class_colours(len(model.task.classes[0])), strict=True)
    )
    if len(colours) <= _MOST_LEGEND_ENTRIES:
        keys = [Line2D([], [], marker="o", linestyle="none", color=colour) for colour in colours.values()]
        add_legend(ax, keys, colours, loc="upper left", bbox_to_anchor=(1, 1), frameon=False)
    return {"color": [colours.get(label, GREY) for label in targets.tolist()]}


def _paint_numbers(
    ax: Axes,
    model: Model[Supervised],
    grid: tuple[np.ndarray, np.ndarray],
    values: np.ndarray,
    targets: np.ndarray,
) -> Facts:
    """Colour the surface, and return the arguments that colour the dots alike."""
    norm = Normalize(values.min(), values.max())
    mesh = ax.pcolormesh(*grid, values[:, :, 0], norm=norm, shading="nearest", rasterized=True)
    ax.figure.colorbar(mesh, ax=ax).set_label(shorten(model.task.answer_titles[0]), **LITERAL)
    return {"c": targets.astype(np.float64), "norm": norm}
