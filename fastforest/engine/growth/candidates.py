"""Draw a node's candidate features, eight at a time.

A feature that is constant in a node is remembered for all nodes inside the same run of rows. It
still counts towards ``max_features``, as in scikit-learn, but takes no lane; so the memory saves
time and never changes a tree.
"""

from typing import NamedTuple

import numpy as np

from fastforest.engine.growth.tile import Candidates, Span
from fastforest.engine.runtime.compiling import step
from fastforest.engine.runtime.lanes import LANES, lane, lane_numbers, mask_bits, spread, where
from fastforest.engine.runtime.pointers import Pointer
from fastforest.engine.runtime.randomness import below

_FIRST_DRAW = 4  # earlier positions of a node's stream seed its children, its ties and its cuts


class Deck(NamedTuple):
    """The features that a tree may use, shuffled only as far as a node draws from them."""

    order: Pointer
    swaps: Pointer
    constant_start: Pointer
    constant_stop: Pointer
    size: int
    max_features: int
    is_dealt_whole: bool
    """All features are candidates, and lie side by side in memory."""


@step
def deal(deck: Deck, n_drawn: int, seed: int, start: int, stop: int) -> tuple[Candidates, int]:
    """Return the next candidates for the rows [start, stop), and the new number drawn.

    Past ``max_features`` they come one at a time, since the first that can split is taken.
    """
    if deck.is_dealt_whole:
        count = min(LANES, deck.size - n_drawn)
        return Candidates(
            where(lane_numbers() < count, lane_numbers() + n_drawn, 0), count, True
        ), n_drawn + count
    limit, room = (deck.max_features, LANES) if n_drawn < deck.max_features else (deck.size, 1)
    features, count = spread(np.int32(0)), 0
    while n_drawn < limit and count < room:
        other = deck.swaps[n_drawn] = n_drawn + below(seed, _FIRST_DRAW + n_drawn, deck.size - n_drawn)
        feature = deck.order[other]
        deck.order[other], deck.order[n_drawn] = deck.order[n_drawn], feature
        features = where(lane_numbers() >= count, feature, features)
        count += (start < deck.constant_start[feature]) | (stop > deck.constant_stop[feature])
        n_drawn += 1
    return Candidates(features, count, False), n_drawn


@step
def put_back(deck: Deck, n_drawn: int) -> None:
    """Undo a node's draws, so that the next node's depend on its own seed alone."""
    for position in range(0 if deck.is_dealt_whole else n_drawn, 0, -1):
        other = deck.swaps[position - 1]
        deck.order[other], deck.order[position - 1] = deck.order[position - 1], deck.order[other]


@step
def note_constants(deck: Deck, candidates: Candidates, span: Span, start: int, stop: int) -> bool:
    """Remember the candidates that are constant in the rows [start, stop); tell if any is not."""
    in_use = (1 << candidates.size) - 1
    constant = mask_bits(span.low == span.top) & in_use
    if constant and not deck.is_dealt_whole:
        for k in range(candidates.size):
            if constant >> k & 1:
                feature = lane(candidates.features, k)
                deck.constant_start[feature], deck.constant_stop[feature] = start, stop
    return constant != in_use
