"""The candidates of a race: each grows on the shared ranks, and reports its out-of-bag values."""

import time
from dataclasses import dataclass
from math import inf
from typing import NamedTuple

import numpy as np
from sklearn.base import clone

from fastforest.data.ranks.ranking import training_blocks
from fastforest.model.scoring import Scoring, counted_rows, score_values
from fastforest.model.tasks import Supervised, Truth
from fastforest.model.tasks.labels import number_groups
from fastforest.model.workers import count_workers
from fastforest.training.boosting.fitting import fit_boosted
from fastforest.training.boosting.options import BoostedOptions
from fastforest.training.calibration import calibrated
from fastforest.training.duplicate_rows import samplers_for
from fastforest.training.fitting import Training, grow
from fastforest.training.labelled import sampling_of
from fastforest.training.options import Options
from fastforest.training.out_of_bag import Sums, bags
from fastforest.training.rows import Fit
from fastforest.training.settings import tree_seeds

_FIRST_TREES = 2


@dataclass(frozen=True, eq=False)
class Standing:
    """How far a candidate has come.

    Attributes
    ----------
    options : estimator
        The unfitted candidate.
    task, values : Supervised and ndarray
        Its out-of-bag values, which are NaN for a row that has none, and the task that reads them.
    fit : Fit or None
        Its fit, if that can be kept as it is.
    """

    name: str
    options: Options
    task: Supervised
    values: np.ndarray
    n_trees: int
    seconds: float
    fit: Fit[Supervised] | None = None


def boosted_standing(
    name: str, options: BoostedOptions, training: Training, duplicates: np.ndarray | None
) -> Standing:
    """Fit a boosted forest, which stops by itself or at its `time_limit`."""
    started, labelled = time.perf_counter(), training.labelled
    fit = fit_boosted(options, training, duplicates, options.time_limit)
    # Its estimates are past the link, so they are values of the plain task.
    answers = fit.rows.results[labelled.task.out_of_bag_name]
    values = answers.reshape(len(answers), -1)[:, -labelled.target.n_values :]
    if duplicates is not None and labelled.dataset.groups is not None:
        values = np.where(_is_in_other_groups(duplicates, labelled.dataset.groups)[:, None], np.nan, values)
    seconds = time.perf_counter() - started
    return Standing(name, options, labelled.task, values, fit.model.forest.n_trees, seconds, fit)


def _is_in_other_groups(duplicates: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """Mark the rows with a duplicate in another group, which a bag that left out their own may have seen."""
    numbers = number_groups(groups)
    first_of_set = np.unique(duplicates, return_index=True)[1]
    return np.bincount(duplicates, numbers != numbers[first_of_set][duplicates])[duplicates] > 0


class _Stage(NamedTuple):
    means: np.ndarray
    trees_of_row: np.ndarray


class ForestEntrant:
    """A forest that doubles for as long as it stays in the race. It keeps its sums, and not its trees.

    Attributes
    ----------
    standings : list of Standing
        The forest as it is and, if it could be, calibrated.
    """

    def __init__(
        self, name: str, options: Options, training: Training, duplicates: np.ndarray | None
    ) -> None:
        self._name, self._options, self._training = name, options, training
        self._samplers = samplers_for(sampling_of(options, training.labelled), duplicates)
        self._n_workers = count_workers(options.n_jobs)
        self._sums = Sums(self._samplers[0].n_rows, training.labelled.target.n_values, self._n_workers)
        self._stages: list[_Stage] = []
        self.n_trees, self.seconds = 0, 0.0
        self.standings: list[Standing] = []

    def run(self, n_trees: int, deadline: float) -> None:
        """Grow to `n_trees`, or until another doubling would end after the deadline."""
        first = max(_FIRST_TREES, self._n_workers) if deadline < inf else n_trees
        before = self.n_trees
        if not self.n_trees:
            self._grow_to(min(first, n_trees // 2))
        while self.n_trees < n_trees and time.perf_counter() + self.seconds < deadline:
            self._grow_to(min(2 * self.n_trees, n_trees))
        if self.n_trees > before:
            self.standings = self._standings()

    def _grow_to(self, n_trees: int) -> None:
        started, (sampler, seen) = time.perf_counter(), self._samplers
        seeds = tree_seeds(self._options.random_state, n_trees)[self.n_trees :]
        forest = grow(self._options, self._training, sampler, seeds).forest
        for first, drawn in bags(seen, seeds, self._n_workers):
            for rows, block in training_blocks(self._training.held_ranks):
                self._sums.add(forest.select(first, first + len(drawn)), block, rows, drawn[:, rows])
        self._stages = [*self._stages[-1:], _Stage(self._sums.means(), self._sums.n_trees.copy())]
        self.n_trees, self.seconds = n_trees, self.seconds + time.perf_counter() - started

    def _standings(self) -> list[Standing]:
        labelled, values = self._training.labelled, self._stages[-1].means
        forms = [(self._name, self._options, labelled.task)]
        if "calibrate" in vars(self._options) and len(counted_rows(labelled.truth, values)[1]):
            options = clone(self._options).set_params(calibrate=True)
            task = calibrated(labelled.task, labelled.truth, values)
            forms.append((f"{self._name}, calibrated", options, task))
        return [Standing(*form, values, self.n_trees, self.seconds) for form in forms]

    def gain_to_come(self, task: Supervised, truth: Truth, scoring: Scoring) -> float:
        """Estimate how much endless trees would add to the score, from what the last doubling added.

        The part of a loss that trees can still remove falls as one over the number that a row has.
        """
        if len(self._stages) < 2:
            return inf
        half, whole = self._stages
        rows = np.flatnonzero(half.trees_of_row)
        if np.array_equal(half.trees_of_row[rows], whole.trees_of_row[rows]):
            return inf
        before, now = (score_values(task, truth.take(rows), one.means[rows], scoring) for one in self._stages)
        noise_before, noise_now = (np.mean(1 / one.trees_of_row[rows]) for one in self._stages)
        return float(np.fmax(now - before, 0) * noise_now / (noise_before - noise_now))
