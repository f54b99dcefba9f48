"""A fitted model in a few lines."""

import reprlib
from collections import Counter
from collections.abc import Iterator

from fastforest.data.aliases import Facts
from fastforest.data.encoding.columns import Column
from fastforest.data.sources.source import quoted
from fastforest.engine.trees.subtrees import node_depths
from fastforest.model.decisions.judging import TITLES
from fastforest.model.model import Model

_MOST_IMPORTANT = 5
_PLURALS = {"category": "categories"}


def model_facts(model: Model, parameters: dict[str, object]) -> Facts:
    """Return what `summary` tells, as plain values. `parameters` are those that are not at their defaults."""
    forest, schema, facts, importances = model.forest, model.schema, model.facts, model.importances
    columns = list(map(_column_facts, schema.column_names, schema.columns))
    for column, importance in zip(columns, () if importances is None else importances, strict=False):
        column["importance"] = float(importance)
    return {
        "estimator": model.name,
        "parameters": parameters,
        "rows": facts.n_rows,
        "dropped_rows": facts.n_dropped,
        "left_out": facts.left_out,
        "targets": model.task.target_names,
        "classes": [labels.tolist() for labels in model.task.classes] or None,
        "trees": forest.n_trees,
        "leaves": int(forest.leaf_start[-1]),
        "depth": int(node_depths(forest).max()),
        "bytes": int(model.nbytes),
        "oob_metric": facts.oob_metric,
        "oob_score": facts.oob_score,
        "oob_scores": facts.oob_scores,
        "columns": columns,
    }


def _column_facts(name: str, column: Column) -> Facts:
    facts: Facts = {"name": name, "kind": column.kind}
    if column.kind == "category":
        facts |= {"levels": len(column.levels) + column.n_pooled, "pooled_levels": column.n_pooled}
    return facts


def summary_text(facts: Facts) -> str:
    """Lay out the result of `model_facts`. Users' names are quoted, which escapes control characters."""
    parameters = ", ".join(f"{name}={reprlib.repr(value)}" for name, value in facts["parameters"].items())
    lines = [f"{label + ':':<12}{text}" for label, text in summary_lines(facts)]
    return "\n".join([f"{facts['estimator']}({parameters})", *lines])


def summary_lines(facts: Facts) -> Iterator[tuple[str, str]]:
    """Yield the label and the text of each line under the first."""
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
        scores = [(facts["oob_metric"], facts["oob_score"])]
        scores += [(TITLES[name], score) for name, score in facts["oob_scores"].items()]
        yield "Out of bag", ", ".join(f"{name} {score:.4f}" for name, score in scores)
    ranked = sorted((c for c in columns if c.get("importance")), key=lambda column: -column["importance"])
    if ranked:
        yield "Important", ", ".join(f"{c['name']!r} {c['importance']:.1%}" for c in ranked[:_MOST_IMPORTANT])


def _counted(count: int, noun: str) -> str:
    return f"{count:,} {noun if count == 1 else _PLURALS.get(noun, noun + 's')}"
