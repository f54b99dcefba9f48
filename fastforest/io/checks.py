"""Check a loaded model. Kernels have no bounds checks, so all that they index with is checked here."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

import joblib
import numpy as np

from fastforest.data.encoding.schema import Schema
from fastforest.data.limits import MAX_ROWS
from fastforest.data.ranks.bins import Bins
from fastforest.engine.criteria import CRITERIA
from fastforest.engine.dtypes import CHILD, MISSING, RANK, ROW, WEIGHT, feature_code_dtype
from fastforest.engine.ranks.binning import MAX_BINS
from fastforest.engine.trees.forest import Forest
from fastforest.engine.trees.integrity import are_proper_trees
from fastforest.engine.trees.quantiles import Runs
from fastforest.model.decisions.conformal import BANDS
from fastforest.model.decisions.judging import TITLES
from fastforest.model.model import FitFacts, Model
from fastforest.model.stored import ErrorScores, Profile
from fastforest.model.tasks import TASKS
from fastforest.training.rows import Fit, Sampling, TrainingRows
from fastforest.training.unlabelled.imputation import Imputation

_LEAF_DTYPES = np.uint8, np.uint16, np.uint32, np.float32, np.float64
_MAX_VALUES = 2**24


class ModelFileError(ValueError):
    """A saved model is damaged, is no model at all, or is newer than this release."""


def require(is_valid: object, name: str) -> None:
    """Raise the error for a damaged model unless `is_valid`."""
    if not is_valid:
        raise ModelFileError(f"The model is damaged: {name} is invalid.")


@contextmanager
def reporting_damage() -> Iterator[None]:
    """Report as damage any error from a part that is absent or has the wrong form."""
    try:
        yield
    except ModelFileError:
        raise
    except (ArithmeticError, AttributeError, LookupError, RecursionError, TypeError, ValueError) as error:
        raise ModelFileError(f"The model is damaged ({type(error).__name__}: {error}).") from error


def check_array(
    array: np.ndarray,
    name: str,
    dtype: type | tuple[type, ...],
    shape: tuple[int | None, ...],
    below: float | None = None,
) -> None:
    """Require an array of a dtype (or one of a tuple of them) and a shape, where None is any length.

    If `below` is given, every element must be at least zero and less than it.
    """
    require(isinstance(array, np.ndarray), name)
    dtypes = dtype if isinstance(dtype, tuple) else (dtype,)
    require(any(np.issubdtype(array.dtype, kind) for kind in dtypes), f"the type of {name}")
    require(array.ndim == len(shape), f"the shape of {name}")
    require(
        all(n in (None, size) for n, size in zip(shape, array.shape, strict=True)), f"the shape of {name}"
    )
    if below is not None and array.size:
        require(array.min() >= 0 and array.max().item() < below, f"a value of {name}")


def check_starts(starts: np.ndarray, name: str, n_runs: int | None, total: int, least: int = 1) -> None:
    """Require the places at which runs of `least` or more begin, from 0 to `total`."""
    check_array(starts, name, np.int64, (None if n_runs is None else n_runs + 1,), total + 1)
    require(len(starts) > 1 and starts[0] == 0 and starts[-1] == total, name)
    require(np.diff(starts).min() >= least, name)


def check_bins(bins: Bins) -> None:
    """Require ascending edges that end in infinity, for each feature."""
    check_array(bins.edges, "edges", np.float64, (None,))
    check_starts(bins.edge_start, "edge_start", None, len(bins.edges))
    require(np.diff(bins.edge_start).max() <= MAX_BINS, "edge_start")
    lasts = bins.edge_start[1:] - 1
    ascends = bins.edges[:-1] <= bins.edges[1:]
    ascends[lasts[:-1]] = True
    require(ascends.all() and (bins.edges[lasts] == np.inf).all(), "the order of edges")


def check_forest(forest: Forest) -> None:
    """Require proper trees, with values for every leaf."""
    n_nodes, n_leaves = len(forest.child), len(forest.leaf_rows)
    check_starts(forest.node_start, "node_start", None, n_nodes)
    check_starts(forest.leaf_start, "leaf_start", forest.n_trees, n_leaves)
    require((np.diff(forest.node_start) == 2 * np.diff(forest.leaf_start) - 1).all(), "leaf_start")
    check_array(forest.level_start, "level_start", np.int64, (None,))
    check_array(forest.level_order, "level_order", RANK, (forest.n_trees, None))
    require(forest.n_features and forest.level_order.size, "level_order")
    check_array(forest.child, "child", CHILD, (n_nodes,))
    check_array(forest.feature_code, "feature_code", feature_code_dtype(forest.n_features), (n_nodes,))
    check_array(forest.threshold, "threshold", RANK, (n_nodes,))
    require(are_proper_trees(forest, joblib.cpu_count()), "the structure of a tree")
    _check_leaves(forest, n_leaves)


def _check_leaves(forest: Forest, n_leaves: int) -> None:
    check_array(forest.leaf_rows, "leaf_rows", _LEAF_DTYPES[:3], (n_leaves,), MAX_ROWS + 1)
    check_array(forest.leaf_weight, "leaf_weight", _LEAF_DTYPES, (n_leaves,), np.inf)
    check_array(forest.leaf_impurity, "leaf_impurity", _LEAF_DTYPES, (n_leaves,))
    require(isinstance(forest.weight_unit, float) and 0 < forest.weight_unit < np.inf, "weight_unit")
    require(type(forest.n_values) is int and 0 < forest.n_values <= _MAX_VALUES, "n_values")
    check_array(forest.entry_start, "entry_start", np.int64, (None,))
    is_sparse = len(forest.entry_start) > 0
    check_array(forest.value, "value", np.float64, (None if is_sparse else n_leaves * forest.n_values,))
    check_array(
        forest.entry_column, "entry_column", np.int32, (len(forest.value) * is_sparse,), forest.n_values
    )
    if is_sparse:
        check_starts(forest.entry_start, "entry_start", n_leaves, len(forest.value), least=0)


def check_agreement(schema: Schema, bins: Bins, forest: Forest) -> None:
    """Require that a schema, bins and trees, each sound in itself, are about the same features."""
    require((type(schema), type(bins), type(forest)) == (Schema, Bins, Forest), "a part")
    require(schema.n_features == bins.n_features == forest.n_features, "the number of features")
    is_category = forest.level_start >= 0
    require((is_category == (schema.n_levels > 0)).all(), "level_start")
    starts, n_levels = forest.level_start[is_category], np.diff(bins.edge_start)[is_category]
    require((starts <= forest.level_order.shape[1] - n_levels).all(), "level_start")
    require((n_levels == schema.n_levels[is_category]).all(), "the number of levels")
    require(n_levels.sum() <= forest.level_order.shape[1], "level_order")
    for start, count in zip(starts, n_levels, strict=True):
        places = forest.level_order[:, start : start + count]
        require(((places < count) | (places == MISSING)).all(), "level_order")


def _are_names(names: object) -> bool:
    return type(names) is list and all(type(name) is str for name in names)


def check_facts(facts: FitFacts) -> None:
    """Require what a summary prints."""
    require((facts.n_rows is None or facts.n_rows > 0) and facts.n_dropped >= 0, "the number of rows")
    require(all(map(_are_names, facts.left_out.values())), "what was left out")
    require(facts.oob_metric is None or isinstance(facts.oob_score, float), "the out-of-bag score")
    require(all(name in TITLES and type(x) is float for name, x in facts.oob_scores.items()), "a score")


def _check_error_scores(errors: ErrorScores, model: Model) -> None:
    n_outputs, n_bands = model.task.n_outputs, len(BANDS) if model.leaf_targets else 1
    check_array(errors.levels, "the errors' levels", np.float64, (None,), 1)
    require(len(errors.levels) and (np.diff(errors.levels) > 0).all(), "the order of the errors' levels")
    check_array(errors.scores, "the errors' scores", np.float64, (n_bands, n_outputs, len(errors.levels)))
    require(not np.isnan(errors.scores).any(), "a value of the errors' scores")
    if errors.sizes is not None:
        check_array(errors.sizes, "the errors' sizes", np.float64, (2, None))
        require(np.isfinite(errors.sizes).all() and errors.sizes[1].min() > 0, "a value of the errors' sizes")
    if errors.offsets is not None:
        check_array(errors.offsets, "the errors' offsets", np.float64, (model.forest.n_values,), np.inf)
        require(model.task.estimates_target, "the errors' offsets")


def _check_profile(profile: Profile, n_features: int) -> None:
    require(type(profile.n_rows) is int and profile.n_rows > 0, "the profile's number of rows")
    check_array(profile.features, "the profile's features", np.int32, (None,), n_features)
    check_array(profile.cuts, "the profile's cuts", RANK, (len(profile.features), None))
    require(profile.cuts.shape[1], "the profile's cuts")
    check_array(profile.counts, "the profile's counts", np.uint16, profile.cuts.shape)
    check_array(profile.n_rare, "the profile's rare levels", np.uint16, profile.features.shape)


def check_model(model: Model) -> None:
    """Require that the parts of a model, each sound in itself, belong together."""
    forest = model.forest
    check_agreement(model.schema, model.bins, forest)
    require(type(model.task) in TASKS and model.task.suits(forest.n_values), "the task")
    require(
        type(model.name) is str and model.criterion in CRITERIA and type(model.facts) is FitFacts, "a part"
    )
    check_array(model.float32_clashes, "float32_clashes", np.int64, (None,), len(model.bins.edges))
    if model.importance_sums is not None:
        check_array(model.importance_sums, "importance_sums", np.float64, (forest.n_features,))
    if model.error_scores is not None:
        _check_error_scores(model.error_scores, model)
    if model.profile is not None:
        _check_profile(model.profile, forest.n_features)
    for runs in map(Runs._make, model.leaf_targets):
        check_array(runs.targets, "the sorted targets", np.float64, (None,))
        check_array(runs.place, "the leaves' targets", ROW, (None,), len(runs.targets))
        check_array(runs.cumulative, "the leaves' weights", WEIGHT, runs.place.shape)
        check_starts(runs.start, "the leaves' starts", forest.leaf_start[-1], len(runs.place))
        require((np.diff(runs.start) == forest.leaf_rows).all(), "the leaves' starts")


def check_fit(fit: Fit) -> None:
    """Require a seed for each tree, if they are known to have drawn rows."""
    require((type(fit.model), type(fit.rows)) == (Model, TrainingRows), "a part")
    require(
        len(fit.rows.seeds) in (fit.model.forest.n_trees, 0 if fit.rows.sampling is None else -1), "seeds"
    )


def check_imputation(imputation: Imputation) -> None:
    """Require forests and levels for the columns that there are."""
    schema = imputation.schema
    for feature, codes in imputation.codes.items():
        check_array(
            codes, "codes", np.int64, (None,), len(schema.columns[schema.column_of_feature[feature]].levels)
        )
    for feature, forest in (item for forests in imputation.rounds for item in forests.items()):
        check_agreement(schema, imputation.bins, forest)
        require(
            0 <= feature < forest.n_features and imputation.task_of(feature).suits(forest.n_values), "rounds"
        )


def check_rows(rows: TrainingRows) -> None:
    """Require what in-bag rows are drawn again from."""
    check_array(rows.seeds, "seeds", (np.int64, np.uint64), (None,))
    require(_are_names(rows.unsaved) and _are_names(list(rows.results)), "a list of names")
    if rows.sampling is not None:
        _check_sampling(rows.sampling)


def _check_sampling(sampling: Sampling) -> None:
    n_rows, max_samples = sampling["n_rows"], sampling.get("max_samples")
    require(isinstance(n_rows, int | np.integer) and 0 < n_rows <= MAX_ROWS, "n_rows")
    if max_samples is not None:
        n_draws = max_samples if isinstance(max_samples, int | np.integer) else max_samples * n_rows
        require(0 < n_draws <= MAX_ROWS, "max_samples")
    if (weights := sampling.get("weights")) is not None:
        check_array(weights, "weights", np.floating, (n_rows,), np.inf)
        require(weights.any(), "weights")
    for name, shape in {"groups": (n_rows,), "strata": (n_rows,), "balanced_labels": (n_rows, None)}.items():
        if (numbers := sampling.get(name)) is not None:
            check_array(np.asarray(numbers), name, np.integer, shape, None if name == "groups" else n_rows)


CHECKS: dict[type, Callable[..., object]] = {
    Bins: check_bins,
    Forest: check_forest,
    FitFacts: check_facts,
    Model: check_model,
    TrainingRows: check_rows,
    Fit: check_fit,
    Imputation: check_imputation,
    **dict.fromkeys((*TASKS, ErrorScores, Profile), id),  # these are checked with their model
}
"""The dataclasses that a model file may hold, and the check of each."""
