"""The integrated Brier score of survival curves, with rows weighted for censoring (Graf et al., 1999)."""

from collections.abc import Iterable

import numpy as np

_N_TIMES = 100


def brier_times(times: np.ndarray) -> np.ndarray:
    """Return even steps over the middle 80% of the observed times. At the ends, few rows would decide."""
    first, last = np.quantile(times, [0.1, 0.9])
    return np.linspace(first, last, _N_TIMES)


def kaplan_meier(
    ends: np.ndarray, times: np.ndarray, at: np.ndarray, leave_first: bool = False
) -> np.ndarray:
    """Return the share of rows that last past each of `at`, given those whose time `ends` them.

    With `leave_first`, other rows of the same time are no longer at risk.
    """
    distinct, places, counts = np.unique(times, return_inverse=True, return_counts=True)
    n_ended, at_risk = np.bincount(places, ends), np.cumsum(counts[::-1])[::-1]
    at_risk = at_risk - leave_first * (counts - n_ended)
    shares = np.cumprod(1 - n_ended / np.maximum(at_risk, 1))
    return np.append(1.0, shares)[distinct.searchsorted(at, "right")]


def integrated_brier_score(
    events: np.ndarray, times: np.ndarray, at: np.ndarray, curves: Iterable[np.ndarray]
) -> float:
    """Return the mean squared error over the span of `at`. `curves` yields blocks of rows, at those times."""
    # An event is seen if censoring did not come before it, so its weight is read just before its time.
    followed = kaplan_meier(~events, times, np.append(at, np.nextafter(times, -np.inf)), leave_first=True)
    weights = np.divide(1, followed, out=np.zeros_like(followed), where=followed > 0)
    of_times, of_events, errors, first = weights[: len(at)], events * weights[len(at) :], np.zeros(len(at)), 0
    for alive in curves:
        rows, first = slice(first, first + len(alive)), first + len(alive)
        squares = np.where(
            times[rows, None] > at, (1 - alive) ** 2 * of_times, alive**2 * of_events[rows, None]
        )
        errors += squares.sum(axis=0) / len(times)
    return float(np.trapezoid(errors, at) / (at[-1] - at[0]) if at[-1] > at[0] else errors[0])
