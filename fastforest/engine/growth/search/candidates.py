"""Draw a node's candidate features, eight at a time.

A feature that is constant in a node is remembered for all nodes inside the same run of rows. It
still counts towards ``max_features``, as in scikit-learn, but takes no lane; so the memory saves
time and never changes a tree.
"""

from typing import NamedTuple

import numpy as np
from numba import boolean, int64

from fastforest.engine.growth.search.tile import Candidates, Span
from fastforest.engine.runtime.compiling import step
from fastforest.engine.runtime.pointers import Pointer
from fastforest.engine.runtime.randomness import below
from fastforest.engine.runtime.simd.lanes import (
    LANES,
    count_bits,
    lane,
    lane_numbers,
    lowest_bit,
    mask_bits,
    spread,
    where,
)
from fastforest.engine.runtime.simd.shuffles import store_some
from fastforest.engine.runtime.simd.transfers import load

_FIRST_DRAW = 4  # earlier positions of a node's stream seed its children, its ties and its cuts


class Deck(NamedTuple):
    """The features that a tree may use, shuffled only as far as a node draws from them."""

    order: Pointer
    swaps: Pointer
    constant_start: Pointer
    constant_stop: Pointer
    n_features: int
    size: int
    max_features: int
    takes_all: bool
    """All features are candidates, so they need no shuffling."""


@step
def list_varying(deck: Deck, start: int, stop: int) -> int:
    """List the features not known to be constant in the rows [start, stop); return their number."""
    count = int64(0)
    for first in range(0, deck.size, LANES):
        may_vary = (load(deck.constant_start, first) > start) | (load(deck.constant_stop, first) < stop)
        bits = mask_bits(may_vary & (lane_numbers() < deck.size - first))
        store_some(deck.swaps, count, lane_numbers() + first, bits)
        count += count_bits(bits)
    return count


@step
def deal_listed(deck: Deck, n_drawn: int, n_listed: int) -> tuple[Candidates, int]:
    """Return the next candidates from `list_varying`, and the new number drawn."""
    count, first = min(LANES, n_listed - n_drawn), int64(deck.swaps[n_drawn])
    features = where(lane_numbers() < count, load(deck.swaps, n_drawn), first)
    width = deck.swaps[n_drawn + count - 1] + 1 - first
    return Candidates(features, count, first, width, width == count), n_drawn + count


@step
def deal(deck: Deck, n_drawn: int, seed: int, start: int, stop: int) -> tuple[Candidates, int]:
    """Return the next random candidates for the rows [start, stop), and the new number drawn.

    Past ``max_features`` they come one at a time, since the first that can split is taken.
    """
    limit, room = (deck.max_features, LANES) if n_drawn < deck.max_features else (deck.size, 1)
    features, count = spread(np.int32(0)), int64(0)
    while n_drawn < limit and count < room:
        other = deck.swaps[n_drawn] = n_drawn + below(seed, _FIRST_DRAW + n_drawn, deck.size - n_drawn)
        feature = deck.order[other]
        deck.order[other], deck.order[n_drawn] = deck.order[n_drawn], feature
        features = where(lane_numbers() >= count, feature, features)
        count += (start < deck.constant_start[feature]) | (stop > deck.constant_stop[feature])
        n_drawn += 1
    return Candidates(features, count, int64(0), deck.n_features, boolean(False)), n_drawn


@step
def put_back(deck: Deck, n_drawn: int) -> None:
    """Undo a node's draws, so that the next node's depend on its own seed alone."""
    for position in range(n_drawn, 0, -1):
        other = deck.swaps[position - 1]
        deck.order[other], deck.order[position - 1] = deck.order[position - 1], deck.order[other]


@step
def note_constants(deck: Deck, candidates: Candidates, span: Span, start: int, stop: int) -> bool:
    """Remember the candidates that are constant in the rows [start, stop); tell if any is not."""
    in_use = (1 << candidates.size) - 1
    constant = mask_bits(span.low == span.top) & in_use
    any_varies = constant != in_use
    while constant and not (deck.takes_all and deck.size <= LANES):  # one tile holds those anyway
        feature, constant = lane(candidates.features, lowest_bit(constant)), constant & (constant - 1)
        deck.constant_start[feature], deck.constant_stop[feature] = start, stop
    return any_varies
