"""Survival curves and median times, from the rows that a row's leaves hold."""

from collections.abc import Iterable, Iterator

import numpy as np
from numpy.typing import ArrayLike

from fastforest.data.aliases import Ranks
from fastforest.data.ranks.ranking import training_blocks
from fastforest.engine.trees.quantiles import Runs
from fastforest.engine.trees.survival import find_curves, find_medians
from fastforest.model.model import Model, join_rows
from fastforest.model.quantiles import numbered_leaves
from fastforest.model.tasks import Evaluation, Survival
from fastforest.model.tasks.brier import brier_times, integrated_brier_score, kaplan_meier
from fastforest.model.tasks.survival import events_and_times

_SCORED_ROWS = 2**13  # at a time


def checked_times(times: ArrayLike) -> np.ndarray:
    """Return one time or a list of them as floats."""
    asked = np.asarray(times)
    if asked.dtype.kind not in "fiu" or asked.ndim > 1 or not asked.size or not np.all(asked >= 0):
        raise ValueError(f"times must be a number that is not negative, or a list of them, not {times!r}.")
    return asked.astype(np.float64)


def predict_curves(
    model: Model[Survival], ranks: Iterable[np.ndarray], times: ArrayLike, wants_hazard: bool = False
) -> np.ndarray:
    """Return the survival, or the cumulative hazard, of blocks of ranks at some times."""
    asked, runs = checked_times(times), Runs(*model.leaf_targets[0])
    limits, places = np.unique(model.task.limits(asked), return_inverse=True)
    return join_rows(
        [
            find_curves(runs, leaves, limits, wants_hazard, model.n_workers)[:, places.reshape(asked.shape)]
            for leaves in numbered_leaves(model, ranks)
        ]
    )


def predict_medians(model: Model[Survival], ranks: Iterable[np.ndarray]) -> np.ndarray:
    """Return the first time at which each row's survival is a half or less; infinity if it never is."""
    times, runs = model.task.event_times, Runs(*model.leaf_targets[0])
    places = [
        find_medians(runs, leaves, len(times), model.n_workers) for leaves in numbered_leaves(model, ranks)
    ]
    return np.append(times, np.inf)[join_rows(places)]


def brier_score(model: Model[Survival], ranks: Ranks, y: np.ndarray, times: ArrayLike | None = None) -> float:
    """Return the integrated Brier score of ranked rows."""
    events, observed = events_and_times(y)
    at = brier_times(observed) if times is None else np.unique(checked_times(times))
    if np.isinf(at[-1]):
        raise ValueError("times must be finite, since the score is a mean over their span.")

    def curves() -> Iterator[np.ndarray]:
        for _, block in training_blocks(ranks):
            for first in range(0, len(block), _SCORED_ROWS):
                yield predict_curves(model, [block[first : first + _SCORED_ROWS]], at)

    return integrated_brier_score(events, observed, at, curves())


def evaluate_curves(model: Model[Survival], ranks: Ranks, y: np.ndarray) -> Evaluation:
    """Return the integrated Brier score, beside that of the rows' own Kaplan-Meier curve."""
    events, times = events_and_times(y)
    at, name = brier_times(times), "integrated_brier_score"
    curve = kaplan_meier(events, times, at)
    blocks = (np.tile(curve, (min(_SCORED_ROWS, n), 1)) for n in range(len(y), 0, -_SCORED_ROWS))
    ours, baseline = brier_score(model, ranks, y), integrated_brier_score(events, times, at, blocks)
    table = [("", "integrated Brier score"), ("model", ours), ("one curve for all", baseline)]
    return Evaluation({name: ours, "baseline": {name: baseline}}, [[*table]])
