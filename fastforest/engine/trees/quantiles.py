"""The targets that each leaf holds, and a row's quantiles of those in its leaves (Meinshausen, 2006).

A target is stored as its *place* among all training targets, sorted. A leaf's *run* lists the places
of its in-bag rows in order, with their cumulative weight. Each of a row's leaves counts equally, so a
quantile is the first place at which the runs' shares add up to enough. Bisection finds it without
reading large leaves in full; small leaves are dealt into *buckets*, and only a quantile's own is sorted.
"""

from typing import NamedTuple

import numpy as np
from numba import int64

from fastforest.engine.dtypes import ROW, WEIGHT
from fastforest.engine.ordering import argsort, starts_of
from fastforest.engine.runtime.compiling import step
from fastforest.engine.runtime.pointers import Pointer, as_input, prefetch, rows_of, scratch
from fastforest.engine.runtime.threads import Kernel
from fastforest.engine.trees.forest import Forest
from fastforest.engine.trees.nodes import Routes, leaf_at

_ROWS_PER_TASK = 64
_DEALT_PER_QUANTILE, _MOST_DEALT = 24, 64  # entries a tree; with more, bisecting each run is quicker
_ROUNDING = 2.0**-32  # of a sum of shares; far less than any one row's


class Runs(NamedTuple):
    """Where each leaf's run starts, the runs' places and cumulative weights, and the sorted targets."""

    start: Pointer
    place: Pointer
    cumulative: Pointer
    targets: Pointer


def new_runs(forest: Forest, sorted_targets: np.ndarray) -> Runs:
    """Return room for the runs of every leaf."""
    start = starts_of(forest.leaf_rows)
    return Runs(start, np.empty(start[-1], ROW), np.empty(start[-1], WEIGHT), sorted_targets)


class _FillJob(NamedTuple):
    runs: Runs
    routes: Routes
    leaf_start: Pointer
    nodes: Pointer
    weights: Pointer
    order: Pointer
    n_places: int
    filled: Pointer
    sums: Pointer


@Kernel
def _fill_runs(job: _FillJob, tree: int, worker: int) -> None:
    runs, filled, sums = job.runs, job.filled[worker], job.sums[worker]
    start, root = runs.start + job.leaf_start[tree], job.routes.node_start[tree]
    for leaf in range(job.leaf_start[tree + 1] - job.leaf_start[tree]):
        filled[leaf], sums[leaf] = start[leaf], 0.0
    for place in range(job.n_places):
        weight = job.weights[tree][job.order[place]]
        if weight > 0:
            leaf = leaf_at(job.routes, root + job.nodes[tree][job.order[place]])
            entry = min(filled[leaf], start[leaf + 1] - 1)
            filled[leaf], sums[leaf] = entry + 1, sums[leaf] + weight
            runs.place[entry], runs.cumulative[entry] = place, sums[leaf]


def fill_runs(
    runs: Runs,
    forest: Forest,
    first: int,
    nodes: np.ndarray,
    weights: np.ndarray,
    order: np.ndarray,
    n_workers: int,
) -> None:
    """Write the runs of some trees from `first` on.

    `nodes` and `weights` have each training row's leaf and weight in those trees, a row per tree, and
    `order` has the training row at each place.
    """
    leaf_start = forest.leaf_start[first : first + len(nodes) + 1]
    trees = forest.routes._replace(node_start=forest.routes.node_start[first:]), as_input(leaf_start)
    space = (scratch(n_workers, np.diff(leaf_start).max(), kind) for kind in (np.int64, np.float64))
    _fill_runs(_FillJob(runs, *trees, nodes, weights, order, len(order), *space), len(nodes), n_workers)


class _Scratch(NamedTuple):
    """A row's runs, each with the part of it that is still in question, and room to deal them out."""

    first: Pointer
    stop: Pointer
    low: Pointer
    high: Pointer
    middle: Pointer
    place: Pointer
    link: Pointer
    bucket_head: Pointer
    listed_place: Pointer
    order: Pointer
    share: Pointer
    bucket_mass: Pointer
    listed_share: Pointer


