"""Summaries of the effects on the training rows, from out-of-bag estimates alone.

A row's *score* is its estimated effect, corrected by its own residual (Robins, Rotnitzky and Zhao, 1994).
Scores are very noisy, but their mean over any rows is the mean effect on those, with little bias.
"""

import warnings
from typing import NamedTuple

import numpy as np
from scipy import special

from fastforest.data.targets import count_rows
from fastforest.model.effects.intervals import standard_errors_within

_LEAST_OVERLAP = 0.05  # of the treatment's usual variance; a lower one would let a few rows decide a mean
_CURVE_POINTS = 101


class Estimate(NamedTuple):
    """A number and its standard error, whose degrees of freedom are one less than the rows or groups."""

    estimate: float
    standard_error: float
    degrees_of_freedom: int

    def interval(self, level: float = 0.95) -> tuple[float, float]:
        """Return the bounds of a confidence interval, by Student's t."""
        reach = standard_errors_within(level, self.degrees_of_freedom) * self.standard_error
        return self.estimate - reach, self.estimate + reach


class Heterogeneity(NamedTuple):
    """The slope of true effects on estimated ones, and the chance of so steep a one if all were equal."""

    slope: float
    standard_error: float
    p_value: float


class UpliftCurve(NamedTuple):
    """The rise in the mean outcome of all rows, if only the `shares` with the highest effects are treated."""

    shares: np.ndarray
    gains: np.ndarray


class Residuals(NamedTuple):
    """The training rows that have weight.

    Attributes
    ----------
    effects : ndarray
        Out-of-bag estimates, or NaN.
    outcomes, treatments : ndarray
        Each less what the features predict of it.
    variances : ndarray
        The variance of the treatment, given the features.
    weights, groups : ndarray
    """

    effects: np.ndarray
    outcomes: np.ndarray
    treatments: np.ndarray
    variances: np.ndarray
    weights: np.ndarray
    groups: np.ndarray

    def filled_effects(self) -> np.ndarray:
        """Return the effects, with the slope over all rows where there is none."""
        weighted = self.weights * self.treatments
        slope = np.sum(weighted * self.outcomes) / np.sum(weighted * self.treatments)
        return np.where(np.isnan(self.effects), slope, self.effects)

    @property
    def least_variance(self) -> float:
        """The variance of the treatment below which a row has too few counterparts."""
        return _LEAST_OVERLAP * float(np.average(self.variances, weights=self.weights))

    def scores(self) -> np.ndarray:
        """Return each row's score."""
        effects, variances = self.filled_effects(), np.maximum(self.variances, self.least_variance)
        return effects + self.treatments * (self.outcomes - effects * self.treatments) / variances


def _regress(y: np.ndarray, columns: np.ndarray, weights: np.ndarray, groups: np.ndarray) -> Estimate:
    """Return the last coefficient of weighted least squares, with an error that is robust within groups."""
    weighted = columns * weights
    influence = np.linalg.pinv(np.einsum("ir,jr->ij", weighted, columns)) @ weighted
    coefficients, n_groups = np.sum(influence * y, axis=1), np.count_nonzero(np.bincount(groups, weights))
    if n_groups < 2:
        raise ValueError("A standard error needs at least two rows, or two groups, that have weight.")
    by_group = np.bincount(groups, influence[-1] * (y - coefficients @ columns))
    error = np.sqrt(np.sum(by_group**2) * n_groups / (n_groups - 1))
    return Estimate(float(coefficients[-1]), float(error), int(n_groups - 1))


def weighted_mean(numbers: np.ndarray, weights: np.ndarray, groups: np.ndarray) -> Estimate:
    """Return a mean, with an error that is robust within groups."""
    return _regress(numbers, np.ones((1, len(numbers))), weights, groups)


def average_effect(rows: Residuals, chosen: np.ndarray | None = None) -> Estimate:
    """Return the mean effect on the rows that a mask has `chosen`, or on all."""
    weights = rows.weights if chosen is None else rows.weights * chosen
    if n_rows := np.count_nonzero(weights[rows.variances < rows.least_variance]):
        warnings.warn(
            f"Overlap is poor: the features all but decide the treatment of {count_rows(n_rows)}, whose "
            "propensities are near 0 or 1. The average effect may be biased: leave them out with subset=.",
            stacklevel=3,
        )
    return weighted_mean(rows.scores(), weights, rows.groups)


def heterogeneity(rows: Residuals) -> Heterogeneity:
    """Test whether rows with higher estimates have higher effects (Chernozhukov et al., 2018)."""
    effects = rows.filled_effects()
    offsets = effects - np.average(effects, weights=rows.weights)
    if not (unit := float(offsets.std())):
        return Heterogeneity(0.0, np.inf, 1.0)
    columns = np.array([rows.treatments, rows.treatments * offsets / unit])
    slope, error, degrees = _regress(rows.outcomes, columns, rows.weights, rows.groups)
    p_value = float(special.stdtr(degrees, -slope / error)) if error else 1.0
    return Heterogeneity(slope / unit, error / unit, p_value)


def uplift_curve(rows: Residuals) -> UpliftCurve:
    """Return the running sum of scores, from the highest estimated effect down."""
    order = np.argsort(-rows.filled_effects(), kind="stable")
    weights, shares = rows.weights[order] / rows.weights.sum(), np.linspace(0, 1, _CURVE_POINTS)
    reached, gains = (np.append(0, np.cumsum(part)) for part in (weights, weights * rows.scores()[order]))
    return UpliftCurve(shares, np.interp(shares, reached, gains))
