"""Take from the outcome and the treatment what the features predict of them, out of bag."""

import math
import warnings
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from fastforest.data.aliases import Ranks
from fastforest.data.dataset import Dataset
from fastforest.engine.criteria import Target
from fastforest.engine.growth import Sampler
from fastforest.engine.runtime.randomness import derive_seeds
from fastforest.model.effects.averages import weighted_mean
from fastforest.model.tasks import Regression
from fastforest.model.workers import count_workers
from fastforest.training.fitting import Training, grow
from fastforest.training.options import ForestOptions, Kind, Options
from fastforest.training.out_of_bag import mean_out_of_bag
from fastforest.training.settings import tree_seeds

_N_TREES = 50
_OUTCOME_ROWS = 5
_LEAST_UNEXPLAINED = 0.05  # of the treatment's variance
_LEAST_CHANCE = 1e-6  # of so wide a gap between the mean treatment and the mean of known propensities
_RARE_SHARE = 0.25  # of the rows; an arm with fewer is rare


class Centred(NamedTuple):
    """Each row's residuals, and the mean and the variance of its treatment given its features."""

    outcomes: np.ndarray
    treatments: np.ndarray
    propensities: np.ndarray
    variances: np.ndarray


class _Means(ForestOptions):
    """A forest that estimates a mean."""

    forest_kind = Kind(Regression)
    criterion = "squared_error"


def check_treatment(dataset: Dataset) -> None:
    """Refuse data from which no effect can be learned."""
    if "treatment" not in dataset.others:
        raise ValueError("A causal forest needs a treatment, or the name of its column, but it is None.")
    if dataset.y.size != dataset.n_rows:
        raise ValueError(f"A causal forest has one outcome, but y has {dataset.y.shape[1]}.")
    counted = slice(None) if dataset.sample_weight is None else dataset.sample_weight > 0
    treatments, known = dataset.others["treatment"][counted], dataset.others.get("propensity")
    if treatments.min() == treatments.max():
        raise ValueError(
            f"The treatment has one arm: it is {treatments[0]:g} in every row. "
            "An effect needs both treated and untreated rows, or different doses."
        )
    low, high = _arms(treatments) or (-np.inf, np.inf)
    if known is not None and not ((known[counted] > low) & (known[counted] < high)).all():
        raise ValueError(
            f"propensity must lie strictly between {low:g} and {high:g}, the treatment's two values. "
            "A row that could be in only one arm has no overlap with the other: leave it out."
        )


def check_design(dataset: Dataset, groups: np.ndarray | None) -> None:
    """Refuse an arm whose noise cannot be measured, and check for propensities that the treatment belies.

    `groups` are numbered from zero.
    """
    weights = np.ones(dataset.n_rows) if dataset.sample_weight is None else dataset.sample_weight
    units, treatments = np.arange(dataset.n_rows) if groups is None else groups, dataset.others["treatment"]
    for arm in _arms(treatments[weights > 0]) or ():
        if np.ptp(units[(weights > 0) & (treatments == arm)]) == 0:
            raise ValueError(
                f"The treatment is {arm:g} in only one {'row' if groups is None else 'group'}, so its effect "
                "cannot be told from noise. Each arm needs at least two."
            )
    if (known := dataset.others.get("propensity")) is not None:
        _check_propensities(*(array[weights > 0] for array in (treatments, known, weights, units)))


