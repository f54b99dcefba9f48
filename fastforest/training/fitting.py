"""The steps of a supervised fit: rank the rows, grow trees, trim them, and estimate the rows out of bag."""

import warnings
from dataclasses import dataclass, replace

import numpy as np

from fastforest.data.aliases import Ranks
from fastforest.data.ranks.bins import Bins
from fastforest.data.ranks.recoding import Encoding
from fastforest.engine.criteria import CRITERIA
from fastforest.engine.growth import Grown, Sampler
from fastforest.engine.ranks.inputs import Features
from fastforest.engine.trees.forest import Forest
from fastforest.engine.trees.votes import with_votes
from fastforest.model.float32 import find_clashes
from fastforest.model.model import FitFacts, Model
from fastforest.model.scoring import counted_rows
from fastforest.model.tasks import Supervised
from fastforest.model.workers import count_workers
from fastforest.training.calibration import calibrated
from fastforest.training.decisions.errors import Bagged, with_errors
from fastforest.training.decisions.profiling import with_profile
from fastforest.training.duplicate_rows import SeenThroughDuplicates, find_duplicates
from fastforest.training.labelled import Labelled, sampling_of
from fastforest.training.leaf_targets import list_leaf_targets
from fastforest.training.memory.limits import Needs, require_memory
from fastforest.training.memory.out_of_core import AbsentRanks, grow_within_memory, rank_within
from fastforest.training.options import Options
from fastforest.training.out_of_bag import mean_out_of_bag, score_out_of_bag
from fastforest.training.progress import progress_bar
from fastforest.training.recipe import Recipe
from fastforest.training.rows import (
    MIXED_BAGS,
    Fit,
    RankMapping,
    Sampling,
    TrainingRows,
    digests_of,
    mapping_to,
)
from fastforest.training.settings import resolve_settings, tree_seeds
from fastforest.training.warm_start import check_same_target, count_new_trees, draws_alike, join_models


@dataclass(frozen=True, eq=False)
class Training:
    """Training data, ranked: the costly part of a fit, which no tree parameter changes."""

    labelled: Labelled
    bins: Bins
    features: Features
    ranks: Ranks | AbsentRanks

    @property
    def encoding(self) -> Encoding:
        """The schema and the bins."""
        return Encoding(self.labelled.dataset.schema, self.bins)

    @property
    def held_ranks(self) -> Ranks:
        """The ranks, for work that needs them all at hand. Those of a cluster are fetched."""
        return self.ranks[:] if isinstance(self.ranks, AbsentRanks) else self.ranks

    def digests_for(self, mapping: RankMapping) -> dict[str, str]:
        """Return the digests that these rows have when they are mapped to a model's ranks."""
        return digests_of(self.ranks, self.labelled.target.values, mapping)  # type: ignore[arg-type]


def rank(options: Options, labelled: Labelled, may_stream: bool = False) -> Training:
    """Rank the rows or, if `may_stream` and they exceed `max_memory`, prepare to rank a few at once."""
    dataset = labelled.dataset

    def needs() -> Needs:
        max_rows = Sampler(**sampling_of(options, labelled)).max_rows
        return Needs(
            (dataset.n_rows, dataset.schema.n_features), max_rows, labelled.target, options.n_estimators
        )

    return Training(
        labelled, *rank_within(options.max_memory, dataset, needs, may_stream, count_workers(options.n_jobs))
    )


def recipe_of(options: Options, labelled: Labelled, features: Features, sampler: Sampler) -> Recipe:
    """Return all that decides a tree, but for its seed and the ranks."""
    dataset, weights = labelled.dataset, labelled.weights
    n_rows = dataset.n_rows if weights is None else int(np.count_nonzero(weights))
    return Recipe(
        features, labelled.target, resolve_settings(options, dataset.schema, labelled.target, n_rows), sampler
    )


def grow(options: Options, training: Training, sampler: Sampler, seeds: np.ndarray) -> Grown:
    """Grow a tree for each seed, on the training bins."""
    recipe = recipe_of(options, training.labelled, training.features, sampler)
    with progress_bar(options.verbose, len(seeds), "tree") as report:
        grown = grow_within_memory(recipe, training.ranks, seeds, count_workers(options.n_jobs), report)
    if options.voting == "hard":
        return grown._replace(forest=with_votes(grown.forest, training.labelled.target.n_classes))
    return grown


def new_model(options: Options, training: Training, grown: Grown) -> Model[Supervised]:
    """Return newly grown trees as a trimmed model."""
    totals = grown.gains.sum(axis=1, keepdims=True)
    return Model(
        type(options).__name__,
        *training.encoding,
        grown.forest,
        training.labelled.task,
        CRITERIA[options.criterion].name,
        find_clashes(training.bins, training.features),
        importance_sums=(grown.gains / np.where(totals > 0, totals, 1)).sum(axis=0),
        n_jobs=options.n_jobs,
    ).trimmed(is_new=True)