class _Job(NamedTuple):
    runs: Runs
    n_places: int
    routes: Routes
    leaf_start: Pointer
    n_trees: int
    nodes: Pointer
    n_rows: int
    quantiles: Pointer
    n_quantiles: int
    space: _Scratch
    out: Pointer


@step
def _find_runs(job: _Job, space: _Scratch, nodes: Pointer) -> tuple[int, int]:
    """List the runs of a row's leaves; return their number and their total length."""
    n_runs = n_entries = 0
    for tree in range(job.n_trees):
        if nodes[tree] >= 0:
            leaf = leaf_at(job.routes, job.routes.node_start[tree] + nodes[tree])
            space.first[n_runs] = job.leaf_start[tree] + leaf
            prefetch(job.runs.start, space.first[n_runs])
            n_runs += 1
    for run in range(n_runs):
        leaf = space.first[run]
        space.first[run], space.stop[run] = job.runs.start[leaf], job.runs.start[leaf + 1]
        prefetch(job.runs.place, space.first[run])
        prefetch(job.runs.cumulative, space.first[run])
        n_entries += space.stop[run] - space.first[run]
    return n_runs, n_entries


@step
def _share_before(runs: Runs, space: _Scratch, run: int, entry: int) -> float:
    if entry == space.first[run]:
        return 0.0
    return np.float64(runs.cumulative[entry - 1]) / runs.cumulative[space.stop[run] - 1]


@step
def _is_reached(mass: float, quantile: float, n_runs: int) -> bool:
    return mass > 0 and mass >= (quantile - _ROUNDING) * n_runs


@step
def _value(job: _Job, place: int, following: int, mass: float, quantile: float, n_runs: int) -> float:
    """Return the target at a place or, if the quantile lies just between two, their middle."""
    target = job.runs.targets[place]
    if following < job.n_places and 0 < quantile < 1 and mass <= (quantile + _ROUNDING) * n_runs:
        return target + (job.runs.targets[following] - target) / 2
    return target


@step
def _deal_out(runs: Runs, space: _Scratch, n_runs: int, n_buckets: int) -> int:
    """Chain the runs' entries into buckets of equal width; return the last bucket that has any."""
    low, high = int64(runs.place[space.first[0]]), int64(0)
    for run in range(n_runs):
        low, high = min(low, runs.place[space.first[run]]), max(high, runs.place[space.stop[run] - 1])
    shift, count = int64(0), int64(0)
    while (high - low) >> shift >= n_buckets:
        shift += 1
    for bucket in range(n_buckets):
        space.bucket_head[bucket], space.bucket_mass[bucket] = -1, 0.0
    for run in range(n_runs):
        before, whole = 0.0, runs.cumulative[space.stop[run] - 1]
        for entry in range(space.first[run], space.stop[run]):
            through, bucket = np.float64(runs.cumulative[entry]) / whole, (runs.place[entry] - low) >> shift
            space.place[count], space.share[count] = runs.place[entry], through - before
            space.link[count], space.bucket_head[bucket] = space.bucket_head[bucket], count
            space.bucket_mass[bucket] += through - before
            count, before = count + 1, through
    return (high - low) >> shift


@step
def _sort_bucket(space: _Scratch, bucket: int) -> int:
    """List a bucket's places and shares, with their order; return their number."""
    entry, size = space.bucket_head[bucket], int64(0)
    while entry >= 0:
        space.listed_place[size], space.listed_share[size] = space.place[entry], space.share[entry]
        entry, size = space.link[entry], size + 1
    argsort(space.listed_place, size, space.order)
    return size


@step
def _place_after(job: _Job, space: _Scratch, bucket: int, last: int) -> int:
    """Return the lowest place in the buckets after one, or the number of places."""
    lowest = job.n_places
    while bucket < last and lowest == job.n_places:
        bucket += 1
        entry = space.bucket_head[bucket]
        while entry >= 0:
            lowest, entry = min(lowest, space.place[entry]), space.link[entry]
    return lowest


