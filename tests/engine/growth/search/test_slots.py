from typing import NamedTuple

import numpy as np
import pytest

from fastforest.engine.dtypes import MISSING, RANK
from fastforest.engine.growth.search.slots import PLACE_BITS, divide_span, last_rank_of, locate, widest
from fastforest.engine.growth.search.tile import span_of
from fastforest.engine.runtime.simd.lanes import LANES, spread
from fastforest.engine.runtime.simd.transfers import store
from fastforest.engine.runtime.threads import Kernel


class Job(NamedTuple):
    tile: np.ndarray
    n_rows: int
    most: int
    places: np.ndarray
    last_ranks: np.ndarray
    widths: np.ndarray


@Kernel
def divide(job, task, worker):
    slots = divide_span(span_of(job.tile, job.n_rows), LANES, job.most)
    locate(slots, job.tile, job.n_rows, job.places)
    store(job.widths, 0, widest(slots))
    for slot in range(slots.size):
        store(job.last_ranks, slot * LANES, last_rank_of(slots, spread(np.int32(slot + 1))))


@pytest.mark.parametrize("most", [32, 33, 100, 255, 256])
def test_a_cut_after_a_slot_parts_the_ranks_as_the_slots_do(most):
    rng = np.random.default_rng(most)
    n_ranks = np.array([1, most, most + 1, 65_024, *rng.integers(2, [300, 3000, 30_000, 65_024])])
    low = rng.integers(0, 65_025 - n_ranks)
    ranks = np.minimum(np.arange(65_024)[:, None], n_ranks - 1) + low
    tile = np.vstack([ranks, np.full((2, LANES), MISSING)]).astype(RANK)
    places, last_ranks = np.zeros((len(tile) + LANES, LANES), RANK), np.zeros((most + 1, LANES), np.int32)
    widths = np.zeros(LANES, np.int32)
    divide(Job(tile.ravel(), len(tile), most, places.ravel(), last_ranks.ravel(), widths), 1)

    slots = places[: len(ranks)] >> PLACE_BITS
    assert (places[len(ranks)] >> PLACE_BITS == slots.max() + 1).all()
    assert slots.max() <= most
    for lane, size in enumerate(n_ranks):
        own = slots[:size, lane]
        ends = last_ranks[: own[-1] + 1, lane]
        np.testing.assert_array_equal(own, np.searchsorted(ends, ranks[:size, lane]))
        assert np.bincount(own).max() <= widths[lane]
        assert (widths[lane] == 1) == (size <= most)
