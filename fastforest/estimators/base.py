"""What every supervised forest shares: the steps of a fit."""

import warnings
from abc import ABCMeta, abstractmethod
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from fastforest.data.dataset import Dataset, read_training
from fastforest.data.ranks.bins import Bins
from fastforest.data.ranks.recoding import Encoding
from fastforest.engine.criteria import Target
from fastforest.engine.growth import Features, Grown, Sampler, Settings
from fastforest.engine.growth.settings import IN_A_FOREST
from fastforest.engine.runtime.randomness import derive_seeds
from fastforest.engine.trees.forest import Forest
from fastforest.estimators.exports import ExportMixin
from fastforest.estimators.fitted import FittedTrees, on_one_fit
from fastforest.estimators.rows import NOT_SAVED
from fastforest.io.checks import check_array, check_sampling, require
from fastforest.model.float32 import find_clashes
from fastforest.model.labels import number_groups
from fastforest.training.memory import Needs, require_memory
from fastforest.training.out_of_bag import mean_out_of_bag
from fastforest.training.out_of_core import AbsentRanks, grow_within_memory, rank_within
from fastforest.training.progress import ProgressBar
from fastforest.training.recipe import Recipe
from fastforest.training.rows import fingerprint
from fastforest.training.settings import (
    check_constraints,
    count_workers,
    forest_seed,
    resolve_settings,
)
from fastforest.training.warm_start import Trees, check_continuation, draws_alike, join_trees

_SHARE_OF_A_BOOTSTRAP = 0.632  # of the rows, counting each once
_MIXED_BAGS = "warm_start has joined trees that drew their rows from different data, or in different ways."


@dataclass(frozen=True, eq=False)
class Training:
    """Training data, ranked: the costly part of a fit that no tree parameter changes.

    Attributes
    ----------
    weights : ndarray or None
        Sample weights times class weights.
    attributes : dict
        Fitted attributes that follow from the target alone, such as ``classes_``.
    """

    dataset: Dataset
    bins: Bins
    features: Features
    ranks: Any
    target: Target
    weights: np.ndarray | None
    attributes: dict[str, Any]


