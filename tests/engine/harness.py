"""Grow forests from raw values through the engine alone."""

import dataclasses

import numpy as np

from fastforest.data.ranks.bins import learn_bins
from fastforest.data.ranks.ranking import rank_blocks
from fastforest.engine.criteria import Target
from fastforest.engine.growth import ForestBuilder, Sampler, Settings
from fastforest.engine.runtime.randomness import derive_seeds
from fastforest.engine.walking import walk


class Fit:
    def __init__(self, X, y, criterion="squared_error", *, weights=None, n_trees=1, seed=0, **options):
        n_levels = np.array(options.pop("n_levels", [0] * X.shape[1]))
        n_workers, convert = options.pop("n_workers", 1), options.pop("convert", lambda ranks: ranks)
        self.X, self.Y, self.criterion = X, y.reshape(len(y), -1), criterion
        self.n_classes = (
            tuple(int(n) for n in self.Y.max(axis=0) + 1) if criterion in ("gini", "entropy") else ()
        )
        self.bins, features = learn_bins([X], n_levels, n_workers)
        self.ranks, self.seeds = self.rank(X), derive_seeds(seed, np.arange(n_trees))
        self.sampler = Sampler(len(X), weights, bootstrap=options.pop("bootstrap", False))
        settings = Settings(criterion, **{"max_features": X.shape[1], **options})
        target = Target(self.Y, self.n_classes)
        builder = ForestBuilder(convert(self.ranks), features, target, settings, self.sampler, n_workers)
        self.forest, self.gains = builder.grow(self.seeds)

    def rank(self, X):
        return np.concatenate(list(rank_blocks([X], self.bins, 1)))

    def predict(self, X, n_workers=1):
        return walk.mean_predictions(self.forest, self.rank(X), n_workers)


def assert_same_forest(first, second):
    for field in dataclasses.fields(first):
        np.testing.assert_array_equal(getattr(first, field.name), getattr(second, field.name), field.name)


def make_target(rng, signal, criterion, n_classes=2, n_outputs=1):
    noisy = signal[:, None] + rng.standard_normal((len(signal), n_outputs))
    if criterion in ("gini", "entropy"):
        return noisy.argsort(axis=0).argsort(axis=0) * n_classes // len(signal)
    return rng.poisson(np.exp(noisy / 3)).astype(float) if criterion == "poisson" else noisy


MIXED_TASKS = [(0, 7), (0, 0), (3, 7)]
"""Numbers of classes and of levels for `mixed_fit`."""


def mixed_fit(n_classes=0, n_levels=7, n_trees=5, **options):
    """Grow a forest on 300 rows with missing values, whose second feature may be a category."""
    rng = np.random.default_rng(0)
    X = np.column_stack([rng.standard_normal(300), rng.permutation(300) % 7, rng.random(300), np.ones(300)])
    X[rng.random(X.shape) < 0.15] = np.nan
    signal = np.nan_to_num(X[:, 0]) + 2 * np.isin(X[:, 1], (1, 4)) + 2 * np.isnan(X[:, 3])
    criterion = "gini" if n_classes else "squared_error"
    y = make_target(rng, signal, criterion, n_classes)
    return Fit(X, y, criterion, n_trees=n_trees, bootstrap=True, n_levels=[0, n_levels, 0, 0], **options)


def leaves_and_proximities():
    """Return a forest, its training rows' leaves, and the share of trees in which each pair meets."""
    fit = mixed_fit(max_depth=5)
    leaves = walk.find_leaves(fit.forest, fit.ranks, 1)
    return fit.forest, leaves, (leaves[:, None] == leaves).mean(axis=2)
