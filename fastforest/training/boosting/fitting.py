"""The steps of a boosted fit: deal the rows into folds, boost the bags, and average them as one forest."""

import time
from dataclasses import replace
from typing import Protocol

import numpy as np

from fastforest.data.aliases import Ranks
from fastforest.engine.growth import Grown
from fastforest.engine.ranks.inputs import Features
from fastforest.model.model import FitFacts
from fastforest.model.scoring import score_values
from fastforest.model.tasks import Supervised
from fastforest.model.tasks.labels import number_groups
from fastforest.model.workers import count_workers
from fastforest.training.boosting.bags import Bag, Work
from fastforest.training.boosting.objectives import Objective, objective_of
from fastforest.training.boosting.options import BoostedOptions, Plan, plan_of
from fastforest.training.boosting.threads import Threads
from fastforest.training.decisions.errors import with_errors
from fastforest.training.decisions.profiling import with_profile
from fastforest.training.duplicate_rows import find_duplicates
from fastforest.training.fitting import Training, new_model
from fastforest.training.labelled import Labelled
from fastforest.training.progress import Report, progress_bar
from fastforest.training.recipe import join_grown
from fastforest.training.rows import KEPT_VALUES, Fit, TrainingRows, mapping_to
from fastforest.training.settings import forest_seed

_SECONDS_PER_CELL = 1e-6  # for a whole chain, roughly
_TIME_FOR_TREES = 0.96  # of what is left; the rest is for packing them


class Booster(Protocol):
    """Where bags are boosted."""

    @property
    def n_threads(self) -> int:
        """How many threads there are."""

    def boost(self, work: Work, n_bags: int, deadline: float | None, report: Report) -> list[Bag]:
        """Return the first `n_bags` bags. `deadline` is by `time.perf_counter`."""


def prepare(
    options: BoostedOptions,
    labelled: Labelled,
    features: Features,
    seed: int,
    duplicates: np.ndarray | None = None,
) -> Work:
    """Return what the bags share. Rows with one number in `duplicates` are left out together."""
    weights = np.ones(labelled.dataset.n_rows) if labelled.weights is None else _about_one(labelled.weights)
    objective = objective_of(options.loss, options.quantile, labelled, weights)
    plan = plan_of(options, labelled.dataset.schema, labelled.target, weights)
    return Work(
        features, objective, plan, weights, _deal_folds(labelled, weights, duplicates, plan, seed), seed
    )


def duplicates_of(options: BoostedOptions, labelled: Labelled, ranks: Ranks) -> np.ndarray | None:
    """Return the duplicates that folds keep together, or a bag would be judged on rows that it has seen."""
    wanted = labelled.dataset.groups is None and options.group_duplicates
    return find_duplicates(ranks, labelled.dataset.sample_weight, wanted)


def prepare_on(
    options: BoostedOptions, labelled: Labelled, features: Features, seed: int, ranks: Ranks
) -> Work:
    """Return what the bags share, on a worker that holds the ranks."""
    return prepare(options, labelled, features, seed, duplicates_of(options, labelled, ranks))


def _about_one(weights: np.ndarray) -> np.ndarray:
    """Scale weights so that a usual row's is one. By their mean, one huge weight would silence the rest."""
    weights = np.maximum(weights / weights.max(), (weights > 0) * 2.0**-30)
    positive = weights[weights > 0]
    return weights / np.minimum(positive, np.quantile(positive, 0.99, method="lower")).mean()


def _deal_folds(
    labelled: Labelled, weights: np.ndarray, duplicates: np.ndarray | None, plan: Plan, seed: int
) -> np.ndarray:
    """Give each row a fold, so that groups stay whole and classes are spread evenly."""
    rows, folds, groups = np.flatnonzero(weights), np.full(len(weights), -1), labelled.dataset.groups
    together = duplicates if groups is None else groups
    units = np.arange(len(rows)) if together is None else number_groups(together[rows])
    n_units = int(units.max()) + 1
    if n_units == 1:
        return folds
    order = np.random.default_rng(seed).permutation(n_units)
    if labelled.task.classes:
        classes = np.empty(n_units, np.uint16)
        classes[units] = labelled.target.values[rows, 0]
        order = order[np.argsort(classes[order], kind="stable")]
    fold_of_unit = np.empty(n_units, np.int64)
    fold_of_unit[order] = np.arange(n_units) % plan.n_folds
    folds[rows] = fold_of_unit[units]
    return folds


