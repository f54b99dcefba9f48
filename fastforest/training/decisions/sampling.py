"""Choose the training rows that stand for all."""

import numpy as np

from fastforest.data.aliases import Ranks
from fastforest.data.ranks.ranking import take_rows
from fastforest.model.decisions.drift import scattered_rows
from fastforest.training.memory.out_of_core import AbsentRanks
from fastforest.training.rows import sampled_rows


def choose_rows(ranks: Ranks | AbsentRanks, is_counted: np.ndarray | None, most: int) -> np.ndarray:
    """Return at most `most` of the counted rows. Of absent ranks, only those already at hand are chosen."""
    n_rows = ranks.shape[0]
    step = sampled_rows(ranks.shape).step if isinstance(ranks, AbsentRanks) else 1
    if is_counted is None:
        n_candidates = -(-n_rows // step)
        return step * scattered_rows(n_candidates, min(most, n_candidates))
    rows = step * np.flatnonzero(is_counted[::step])
    return rows if len(rows) <= most else rows[scattered_rows(len(rows), most)]


def ranks_of(ranks: Ranks | AbsentRanks, rows: np.ndarray) -> Ranks:
    """Return the ranks of rows that `choose_rows` chose."""
    if isinstance(ranks, AbsentRanks):
        at_hand = sampled_rows(ranks.shape)
        return ranks[at_hand][rows // at_hand.step]
    return ranks if len(rows) == ranks.shape[0] else take_rows(ranks, rows)
