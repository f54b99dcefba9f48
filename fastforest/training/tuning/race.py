"""Race a portfolio of candidates by their out-of-bag scores, on rows that are ranked once.

1. In the *heats*, every forest grows a few trees.
2. Each boosted forest is fitted. It stops by itself, and is kept as it is if it wins.
3. In the *final*, the forests that could still win with more trees grow on. The others are dropped.
4. A forest that wins is fitted in full.

Scores are compared only on the rows for which every candidate has an estimate.
"""

import time
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from fastforest.data.aliases import Facts
from fastforest.model.scoring import Scoring, score_values
from fastforest.model.tasks import Supervised
from fastforest.training.boosting.options import BoostedOptions
from fastforest.training.fitting import Training, fit_forest
from fastforest.training.options import Options
from fastforest.training.rows import Fit
from fastforest.training.tuning.entrants import ForestEntrant, Standing, boosted_standing


class _Trees(NamedTuple):
    heat: int
    final: int
    winner: int


# Up to so many cells. Scores of few rows are noisy, and their trees are cheap.
_TREES_BY_SIZE = (2**16, _Trees(64, 128, 300)), (2**21, _Trees(24, 96, 250)), (np.inf, _Trees(8, 48, 100))
_MOST_FINALISTS = 2
_BENEFIT_OF_DOUBT = 1.25  # times the gain that a forest is expected to make
# Shares of the time that is left when each step begins.
_FOR_HEATS, _FOR_FINAL, _FOR_WINNER = 0.2, 0.3, 0.8
_MOST_KEPT_FOR_FORESTS = 0.4


class Race:
    """One race. `deadline` is a time of `time.perf_counter`, or infinity."""

    def __init__(
        self, training: Training, duplicates: np.ndarray | None, scoring: Scoring, deadline: float
    ) -> None:
        self._training, self._duplicates = training, duplicates
        self._scoring, self._deadline = scoring, deadline
        self._truth, shape = training.labelled.truth, training.held_ranks.shape
        self._trees = next(trees for most, trees in _TREES_BY_SIZE if shape[0] * shape[1] <= most)
        self._forests: list[ForestEntrant] = []
        self._boosted: list[Standing] = []
        self._finalists: list[ForestEntrant] = []

    def _seconds(self, share: float) -> float:
        return share * max(self._deadline - time.perf_counter(), 0)

    def run_heats(self, forests: dict[str, Options]) -> None:
        """Grow a few trees of each forest for which there is time, and always of the first."""
        end = time.perf_counter() + self._seconds(_FOR_HEATS)
        for place, (name, options) in enumerate(forests.items()):
            now = time.perf_counter()
            if self._forests and now + self._forests[-1].seconds > end:
                break
            self._forests.append(ForestEntrant(name, options, self._training, self._duplicates))
            self._forests[-1].run(self._trees.heat, now + (end - now) / (len(forests) - place))

    def run_boosted(self, variants: dict[str, BoostedOptions]) -> None:
        """Fit the boosted forests that suit the data, and for which there is time and memory."""
        task = self._training.labelled.task
        if task.n_outputs > 1 or task.n_classes == (1,):
            return
        for place, (name, options) in enumerate(variants.items()):
            if self._deadline < np.inf:
                options.time_limit = (self._seconds(1) - self._kept_for_forests()) / (len(variants) - place)
                if options.time_limit <= 2 * min(one.seconds / one.n_trees for one in self._forests):
                    continue
            with suppress(MemoryError):  # boosting makes sparse rows dense
                standing = boosted_standing(name, options, self._training, self._duplicates)
                if not np.isnan(standing.values).all():
                    self._boosted.append(standing)

    def _kept_for_forests(self) -> float:
        """Return the seconds that boosting must leave for the final and for a forest that wins."""
        n_trees = _MOST_FINALISTS * self._trees.final + self._trees.winner
        needed = max((one.seconds / one.n_trees * n_trees for one in self._contenders()), default=0.0)
        return min(needed, self._seconds(_MOST_KEPT_FOR_FORESTS))

    def run_final(self) -> None:
        """Grow more trees of the forests that could still win."""
        self._finalists = self._contenders()
        for forest in self._finalists:
            forest.run(self._trees.final, time.perf_counter() + self._seconds(_FOR_FINAL / _MOST_FINALISTS))

    def _scores(self) -> dict[Standing, float]:
        standings = [standing for forest in self._forests for standing in forest.standings] + self._boosted
        rows = np.flatnonzero(~np.any([np.isnan(one.values[:, 0]) for one in standings], axis=0))
        truth = self._truth.take(rows)
        return {one: score_values(one.task, truth, one.values[rows], self._scoring) for one in standings}

    def _contenders(self) -> list[ForestEntrant]:
        """Return the most promising forests, if more trees could take them past the leader."""
        scores, hopes = self._scores(), {}
        for forest in self._forests:
            best = max(forest.standings, key=scores.__getitem__)
            gain = forest.gain_to_come(best.task, self._truth, self._scoring)
            hopes[forest] = scores[best] + _BENEFIT_OF_DOUBT * gain
        lead = np.fmax.reduce(list(scores.values()))
        able = [forest for forest, hope in hopes.items() if hope >= lead]
        return sorted(able, key=lambda forest: -hopes[forest])[:_MOST_FINALISTS]

    def finish(self) -> tuple[Options, Fit[Supervised], Facts]:
        """Return the winner, its fit, and the columns of the leaderboard."""
        scores = self._scores()
        # Where no row is out of bag, as with one group, no candidate has a score, and the first one wins.
        ranked = sorted(scores, key=lambda one: np.inf if np.isnan(scores[one]) else -scores[one])
        winner, board = ranked[0], self._leaderboard(ranked, scores)
        if winner.fit:
            return winner.options, winner.fit, board
        affordable = self._seconds(_FOR_WINNER) / winner.seconds * winner.n_trees
        winner.options.n_estimators = int(np.clip(affordable, winner.n_trees, self._trees.winner))
        winner.options.oob_score = True  # so that any winner has out-of-bag estimates, intervals and sets
        return winner.options, fit_forest(winner.options, self._training), board

    def _leaderboard(self, ranked: list[Standing], scores: dict[Standing, float]) -> Facts:
        dropped = [
            one for forest in self._forests if forest not in self._finalists for one in forest.standings
        ]
        return {
            "name": [one.name for one in ranked],
            "score": np.array([scores[one] for one in ranked]),
            "n_trees": np.array([one.n_trees for one in ranked]),
            "seconds": np.array([one.seconds for one in ranked]),
            "dropped": np.array([one in dropped for one in ranked]),
        }