def fit_boosted(
    options: BoostedOptions,
    training: Training,
    duplicates: np.ndarray | None = None,
    time_limit: float | None = None,
    booster: Booster | None = None,
) -> Fit[Supervised]:
    """Fit a boosted forest to ranked rows, within `time_limit` seconds from now if that is given."""
    deadline = None if time_limit is None else time.perf_counter() + _TIME_FOR_TREES * max(time_limit, 0)
    booster = booster or Threads(training.held_ranks, count_workers(options.n_jobs))
    work = prepare(
        options, training.labelled, training.features, forest_seed(options.random_state), duplicates
    )
    n_bags = work.plan.n_bags
    if time_limit is not None and options.n_bags is None:
        n_bags = _affordable_bags(work, booster.n_threads, time_limit)
    with progress_bar(options.verbose, None, "tree") as report:
        bags = booster.boost(work, n_bags, deadline, report)
    return _joined(options, training, work, bags)


def _joined(options: BoostedOptions, training: Training, work: Work, bags: list[Bag]) -> Fit[Supervised]:
    """Return the bags as one model, with what their left-out rows tell of it."""
    objective, scores = work.objective, np.full((len(work.folds), len(work.objective.start)), np.nan)
    for bag in bags:
        scores[bag.left_out] = bag.scores
    objective = replace(
        objective, offset=objective.offset + objective.scale * objective.shift(scores, work.weights)
    )
    labelled, values = (
        replace(training.labelled, task=objective.task),
        objective.offset + objective.scale * scores,
    )
    model = new_model(options, replace(training, labelled=labelled), _averaged(objective, bags))
    dataset, task = labelled.dataset, model.task
    score = score_values(task, labelled.truth._replace(weights=None), values, None)
    facts = FitFacts(dataset.n_rows, dataset.n_dropped, dataset.left_out, task.score_name, score)
    mapping = mapping_to(model, training.encoding)
    model = with_profile(replace(model, facts=facts), mapping, training.ranks, labelled.weights)
    model = with_errors(model, labelled.truth._replace(weights=labelled.weights), values)
    results = {task.out_of_bag_name: task.out_of_bag(values), KEPT_VALUES: values}
    return Fit(model, TrainingRows(digests=training.digests_for(mapping), results=results))


def seconds_left(options: BoostedOptions, started: float) -> float | None:
    """Return what remains of the time limit of a fit that `started` then, by `time.perf_counter`."""
    return options.time_limit and options.time_limit - (time.perf_counter() - started)


def _affordable_bags(work: Work, n_workers: int, seconds: float) -> int:
    """Return as many bags as have the time to get far; more would each stop too early."""
    n_rows, n_features = len(work.folds), len(work.features.n_levels)
    seconds_per_bag = (
        _SECONDS_PER_CELL * n_rows * (work.plan.share * n_features + 4 * len(work.objective.start))
    )
    return min(work.plan.n_bags, n_workers * max(1, int(seconds / seconds_per_bag)))


def _averaged(objective: Objective, bags: list[Bag]) -> Grown:
    """Return the bags' trees, scaled so that their mean is the mean of the bags' sums."""
    forest, gains = join_grown([bag.grown for bag in bags])
    steps = forest.value.reshape(-1, forest.n_values)
    values = objective.offset + objective.scale * (objective.start + steps * (forest.n_trees / len(bags)))
    # Early trees gain far more than late ones, so a column's importance is its share of all gains.
    return Grown(replace(forest, value=values.ravel()), gains.sum(axis=0, keepdims=True))