class BaseForest(ExportMixin, FittedTrees, metaclass=ABCMeta):
    """A forest that learns a target. Subclasses say how the target is encoded and scored."""

    n_estimators: int
    bootstrap: bool
    max_samples: float | None
    oob_score: Any
    random_state: Any
    verbose: int
    categorical_features: Any
    time_parts: bool
    drop_missing_target: bool
    replace: bool = True
    warm_start: bool = False
    max_features_per_tree: str | float | None = None
    max_memory: int | str | None = None
    _cuts_at_random = False
    _sorted_shares = IN_A_FOREST
    _needs_all_ranks = False
    # Groups that are routed to a splitter do not reach the forest unless it asks for them.
    __metadata_request__fit = {"groups": False}  # noqa: RUF012

    tree_seeds_: np.ndarray
    sampling_: dict[str, Any] | None
    fingerprint_: dict[str, str]
    importance_sums_: np.ndarray
    float32_clashes_: np.ndarray
    n_outputs_: int
    n_rows_: int | None
    n_dropped_rows_: int
    target_names_: list[str] | None

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """Grow the forest.

        Parameters
        ----------
        X : array, sparse matrix, table or path
            The training rows. Missing values, text and times need no preparation.
        y : array-like of shape (n_rows,) or (n_rows, n_outputs), str or list of str
            The target, or the name of its column in `X`.
        sample_weight : array-like of shape (n_rows,) or str, optional
            Non-negative weights, or the name of their column. A row of zero weight is as if absent.
        groups : array-like of shape (n_rows,) or str, optional
            Each row's group, or the name of their column. Trees then draw groups rather than rows, so
            that a group is wholly in or out of bag.

        Returns
        -------
        self
            The fitted estimator. If fitting fails, the estimator keeps its earlier state.
        """
        self._check_parameters()
        return self._fit_training(self._prepare(X, y, sample_weight, groups, not self._needs_all_ranks))

    def _check_parameters(self) -> None:
        check_constraints(self)
        if not self.bootstrap and self.max_samples is not None:
            raise ValueError(
                "`max_sample` cannot be set if `bootstrap=False`. "
                "Either switch to `bootstrap=True` or set `max_sample=None`."
            )
        if not self.bootstrap and self.oob_score:
            raise ValueError("Out of bag estimation only available if bootstrap=True")
        if not self.bootstrap and not self.replace:
            raise ValueError("replace=False needs bootstrap=True: otherwise trees draw no rows.")

    def _read(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Dataset:
        if y is None:
            raise ValueError(f"{type(self).__name__} requires y to be passed, but the target y is None.")
        if groups is not None and not self.bootstrap:
            raise ValueError("groups needs bootstrap=True: otherwise every tree has every group.")
        options = {
            name: getattr(self, name)
            for name in ("categorical_features", "drop_missing_target", "time_parts")
        }
        options["earlier"] = vars(self).get("schema_") if self.warm_start else None
        return read_training(X, y, sample_weight, groups, has_weight=self._has_weight, **options)

    def _prepare(
        self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None, may_stream: bool = False
    ) -> Training:
        dataset = self._read(X, y, sample_weight, groups)
        encoded = self._encode_target(dataset)

        def needs() -> Needs:
            unranked: Any = None, None, None
            sampler = Sampler(**self._sampling(Training(dataset, *unranked, *encoded)))  # type: ignore[call-arg]
            return Needs(
                (dataset.n_rows, dataset.schema.n_features), sampler.max_rows, encoded[0], self.n_estimators
            )

        ranked = rank_within(self.max_memory, dataset, needs, may_stream, count_workers(self.n_jobs))
        return Training(dataset, *ranked, *encoded)

    def _has_weight(self, y: np.ndarray) -> np.ndarray | None:
        """Mark the rows whose target leaves them any weight, or return None if all do."""
        return None

    def _settings(self, training: Training) -> Settings:
        weights, dataset = training.weights, training.dataset
        n_rows = dataset.n_rows if weights is None else int(np.count_nonzero(weights))
        return resolve_settings(self, dataset.schema, training.target, n_rows)

    def _sampling(self, training: Training) -> dict[str, Any]:
        """Return the arguments of the `Sampler` that draws each tree's rows."""
        groups = training.dataset.groups
        return {
            "n_rows": training.dataset.n_rows,
            "weights": None if training.weights is None else training.weights.copy(),
            "bootstrap": bool(self.bootstrap),
            "max_samples": self.max_samples or (None if self.replace else _SHARE_OF_A_BOOTSTRAP),
            "replace": bool(self.replace),
            "groups": None if groups is None else number_groups(groups),
        }

    def _recipe(self, training: Training, sampler: Sampler) -> Recipe:
        return Recipe(training.features, training.target, self._settings(training), sampler)

    def _grow(self, training: Training, sampler: Sampler, seeds: np.ndarray) -> Grown:
        job = self._recipe(training, sampler), training.ranks, seeds, count_workers(self.n_jobs)
        if not self.verbose:
            return grow_within_memory(*job, int)
        with ProgressBar(total=len(seeds), unit="tree", desc="Growing") as progress:
            return grow_within_memory(*job, progress.update)

    def _fit_training(self, training: Training) -> Self:
        continues = self.warm_start and self.__sklearn_is_fitted__()
        if continues and self.n_estimators == self.forest_.n_trees:
            message = "Warm-start fitting without increasing n_estimators does not fit new trees."
            warnings.warn(message, stacklevel=3)
            if not self.oob_score:
                return self
        dataset, sampling = training.dataset, self._sampling(training)
        if self.oob_score:
            n_bytes = 8 * dataset.n_rows * training.target.n_values
            require_memory(n_bytes, "the out-of-bag estimates of all rows", "Set oob_score=False.")
        sampler = Sampler(**sampling)
        encoding, n_workers = Encoding(dataset.schema, training.bins), count_workers(self.n_jobs)
        knows_bags = not continues or self._check_continuation(training, sampling)
        first = self.forest_.n_trees if continues else 0
        seeds = derive_seeds(forest_seed(self.random_state), np.arange(first, self.n_estimators))
        if len(seeds):
            forest, gains = self._grow(training, sampler, seeds)
            trees = Trees(*encoding, forest, find_clashes(training.bins, training.features)).trimmed(
                n_workers
            )
            importances = _sum_shares(gains)
        if continues:
            trees = join_trees(self._trees(), trees, n_workers) if len(seeds) else self._trees()
            importances = self.importance_sums_ + (importances if len(seeds) else 0)
            seeds = np.concatenate([self.tree_seeds_, seeds])
            if self.oob_score or self._needs_all_ranks:
                forest = trees.recoded(encoding, n_workers).forest_
        digests = fingerprint(training.ranks, training.target.values, (encoding, trees.encoding))
        attributes = {
            **training.attributes,
            **trees._asdict(),
            **(self._describe_leaves(training, forest, seeds, sampler) if self._needs_all_ranks else {}),
            "tree_seeds_": seeds,
            "importance_sums_": importances,
            "sampling_": sampling if knows_bags else None,
            "fingerprint_": digests,
            "n_outputs_": training.target.n_outputs,
            "n_rows_": dataset.n_rows if knows_bags else None,
            "n_dropped_rows_": dataset.n_dropped,
            "left_out_": dataset.left_out,
            "target_names_": dataset.target_names,
        }
        if self.oob_score:
            if isinstance(training.ranks, AbsentRanks):
                means = training.ranks.mean_out_of_bag(forest, sampler, seeds)
            else:
                means = mean_out_of_bag(forest, training.ranks, sampler, seeds, n_workers)
            attributes |= self._score_out_of_bag(training, means)
        self._set_fitted(attributes)
        return self

    def _check_continuation(self, training: Training, sampling: dict[str, Any]) -> bool:
        """Refuse a warm start that cannot be made; tell whether it draws from the same rows, and alike."""
        schema, target = training.dataset.schema, training.target
        check_continuation(self, schema, target.n_outputs, training.attributes.get("classes_"))
        encodings = Encoding(schema, training.bins), self._trees().encoding
        if draws_alike(self.sampling_, sampling) and self.fingerprint_ == fingerprint(
            training.ranks, target.values, encodings
        ):
            return True
        cause = NOT_SAVED if "sampling_" in vars(self).get("unsaved_", ()) else _MIXED_BAGS
        if self._needs_all_ranks:
            raise ValueError(
                f"A quantile forest's warm_start needs the same data, drawn in the same way: {cause}"
            )
        if self.oob_score:
            raise ValueError(f"oob_score is not available: {cause}")
        return False

    @on_one_fit
    def _without_rows(self) -> dict[str, Any]:
        kept = super()._without_rows()
        has_rows = any(isinstance(value, np.ndarray) for value in (self.sampling_ or {}).values())
        # A model of format version 1 knows its rows by a digest of ranks that it has just lost.
        if has_rows or len(kept["bins_"].edges) < len(self.bins_.edges):
            kept |= {
                "sampling_": None,
                "fingerprint_": {},
                "unsaved_": [*kept.get("unsaved_", ()), "sampling_"],
            }
        return kept

    def _check_loaded(self) -> None:
        super()._check_loaded()
        check_array(self.tree_seeds_, "tree_seeds_", (np.int64, np.uint64), (self.forest_.n_trees,))
        if self.sampling_ is not None:
            check_sampling(self.sampling_, self.tree_seeds_, self.forest_.n_trees)
        check_array(self.importance_sums_, "importance_sums_", np.float64, (self.forest_.n_features,))
        check_array(self.float32_clashes_, "float32_clashes_", np.int64, (None,), len(self.bins_.edges))
        require(0 < self.n_outputs_ <= self.forest_.n_values, "n_outputs_")
        require(self.n_rows_ is None or self.n_rows_ > 0, "n_rows_")
        require(self.n_dropped_rows_ >= 0, "n_dropped_rows_")
        require(self.target_names_ is None or len(self.target_names_) == self.n_outputs_, "target_names_")

    def _describe_leaves(
        self, training: Training, forest: Forest, seeds: np.ndarray, sampler: Sampler
    ) -> dict[str, Any]:
        """Return fitted attributes for what the leaves hold beyond their values."""
        return {}

    def _fitted_sampler(self) -> Sampler:
        """Return the sampler that, given `tree_seeds_`, draws each tree's rows again."""
        self._check_fitted()
        if self.sampling_ is None:
            cause = NOT_SAVED if "sampling_" in vars(self).get("unsaved_", ()) else _MIXED_BAGS
            raise ValueError(f"The rows that each tree drew are not known: {cause}")
        return Sampler(**self.sampling_)

    @property
    @on_one_fit
    def feature_importances_(self) -> np.ndarray:
        """Each column's share of the decrease in impurity, averaged over the trees."""
        self._check_fitted()
        sums = np.bincount(self.schema_.column_of_feature, self.importance_sums_)
        return sums / sums.sum() if sums.any() else sums

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags

    @abstractmethod
    def _encode_target(self, dataset: Dataset) -> tuple[Target, np.ndarray | None, dict[str, Any]]:
        """Return the engine's target, the rows' weights, and the fitted attributes that describe it."""

    @abstractmethod
    def _score_out_of_bag(self, training: Training, means: np.ndarray) -> dict[str, Any]:
        """Return the out-of-bag attributes, given mean leaf values that are NaN where there are none."""


def _sum_shares(gains: np.ndarray) -> np.ndarray:
    totals = gains.sum(axis=1, keepdims=True)
    return (gains / np.where(totals > 0, totals, 1)).sum(axis=0)
