"""Simulated survival times and treatment effects, whose truth is known. This needs only NumPy."""

from typing import NamedTuple

import numpy as np

N_COLUMNS = 20


class Trial(NamedTuple):
    """Rows with their outcome, treatment and true effect."""

    X: np.ndarray
    y: np.ndarray
    treatment: np.ndarray
    effect: np.ndarray


def survival(n_rows: int, seed: int = 0) -> tuple[np.ndarray, np.ndarray]:
    """Return rows, and a structured array of events and distinct times. About a third are censored."""
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((n_rows, N_COLUMNS), dtype=np.float32)
    log_hazard = 0.9 * X[:, 0] + np.tanh(2 * X[:, 1]) + 0.6 * X[:, 2] * X[:, 3] + 0.2 * X[:, 4:10].sum(axis=1)
    failure, dropout = np.sqrt(rng.exponential(np.exp(-log_hazard))), rng.uniform(0, 3.3, n_rows)
    return X, structured(failure <= dropout, np.minimum(failure, dropout))


def structured(events: np.ndarray, times: np.ndarray) -> np.ndarray:
    """Return a target in scikit-survival's form."""
    return np.asarray(np.rec.fromarrays([events, times], dtype=[("event", bool), ("time", float)]))


def trial(name: str, n_rows: int, seed: int = 0) -> Trial:
    """Return one of the `TRIALS`."""
    rng = np.random.default_rng(seed)
    X = rng.random((n_rows, N_COLUMNS), dtype=np.float32)
    baseline, effect, treatment = TRIALS[name](X.T.astype(np.float64), rng)
    return Trial(X, baseline + effect * treatment + rng.standard_normal(n_rows), treatment, effect)


def _confounded(x, rng):
    # The effect is smooth, and a column that raises the outcome also raises the chance of treatment.
    effect = 1 + np.tanh(5 * (x[0] - 0.5)) + np.sin(np.pi * x[1])
    return 3 * x[2] + np.cos(5 * x[3]), effect, rng.random(len(effect)) < 0.25 + 0.5 * x[2]


def _randomised(x, rng):
    # A coin decides who is treated, and only some groups gain.
    effect = 1.5 * (x[0] > 0.6) + 1.0 * ((x[1] > 0.5) & (x[2] < 0.5))
    return 2 * x[3] * x[4] + x[0], effect, rng.random(len(effect)) < 0.5


def _dose(x, rng):
    # The treatment is a number, which depends on a column that also moves the outcome.
    return 2 * np.abs(2 * x[2] - 1) + x[3], 2 * x[0] * x[1], x[3] + rng.normal(0, 0.6, len(x[0]))


TRIALS = {"confounded": _confounded, "randomised": _randomised, "dose": _dose}
