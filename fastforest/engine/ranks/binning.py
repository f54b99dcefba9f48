"""Kernels that choose bins from sorted values.

A feature with up to `MAX_BINS` distinct values gets a bin for each. Beyond that, a bin is a run of
neighbouring values: the extreme values keep bins of their own, the rest are divided evenly at the
widest gap nearby, and a gap that stands out from its surroundings is always an edge, so that a rare
value is never merged with a distant one. An edge lies halfway across its gap, and a value on an edge
belongs to the bin below.
"""

from typing import NamedTuple

import numpy as np

from fastforest.engine.dtypes import LARGEST
from fastforest.engine.runtime.compiling import step
from fastforest.engine.runtime.pointers import Pointer, pick, rows_of
from fastforest.engine.runtime.threads import Kernel

MAX_BINS = 65_024
_TAIL_BINS = 1024
_GAP_BINS = 8192
_EVEN_BINS = MAX_BINS - 2 * _TAIL_BINS - _GAP_BINS - 2


class BinJob(NamedTuple):
    """Sorted values, NaN last, a row per feature; and a row each for their bins' lowest and highest."""

    values: Pointer
    n_values: int
    lowest: Pointer
    highest: Pointer
    n_bins: Pointer


@step
def _keep_distinct(values: Pointer, size: int) -> int:
    while size and values[size - 1] != values[size - 1]:
        size -= 1
    n_distinct, previous = min(size, 1), values[0]
    for i in range(1, size):
        value = values[n_distinct] = values[i]
        n_distinct, previous = n_distinct + (value != previous), value
    return n_distinct


@step
def _gap(values: Pointer, low: int, high: int) -> float:
    return np.float64(values[high]) - np.float64(values[low])


@step
def _merge_values(values: Pointer, size: int, lowest: Pointer, highest: Pointer) -> int:
    n_bins, spare, inner = _TAIL_BINS, _GAP_BINS, size - 1 - 2 * _TAIL_BINS
    lowest[n_bins] = values[_TAIL_BINS]
    for window in range(_EVEN_BINS):
        start = _TAIL_BINS + window * inner // _EVEN_BINS
        stop = _TAIL_BINS + (window + 1) * inner // _EVEN_BINS
        widest, width = start, 0.0
        for index in range(start, stop):
            gap = _gap(values, index, index + 1)
            widest, width = pick(gap > width, index, widest), max(gap, width)
        reach = min(_TAIL_BINS, 2 * (stop - start) + 8)
        wide = min(_gap(values, start - reach, start), _gap(values, stop, stop + reach))
        for index in range(start, stop) if width > wide else range(widest, widest + 1):
            if index == widest or (spare > 0 and _gap(values, index, index + 1) > wide):
                highest[n_bins], lowest[n_bins + 1] = values[index], values[index + 1]
                n_bins, spare = n_bins + 1, spare - (index != widest)
    highest[n_bins] = values[size - 1 - _TAIL_BINS]
    for i in range(_TAIL_BINS):
        lowest[i] = highest[i] = values[i]
        lowest[n_bins + 1 + i] = highest[n_bins + 1 + i] = values[size - _TAIL_BINS + i]
    return n_bins + 1 + _TAIL_BINS


@Kernel
def choose_bins(job: BinJob, task: int, worker: int) -> None:
    """Find one feature's bins, overwriting its values."""
    feature = rows_of(job, task)
    n_bins = _keep_distinct(feature.values, job.n_values)
    if n_bins > MAX_BINS:
        n_bins = _merge_values(feature.values, n_bins, feature.lowest, feature.highest)
    else:
        for i in range(n_bins):
            feature.lowest[i] = feature.highest[i] = feature.values[i]
    job.n_bins[task] = n_bins


class EdgeJob(NamedTuple):
    """The bounds of each feature's bins from `bound_start` on, and where their edges and centres go."""

    lowest: Pointer
    highest: Pointer
    bound_start: Pointer
    bin_start: Pointer
    edges: Pointer
    centres: Pointer


@Kernel
def place_edges(job: EdgeJob, feature: int, worker: int) -> None:
    """Give each bin of a feature its upper edge and a finite centre."""
    lowest, highest = job.lowest + job.bound_start[feature], job.highest + job.bound_start[feature]
    first, n_bins = job.bin_start[feature], job.bin_start[feature + 1] - job.bin_start[feature]
    for i in range(n_bins):
        centre = np.float64(lowest[i]) / 2 + np.float64(highest[i]) / 2
        job.centres[first + i] = min(max(centre, -LARGEST), LARGEST) if centre == centre else 0.0
    for i in range(n_bins - 1):
        below, above = np.float64(highest[i]), np.float64(lowest[i + 1])
        middle = min(below / 2 + above / 2, LARGEST)
        # The middle of two adjacent floats may round onto the upper one.
        job.edges[first + i] = middle if below <= middle < above else below
    job.edges[first + n_bins - 1] = np.inf


class ClashJob(NamedTuple):
    """All features' edges and centres, end to end, and a flag for each edge but the last."""

    edges: Pointer
    centres: Pointer
    is_clash: Pointer
    n_flags: int


@Kernel
def mark_clashes(job: ClashJob, task: int, worker: int) -> None:
    """Flag the edges that rounding to float32 would carry a neighbouring centre across."""
    for i in range(job.n_flags):
        below, edge, above = np.float32(job.centres[i]), job.edges[i], np.float32(job.centres[i + 1])
        job.is_clash[i] = (below > edge) | ((above <= edge) & (edge < np.inf))
