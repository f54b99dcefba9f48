"""``fastforest evaluate``. The baseline is the best constant answer for the rows being scored."""

import argparse
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from fastforest.cli.options import add_data, add_model, estimator_of, table_of
from fastforest.cli.reports import Report, grid, row_progress
from fastforest.data.sources.table import Table
from fastforest.data.targets import Vector, count_rows, from_arrow, from_table, kept_target
from fastforest.model.batches import valued_blocks
from fastforest.model.decisions.judging import evaluate_output
from fastforest.model.labelled_rows import read_with_target
from fastforest.model.model import Model
from fastforest.model.survival import evaluate_curves
from fastforest.model.tasks import Evaluation, Supervised, Survival

_MOST_JUDGED_CLASSES = 1000  # every row's probabilities are held at once
_SCORES_OF_LEAVES: dict[type, Callable[..., Evaluation]] = {Survival: evaluate_curves}  # beyond predictions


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
    outputs = _outputs(model, table_of(arguments), names)
    reports = [_score(task, place, output) for place, output in enumerate(outputs)]
    if evaluate_leaves := _SCORES_OF_LEAVES.get(type(task)):
        ranks, y, _ = read_with_target(model, table_of(arguments), names, None, drops_missing=True)
        reports = [_joined(reports[0], evaluate_leaves(model, ranks, y))]
    text = "\n\n".join(report.text for report in reports)
    if facts.n_rows and len(outputs[0].predictions) == facts.n_rows + facts.n_dropped:
        text += "\n\nThe model was fitted on as many rows. If these are the same, the scores are too good."
    return Report(
        reports[0].facts if len(reports) == 1 else {"outputs": [report.facts for report in reports]}, text
    )


def _joined(report: Report, scores: Evaluation) -> Report:
    baseline = {"baseline": report.facts["baseline"] | scores.facts["baseline"]}
    return Report(
        report.facts | scores.facts | baseline, "\n\n".join([report.text, *map(grid, scores.tables)])
    )


class _Output(NamedTuple):
    name: str
    target: Vector
    predictions: np.ndarray
    shares: np.ndarray | None


def _outputs(model: Model, table: Table, names: list[str]) -> list[_Output]:
    task, kinds = model.task, dict(zip(names, model.task.text_kinds, strict=True))
    has_shares = 0 < sum(task.n_classes) <= _MOST_JUDGED_CLASSES
    tables, answers, probabilities = [], [], []
    with row_progress() as progress:
        for kept, _, values in valued_blocks(model, table, names, kinds):
            tables.append(kept)
            answers.append(task.columns(values).values())
            probabilities.append(task.probabilities(values) if has_shares else [])
            progress.update(len(kept))
    predictions, shares = (
        list(map(np.concatenate, zip(*parts, strict=True))) for parts in (answers, probabilities)
    )
    targets = pa.concat_tables(tables)
    if (
        task.output_names is None and len(names) > 1
    ):  # several columns make one target, as an event and its time do
        return [_Output(", ".join(names), from_table(targets, "The target"), predictions[0], None)]
    return [
        _Output(
            name,
            from_arrow(targets[name], "The target"),
            predictions[place],
            shares[place] if shares else None,
        )
        for place, name in enumerate(names)
    ]


def _score(task: Supervised, place: int, output: _Output) -> Report:
    name, target, predicted, shares = output
    has_target = np.ones(len(predicted), bool) if target.missing is None else ~target.missing
    if not has_target.any():
        raise ValueError(f"The target {name!r} is missing in every row.")
    truth, predicted = kept_target(target, has_target), predicted[has_target]
    if isinstance(truth[0], str) != isinstance(predicted[0], str):
        raise ValueError(
            f"The target {name!r} holds values such as {truth[:1].tolist()[0]!r}, "
            f"but the model predicts values such as {predicted[:1].tolist()[0]!r}."
        )
    scores = evaluate_output(task, place, truth, predicted, None if shares is None else shares[has_target])
    n_skipped = len(has_target) - len(truth)
    heading = f"{name!r} on {count_rows(len(truth))}" + (
        f", skipping {n_skipped:,} without it" if n_skipped else ""
    )
    facts = {"target": name, "rows": len(truth), "skipped_rows": n_skipped} | scores.facts
    return Report(facts, "\n\n".join([heading, *map(grid, scores.tables)]))
