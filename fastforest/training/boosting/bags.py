"""Boost one bag until the loss on the rows that it leaves out stops falling, or its time is up."""

import math
import time
from typing import NamedTuple

import numpy as np

from fastforest.engine.boosting.chain import MOST_STAGES, Chain, Matrix
from fastforest.engine.boosting.rows import RATE, SHARE
from fastforest.engine.growth import Grown
from fastforest.engine.ranks.inputs import Features
from fastforest.engine.runtime.randomness import derive_seeds
from fastforest.training.boosting.objectives import Objective
from fastforest.training.boosting.options import Plan
from fastforest.training.progress import Report
from fastforest.training.recipe import join_grown

# A chain's *progress* is the sum of its trees' rates, which says how far it has got whatever its rate.
_ROUND_PROGRESS = 0.75
_PATIENCE, _PATIENCE_SHARE = 2.5, 0.1
_PROGRESS_WITH_ONE_TARGET, _PROGRESS_WITH_NO_ROWS = 3.0, 10.0
_LEAST_GAIN = 2e-4  # a round gains if it takes off this share of the loss, or of the loss's fall so far
_FAST_GAIN, _SLOW_GAIN = 0.015, 0.001  # shares of the loss that a unit of progress takes off
_WANTED_PROGRESS, _AMPLE_PROGRESS = 30.0, 150.0  # a rate rises to reach the first, and falls past the second
_RATES, _LEAST_SAMPLE = (0.04, 0.35), 10_000
_DEPTH_PER_RATE = 20  # what a chain gains in depth by its end, times the rate that it would need
_FIRST_RATE, _LAST_RATE = 1.3, 0.5  # times the planned one: small last steps leave less noise


class Bag(NamedTuple):
    """A bag's trees, and the scores that they give the rows which it left out."""

    grown: Grown
    left_out: np.ndarray
    scores: np.ndarray


class Work(NamedTuple):
    """What all bags share. `folds` holds each row's fold, or -1 for a row that no bag leaves out."""

    features: Features
    objective: Objective
    plan: Plan
    weights: np.ndarray
    folds: np.ndarray
    seed: int


