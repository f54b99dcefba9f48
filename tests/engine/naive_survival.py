"""Slow, obvious references for survival analysis."""

import numpy as np


def tied_times(rng, log_hazard):
    """Return events and times, many of which are tied, with censored ones among them."""
    failure, dropout = rng.exponential(np.exp(-log_hazard)), rng.exponential(2, len(log_hazard))
    return failure <= dropout, np.round(np.minimum(failure, dropout), 1)


def curves(events, times, weights, at):
    """Return the Kaplan-Meier and Nelson-Aalen estimates at each time."""
    steps = np.unique(times[events & (weights > 0)])
    jumps = np.array([weights[events & (times == t)].sum() / weights[times >= t].sum() for t in steps])
    return np.array([[np.prod(1 - jumps[steps <= t]), jumps[steps <= t].sum()] for t in at]).T


def log_rank(events, times, left):
    """Return the exact log-rank statistic of two groups."""
    excess = variance = 0.0
    for time in np.unique(times[events]):
        at_risk, ended = times >= time, events & (times == time)
        n, d, share = at_risk.sum(), ended.sum(), left[at_risk].mean()
        excess += (ended & left).sum() - d * share
        variance += d * share * (1 - share) * (n - d) / max(n - 1, 1)
    return excess**2 / variance if variance else 0.0


def concordance(events, times, risks, weights):
    outlives = (times > times[:, None]) | ((times == times[:, None]) & ~events)
    pairs = outlives * np.outer(events * weights, weights)
    return (pairs * (np.sign(risks[:, None] - risks) + 1) / 2).sum() / pairs.sum()
