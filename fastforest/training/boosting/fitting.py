"""The steps of a boosted fit: deal the rows into folds, boost the bags, and average them as one forest."""

import threading
import time
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from fastforest.data.ranks.ranking import training_blocks
from fastforest.engine.boosting.chain import new_matrix
from fastforest.engine.growth import Grown
from fastforest.engine.growth.search.dense import new_ranks
from fastforest.engine.runtime.randomness import derive_seeds
from fastforest.engine.runtime.threads import map_in_threads
from fastforest.model.model import FitFacts
from fastforest.model.scoring import score_values
from fastforest.model.tasks import Supervised
from fastforest.model.tasks.labels import number_groups
from fastforest.model.workers import count_workers
from fastforest.training.boosting.bags import Bag, Work, boost_bag
from fastforest.training.boosting.objectives import objective_of
from fastforest.training.boosting.options import BoostedOptions, Plan, plan_of
from fastforest.training.decisions.errors import with_errors
from fastforest.training.decisions.profiling import with_profile
from fastforest.training.fitting import Training, new_model
from fastforest.training.labelled import Labelled
from fastforest.training.memory.limits import require_memory
from fastforest.training.progress import Report, progress_bar
from fastforest.training.recipe import join_grown
from fastforest.training.rows import Fit, TrainingRows, mapping_to
from fastforest.training.settings import forest_seed

_ROWS_PER_WORKER = 2**15
_SECONDS_PER_CELL = 1e-6  # for a whole chain, roughly
_TIME_FOR_TREES = 0.96  # of what is left; the rest is for packing them


def prepare(
    options: BoostedOptions, training: Training, seed: int, duplicates: np.ndarray | None = None
) -> Work:
    """Return what the bags share. Rows with one number in `duplicates` are left out together."""
    labelled, n_workers = training.labelled, count_workers(options.n_jobs)
    weights = np.ones(labelled.dataset.n_rows) if labelled.weights is None else labelled.weights
    n_rows = int(np.count_nonzero(weights))
    weights = np.maximum(weights / weights.max(), (weights > 0) * 2.0**-30)
    weights *= n_rows / weights.sum()
    objective = objective_of(options.loss, options.quantile, labelled, weights)
    plan = plan_of(options, labelled.dataset.schema, labelled.target, n_rows)
    ranks, (n_all, n_features) = training.held_ranks, training.ranks.shape
    n_bytes = n_all * (4 * n_features + min(plan.n_bags, n_workers) * (60 + 12 * len(objective.start)))
    require_memory(
        n_bytes, f"boosting {n_all:,} rows by {n_features:,} features", "Use fewer rows or columns."
    )
    if not isinstance(ranks, np.ndarray):
        dense = new_ranks(n_all, n_features)
        for rows, block in training_blocks(ranks):
            dense[rows] = block
        ranks = dense
    folds = _deal_folds(labelled, weights, duplicates, plan, seed)
    return Work(new_matrix(ranks, training.features, n_workers), objective, plan, weights, folds)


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


def boost_bags(
    work: Work, seeds: np.ndarray, n_workers: int, deadline: float | None, report: Report
) -> list[Bag]:
    """Boost the bags side by side or, where they are fewer than the threads, with threads inside a stage."""
    n_side_by_side = min(len(seeds), n_workers)
    n_inside = min(n_workers // n_side_by_side, 1 + len(work.folds) // _ROWS_PER_WORKER)
    has_failed = threading.Event()

    def go_on(n_stages: int) -> None:
        report(n_stages)
        if has_failed.is_set():  # as after Ctrl-C, which only one thread hears
            raise InterruptedError

    def boost(fold: int) -> Bag | None:
        now, n_turns = time.perf_counter(), -(-len(seeds) // n_side_by_side) - fold // n_side_by_side
        try:
            return boost_bag(
                work, fold, int(seeds[fold]), n_inside, deadline and now + (deadline - now) / n_turns, go_on
            )
        except InterruptedError:
            return None
        except BaseException:
            has_failed.set()
            raise

    return list(filter(None, map_in_threads(boost, range(len(seeds)), n_side_by_side)))


def fit_boosted(
    options: BoostedOptions,
    training: Training,
    duplicates: np.ndarray | None = None,
    time_limit: float | None = None,
    boost: Callable[[Work, np.ndarray, int, float | None, Report], list[Bag]] = boost_bags,
) -> Fit[Supervised]:
    """Fit a boosted forest to ranked rows, within `time_limit` seconds from now if that is given."""
    deadline = None if time_limit is None else time.perf_counter() + _TIME_FOR_TREES * max(time_limit, 0)
    seed, n_workers = forest_seed(options.random_state), count_workers(options.n_jobs)
    work = prepare(options, training, seed, duplicates)
    n_bags = work.plan.n_bags
    if time_limit is not None and options.n_bags is None:
        n_bags = _affordable_bags(work, n_workers, time_limit)
    with progress_bar(options.verbose, None, "tree") as report:
        bags = boost(work, derive_seeds(seed, np.arange(n_bags)), n_workers, deadline, report)
    labelled = replace(training.labelled, task=work.objective.task)
    model = new_model(options, replace(training, labelled=labelled), _averaged(work, bags))
    values = np.full((len(work.folds), model.forest.n_values), np.nan)
    for bag in bags:
        values[bag.left_out] = work.objective.offset + work.objective.scale * bag.scores.astype(np.float64)
    dataset, task = labelled.dataset, model.task
    score = score_values(task, labelled.truth._replace(weights=None), values, None)
    facts = FitFacts(dataset.n_rows, dataset.n_dropped, dataset.left_out, task.score_name, score)
    model = with_profile(
        replace(model, facts=facts), mapping_to(model, training.encoding), training.ranks, labelled.weights
    )
    model = with_errors(model, labelled.truth._replace(weights=labelled.weights), values)
    return Fit(model, TrainingRows(results={task.out_of_bag_name: task.out_of_bag(values)}))


def _affordable_bags(work: Work, n_workers: int, seconds: float) -> int:
    """Return as many bags as have the time to get far; more would each stop too early."""
    n_rows, n_features = work.matrix.ranks.shape
    seconds_per_bag = (
        _SECONDS_PER_CELL * n_rows * (work.plan.share * n_features + 4 * len(work.objective.start))
    )
    return min(work.plan.n_bags, n_workers * max(1, int(seconds / seconds_per_bag)))


def _averaged(work: Work, bags: list[Bag]) -> Grown:
    """Return the bags' trees, scaled so that their mean is the mean of the bags' sums."""
    forest, gains = join_grown([bag.grown for bag in bags])
    objective, steps = work.objective, forest.value.reshape(-1, forest.n_values)
    values = objective.offset + objective.scale * (objective.start + steps * (forest.n_trees / len(bags)))
    # Early trees gain far more than late ones, so a column's importance is its share of all gains.
    return Grown(replace(forest, value=values.ravel()), gains.sum(axis=0, keepdims=True))
