"""The parts of a report that need no target: the columns as they were read, and how answers depend on them.

A level or a value is named only if `LEAST_ROWS` rows have it. Other numbers are rounded.
"""

from functools import partial

import numpy as np

from fastforest.data.encoding.schema import Schema
from fastforest.inspection.dependence import TAIL, answers_at
from fastforest.inspection.grids import Grid
from fastforest.model.decisions.judging import Curve, judged_classes
from fastforest.model.model import Model
from fastforest.model.stored import LEAST_ROWS
from fastforest.report.charts import Bars, Chart, bar_chart, line_chart, number_text

_MOST_LISTED, _MOST_LEVELS_LISTED = 100, 3
_MOST_CHARTS, _MOST_LINES, _MOST_LEVELS = 9, 6, 10
_DEPENDENCE_ROWS, _DEPENDENCE_POINTS = 500, 40
_HOUR = 3600


def by_importance(model: Model) -> np.ndarray:
    """Return the positions of the columns, the most important first."""
    importances = model.importances
    return (
        np.arange(model.schema.n_columns) if importances is None else np.argsort(-importances, kind="stable")
    )


def value_text(schema: Schema, feature: int, value: float, digits: int = 3) -> str:
    """Write an encoded value coarsely."""
    kind = schema.columns[schema.column_of_feature[feature]].kind
    if kind == "number":
        return number_text(value, digits)
    if kind == "timestamp":
        return schema.describe_value(feature, value // _HOUR * _HOUR)[:10]
    return schema.describe_value(feature, float(f"{value:.{digits}g}") if kind == "duration" else value)


def column_table(model: Model, rows: np.ndarray) -> list[tuple[str, str, str, str]]:
    """Return the name, kind, share of gaps and typical values of the most important columns."""
    schema, names, table = model.schema, model.schema.column_names, []
    for index in by_importance(model)[:_MOST_LISTED]:
        column, feature = schema.columns[index], schema.first_features[index]
        if column.kind == "category" and not column.n_levels:
            table.append((names[index], column.kind, "", "not used by any tree"))
            continue
        cells, n_levels = rows[:, feature], len(column.levels) + column.n_pooled
        kind = column.kind + (f" ({n_levels:,})" if n_levels else "")
        table.append((names[index], kind, f"{np.isnan(cells).mean():.1%}", _typical(schema, feature, cells)))
    return table


def _typical(schema: Schema, feature: int, cells: np.ndarray) -> str:
    text, present = partial(value_text, schema, feature), cells[np.isfinite(cells)]
    distinct, counts = np.unique(present, return_counts=True)
    is_discrete = len(distinct) <= _MOST_LEVELS_LISTED or 2 * counts.max() > len(present)
    if is_discrete or schema.columns[schema.column_of_feature[feature]].n_levels:
        top = [
            one
            for one in np.argsort(-counts, kind="stable")[:_MOST_LEVELS_LISTED]
            if counts[one] >= LEAST_ROWS
        ]
        return ", ".join(f"{text(distinct[one])} ({counts[one] / len(cells):.0%})" for one in top)
    if len(present) < 4 * LEAST_ROWS:
        return ""
    low, middle, high = np.quantile(present, [0.1, 0.5, 0.9])
    return f"median {text(middle)}; 80% from {text(low)} to {text(high)}"


def dependence_charts(model: Model, rows: np.ndarray) -> list[Chart | Bars]:
    """Return the partial dependence on each of the most important columns. The charts share their scale."""
    schema, titles, importances = model.schema, model.task.answer_titles, model.importances
    outputs = list(judged_classes(len(titles)) if model.task.classes else range(len(titles)))[:_MOST_LINES]
    some, found = rows[np.random.default_rng(0).permutation(len(rows))[:_DEPENDENCE_ROWS]], []
    for index in by_importance(model)[:_MOST_CHARTS]:
        grid = _coarse_grid(schema, int(schema.first_features[index]), rows)
        if len(grid.points) and (importances is None or importances[index] > 0):
            means = answers_at(model, some, [grid.feature], [np.append(grid.points, np.nan)])[0][:, outputs]
            found += [(grid, means)] if np.isfinite(means).all() else []
    span = [bound(means[:-1]) for grid, means in found if not grid.is_category for bound in (np.min, np.max)]
    names = [titles[output] for output in outputs]
    return [_dependence_chart(grid, means, names, span, len(rows)) for grid, means in found]


def _coarse_grid(schema: Schema, feature: int, rows: np.ndarray) -> Grid:
    has_levels = schema.columns[schema.column_of_feature[feature]].kind == "category"
    grid = Grid(schema, feature, rows, _MOST_LEVELS if has_levels else _DEPENDENCE_POINTS, TAIL)
    is_common = (grid.present[:, None] == grid.points).sum(axis=0) >= LEAST_ROWS
    if has_levels or len(grid.present) < 4 * LEAST_ROWS:
        grid.points = grid.points[is_common]
    elif not is_common.all():
        tail = max(TAIL, LEAST_ROWS / len(grid.present))
        low, high = np.quantile(grid.present, [tail, 1 - tail])
        grid.points = np.linspace(low, high, _DEPENDENCE_POINTS)
    return grid


def _dependence_chart(
    grid: Grid, means: np.ndarray, names: list[str], span: list[float], n_rows: int
) -> Chart | Bars:
    text, has_gaps = partial(value_text, grid.schema, grid.feature), n_rows - len(grid.present) >= LEAST_ROWS
    if grid.is_category:
        labels, output = [*map(text, grid.points), *["(missing)"] * has_gaps], np.ptp(means, axis=0).argmax()
        order = np.argsort(-means[: len(labels), output], kind="stable")
        numbers, note = (
            means[order, output],
            f"Mean {names[output]}, above or below that of all these levels.",
        )
        return bar_chart(
            grid.name,
            [labels[one] for one in order],
            numbers,
            origin=numbers.mean(),
            note=note,
            least_span=np.ptp(span or [0]),
        )
    curves = [(name, Curve(grid.points, mean)) for name, mean in zip(names, means[:-1].T, strict=True)]
    note = f"If missing: {', '.join(map(number_text, means[-1]))}" if has_gaps else ""
    titles = grid.name, "seconds" * (grid.column.kind == "duration"), names[0] if len(names) == 1 else ""
    return line_chart(titles, curves, y_span=span, date_text=text if grid.is_instant else None, note=note)
