"""A model's answers beside the outcomes that they estimate, for the pictures that judge it."""

from typing import NamedTuple

import numpy as np

from fastforest.data.aliases import Data, PerRow
from fastforest.inspection.labelled import read_labelled
from fastforest.model.scoring import counted_rows
from fastforest.model.tasks import Supervised, Truth
from fastforest.training.out_of_bag import mean_out_of_bag
from fastforest.training.rows import KEPT_VALUES


class Judged(NamedTuple):
    """Two arrays of shape (n_rows, n_answers). A class's outcome is whether the row has it."""

    answers: np.ndarray
    outcomes: np.ndarray


def has_outcomes(task: Supervised) -> bool:
    """Tell whether each answer estimates something that a row shows."""
    return bool(task.classes) or task.estimates_target


def judged(task: Supervised, truth: Truth, values: np.ndarray) -> Judged:
    """Return the answers and outcomes of a task that `has_outcomes`."""
    marks = [
        places[:, None] == np.arange(n) for places, n in zip(truth.encoded.T, task.n_classes, strict=False)
    ]
    return Judged(task.answers(values), np.hstack(marks) if marks else truth.encoded)


def read_values(estimator: object, X: Data, y: PerRow, oob: bool) -> tuple[Supervised, Truth, np.ndarray]:
    """Return the task, and the truth and the values of the rows that have both."""
    fit, ranks, truth = read_labelled(estimator, X, y, oob=oob)
    model = fit.model
    model.task.check_size(len(truth.y), "pass fewer rows")
    if oob and KEPT_VALUES in fit.rows.results:
        values = fit.rows.results[KEPT_VALUES]
    elif oob:
        values = mean_out_of_bag(model.forest, ranks, fit.rows.sampler(), fit.rows.seeds, model.n_workers)
    else:
        values = model.values_of_ranks(ranks)
    return model.task, *counted_rows(truth, values)
