"""The step that turns another kind of target into squared error, node by node.

A criterion first fits a small model to a node's rows. It then gives each row a weight, and a moment that
says how the row departs from that model. The usual search finds the cut that best parts those departures.
"""

from typing import NamedTuple

from numba import int64

from fastforest.engine.criteria.description import CriterionState
from fastforest.engine.criteria.moments import ZERO, Rows, Summary
from fastforest.engine.runtime.compiling import step, variant
from fastforest.engine.runtime.pointers import Pointer
from fastforest.engine.runtime.simd.lanes import LANES, Lanes, lane_numbers, magnitude, spread, total, where
from fastforest.engine.runtime.simd.transfers import store


@variant
def labels_at(
    criterion: CriterionState, rows: Rows, fitted: NamedTuple, position: int
) -> tuple[Lanes, Lanes]:
    """Return the float32 weights and moments of eight rows, under the model `fitted` to their node."""
    raise NotImplementedError


@step
def relabel(
    criterion: CriterionState, rows: Rows, fitted: NamedTuple, new_weights: Pointer, n_channels: int
) -> Summary:
    """Fill `new_weights` and ``rows.moment``, and summarise them."""
    weight, extent = spread(ZERO), spread(ZERO)
    for first in range(0, rows.size, LANES):
        inside = lane_numbers() < rows.size - first
        weights, moments = labels_at(criterion, rows, fitted, first)
        weights, moments = where(inside, weights, ZERO), where(inside, moments, ZERO)
        store(new_weights, first, weights)
        store(rows.moment, first, moments)
        weight, extent = weight + weights, extent + magnitude(moments)
    whole, reach = total(weight), total(extent)
    return Summary(whole, reach, 1.0, reach > 0, int64(n_channels), 1.0 / whole)