@step
def _by_buckets(job: _Job, space: _Scratch, n_runs: int, n_entries: int, out: Pointer) -> None:
    last = _deal_out(job.runs, space, n_runs, n_entries)
    bucket, before, size, n_passed, mass = int64(0), 0.0, int64(0), int64(0), 0.0
    for k in range(job.n_quantiles):
        quantile = job.quantiles[k]
        while bucket < last and not _is_reached(before + space.bucket_mass[bucket], quantile, n_runs):
            bucket, before, size = bucket + 1, before + space.bucket_mass[bucket], int64(0)
        if size == 0:
            size, n_passed, mass = _sort_bucket(space, bucket), int64(0), before
        while n_passed == 0 or (n_passed < size and not _is_reached(mass, quantile, n_runs)):
            mass, n_passed = mass + space.listed_share[space.order[n_passed]], n_passed + 1
        if n_passed < size:
            following = space.listed_place[space.order[n_passed]]
        else:
            following = _place_after(job, space, bucket, last)
        out[k] = _value(job, space.listed_place[space.order[n_passed - 1]], following, mass, quantile, n_runs)


@step
def _mass_through(runs: Runs, space: _Scratch, n_runs: int, place: int) -> float:
    """Sum the runs' shares up to a place, and set `middle` to the first entry of each that is past it."""
    mass = 0.0
    for run in range(n_runs):
        low, high = space.low[run], space.high[run]
        while low < high:
            middle = (low + high) >> 1
            low, high = (middle + 1, high) if runs.place[middle] <= place else (low, middle)
        space.middle[run] = low
        mass += _share_before(runs, space, run, low)
    return mass


@step
def _by_bisection(job: _Job, space: _Scratch, n_runs: int, quantile: float) -> float:
    for run in range(n_runs):
        space.low[run], space.high[run] = space.first[run], space.stop[run]
    low, high, mass = 0, job.n_places - 1, np.float64(n_runs)
    while low < high:
        middle = (low + high) >> 1
        mass_there = _mass_through(job.runs, space, n_runs, middle)
        if _is_reached(mass_there, quantile, n_runs):
            high, mass, bound = middle, mass_there, space.high
        else:
            low, bound = middle + 1, space.low
        for run in range(n_runs):
            bound[run] = space.middle[run]
    following = job.n_places
    for run in range(n_runs):
        if space.high[run] < space.stop[run]:
            following = min(following, job.runs.place[space.high[run]])
    return _value(job, high, following, mass, quantile, n_runs)


@Kernel
def _find_quantiles(job: _Job, task: int, worker: int) -> None:
    space = rows_of(job.space, worker)
    for row in range(task * _ROWS_PER_TASK, min((task + 1) * _ROWS_PER_TASK, job.n_rows)):
        n_runs, n_entries = _find_runs(job, space, job.nodes[row])
        if 0 < n_entries <= n_runs * min(_MOST_DEALT, _DEALT_PER_QUANTILE * job.n_quantiles):
            _by_buckets(job, space, n_runs, n_entries, job.out[row])
        else:
            for k in range(job.n_quantiles):
                job.out[row][k] = _by_bisection(job, space, n_runs, job.quantiles[k]) if n_runs else np.nan


def find_quantiles(
    runs: Runs, forest: Forest, nodes: np.ndarray, quantiles: np.ndarray, n_workers: int
) -> np.ndarray:
    """Return the ascending `quantiles` of each row: shape (n_rows, n_quantiles).

    `nodes`, of shape (n_rows, n_trees), has the row's leaf in each tree, or -1 to leave that tree out.
    A row without any leaf gets NaN.
    """
    n_tasks, room = -(-len(nodes) // _ROWS_PER_TASK), _MOST_DEALT * forest.n_trees
    n_workers, out = min(n_workers, n_tasks), np.empty((len(nodes), len(quantiles)))
    sizes = [(forest.n_trees, np.int64)] * 5 + [(room, np.int64)] * 5 + [(room, np.float64)] * 3
    space = _Scratch(*(scratch(n_workers, *size) for size in sizes))
    trees = as_input(forest.leaf_start), forest.n_trees
    asked = nodes, len(nodes), as_input(quantiles), len(quantiles)
    job = _Job(Runs(*map(as_input, runs)), len(runs.targets), forest.routes, *trees, *asked, space, out)
    _find_quantiles(job, n_tasks, n_workers)
    return out
