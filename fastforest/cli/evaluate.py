"""``fastforest evaluate``. The baseline is the best constant answer for the rows being scored."""

import argparse

import numpy as np
import pyarrow as pa

from fastforest.cli.options import add_data, add_model, estimator_of, table_of
from fastforest.cli.reports import Report, grid, row_progress
from fastforest.data.sources.table import Table
from fastforest.data.targets import Vector, count_rows, from_arrow, kept_target
from fastforest.model.batches import predicted_tables
from fastforest.model.model import Model
from fastforest.model.tasks import Supervised


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the model, the data, and the target's name."""
    add_model(parser)
    parser.add_argument("--target", action="append", metavar="COLUMN", help="by default the one seen at fit")
    add_data(parser)


def run(arguments: argparse.Namespace) -> Report:
    """Score a model on a table that has the target, beside a baseline."""
    model = estimator_of(arguments).model_
    task, facts = model.task, model.facts
    if not isinstance(task, Supervised):
        raise ValueError(f"A {model.name} has no target to be scored on.")
    names = arguments.target or task.target_names or []
    if len(set(names)) != task.n_outputs:
        raise ValueError(f"Name the {task.n_outputs} column(s) that the model predicts with --target.")
    pairs = _targets_and_predictions(model, table_of(arguments), names)
    reports = [_score(task, name, *pair) for name, pair in zip(names, pairs, strict=True)]
    text = "\n\n".join(report.text for report in reports)
    if facts.n_rows and len(pairs[0][1]) == facts.n_rows + facts.n_dropped:
        text += "\n\nThe model was fitted on as many rows. If these are the same, the scores are too good."
    return Report(
        reports[0].facts if len(reports) == 1 else {"outputs": [report.facts for report in reports]}, text
    )


def _targets_and_predictions(model: Model, table: Table, names: list[str]) -> list[tuple[Vector, np.ndarray]]:
    kinds = dict(zip(names, model.task.text_kinds, strict=True))
    targets, answers = [], []
    with row_progress() as progress:
        for kept, answer in predicted_tables(model, table, names, False, kinds):
            targets.append(kept)
            answers.append(answer.values())
            progress.update(len(kept))
    truths = [from_arrow(column, "The target") for column in pa.concat_tables(targets).columns]
    return list(zip(truths, map(np.concatenate, zip(*answers, strict=True)), strict=True))


def _score(task: Supervised, name: str, target: Vector, predicted: np.ndarray) -> Report:
    has_target = np.ones(len(predicted), bool) if target.missing is None else ~target.missing
    if not has_target.any():
        raise ValueError(f"The target {name!r} is missing in every row.")
    truth, predicted = kept_target(target, has_target), predicted[has_target]
    if isinstance(truth[0], str) != isinstance(predicted[0], str):
        raise ValueError(
            f"The target {name!r} holds values such as {truth[:1].tolist()[0]!r}, "
            f"but the model predicts values such as {predicted[:1].tolist()[0]!r}."
        )
    scores, n_skipped = task.evaluate(truth, predicted), len(has_target) - len(truth)
    heading = f"{name!r} on {count_rows(len(truth))}" + (
        f", skipping {n_skipped:,} without it" if n_skipped else ""
    )
    facts = {"target": name, "rows": len(truth), "skipped_rows": n_skipped} | scores.facts
    return Report(facts, "\n\n".join([heading, *map(grid, scores.tables)]))
