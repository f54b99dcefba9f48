"""Generated data. Each function takes a row count and returns a float32 matrix and its target."""

import numpy as np

Generated = tuple[np.ndarray, np.ndarray]


def _noisy_target(X: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    interactions = X[:, 0] * X[:, 1] + np.where(X[:, 12] > 1, X[:, 13], 0)
    curves = np.sin(2 * X[:, 2]) + np.abs(X[:, 3]) - 0.8
    slope = 0.25 * X[:, 4:12].sum(axis=1)
    noise = rng.normal(scale=0.7, size=len(X))
    return (interactions + curves + slope + noise).astype(np.float32)


def regression(n_rows: int, seed: int = 0) -> Generated:
    """Draw 28 normal columns and a noisy target that depends on the first 14, with interactions."""
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((n_rows, 28), dtype=np.float32)
    return X, _noisy_target(X, rng)


def binary(n_rows: int) -> Generated:
    """Take the sign of the regression target as the class."""
    X, y = regression(n_rows)
    return X, y > 0


def heavy_tails(n_rows: int) -> Generated:
    """Stretch the columns over many orders of magnitude, and the target over a few."""
    X, y = regression(n_rows)
    return np.sinh(4 * X), np.sinh(y)


def mostly_constant(n_rows: int) -> Generated:
    """Draw 28 columns that are 90% zeros, and 72 that never vary."""
    rng = np.random.default_rng(0)
    X = 3 * rng.standard_normal((n_rows, 100), dtype=np.float32)
    X[rng.random(X.shape) < 0.9] = 0
    X[:, 28:] = 1
    return X, _noisy_target(X, rng) > 0


def duplicate_rows(n_rows: int) -> Generated:
    """Repeat each row about 50 times; one label in ten is flipped, so copies disagree."""
    X, y = binary(max(n_rows // 50, 2))
    rng = np.random.default_rng(1)
    rows = rng.integers(len(y), size=n_rows)
    return X[rows], y[rows] ^ (rng.random(n_rows) < 0.1)


def many_classes(n_rows: int) -> Generated:
    """Scatter rows around 200 overlapping centres, one for each class."""
    rng = np.random.default_rng(0)
    centres = rng.standard_normal((200, 28), dtype=np.float32)
    y = rng.integers(len(centres), size=n_rows)
    return centres[y] + rng.standard_normal((n_rows, 28), dtype=np.float32), y


def wide(n_rows: int) -> Generated:
    """Draw 20,000 columns, of which one in a hundred is shifted by the class."""
    rng = np.random.default_rng(0)
    X = rng.standard_normal((n_rows, 20_000), dtype=np.float32)
    y = rng.random(n_rows) < 0.5
    X[y, ::100] += 0.5
    return X, y


def half_missing(n_rows: int) -> Generated:
    """Blank half the cells at random."""
    X, y = binary(n_rows)
    X[np.random.default_rng(1).random(X.shape) < 0.5] = np.nan
    return X, y
