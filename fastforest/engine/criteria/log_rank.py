"""The log-rank criterion, for right-censored times.

A node's Nelson-Aalen hazard gives each row the number of events *expected* of it by its time. With U the
events on the left less those expected there, ``U² (1 / E_left + 1 / E_right)`` is close to the log-rank
statistic (Sverdrup, Yang and LeBlanc, 2025). That is squared error with the expected counts as weights.

A row carries its time and event as one *key*: twice the number of distinct event times from the last one
that it lived to see onwards, plus one if it had the event. Ascending keys run back in time, so the
rows *at risk* of an event are those up to the end of its ties. Partitions keep that order.
"""

from typing import NamedTuple

import numpy as np
from numba import int64

from fastforest.engine.criteria.description import Criterion, KernelState, Target
from fastforest.engine.criteria.leaves import write_values
from fastforest.engine.criteria.moments import (
    Rows,
    Summary,
    has_whole_amounts,
    is_squared_error,
    searched_rows,
    summarise,
)
from fastforest.engine.criteria.relabelling import labels_at, relabel
from fastforest.engine.runtime.compiling import step
from fastforest.engine.runtime.pointers import Allocate, Pointer
from fastforest.engine.runtime.simd.lanes import LANES, Lanes, convert
from fastforest.engine.runtime.simd.transfers import load


class LogRank(NamedTuple):
    """For each row of a node, the hazard after its time, and its expected events."""

    later: Pointer
    expected: Pointer


class _Hazard(NamedTuple):
    """A node's cumulative hazard at the last event time, and summed over all event times."""

    whole: float
    risk: float


def time_keys(events: np.ndarray, times: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the distinct event times in order, and each row's key."""
    distinct, places = np.unique(times, return_inverse=True)
    has_event = np.bincount(places, events) > 0
    n_onwards = has_event.sum() + 1 - np.cumsum(has_event)
    return distinct[has_event], 2.0 * n_onwards[places] + events


def survival_target(keys: np.ndarray) -> Target:
    """Return keys as a target, with each row's event less the events expected of it among all rows."""
    numbers = keys.astype(np.int64)
    counts = np.bincount(numbers)
    jumps = (np.arange(len(counts)) & 1) * counts / np.maximum(np.cumsum(counts), 1)
    return Target(keys[:, None], relabelled=(numbers & 1) - np.cumsum(jumps[::-1])[::-1][numbers])


@step
def _fit_hazard(rows: Rows, later: Pointer) -> _Hazard:
    at_risk = before_ties = hazard = risk = 0.0
    for i in range(rows.size):
        key = int64(rows.target[i])
        at_risk += rows.weight[i]
        ends_ties = (i == rows.size - 1) | (rows.target[i + 1] != rows.target[i])
        jump = (at_risk - before_ties) / at_risk * (key & ends_ties)
        before_ties = at_risk if ends_ties else before_ties
        later[i] = hazard
        hazard, risk = hazard + jump, risk + jump * (key >> 1)
    return _Hazard(hazard, risk)


@labels_at.register(LogRank)
def _residuals_at(criterion: LogRank, rows: Rows, fitted: _Hazard, position: int) -> tuple[Lanes, Lanes]:
    hazards = convert(fitted.whole - load(criterion.later, position), np.float32)
    events = convert(convert(load(rows.target, position), np.int32) & 1, np.float32)
    weights = load(rows.weight, position)
    return weights * hazards, weights * (events - hazards)


@summarise.register(LogRank)
def _summarise_times(criterion: LogRank, rows: Rows, scale: float) -> Summary:
    return relabel(criterion, rows, _fit_hazard(rows, criterion.later), criterion.expected, 0)


@searched_rows.register(LogRank)
def _weigh_by_expected(criterion: LogRank, rows: Rows) -> Rows:
    return Rows(rows.row, criterion.expected, rows.target, rows.moment, rows.size)


@has_whole_amounts.register(LogRank)
def _has_fractions(criterion: LogRank) -> bool:
    return False


@is_squared_error.register(LogRank)
def _cannot_pack(criterion: LogRank, summary: Summary) -> bool:
    return False


@write_values.register(LogRank)
def _write_risk(
    kind: LogRank, rows: Rows, weight: float, values: Pointer, columns: Pointer
) -> tuple[int, float]:
    values[0] = _fit_hazard(rows, kind.later).risk
    return int64(1), 0.0


def _new_state(target: Target, space: Allocate, n_rows: int) -> KernelState:
    criterion = LogRank(space(n_rows + LANES, np.float64), space(n_rows + LANES, np.float32))
    return KernelState(criterion, criterion, 0)


def _check_events(values: np.ndarray, weights: np.ndarray | None) -> None:
    if not ((values if weights is None else values[weights > 0]) % 2).any():
        raise ValueError(
            "y has no events: every row that has weight is censored, so there is nothing to learn."
        )


LOG_RANK = Criterion(
    name="log_rank",
    sklearn_name="squared_error",
    for_classes=False,
    new_state=_new_state,
    check=_check_events,
    sums_leaves=False,
    gains_are_impurities=False,
    merges_rows=False,
    needs_sorted_rows=True,
)