def _check_propensities(
    treatments: np.ndarray, known: np.ndarray, weights: np.ndarray, units: np.ndarray
) -> None:
    gaps, shares = treatments - known, weights / weights.sum()
    gap = weighted_mean(gaps, weights, units)
    # Groups that are balanced by design, or one heavy row, would make the error seem to be nothing.
    error = max(gap.standard_error, math.sqrt(np.sum((shares * gaps) ** 2)))
    if arms := _arms(treatments):
        # So would an arm that chance has left nearly empty.
        claimed, seen = (_variances(mean, arms) for mean in (shares @ known, shares @ treatments))
        error *= math.sqrt(max(1, claimed / seen))
    low, high = gap._replace(standard_error=error).interval(1 - _LEAST_CHANCE)
    if low <= 0 <= high:
        return
    message = (
        f"propensity averages {shares @ known:.4g}, but the treatment averages {shares @ treatments:.4g}"
        f"{' with sample_weight' if np.ptp(weights) else ''}, which chance cannot explain. "
        "Give each row's expected treatment, or leave propensity out to have it estimated."
    )
    if not np.ptp(known):
        raise ValueError(message)
    # Propensities that vary may come from the user's own model, and be of use though a little off.
    warnings.warn(message, stacklevel=5)


def _variances(propensities: np.ndarray, arms: tuple[float, float]) -> np.ndarray:
    """Return the variance of a binary treatment that has these means."""
    return (propensities - arms[0]) * (arms[1] - propensities)


def _arms(treatments: np.ndarray) -> tuple[float, float] | None:
    """Return a binary treatment's two values."""
    low, high = treatments.min(), treatments.max()
    return (low, high) if ((treatments == low) | (treatments == high)).all() else None


def centre(options: Options, training: Training, ranks: Ranks, sampler: Sampler, seed: int) -> Centred:
    """Return the residuals of regression forests, whose trees draw their rows with `sampler`."""
    labelled = training.labelled

    def expected(y: np.ndarray, leaf_rows: int, stream: int) -> np.ndarray:
        forest = _Means(
            min_samples_leaf=leaf_rows, max_features=0.4, n_jobs=options.n_jobs, max_memory=options.max_memory
        )
        seeds = tree_seeds(int(derive_seeds(seed, -stream)), _N_TREES)
        relabelled = replace(training, labelled=replace(labelled, target=Target(y[:, None])))
        trees = grow(forest, relabelled, sampler, seeds).forest
        return mean_out_of_bag(trees, ranks, sampler, seeds, count_workers(options.n_jobs))[:, 0]

    outcomes, treatments = labelled.target.values[:, 0], labelled.dataset.others["treatment"]
    counted = slice(None) if labelled.weights is None else labelled.weights > 0
    # Scores divide by what these forests estimate, so their leaves are larger and less noisy.
    smooth_rows = max(_OUTCOME_ROWS, math.isqrt(len(outcomes[counted])) // 2)
    if (propensities := labelled.dataset.others.get("propensity")) is None:
        propensities = min(
            (expected(treatments, size, 1) for size in _leaf_sizes(treatments[counted], smooth_rows)),
            key=lambda means: np.average((treatments - means) ** 2, weights=labelled.weights),
        )
    _check_overlap(treatments[counted], propensities[counted])
    residuals = treatments - propensities
    if arms := _arms(treatments[counted]):
        variances = _variances(propensities, arms)
    else:
        variances = expected(residuals**2, 4 * smooth_rows, 2)
    return Centred(outcomes - expected(outcomes, _OUTCOME_ROWS, 3), residuals, propensities.copy(), variances)


def _leaf_sizes(treatments: np.ndarray, usual: int) -> list[int]:
    """Return the leaf sizes to try for propensities: only the `usual` one, unless an arm is rare.

    A leaf needs enough of the rarer arm to measure its share. But such large leaves would hide that
    features all but decide the treatment, so smaller ones compete with them out of bag.
    """
    factor = max(1, _RARE_SHARE / np.mean(treatments != np.median(treatments)))
    return sorted({int(usual * factor**power) for power in (0, 0.5, 1)})


def _check_overlap(treatments: np.ndarray, propensities: np.ndarray) -> None:
    if (unexplained := np.mean((treatments - propensities) ** 2) / treatments.var()) < _LEAST_UNEXPLAINED:
        raise ValueError(
            f"There is no overlap between the arms: the features explain {1 - unexplained:.1%} of the "
            "treatment, so no like rows were treated differently. Is the treatment, or a result of it, "
            "among the features?"
        )
