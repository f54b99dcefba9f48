"""``fastforest evaluate``. The baseline is the best constant answer for the rows being scored."""

import argparse
from typing import Any

import numpy as np
import pyarrow as pa
from sklearn import metrics
from sklearn.base import is_classifier, is_regressor

from fastforest.cli.options import add_data, add_model, model_of, table_of
from fastforest.cli.reports import Report, grid, row_progress
from fastforest.data.sources.table import Table
from fastforest.data.targets import Vector, count_rows, from_arrow, kept_target
from fastforest.model.batches import predicted_tables
from fastforest.model.labelled_rows import target_kinds

_MOST_CLASSES_SHOWN = 40
_MOST_CLASSES_CROSSED = 1000


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the model, the data, and the target's name."""
    add_model(parser)
    parser.add_argument("--target", action="append", metavar="COLUMN", help="by default the one seen at fit")
    add_data(parser)


def run(arguments: argparse.Namespace) -> Report:
    """Score a model on a table that has the target, beside a baseline."""
    model = model_of(arguments)
    if not (is_classifier(model) or is_regressor(model)):
        raise ValueError(f"A {type(model).__name__} has no target to be scored on.")
    names = arguments.target or model.target_names_ or []
    if len(set(names)) != model.n_outputs_:
        raise ValueError(f"Name the {model.n_outputs_} column(s) that the model predicts with --target.")
    pairs = _targets_and_predictions(model, table_of(arguments), names)
    reports = [_score(model, name, *pair) for name, pair in zip(names, pairs, strict=True)]
    facts = reports[0].facts if len(reports) == 1 else {"outputs": [report.facts for report in reports]}
    text = "\n\n".join(report.text for report in reports)
    if model.n_rows_ and len(pairs[0][1]) == model.n_rows_ + model.n_dropped_rows_:
        text += "\n\nThe model was fitted on as many rows. If these are the same, the scores are too good."
    return Report(facts, text)


def _targets_and_predictions(model: Any, table: Table, names: list[str]) -> list[tuple[Vector, np.ndarray]]:
    kinds = dict(zip(names, target_kinds(model), strict=True))
    targets, answers = [], []
    with row_progress() as progress:
        for kept, answer in predicted_tables(model, table, names, False, kinds):
            targets.append(kept)
            answers.append(answer.values())
            progress.update(len(kept))
    truths = [from_arrow(column, "The target") for column in pa.concat_tables(targets).columns]
    return list(zip(truths, map(np.concatenate, zip(*answers, strict=True)), strict=True))


def _score(model: Any, name: str, target: Vector, predicted: np.ndarray) -> Report:
    has_target = np.ones(len(predicted), bool) if target.missing is None else ~target.missing
    if not has_target.any():
        raise ValueError(f"The target {name!r} is missing in every row.")
    truth, predicted = kept_target(target, has_target), predicted[has_target]
    if isinstance(truth[0], str) != isinstance(predicted[0], str):
        raise ValueError(
            f"The target {name!r} holds values such as {truth[:1].tolist()[0]!r}, "
            f"but the model predicts values such as {predicted[:1].tolist()[0]!r}."
        )
    report = (_score_classes if is_classifier(model) else _score_numbers)(truth, predicted)
    n_skipped = len(has_target) - len(truth)
    heading = f"{name!r} on {count_rows(len(truth))}" + f", skipping {n_skipped:,} without it" * bool(
        n_skipped
    )
    facts = {"target": name, "rows": len(truth), "skipped_rows": n_skipped} | report.facts
    return Report(facts, f"{heading}\n\n{report.text}")


def _score_numbers(truth: np.ndarray, predicted: np.ndarray) -> Report:
    truth = truth.astype(np.float64)
    scorers = {
        "mae": metrics.mean_absolute_error,
        "rmse": metrics.root_mean_squared_error,
        "r2": metrics.r2_score,
    }
    ours, baseline = (
        {name: float(scorer(truth, answers)) for name, scorer in scorers.items()}
        for answers in (predicted, np.full(len(truth), truth.mean()))
    )
    rows: list[Any] = [
        ["", "MAE", "RMSE", "R²"],
        ["model", *ours.values()],
        ["always the mean", *baseline.values()],
    ]
    return Report(ours | {"baseline": baseline}, grid(rows))


def _score_classes(truth: np.ndarray, predicted: np.ndarray) -> Report:
    both = pa.array(np.concatenate([truth, predicted])).dictionary_encode()
    classes, place = np.unique(both.dictionary.to_numpy(zero_copy_only=False), return_inverse=True)
    truth, predicted = np.split(place[both.indices], 2)
    *rates, support = metrics.precision_recall_fscore_support(truth, predicted, zero_division=0.0)
    labels, accuracy = [str(label) for label in classes], float(np.mean(truth == predicted))
    baseline = {"class": labels[support.argmax()], "accuracy": float(support.max() / len(truth))}
    header = ["class", "precision", "recall", "f1", "rows"]
    rows = list(zip(labels, *(rate.tolist() for rate in rates), support.astype(int).tolist(), strict=True))
    confusion = None
    if (n := len(labels)) <= _MOST_CLASSES_CROSSED:
        confusion = np.bincount(truth * n + predicted, minlength=n * n).reshape(n, n).tolist()
    grids: list[Any] = [
        [["", "accuracy"], ["model", accuracy], [f"always {baseline['class']}", baseline["accuracy"]]]
    ]
    grids.append([header, *rows])
    if confusion and n <= _MOST_CLASSES_SHOWN:
        grids.append(
            [["true \\ predicted", *labels], *([a, *b] for a, b in zip(labels, confusion, strict=True))]
        )
    by_class = [dict(zip(header, row, strict=True)) for row in rows]
    facts = {"accuracy": accuracy, "baseline": baseline, "classes": by_class, "confusion_matrix": confusion}
    return Report(facts, "\n\n".join(map(grid, grids)))
