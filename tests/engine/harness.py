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
