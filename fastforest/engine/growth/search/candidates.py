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


class FeaturePool(NamedTuple):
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
def list_varying(pool: FeaturePool, start: int, stop: int) -> int:
    """List the features not known to be constant in the rows [start, stop); return their number."""
    count = int64(0)
    for first in range(0, pool.size, LANES):
        may_vary = (load(pool.constant_start, first) > start) | (load(pool.constant_stop, first) < stop)
        bits = mask_bits(may_vary & (lane_numbers() < pool.size - first))
        store_some(pool.swaps, count, lane_numbers() + first, bits)
        count += count_bits(bits)
    return count


@step
def next_listed(pool: FeaturePool, n_drawn: int, n_listed: int) -> tuple[Candidates, int]:
    """Return the next candidates from `list_varying`, and the new number drawn."""
    count, first = min(LANES, n_listed - n_drawn), int64(pool.swaps[n_drawn])
    features = where(lane_numbers() < count, load(pool.swaps, n_drawn), first)
    width = pool.swaps[n_drawn + count - 1] + 1 - first
    return Candidates(features, count, first, width, width == count), n_drawn + count


@step
def draw_candidates(
    pool: FeaturePool, n_drawn: int, seed: int, start: int, stop: int
) -> tuple[Candidates, int]:
    """Return the next random candidates for the rows [start, stop), and the new number drawn.

    Past ``max_features`` they come one at a time, since the first that can split is taken.
    """
    limit, room = (pool.max_features, LANES) if n_drawn < pool.max_features else (pool.size, 1)
    features, count = spread(np.int32(0)), int64(0)
    while n_drawn < limit and count < room:
        other = pool.swaps[n_drawn] = n_drawn + below(seed, _FIRST_DRAW + n_drawn, pool.size - n_drawn)
        feature = pool.order[other]
        pool.order[other], pool.order[n_drawn] = pool.order[n_drawn], feature
        features = where(lane_numbers() >= count, feature, features)
        count += (start < pool.constant_start[feature]) | (stop > pool.constant_stop[feature])
        n_drawn += 1
    return Candidates(features, count, int64(0), pool.n_features, boolean(False)), n_drawn


@step
def undo_draws(pool: FeaturePool, n_drawn: int) -> None:
    """Undo a node's draws, so that the next node's depend on its own seed alone."""
    for position in range(n_drawn, 0, -1):
        other = pool.swaps[position - 1]
        pool.order[other], pool.order[position - 1] = pool.order[position - 1], pool.order[other]


@step
def note_constants(pool: FeaturePool, candidates: Candidates, span: Span, start: int, stop: int) -> bool:
    """Remember the candidates that are constant in the rows [start, stop); tell if any is not."""
    in_use = (1 << candidates.size) - 1
    constant = mask_bits(span.low == span.top) & in_use
    any_varies = constant != in_use
    while constant and not (pool.takes_all and pool.size <= LANES):  # one tile holds those anyway
        feature, constant = lane(candidates.features, lowest_bit(constant)), constant & (constant - 1)
        pool.constant_start[feature], pool.constant_stop[feature] = start, stop
    return any_varies
