"""A fitted model in a few lines."""

import inspect
import reprlib
from collections import Counter
from collections.abc import Iterator
from typing import Any

import numpy as np
from sklearn.base import is_classifier

from fastforest.data.encoding.columns import Column
from fastforest.data.sources.source import generated_names, quoted
from fastforest.engine.trees.subtrees import node_depths
from fastforest.estimators.snapshot import this_fit

_MOST_IMPORTANT = 5
_PLURALS = {"category": "categories"}


def model_facts(model: Any) -> dict[str, Any]:
    """Return what `summary` tells, as plain values."""
    model = this_fit(model)
    forest, schema = model.forest_, model.schema_
    names = schema.names or generated_names(schema.n_columns)
    columns = [_column_facts(name, column) for name, column in zip(names, schema.columns, strict=True)]
    for column, importance in zip(columns, getattr(model, "feature_importances_", ()), strict=False):
        column["importance"] = float(importance)
    classes = None
    if is_classifier(model):
        classes = [labels.tolist() for labels in model._class_lists()]
    return {
        "estimator": type(model).__name__,
        "parameters": _changed_parameters(model),
        "rows": getattr(model, "n_rows_", None),
        "dropped_rows": getattr(model, "n_dropped_rows_", 0),
        "left_out": getattr(model, "left_out_", {}),
        "targets": getattr(model, "target_names_", None),
        "classes": classes,
        "trees": forest.n_trees,
        "leaves": int(forest.leaf_start[-1]),
        "depth": int(node_depths(forest).max()),
        "bytes": int(model.nbytes_),
        "oob_metric": _oob_metric(model),
        "oob_score": getattr(model, "oob_score_", None),
        "columns": columns,
    }


def _column_facts(name: str, column: Column) -> dict[str, Any]:
    facts: dict[str, Any] = {"name": name, "kind": column.kind}
    if column.kind == "category":
        facts |= {"levels": len(column.levels) + column.n_pooled, "pooled_levels": column.n_pooled}
    return facts


def _changed_parameters(model: Any) -> dict[str, Any]:
    defaults = inspect.signature(type(model)).parameters
    parameters = model.get_params(deep=False)
    return {name: value for name, value in parameters.items() if repr(value) != repr(defaults[name].default)}


def _oob_metric(model: Any) -> str | None:
    if not hasattr(model, "oob_score_"):
        return None
    metric = getattr(model, "oob_score", None)
    if isinstance(metric, bool | np.bool_) and metric:
        return "accuracy" if is_classifier(model) else "R²"
    return getattr(metric, "__name__", "score")


def summary_text(facts: dict[str, Any]) -> str:
    """Lay out the result of `model_facts`. Users' names are quoted, which escapes control characters."""
    parameters = ", ".join(f"{name}={reprlib.repr(value)}" for name, value in facts["parameters"].items())
    lines = [f"{label + ':':<12}{text}" for label, text in _lines(facts)]
    return "\n".join([f"{facts['estimator']}({parameters})", *lines])


def _lines(facts: dict[str, Any]) -> Iterator[tuple[str, str]]:
    columns = facts["columns"]
    if facts["targets"]:
        yield "Target", quoted(facts["targets"])
    for classes in (facts["classes"] or ())[:10]:
        yield "Classes", f"{len(classes):,} ({quoted(classes)})"
    if facts["rows"] is not None:
        dropped = (
            f", after dropping {facts['dropped_rows']:,} without a target" if facts["dropped_rows"] else ""
        )
        yield "Rows", f"{facts['rows']:,}{dropped}"
    for kind, names in facts["left_out"].items():
        if names:
            yield "Left out", f"{kind}: {quoted(names)}"
    kinds = Counter(column["kind"] for column in columns)
    yield "Columns", ", ".join(_counted(count, kind) for kind, count in kinds.items())
    for column in columns:
        if n_pooled := column.get("pooled_levels"):
            yield "Pooled", f"the {n_pooled:,} rarest of {column['levels']:,} levels of {column['name']!r}"
    if unsplit := [column["name"] for column in columns if column.get("levels") == 0]:
        yield "Unsplit", quoted(unsplit)
    yield (
        "Trees",
        f"{facts['trees']:,}, with {facts['leaves'] / facts['trees']:,.0f} leaves on average and a depth of "
        f"up to {facts['depth']:,}; {facts['bytes'] / 1e6:,.2f} MB in memory",
    )
    if facts["oob_metric"]:
        yield "Out of bag", f"{facts['oob_metric']} {facts['oob_score']:.4f}"
    ranked = sorted((c for c in columns if c.get("importance")), key=lambda column: -column["importance"])
    if ranked:
        yield "Important", ", ".join(f"{c['name']!r} {c['importance']:.1%}" for c in ranked[:_MOST_IMPORTANT])


def _counted(count: int, noun: str) -> str:
    return f"{count:,} {noun if count == 1 else _PLURALS.get(noun, noun + 's')}"
