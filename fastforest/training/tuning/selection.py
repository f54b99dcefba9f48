"""Count how often each column beats shuffled copies of all of them (Kursa and Rudnicki, 2010).

The rows are ranked once, and a copy has its column's bins, so a round costs only its trees.
"""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from fastforest.data.aliases import Ranks
from fastforest.data.encoding.schema import Schema
from fastforest.data.ranks.ranking import take_rows, training_blocks
from fastforest.engine.criteria import Target
from fastforest.engine.growth import Sampler, Settings
from fastforest.engine.growth.search.dense import new_ranks
from fastforest.engine.ranks.inputs import Features
from fastforest.training.recipe import Recipe

_MOST_CELLS = 2**26  # of one round's rows, which are dense even if the input is not


class Contest(NamedTuple):
    """All that the rounds share. Each takes at most `n_rows` of the rows."""

    schema: Schema
    features: Features
    ranks: Ranks
    target: Target
    weights: np.ndarray | None
    settings: Settings
    n_rows: int

    def hits(self, seeds: np.ndarray, random: np.random.Generator, n_workers: int) -> np.ndarray:
        """Grow a tree for each seed, and mark the columns that gain more than the best copy."""
        rows = self._draw_rows(random)
        target = Target(self.target.values[rows], self.target.n_classes)
        sampler = Sampler(len(rows), None if self.weights is None else self.weights[rows])
        recipe = Recipe(_doubled(self.features), target, self.settings, sampler)
        gains = recipe.grow(self._with_copies(rows, random), seeds, n_workers).gains.sum(axis=0)
        real, copies = (np.bincount(self.schema.column_of_feature, half) for half in np.split(gains, 2))
        return real > copies.max()

    def _draw_rows(self, random: np.random.Generator) -> np.ndarray:
        rows = np.arange(self.ranks.shape[0]) if self.weights is None else np.flatnonzero(self.weights)
        most = min(self.n_rows, max(100, _MOST_CELLS // self.schema.n_features))
        return rows if len(rows) <= most else np.sort(random.choice(rows, most, replace=False))

    def _with_copies(self, rows: np.ndarray, random: np.random.Generator) -> np.ndarray:
        width = self.schema.n_features
        both = new_ranks(len(rows), 2 * width)
        for part, block in training_blocks(take_rows(self.ranks, rows)):
            both[part, :width] = block
        real, copies = both[:, :width], both[:, width:]
        for first, stop in pairwise(
            [*self.schema.first_features, width]
        ):  # a timestamp's parts stay together
            copies[:, first:stop] = real[random.permutation(len(rows)), first:stop]
        return both


def _doubled(features: Features) -> Features:
    starts = features.centre_start
    return Features(
        np.append(starts, starts[1:] + starts[-1]),
        np.tile(features.centres, 2),
        np.tile(features.n_levels, 2),
    )
