"""How good a classifier's probabilities are. The scores equal scikit-learn's, at a small part of the cost."""

from typing import NamedTuple

import numpy as np

from fastforest.model.tasks import Evaluation, Supervised
from fastforest.model.tasks.classification import class_places

TITLES = {"auc": "AUC", "average_precision": "average precision", "log_loss": "log loss"}
_LEAST_SHARE = np.finfo(np.float64).eps


def judged_classes(n_classes: int) -> range:
    """Return the classes that are each set against the rest. Of two, the second says it all."""
    return range(n_classes == 2, n_classes)


def ranking_scores(is_class: np.ndarray, shares: np.ndarray) -> tuple[float, float]:
    """Return the AUC and the average precision of one class; NaN unless some rows have it and some do not."""
    hits, others = np.sort(shares[is_class]), np.sort(shares[~is_class])
    if not (len(hits) and len(others)):
        return np.nan, np.nan
    below, not_above = others.searchsorted(hits), others.searchsorted(hits, "right")
    n_found = len(hits) - hits.searchsorted(hits)
    auc = (below + not_above).mean() / (2 * len(others))
    return float(auc), float((n_found / (n_found + len(others) - below)).mean())


def probability_scores(places: np.ndarray, shares: np.ndarray) -> dict[str, float]:
    """Return the scores of `TITLES`, given each row's class or -1. Rankings are averaged over the classes."""
    pairs = [ranking_scores(places == one, shares[:, one]) for one in judged_classes(shares.shape[1])]
    auc, precision = np.mean([p for p in pairs if not np.isnan(p[0])] or [(np.nan, np.nan)], axis=0).tolist()
    of_truth = np.where(places < 0, 0, shares[np.arange(len(places)), places])
    return dict(
        zip(TITLES, (auc, precision, float(-np.log(of_truth.clip(_LEAST_SHARE)).mean())), strict=True)
    )


def evaluate_output(
    task: Supervised, output: int, y: np.ndarray, predictions: np.ndarray, shares: np.ndarray | None
) -> Evaluation:
    """Return the task's evaluation and, given `shares`, their scores beside those of constant ones."""
    scores = task.evaluate(y, predictions)
    if shares is None:
        return scores
    places = class_places(y, task.classes[output])
    prior = np.bincount(places[places >= 0], minlength=shares.shape[1]) / len(places)
    ours, baseline = (probability_scores(places, np.broadcast_to(p, shares.shape)) for p in (shares, prior))
    table = [("", *TITLES.values()), ("model", *ours.values()), ("the classes' shares", *baseline.values())]
    facts = scores.facts | ours | {"baseline": scores.facts["baseline"] | baseline}  # type: ignore[operator]
    return Evaluation(facts, [scores.tables[0], list(table), *scores.tables[1:]])


def further_scores(task: Supervised, encoded: np.ndarray, values: np.ndarray) -> dict[str, float]:
    """Return the `probability_scores` of a task that has classes, averaged over its outputs."""
    if not (task.classes and len(values)):
        return {}
    outputs = list(map(probability_scores, encoded.T, task.probabilities(values)))
    return {name: float(np.mean([scores[name] for scores in outputs])) for name in TITLES}


class Curve(NamedTuple):
    """Points to join by a line."""

    x: np.ndarray
    y: np.ndarray


def _counts_above(is_class: np.ndarray, shares: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Count the rows of the class, and all rows, that reach each distinct share from the highest down."""
    _, place, counts = np.unique(-shares, return_inverse=True, return_counts=True)
    return np.bincount(place, is_class).cumsum(), counts.cumsum()


def roc_curve(is_class: np.ndarray, shares: np.ndarray) -> Curve:
    """Return the rates of false and of true positives."""
    hits, rows = (np.append(0, counts) for counts in _counts_above(is_class, shares))
    return Curve((rows - hits) / (rows - hits)[-1], hits / hits[-1])


def precision_curve(is_class: np.ndarray, shares: np.ndarray) -> Curve:
    """Return recall and precision."""
    hits, rows = _counts_above(is_class, shares)
    return Curve(np.append(0, hits / hits[-1]), np.append(hits[0] / rows[0], hits / rows))


def lift_curve(is_class: np.ndarray, shares: np.ndarray) -> Curve:
    """Return shares of the rows, from the most probable down, and how much commoner the class is in them."""
    hits, rows = _counts_above(is_class, shares)
    taken = np.linspace(0.01, 1, 100)
    return Curve(
        taken, np.interp(taken, np.append(0, rows / rows[-1]), np.append(0, hits / hits[-1])) / taken
    )


def calibration_curve(outcomes: np.ndarray, answers: np.ndarray, least_rows: int = 1) -> Curve:
    """Return the mean answer and outcome in each tenth that has `least_rows`. Ties stay together."""
    n_bins = max(1, min(10, len(answers) // least_rows))
    bins = np.quantile(answers, np.arange(1, n_bins) / n_bins).searchsorted(answers)
    counts = np.bincount(bins)
    kept = counts >= least_rows
    return Curve(*(np.bincount(bins, one)[kept] / counts[kept] for one in (answers, outcomes)))
