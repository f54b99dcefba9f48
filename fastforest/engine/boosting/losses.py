"""Each loss's slope and curvature at a row's score.

The *gradient* here is the negative slope: the way in which a score should move. A loss with one score
for each row takes eight rows at a time. Softmax takes eight classes at a time, and pads its rows to that.
"""

from typing import NamedTuple

import numpy as np
from numba import float32

from fastforest.engine.runtime.compiling import step, variant
from fastforest.engine.runtime.simd.lanes import (
    Lanes,
    convert,
    magnitude,
    maximum,
    minimum,
    reinterpret,
    spread,
    where,
)

_ONE = np.float32(1)
_LOG_2 = np.float32(np.log(2))
_MOST_EXPONENT = np.float32(60)
_SMOOTHING = np.float32(0.1)


class Squared(NamedTuple):
    """Squared error."""

    l2: float
    """What is added to a leaf's sum of curvatures, which shrinks the leaves of few rows."""
    most_step: float


class Logistic(NamedTuple):
    """Log loss of two classes, whose score is the log odds of the second."""

    l2: float
    most_step: float


class Poisson(NamedTuple):
    """Poisson deviance, whose score is the logarithm of the mean."""

    l2: float
    most_step: float


class Pinball(NamedTuple):
    """The loss of a quantile. It has no curvature, so that of a parabola with its slope at the row stands in.

    The parabola is smoothed by the typical residual. Only outliers lift that over one, so it is capped there.
    """

    l2: float
    most_step: float
    quantile: float


class Softmax(NamedTuple):
    """Log loss of more classes, each with a score."""

    l2: float
    most_step: float
    n_classes: int


Loss = Squared | Logistic | Poisson | Pinball | Softmax


@step
def exp(x: Lanes) -> Lanes:
    """Return the exponential, to seven digits, by arithmetic that is the same on every CPU."""
    x = minimum(maximum(x, -_MOST_EXPONENT), _MOST_EXPONENT)
    exponent = convert(x * float32(1 / np.log(2)) + float32(127.5), np.int32)
    r = x - convert(exponent - 127, np.float32) * _LOG_2
    series = ((r * float32(1 / 720) + float32(1 / 120)) * r + float32(1 / 24)) * r + float32(1 / 6)
    return (((series * r + float32(0.5)) * r + _ONE) * r + _ONE) * reinterpret(exponent << 23, np.float32)


@variant
def derivatives(loss: Squared, y: Lanes, score: Lanes, typical: float) -> tuple[Lanes, Lanes]:
    """Return the gradient and the curvature of eight rows. `typical` is the mean of their `misfit`."""
    return y - score, spread(_ONE)


@derivatives.register(Logistic)
def _logistic(loss: Logistic, y: Lanes, score: Lanes, typical: float) -> tuple[Lanes, Lanes]:
    odds = exp(score)
    share = _ONE / (odds + _ONE)
    return y - odds * share, odds * share * share


@derivatives.register(Poisson)
def _poisson(loss: Poisson, y: Lanes, score: Lanes, typical: float) -> tuple[Lanes, Lanes]:
    mean = exp(score)
    return y - mean, mean


@derivatives.register(Pinball)
def _pinball(loss: Pinball, y: Lanes, score: Lanes, typical: float) -> tuple[Lanes, Lanes]:
    residual, quantile = y - score, spread(float32(loss.quantile))
    slope = where(residual > 0, quantile, where(residual < 0, quantile - _ONE, residual))
    steepness = where(residual < 0, _ONE - quantile, quantile)
    return slope, float32(0.5) * steepness / (magnitude(residual) + _SMOOTHING * float32(min(typical, 1.0)))


@variant
def misfit(loss: Squared, y: Lanes, score: Lanes, gradient: Lanes) -> Lanes:
    """Return how far eight rows are from fitted. Rows are sampled by it, since those teach the most."""
    return magnitude(gradient)


@misfit.register(Pinball)
def _residual_size(loss: Pinball, y: Lanes, score: Lanes, gradient: Lanes) -> Lanes:
    return magnitude(y - score)


@variant
def damping(loss: Loss, typical: float) -> float:
    """Return what is added to a leaf's sum of curvatures."""
    return loss.l2


@damping.register(Pinball)
def _damping_in_curvatures(loss: Pinball, typical: float) -> float:
    return loss.l2 * 0.5 * min(loss.quantile, 1 - loss.quantile) / min(typical, 1.0)


@damping.register(Softmax)
def _damping_in_misfits(loss: Softmax, typical: float) -> float:
    return loss.l2 * typical / 2  # curvatures vanish as classes separate, and a fixed damping would stall
