"""Confidence intervals for effects, by the bootstrap of little bags (Sexton and Laake, 2009).

The trees of a *bag* share a half of the rows. Bags differ as much as forests on new data would, plus what
the few trees in a bag differ among themselves, which is taken off.
"""

from numbers import Real

import numpy as np
from scipy import special
from sklearn.utils import check_scalar

from fastforest.model.model import Model, join_rows
from fastforest.model.quantiles import numbered_leaves
from fastforest.model.tasks import Effect

_LEAVES_PER_STEP = 2**15  # their values stay in the cache


def standard_errors_within(level: float, degrees_of_freedom: int | None = None) -> float:
    """Return how many standard errors an interval reaches to either side: by Student's t, or normally."""
    check_scalar(level, "level", Real, min_val=0, max_val=1, include_boundaries="neither")
    share = (1 + level) / 2
    return float(special.stdtrit(degrees_of_freedom, share) if degrees_of_freedom else special.ndtri(share))


def effect_intervals(model: Model[Effect], ranks: np.ndarray, level: float) -> np.ndarray:
    """Return the bounds of the effects of ranked rows: shape (n_rows, 1, 2)."""
    reach, task, forest = standard_errors_within(level) * np.array([-1, 1]), model.task, model.forest
    table, step, parts = forest.value.reshape(-1, forest.n_values), 1 + _LEAVES_PER_STEP // forest.n_trees, []
    for leaves in numbered_leaves(model, [ranks]):
        for first in range(0, len(leaves), step):
            values = table.take(leaves[first : first + step], axis=0)
            errors = np.sqrt(variances(task.errors_by_tree(values), task.bag_size))
            parts.append(task.predict(values.mean(axis=1))[:, None] + errors[:, None] * reach)
    return join_rows(parts)[:, None]


def variances(errors: np.ndarray, bag_size: int) -> np.ndarray:
    """Return the variance of each row's mean of `errors`, which have a column for each tree."""
    n_bags = errors.shape[1] // bag_size
    bags = errors[:, : n_bags * bag_size].reshape(len(errors), n_bags, bag_size)
    between = bags.mean(axis=2).var(axis=1, ddof=1)
    within = bags.var(axis=2, ddof=1).mean(axis=1) / bag_size
    doubt = np.maximum(between, within) * np.sqrt(2 / n_bags)
    # The last term is the noise that more trees would remove.
    return _mean_if_positive(between - within, doubt) + between / n_bags


def _mean_if_positive(mean: np.ndarray, spread: np.ndarray) -> np.ndarray:
    """Return the mean of a normal variable, given that it is positive."""
    z = np.divide(mean, spread, out=np.zeros_like(mean), where=spread > 0)
    return mean + spread * np.sqrt(2 / np.pi) / special.erfcx(-z / np.sqrt(2))