def fit_forest(
    options: Options, training: Training, earlier: Fit[Supervised] | None = None
) -> Fit[Supervised]:
    """Fit a forest, or add trees to an `earlier` one."""
    dataset, n_new = training.labelled.dataset, options.n_estimators
    if earlier:
        n_new = count_new_trees(earlier.model, options.n_estimators, dataset.schema)
        check_same_target(earlier.model.task, training.labelled.task)
        earlier = Fit(replace(earlier.model, task=earlier.model.task.unlinked), earlier.rows)
        if not (n_new or options.needs_out_of_bag):
            return earlier
    if options.needs_out_of_bag:
        n_bytes = 8 * dataset.n_rows * training.labelled.target.n_values
        require_memory(
            n_bytes, "the out-of-bag estimates of all rows", "Set oob_score=False, and do not calibrate."
        )
    sampling = sampling_of(options, training.labelled)
    knows_bags = not earlier or _has_same_bags(options, training, sampling, earlier)
    sampler = Sampler(**sampling)
    seeds = tree_seeds(options.random_state, options.n_estimators)[options.n_estimators - n_new :]
    if earlier:
        model = earlier.model
        if n_new:
            model = join_models(model, new_model(options, training, grow(options, training, sampler, seeds)))
        seeds = np.concatenate([earlier.rows.seeds, seeds])
        on_training_bins = model.recoded(training.encoding).forest
    else:
        grown = grow(options, training, sampler, seeds)
        model, on_training_bins = new_model(options, training, grown), grown.forest
    mapping = mapping_to(model, training.encoding)
    model = with_profile(model, mapping, training.ranks, training.labelled.weights)
    facts = FitFacts(dataset.n_rows if knows_bags else None, dataset.n_dropped, dataset.left_out)
    rows = TrainingRows(seeds, sampling if knows_bags else None, training.digests_for(mapping))
    return _walk_training_rows(
        options, training, Fit(replace(model, facts=facts), rows), on_training_bins, sampler
    )


def _has_same_bags(options: Options, training: Training, sampling: Sampling, earlier: Fit) -> bool:
    """Tell whether a warm start draws from the same rows in the same way, and refuse it if it has to."""
    if draws_alike(earlier.rows.sampling, sampling) and earlier.rows.digests == training.digests_for(
        mapping_to(earlier.model, training.encoding)
    ):
        return True
    cause = MIXED_BAGS if earlier.rows.sampling else earlier.rows.why_unknown
    if options.forest_kind.keeps_targets:
        raise ValueError(f"This forest's warm_start needs the same data, drawn in the same way: {cause}")
    if options.needs_out_of_bag:
        raise ValueError(f"{'oob_score' if options.oob_score else 'calibrate'} is not available: {cause}")
    return False


def _calibrated_task(
    training: Training, fit: Fit[Supervised], forest: Forest, values: np.ndarray
) -> Supervised:
    """Calibrate on out-of-bag `values` or, if rows repeat, on the trees that drew no duplicate either."""
    model, labelled, ranks = fit.model, training.labelled, training.ranks
    if isinstance(ranks, AbsentRanks) or (duplicates := find_duplicates(ranks, labelled.weights)) is None:
        return calibrated(model.task, labelled.truth, values)
    seen = SeenThroughDuplicates(duplicates, fit.rows.sampling)  # type: ignore[arg-type]
    unseen = mean_out_of_bag(forest, ranks, seen, fit.rows.seeds, model.n_workers)
    if len(counted_rows(labelled.truth, unseen)[1]) or np.isnan(values).all():
        return calibrated(model.task, labelled.truth, unseen)
    warnings.warn(
        "The forest is not calibrated: every tree drew a duplicate of every row. "
        "Give duplicates one value of `groups`, or keep one of each and weigh it.",
        UserWarning,
        stacklevel=5,
    )
    return model.task


def _walk_training_rows(
    options: Options, training: Training, fit: Fit[Supervised], forest: Forest, sampler: Sampler
) -> Fit[Supervised]:
    """Add what comes of sending the training rows down `forest`, the fit's trees on the training bins."""
    model, rows, ranks, labelled = fit.model, fit.rows, training.ranks, training.labelled
    if options.forest_kind.keeps_targets:
        listed = list_leaf_targets(
            forest, training.held_ranks, labelled, sampler, rows.seeds, model.n_workers
        )
        model = replace(model, leaf_targets=listed)
    if not options.needs_out_of_bag:
        return Fit(model, rows)
    if isinstance(ranks, AbsentRanks):
        values = ranks.mean_out_of_bag(forest, sampler, rows.seeds)
    else:
        values = mean_out_of_bag(forest, ranks, sampler, rows.seeds, model.n_workers)
    if options.calibrate:
        model = replace(model, task=_calibrated_task(training, fit, forest, values))
    if not options.oob_score:
        return Fit(model, rows)
    task, metric = model.task, options.oob_score if callable(options.oob_score) else None
    truth = labelled.truth._replace(weights=labelled.weights)
    score = score_out_of_bag(task, truth, values, metric)
    model = with_errors(model, truth, values, Bagged(forest, ranks, sampler, rows.seeds))
    name = getattr(metric, "__name__", "score") if metric else task.score_name
    return Fit(
        replace(model, facts=replace(model.facts, oob_metric=name, oob_score=score)),
        replace(rows, results={task.out_of_bag_name: task.out_of_bag(values)}),
    )
