"""Fit a forest's probabilities to its out-of-bag estimates.

A class's probability becomes proportional to ``(share + offset) ** power * exp(bias)``. A power of zero gives
the best constant, so a forest that has learned nothing falls back on the frequencies of the classes.
"""

from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize

from fastforest.model.scoring import counted_rows
from fastforest.model.tasks import Calibrated, Supervised, Truth

_POWERS = 1e-4, 50.0  # above zero, which would lose the order of the rows
_OFFSETS = 1e-4, 1.0
_FIRST_OFFSET = 0.02
_GAIN_BY_CHANCE = 4.0  # in log likelihood; a forest of pure noise rarely gains more over a constant
_MOST_CELLS, _FEWEST_ROWS_OF_A_CLASS = 2**18, 50


class _Curve(NamedTuple):
    power: float
    offset: float
    biases: np.ndarray


def calibrated(task: Supervised, truth: Truth, values: np.ndarray) -> Calibrated:
    """Return the task of a classifier whose training rows have these out-of-bag `values`."""
    n_rows = len(values)
    truth, values = counted_rows(truth, values)
    if not len(values):
        raise ValueError(
            f"calibrate=True needs rows that some tree left out, and there are none (n_samples={n_rows})."
        )
    weights = np.ones(len(values)) if truth.weights is None else truth.weights / truth.weights.max()
    weights = weights * (weights.sum() / np.square(weights).sum())  # they sum to the effective number of rows
    outputs = zip(task.probabilities(values), truth.encoded.T, strict=True)
    powers, offsets, biases = zip(*(_fit_curve(*output, weights) for output in outputs), strict=True)
    return Calibrated(
        task.target_names, task.n_outputs, task.classes, list(powers), list(offsets), list(biases)
    )


def _fit_curve(shares: np.ndarray, labels: np.ndarray, weights: np.ndarray) -> _Curve:
    """Find the likeliest curve, and then lower its power by the part of its gain that chance explains."""
    likelihood = _Likelihood(shares, labels, weights)
    curve, gain = likelihood.maximise(_Curve(1.0, _FIRST_OFFSET, np.zeros(shares.shape[1])), _POWERS)
    kept = 1 - _GAIN_BY_CHANCE / max(gain, _GAIN_BY_CHANCE)
    if kept > 0.99:
        return curve
    power = max(kept * curve.power, _POWERS[0])
    start = _Curve(power, curve.offset, kept * curve.biases + (1 - kept) * likelihood.constant)
    return likelihood.maximise(start, (power, power), (curve.offset, curve.offset))[0]


def _thinned(labels: np.ndarray, n_classes: int) -> tuple[np.ndarray, np.ndarray]:
    """Return evenly spaced rows of the common classes and all of the rare, and how many each stands for."""
    counts = np.bincount(labels, minlength=n_classes)
    most = max(_MOST_CELLS // n_classes**2, _FEWEST_ROWS_OF_A_CLASS)
    order = np.argsort(labels, kind="stable")
    place = np.arange(len(labels)) - (np.cumsum(counts) - counts)[labels[order]]
    rows = order[place * most % counts[labels[order]] < most]
    return rows, np.maximum(counts / most, 1)[labels[rows]]


class _Likelihood:
    """The log likelihood of one output's labels. Arrays have a row for each class, which sums faster."""

    def __init__(self, shares: np.ndarray, labels: np.ndarray, weights: np.ndarray) -> None:
        n_classes = shares.shape[1]
        rows, repeats = _thinned(labels, n_classes)
        labels, self._weights = labels[rows], weights[rows] * repeats
        self._shares = np.ascontiguousarray(shares[rows].T).clip(0, 1)
        # As in Platt's scaling, each class gives half a row to the others, so that none is ever certain.
        doubts = 0.5 / (np.bincount(labels, self._weights) + 1)[labels]
        is_label = np.arange(n_classes)[:, None] == labels
        self._targets = self._weights * np.where(is_label, 1 - doubts, doubts / max(n_classes - 1, 1))
        self._totals = self._targets.sum(axis=1)
        self.constant = np.log(self._totals / self._totals.sum())

    def maximise(
        self, start: _Curve, powers: tuple[float, float], offsets: tuple[float, float] = _OFFSETS
    ) -> tuple[_Curve, float]:
        """Return the likeliest curve within bounds, and its gain over the best constant."""
        entropy = -np.sum(self._totals * self.constant)
        # In these units all directions are about equally steep, however rare a class is.
        units = np.sqrt(np.concatenate([[entropy + 1, (entropy + 1) / 16], self._totals]))
        bounds = [np.multiply(powers, units[0]), np.log(offsets) * units[1], *[(None, None)] * len(units[2:])]

        def curve_at(point: np.ndarray) -> _Curve:
            power, log_offset, *biases = point / units
            return _Curve(float(power), float(np.exp(log_offset)), np.array(biases))

        def objective(point: np.ndarray) -> tuple[float, np.ndarray]:
            loss, slopes = self._loss_and_slopes(curve_at(point))
            return loss, slopes / units

        first = np.array([start.power, np.log(start.offset), *start.biases]) * units
        limits = {"maxiter": 100, "gtol": 0.02, "ftol": 1e-6}
        found = minimize(objective, first, jac=True, method="L-BFGS-B", bounds=bounds, options=limits)
        return curve_at(found.x), float(entropy - found.fun)

    def _loss_and_slopes(self, curve: _Curve) -> tuple[float, np.ndarray]:
        """Return the loss, and its slopes in the power, the offset's logarithm and the biases."""
        shifted = self._shares + curve.offset
        logs = np.log(shifted)
        scores = curve.power * logs + curve.biases[:, None]
        scores -= scores.max(axis=0)
        odds = np.exp(scores)
        sums = odds.sum(axis=0)
        loss = np.sum(self._weights * np.log(sums)) - np.einsum("ij,ij->", self._targets, scores)
        errors = odds * (self._weights / sums) - self._targets
        by_power = np.einsum("ij,ij->", errors, logs)
        by_offset = curve.power * curve.offset * np.sum(errors / shifted)
        return float(loss), np.array([by_power, by_offset, *errors.sum(axis=1)])
