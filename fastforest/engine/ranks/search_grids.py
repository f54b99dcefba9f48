"""Search grids shorten a search among sorted values.

A feature's grid has even cells over the bulk of its values. Each cell holds the number of values in
earlier cells, so a search needs only as many halvings as the cell's own values call for.
"""

from typing import NamedTuple

import numpy as np
from numba import int32, int64

from fastforest.engine.dtypes import LARGEST
from fastforest.engine.ordering import starts_of
from fastforest.engine.runtime.compiling import step
from fastforest.engine.runtime.pointers import Pointer, as_input
from fastforest.engine.runtime.threads import Kernel

_MAX_CELLS = 2**16
_VALUES_PER_WORKER = 2**17


class SearchGrids(NamedTuple):
    """Each feature's sorted values and its grid, which leaves out the last value."""

    value_start: Pointer
    values: Pointer
    cell_start: Pointer
    n_below: Pointer
    origin: Pointer
    scale: Pointer
    n_halvings: Pointer
    """What the fullest cell needs."""


@step
def last_cell(grids: SearchGrids, feature: int) -> int:
    """Return the number of a feature's last cell. One more entry, with all its values, follows it."""
    return grids.cell_start[feature + 1] - grids.cell_start[feature] - 2


@step
def cell_of(value: float, origin: float, scale: float, last: float) -> int:
    """Return the cell of a value, which never falls as the value rises. NaN is in the first."""
    position = (value - origin) * scale
    position = position if position > 0 else 0.0
    return int32(position if position < last else last)


@step
def cell_at(grids: SearchGrids, feature: int, value: float) -> int:
    """Return where the cell of a value lies in `n_below`."""
    last = float(last_cell(grids, feature))
    return grids.cell_start[feature] + cell_of(value, grids.origin[feature], grids.scale[feature], last)


@step
def narrowed(grids: SearchGrids, feature: int, cell: int, low: int, high: int) -> tuple[int, int]:
    """Narrow a range [low, high) of `values` to where the last one up to a value in `cell` can be."""
    first = grids.value_start[feature]
    return max(low, min(first + grids.n_below[cell], high) - 1), min(high, first + grids.n_below[cell + 1])


@Kernel
def _build(grids: SearchGrids, feature: int, worker: int) -> None:
    values, n_below = grids.values + grids.value_start[feature], grids.n_below + grids.cell_start[feature]
    n_values = grids.value_start[feature + 1] - grids.value_start[feature] - 1
    last = last_cell(grids, feature)
    outliers = n_values >> 14
    origin = grids.origin[feature] = max(values[outliers], -LARGEST)
    scale = last / (values[max(0, n_values - 1 - outliers)] - origin)
    scale = grids.scale[feature] = scale if 0 < scale < np.inf else 0.0
    for rank in range(n_values):
        n_below[cell_of(values[rank], origin, scale, float(last))] += 1
    fullest = n_earlier = n_halvings = 0
    for cell in range(last + 2):
        count = int64(n_below[cell])
        n_below[cell], n_earlier, fullest = n_earlier, n_earlier + count, max(fullest, count)
    while fullest >> n_halvings:
        n_halvings += 1
    grids.n_halvings[feature] = n_halvings


def single_cell_grids(value_start: np.ndarray, values: np.ndarray) -> SearchGrids:
    """Return grids that cost nothing to build, and narrow no search."""
    n_values, zeros = np.diff(value_start) - 1, np.zeros(len(value_start) - 1)
    n_below = np.column_stack([zeros, n_values]).astype(np.uint16).ravel()
    cell_start, n_halvings = 2 * np.arange(len(value_start)), np.frexp(n_values)[1].astype(np.int64)
    return SearchGrids(as_input(value_start), as_input(values), cell_start, n_below, zeros, zeros, n_halvings)


def build_search_grids(value_start: np.ndarray, values: np.ndarray, n_workers: int = 1) -> SearchGrids:
    """Build grids for runs of 1 to 65,535 sorted values."""
    n_features = len(value_start) - 1
    cell_start = starts_of(np.minimum(2 * np.diff(value_start), _MAX_CELLS))
    numbers = [np.empty(n_features, kind) for kind in (np.float64, np.float64, np.int64)]
    grids = SearchGrids(
        as_input(value_start), as_input(values), cell_start, np.zeros(cell_start[-1], np.uint16), *numbers
    )
    _build(grids, n_features, min(n_workers, 1 + len(values) // _VALUES_PER_WORKER))
    return grids
