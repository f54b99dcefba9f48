"""Slow, obvious boosting on raw values, which a chain must agree with."""

import naive
import numpy as np
from scipy.special import expit, softmax


def derivatives(name, y, scores):
    """Return the negative slopes and the curvatures, with a column for each score."""
    if name == "Softmax":
        shares = softmax(scores, axis=1)
        return np.eye(scores.shape[1])[y.astype(int)] - shares, shares * (1 - shares)
    mean = {"Squared": scores, "Logistic": expit(scores), "Poisson": np.exp(scores)}[name]
    curvature = {"Squared": np.ones_like(mean), "Logistic": mean * (1 - mean), "Poisson": mean}[name]
    return y[:, None] - mean, curvature


def leaves(X, gradients, weights, depth, rows):
    """Yield the rows of each leaf of the tree that best fits the gradients."""
    options = [left for _, _, left in naive.splits(X[rows])] if depth else []
    if not options:
        yield rows
        return
    left = max(options, key=lambda left: naive.gain("squared_error", gradients[rows], weights[rows], left))
    for side in left, ~left:
        yield from leaves(X, gradients, weights, depth - 1, rows[side])


def boost(name, X, y, weights, start, n_stages, depth, rate, l2, leaves_of=None):
    """Return the training rows' scores. `leaves_of` may give each stage's leaves, instead of a search."""
    scores = np.tile(np.array(start, float), (len(y), 1))
    for stage in range(n_stages):
        gradients, curvatures = derivatives(name, y, scores)
        # With many classes, the damping follows the size of the gradients.
        damping = (
            l2 * np.average(np.abs(gradients).sum(axis=1), weights=weights) / 2 if name == "Softmax" else l2
        )
        for rows in (
            leaves_of(stage) if leaves_of else leaves(X, gradients, weights, depth, np.arange(len(y)))
        ):
            scores[rows] += (
                rate
                * (weights[rows] @ gradients[rows])
                / (weights[rows] @ curvatures[rows] + max(damping, 1e-9))
            )
    return scores