class _Pace:
    """Fits a chain's rate and samples to the time that it has. A short chain also gets a `least_depth`."""

    def __init__(self, plan: Plan, chain: Chain, deadline: float | None) -> None:
        self._plan, self._dials, self._n_rows, self._deadline = plan, chain.dials, len(chain.scores), deadline
        self._dials[RATE], self._dials[SHARE] = plan.rate, plan.share
        self._started, self._n_stages, self.least_depth = time.perf_counter(), 0, 1

    def next_round(self, n_grown: int) -> int:
        """Turn the dials, and return how many stages to run: none, if the time is up."""
        most = MOST_STAGES if self._deadline is None else 1
        if self._deadline is not None and self._n_stages:
            now = time.perf_counter()
            n_affordable = int((self._deadline - now) * self._n_stages / (now - self._started))
            if n_affordable <= 0:
                return 0
            self._turn_dials(n_grown, min(n_grown + n_affordable, self._plan.max_stages))
            self._started, most = now, min(1 + n_affordable // 2, MOST_STAGES)  # measure again before the end
        self._n_stages = min(math.ceil(_ROUND_PROGRESS / self._dials[RATE]), most)
        return self._n_stages

    def _turn_dials(self, n_grown: int, n_in_all: int) -> None:
        plan, rate = self._plan, _WANTED_PROGRESS / n_in_all
        if n_grown > 1:  # the first stage runs on cold memory
            self.least_depth = int(plan.depths.first + _DEPTH_PER_RATE * rate * n_grown / n_in_all)
        if plan.sets_share and rate > 1.5 * _RATES[1] and n_grown > 1:
            least = max(plan.share / 3, _LEAST_SAMPLE / self._n_rows)
            self._dials[SHARE] = min(self._dials[SHARE], max(0.7 * self._dials[SHARE], least))
        if plan.sets_rate:
            slowing = _FIRST_RATE + (_LAST_RATE - _FIRST_RATE) * n_grown / n_in_all
            least = min(plan.rate, max(_AMPLE_PROGRESS / n_in_all, _RATES[0]))
            self._dials[RATE] = min(max(rate, least), _RATES[1]) * slowing


class _Judge:
    """Follows the loss on a bag's left-out rows.

    Rows that all have one target, as in a fold that lacks a rare class, would reward ever more confidence.
    So they judge nothing, and the bag goes a fixed way, as it does where no row can be spared.

    Attributes
    ----------
    end : float
        The progress at which the bag should stop.
    depth : int
        That of the next trees.
    """

    def __init__(self, work: Work, left_out: np.ndarray) -> None:
        self._objective, self._y = work.objective, work.objective.y[left_out]
        self._shares = work.weights[left_out] / work.weights[left_out].sum()
        self._can_judge, self._depths = bool(np.any(self._y != self._y[:1])), work.plan.depths
        self._at_start = self._loss(np.tile(work.objective.start, (len(left_out), 1)))
        self._least = self._at_last_gain = math.inf
        self._before = self._at_start, 0.0
        self.end = _PROGRESS_WITH_ONE_TARGET if len(left_out) else _PROGRESS_WITH_NO_ROWS
        self.depth = self._depths.first if self._can_judge else self._depths.most

    def _loss(self, scores: np.ndarray) -> float:
        return float((self._objective.row_losses(self._y, scores) * self._shares).sum())

    def is_best(self, scores: np.ndarray, progress: float) -> bool:
        """Take the scores after a round, and tell whether the bag has had none better."""
        if not self._can_judge:
            return True
        loss, least = self._loss(scores), self._least
        least_gain = _LEAST_GAIN * min(loss, abs(self._at_start - loss))
        if self._at_last_gain - loss > least_gain and loss > _LEAST_GAIN**2:
            self._at_last_gain, self.end = loss, progress * (1 + _PATIENCE_SHARE) + _PATIENCE
        self._choose_depth(loss, progress)
        self._least = min(loss, least)
        return loss < least

    def _choose_depth(self, loss: float, progress: float) -> None:
        """Stay while the loss falls fast, go deeper when it slows, and come back when it has all but stopped.

        Early on, a deep tree fits each column's own effect differently in every branch, which later trees
        must undo. At the end, it fits mostly noise.
        """
        gain, self._before = (self._before[0] - loss) / (progress - self._before[1]), (loss, progress)
        if gain < _SLOW_GAIN * loss and self.depth >= self._depths.last:
            self.depth = max(self.depth - 1, self._depths.last)
        elif gain < _FAST_GAIN * loss:
            self.depth = min(self.depth + 1, self._depths.most)


def boost_bag(
    work: Work,
    matrix: Matrix,
    number: int,
    n_workers: int,
    deadline: float | None = None,
    report: Report = int,
) -> Bag:
    """Boost one bag. `deadline` is by `time.perf_counter`, and `report` may raise."""
    objective, plan = work.objective, work.plan
    is_left_out = work.folds == number % max(work.folds.max() + 1, 1)  # few groups make few folds
    left_out, weights = np.flatnonzero(is_left_out), np.where(is_left_out, 0, work.weights)
    seed = int(derive_seeds(work.seed, np.array([number]))[0])
    chain = Chain(
        matrix,
        objective.loss,
        objective.y,
        weights,
        objective.start,
        plan.settings,
        seed,
        n_workers,
        plan.n_together,
    )
    pace, judge = _Pace(plan, chain, deadline), _Judge(work, left_out)
    rounds, n_stages, progress, best = [], 0, 0.0, (0, chain.scores[left_out])
    while (size := min(pace.next_round(n_stages), plan.max_stages - n_stages)) > 0:
        rounds.append(chain.grow(size, max(judge.depth, pace.least_depth)))
        n_stages, progress = n_stages + size, progress + size * chain.dials[RATE]
        scores = chain.scores[left_out]
        if judge.is_best(scores, progress) or len(rounds) == 1:
            best = len(rounds), scores
        report(size)
        if progress > judge.end:
            break
    return Bag(join_grown(rounds[: best[0]]), left_out, best[1])
