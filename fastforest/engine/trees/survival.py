"""Survival curves from the rows that leaves list, and the concordance of risks with times.

Leaves hold the runs of `quantiles`, over the keys of `criteria.log_rank`. A run goes back in time, so an
entry's cumulative weight is the weight at risk. Times are given as *limits*: the least key of an event
that has happened by then. Each tree gives its leaf's Kaplan-Meier or Nelson-Aalen curve.
"""

from typing import NamedTuple

import numpy as np
from numba import int64

from fastforest.engine.ordering import last_at_most
from fastforest.engine.runtime.compiling import step
from fastforest.engine.runtime.pointers import Pointer, as_input, scratch
from fastforest.engine.runtime.threads import Kernel
from fastforest.engine.trees.quantiles import Runs

_ROWS_PER_TASK = 64
_HALF = 0.5 - 2.0**-32  # so that rounding does not hide a curve that falls exactly to a half


class _Job(NamedTuple):
    runs: Runs
    leaves: Pointer
    n_rows: int
    n_trees: int
    limits: Pointer
    n_limits: int
    wants_hazard: bool
    out: Pointer


@step
def _add_steps(job: _Job, leaves: Pointer, limits: Pointer, n_limits: int, steps: Pointer) -> None:
    """Add each step of a row's curves to the last of the ascending `limits` that its key reaches."""
    runs = job.runs
    for tree in range(job.n_trees):
        first, entry, alive = runs.start[leaves[tree]], runs.start[leaves[tree] + 1] - 1, 1.0
        while entry >= first and runs.targets[runs.place[entry]] >= limits[0]:
            key, at_risk = runs.targets[runs.place[entry]], np.float64(runs.cumulative[entry])
            while entry >= first and runs.targets[runs.place[entry]] == key:
                entry -= 1
            if int64(key) & 1:
                jump = 1 - (runs.cumulative[entry] if entry >= first else 0.0) / at_risk
                steps[last_at_most(limits, int64(0), n_limits, key)] += (
                    jump if job.wants_hazard else alive * jump
                )
                alive *= 1 - jump


@Kernel
def _sum_curves(job: _Job, task: int, worker: int) -> None:
    for row in range(task * _ROWS_PER_TASK, min((task + 1) * _ROWS_PER_TASK, job.n_rows)):
        out, so_far = job.out[row], 0.0
        _add_steps(job, job.leaves[row], job.limits, job.n_limits, out)
        for k in range(job.n_limits - 1, -1, -1):
            so_far += out[k]
            out[k] = so_far / job.n_trees if job.wants_hazard else max(0.0, 1 - so_far / job.n_trees)


@Kernel
def _bisect_medians(job: _Job, task: int, worker: int) -> None:
    limit = job.limits[worker]
    for row in range(task * _ROWS_PER_TASK, min((task + 1) * _ROWS_PER_TASK, job.n_rows)):
        out, low, high = job.out[row], int64(0), job.n_limits
        while low < high:
            middle = (low + high + 1) >> 1
            limit[0], out[0] = 2 * middle, 0.0
            _add_steps(job, job.leaves[row], limit, int64(1), out)
            low, high = (middle, high) if out[0] >= _HALF * job.n_trees else (low, middle - 1)
        out[0] = low


def find_curves(
    runs: Runs, leaves: np.ndarray, limits: np.ndarray, wants_hazard: bool, n_workers: int
) -> np.ndarray:
    """Return each row's survival, or cumulative hazard, at ascending limits: shape (n_rows, n_limits).

    `leaves`, of shape (n_rows, n_trees), are numbered within the forest.
    """
    out, asked = np.zeros((len(leaves), len(limits))), as_input(limits, np.float64)
    job = _Job(
        Runs(*map(as_input, runs)), leaves, len(leaves), leaves.shape[1], asked, len(asked), wants_hazard, out
    )
    _sum_curves(job, -(-len(leaves) // _ROWS_PER_TASK), n_workers)
    return out


def find_medians(runs: Runs, leaves: np.ndarray, n_times: int, n_workers: int) -> np.ndarray:
    """Return the place among the event times at which each row's survival falls to a half, or `n_times`."""
    out, limits = np.zeros((len(leaves), 1)), scratch(n_workers, 1, np.float64)
    job = _Job(Runs(*map(as_input, runs)), leaves, len(leaves), leaves.shape[1], limits, n_times, False, out)
    _bisect_medians(job, -(-len(leaves) // _ROWS_PER_TASK), n_workers)
    return n_times - out[:, 0].astype(np.intp)


class _PairsJob(NamedTuple):
    """Rows in ascending order of key, with their risks numbered from one, and a Fenwick tree over those."""

    keys: Pointer
    risks: Pointer
    weights: Pointer
    n_rows: int
    tree: Pointer
    out: Pointer


@step
def _weight_through(tree: Pointer, risk: int) -> float:
    weight = 0.0
    while risk:
        weight, risk = weight + tree[risk], risk & (risk - 1)
    return weight


@Kernel
def _count_pairs(job: _PairsJob, task: int, worker: int) -> None:
    n_added, outlived = int64(0), 0.0
    for i in range(job.n_rows):
        while job.keys[n_added] < job.keys[i]:
            risk = job.risks[n_added]
            while risk <= job.n_rows:
                job.tree[risk] += job.weights[n_added]
                risk += risk & -risk
            n_added, outlived = n_added + 1, outlived + job.weights[n_added]
        if job.keys[i] & 1:
            lower = _weight_through(job.tree, job.risks[i] - 1) + _weight_through(job.tree, job.risks[i])
            job.out[0] += job.weights[i] * lower / 2
            job.out[1] += job.weights[i] * outlived


def concordance(keys: np.ndarray, risks: np.ndarray, weights: np.ndarray | None = None) -> float:
    """Return Harrell's concordance, or NaN if no row is known to have outlived another.

    Tied risks count half, and a pair weighs the product of its rows' weights.
    """
    order, out = np.argsort(keys, kind="stable"), np.zeros(2)
    numbers = np.unique(risks, return_inverse=True)[1].astype(np.int64) + 1
    weights = np.ones(len(keys)) if weights is None else weights[order].astype(np.float64)
    tree = np.zeros(len(keys) + 1)
    _count_pairs(_PairsJob(keys[order].astype(np.int64), numbers[order], weights, len(keys), tree, out), 1)
    return float(out[0] / out[1]) if out[1] else np.nan
