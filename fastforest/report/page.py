"""Gather the parts of a report, and fill in the page."""

import html
import reprlib
from dataclasses import dataclass, field
from functools import cache
from importlib import resources

import jinja2
import numpy as np

from fastforest.data.aliases import Data, Facts, Path, PerRow
from fastforest.data.filling import rereadable
from fastforest.estimators.base import TreeEstimator, facts_of, supervised_fit
from fastforest.inspection.inputs import check_rows
from fastforest.inspection.rows import has_answers, sample_rows
from fastforest.io.atomic import replacing
from fastforest.model.model import Model
from fastforest.model.summary import summary_lines
from fastforest.model.tasks import Supervised
from fastforest.report import charts, columns, scores
from fastforest.report.segments import worst_segments
from fastforest.training.rows import Fit

_SAMPLED_ROWS, _LEAST_ROWS = 20_000, 20
_MOST_CHECKED = 15


@dataclass(frozen=True)
class Report:
    """One HTML page that needs no other file, and holds no script. A notebook shows it.

    Attributes
    ----------
    html : str
        The page.
    """

    html: str = field(repr=False)

    def save(self, path: Path) -> None:
        """Write the page to a file. An existing one is replaced only once the new one is complete."""
        with replacing(path) as file:
            file.write(self.html.encode("utf-8", "backslashreplace"))

    def _repr_html_(self) -> str:
        # In a frame, the page's styles and the notebook's leave each other alone.
        attributes = 'title="Model report" sandbox style="width:100%;height:720px;border:0"'
        return f'<iframe {attributes} srcdoc="{html.escape(self.html)}"></iframe>'


def make_report(estimator: TreeEstimator, X: Data, y: PerRow) -> Report:
    """Return the report of a fitted forest on some rows."""
    fit, X = estimator._fitted() if y is None else supervised_fit(estimator), rereadable(X)
    rows = sample_rows(fit.model, X, _SAMPLED_ROWS, least=_LEAST_ROWS)[0]
    if len(rows) < _LEAST_ROWS:
        raise ValueError(
            f"A report needs at least {_LEAST_ROWS} rows, as it must show no single one; X has {len(rows)}."
        )
    parts = (
        _of_model(estimator, fit.model)
        | _of_rows(fit.model, X, rows)
        | ({} if y is None else _of_target(fit, X, y))
    )
    return Report(_template().render(parts))


def _of_model(estimator: TreeEstimator, model: Model) -> Facts:
    facts, importances, top = (
        facts_of(estimator),
        model.importances,
        columns.by_importance(model)[: scores.MOST_BARS],
    )
    names = model.schema.column_names
    return {
        "name": model.name,
        "targets": model.task.target_names,
        "summary": [line for line in summary_lines(facts) if line[0] != "Important"],
        "n_columns": len(names),
        "parameters": [
            # An array or a function would be shown with its contents, or its address.
            (name, getattr(value, "__name__", None) or reprlib.repr(value), name in facts["parameters"])
            for name, value in estimator.get_params(deep=False).items()
        ],
        "importance": importances is not None
        and charts.bar_chart(
            "Share of the decrease in impurity",
            [names[one] for one in top],
            np.asarray(importances)[top],
            "{:.1%}".format,
        ),
    }


def _of_rows(model: Model, X: Data, rows: np.ndarray) -> Facts:
    check = model.profile and check_rows(model, X)
    return {
        "n_sampled": len(rows),
        "columns": columns.column_table(model, rows),
        "dependence": columns.dependence_charts(model, rows) if has_answers(model) else [],
        "check": check,
        "checked": check and check.table.slice(0, _MOST_CHECKED).drop_columns("unseen_levels").to_pylist(),
    }


def _of_target(fit: Fit[Supervised], X: Data, y: PerRow) -> Facts:
    scored, task = scores.score_rows(fit, X, y), fit.model.task
    if len(scored.values) < _LEAST_ROWS // 2:
        raise ValueError(f"Only {len(scored.values)} rows can be scored, which is too few for a report.")
    return {
        "scored": scored,
        "evaluations": scores.evaluations(task, scored),
        "score_charts": scores.score_charts(task, scored),
        "shuffling": scores.shuffling_chart(fit, scored),
        "segments": worst_segments(fit.model, scored),
        "error_name": task.error_name,
    }


def _cell_text(cell: object) -> str:
    if isinstance(cell, float):
        return (
            "n/a"
            if np.isnan(cell)
            else f"{cell:.3f}"
            if 1e-2 <= abs(cell) < 10
            else charts.number_text(cell, 4)
        )
    return f"{cell:,}" if isinstance(cell, int) else str(cell)


@cache
def _template() -> jinja2.Template:
    environment = jinja2.Environment(autoescape=True, trim_blocks=True, lstrip_blocks=True)
    environment.filters |= {
        "cell": _cell_text,
        "percent": lambda share: "" if share is None else f"{share:.1%}",
    }
    environment.globals |= {"area": charts}
    return environment.from_string(resources.files(__package__).joinpath("page.html").read_text("utf-8"))
