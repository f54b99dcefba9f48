"""The steps of a causal fit, and the results for single rows that it leaves."""

import math
from dataclasses import replace

import numpy as np
from sklearn.base import clone

from fastforest.engine.criteria.causal import causal_target
from fastforest.engine.growth import Sampler
from fastforest.model.effects.averages import Residuals, average_effect
from fastforest.model.model import FitFacts, Model
from fastforest.model.tasks import Effect
from fastforest.model.tasks.effect import terms
from fastforest.model.workers import count_workers
from fastforest.training.causal.centring import centre, check_design, check_treatment
from fastforest.training.causal.honesty import HonestSampler, bag_seeds, seeds_in_bags, with_honest_leaves
from fastforest.training.decisions.profiling import with_profile
from fastforest.training.fitting import Training, grow, new_model
from fastforest.training.labelled import sampling_of
from fastforest.training.options import Options
from fastforest.training.out_of_bag import mean_out_of_bag
from fastforest.training.rows import Fit, TrainingRows, mapping_to
from fastforest.training.settings import forest_seed

_LEAST_UNITS = 8
_RESIDUALS = "oob_prediction_", "outcome_residuals_", "treatment_residuals_", "treatment_variances_"


def fit_causal(options: Options, training: Training) -> Fit[Effect]:
    """Fit a causal forest. The target of `training` is the outcome, and its dataset has the treatment."""
    labelled, dataset = training.labelled, training.labelled.dataset
    check_treatment(dataset)
    sampling, seed = sampling_of(options, labelled), forest_seed(options.random_state)
    halves, ranks, n_workers = Sampler(**sampling), training.held_ranks, count_workers(options.n_jobs)
    if halves.n_units < _LEAST_UNITS:
        raise ValueError(f"A causal forest needs {_LEAST_UNITS} rows, or groups, but has {halves.n_units}.")
    check_design(dataset, sampling["groups"])
    centred = centre(options, training, ranks, halves, seed)

    # More trees in a bag measure its mean better, and more bags measure how such means vary.
    task = Effect(dataset.target_names, max(2, math.isqrt(options.n_estimators) // 2))
    seeds = seeds_in_bags(seed, options.n_estimators, task.bag_size)
    training = replace(
        training, labelled=replace(labelled, target=causal_target(centred.outcomes, centred.treatments))
    )
    grown = grow(
        _with_leaf_size(options, halves.n_units), training, HonestSampler(sampling, splits=True), seeds
    )
    numbers = terms(centred.outcomes, centred.treatments)
    forest = with_honest_leaves(grown.forest, ranks, numbers, sampling, seeds, n_workers)

    effects = task.predict(mean_out_of_bag(forest, ranks, halves, bag_seeds(seeds), n_workers))
    results = dict(
        zip(_RESIDUALS, (effects, centred.outcomes, centred.treatments, centred.variances), strict=True)
    )
    rows = TrainingRows(bag_seeds(seeds), sampling, results=results | {"propensities_": centred.propensities})
    model: Model = new_model(options, training, grown._replace(forest=forest))
    model = with_profile(model, mapping_to(model, training.encoding), ranks, labelled.weights)
    facts = FitFacts(dataset.n_rows, dataset.n_dropped, dataset.left_out, *_headline(rows))
    return Fit(replace(model, task=task, facts=facts), rows)


def _with_leaf_size(options: Options, n_units: int) -> Options:
    """Let leaves grow with the data, but so slowly that bias stays small beside the noise."""
    if options.min_samples_leaf is not None:
        return options
    return clone(options).set_params(min_samples_leaf=max(5, math.isqrt(math.isqrt(n_units)) * 7 // 10))


def _headline(rows: TrainingRows) -> tuple[str, float]:
    """Return the average effect as a summary shows it."""
    average = average_effect(residuals_of(rows))
    return f"average effect (standard error {average.standard_error:.2g})", average.estimate


def residuals_of(rows: TrainingRows) -> Residuals:
    """Return what summaries of a causal forest's effects are worked out from."""
    if rows.unsaved or rows.sampling is None:
        raise ValueError(
            "This needs the training rows, but the model was saved without them. Save it with keep_rows=True."
        )
    weights, groups, n_rows = rows.sampling["weights"], rows.sampling["groups"], rows.sampling["n_rows"]
    sampled = np.ones(n_rows) if weights is None else weights, np.arange(n_rows) if groups is None else groups
    return Residuals._make([*(rows.results[name] for name in _RESIDUALS), *sampled])
