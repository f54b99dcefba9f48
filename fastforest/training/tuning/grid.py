"""Score a grid of parameters out of bag, with as few forests as can give every candidate.

A tree depends only on its seed, and a node only on the path to it. So the first `n` trees are the
forest of `n_estimators=n`, and a tree cut at depth `d` is the tree of `max_depth=d`. Candidates that
differ in nothing else are a *family*, and are all read off the family's largest forest.
"""

import time
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from numbers import Real

import numpy as np
from scipy.stats import rankdata
from sklearn.base import clone

from fastforest.data.aliases import Facts
from fastforest.engine.criteria import CRITERIA
from fastforest.model.scoring import Scoring, score_values
from fastforest.model.workers import count_workers
from fastforest.training.calibration import calibrated
from fastforest.training.duplicate_rows import samplers_for
from fastforest.training.fitting import Training, grow
from fastforest.training.labelled import check_options, label, sampling_of
from fastforest.training.options import Options
from fastforest.training.out_of_bag import staged_means
from fastforest.training.parameters import check_values
from fastforest.training.settings import tree_seeds

_NESTED = "n_estimators", "max_depth"
_UNLIMITED = 2**31
_TOTALS_PER_PASS = 2**24


@dataclass
class Family:
    """An unfitted forest, and the numbers of the candidates at each depth and size within it."""

    forest: Options
    members: dict[tuple[int, int], list[int]] = field(default_factory=dict)


def _cuts_are_trees(forest: Options) -> bool:
    """Tell whether a cut tree is the shallower tree, with the mean of its leaves below each cut."""
    return (
        forest.max_leaf_nodes is None
        and forest.ccp_alpha == 0
        and forest.monotonic_cst is None
        and CRITERIA[forest.criterion].sums_leaves
        and forest.voting == "soft"
    )


def checked_forest(estimator: Options, parameters: Facts) -> Options:
    """Return a copy of the estimator with these parameters, if it can be scored out of bag."""
    forest = clone(estimator).set_params(**clone(parameters, safe=False))
    check_options(forest)
    if not forest.bootstrap:
        raise ValueError(f"OOBSearch needs a forest with bootstrap=True, and {forest!r} leaves no row out.")
    return forest


def find_families(estimator: Options, candidates: list[Facts]) -> list[Family]:
    """Check every candidate, and divide them into families."""
    forests: dict[object, Options] = {}
    families: dict[object, Family] = {}
    for number, candidate in enumerate(candidates):
        others = {name: value for name, value in candidate.items() if name not in _NESTED}
        # The type tells 1 from 1.0, which mean one feature and all of them.
        key = tuple(
            (name, type(value), value if isinstance(value, str | Real) else id(value))
            for name, value in sorted(others.items())
        )
        if key not in forests:
            forests[key] = checked_forest(estimator, candidate)
        nested = {name: candidate.get(name, getattr(estimator, name)) for name in _NESTED}
        check_values(estimator, nested)
        depth = min(nested["max_depth"] or _UNLIMITED, _UNLIMITED)
        family = families.setdefault((key, _cuts_are_trees(forests[key]) or -depth), Family(forests[key]))
        family.members.setdefault((int(depth), int(nested["n_estimators"])), []).append(number)
    return list(families.values())


def relabelled(forest: Options, training: Training) -> Training:
    """Return the same ranks with the weights that this forest's parameters give."""
    return replace(training, labelled=label(forest, training.labelled.dataset))


def best_of(scores: np.ndarray, n_rows: int) -> int:
    """Return the place of the highest score; of equals, the first."""
    if np.isnan(scores).all():
        raise ValueError(
            f"No candidate has a score: too few rows are out of bag (n_samples={n_rows}). "
            "A search needs several distinct rows or groups."
        )
    return int(np.nanargmax(scores))


class Results:
    """The scores and times of the candidates."""

    def __init__(self, candidates: list[Facts], scoring: Scoring, seed: int) -> None:
        self._candidates, self._scoring, self._seed = candidates, scoring, seed
        self._score, self._fit_time, self._score_time = np.zeros((3, len(candidates)))

    def add(self, family: Family, training: Training, duplicates: np.ndarray | None) -> None:
        """Grow a family's largest forest and score its members, which share the time equally."""
        started, estimator = time.perf_counter(), family.forest
        depths, sizes = (sorted(set(values)) for values in zip(*family.members, strict=True))
        estimator.max_depth = None if depths[-1] == _UNLIMITED else depths[-1]
        training = relabelled(estimator, training)
        sampler, seen = samplers_for(sampling_of(estimator, training.labelled), duplicates)
        seeds = tree_seeds(
            self._seed if estimator.random_state is None else estimator.random_state, sizes[-1]
        )
        forest = grow(estimator, training, sampler, seeds).forest
        grown, task, truth = time.perf_counter(), training.labelled.task, training.labelled.truth
        trees = forest, training.held_ranks, seen, seeds, count_workers(estimator.n_jobs)
        for cuts in _passes(depths, sampler.n_rows * forest.n_values):
            stages = staged_means(*trees, sizes, None if len(depths) == 1 else np.array(cuts))
            for size, stage in zip(sizes, stages, strict=True):
                for depth, means in zip(cuts, np.hsplit(stage, len(cuts)), strict=True):
                    if numbers := family.members.get((depth, size)):
                        final = calibrated(task, truth, means) if estimator.calibrate else task
                        self._score[numbers] = score_values(final, truth, means, self._scoring)
        numbers = [number for same in family.members.values() for number in same]
        self._fit_time[numbers] = (grown - started) / len(numbers)
        self._score_time[numbers] = (time.perf_counter() - grown) / len(numbers)

    def table(self) -> Facts:
        """Return the columns that ``GridSearchCV`` gives for one split. An undefined score ranks last."""
        names = sorted({name for candidate in self._candidates for name in candidate})
        falling = np.where(np.isnan(self._score), np.inf, -self._score)
        return {
            "mean_fit_time": self._fit_time,
            "std_fit_time": np.zeros_like(falling),
            "mean_score_time": self._score_time,
            "std_score_time": np.zeros_like(falling),
            **{f"param_{name}": _parameter_column(self._candidates, name) for name in names},
            "params": self._candidates,
            "split0_test_score": self._score.copy(),
            "mean_test_score": self._score,
            "std_test_score": np.zeros_like(falling),
            "rank_test_score": rankdata(falling, method="min").astype(np.int32),
        }


def _passes(depths: list[int], totals_per_depth: int) -> Iterator[list[int]]:
    step = max(1, _TOTALS_PER_PASS // totals_per_depth)
    return (depths[first : first + step] for first in range(0, len(depths), step))


def _parameter_column(candidates: list[Facts], name: str) -> np.ma.MaskedArray:
    is_given = np.array([name in candidate for candidate in candidates])
    values = [candidate[name] for candidate in candidates if name in candidate]
    is_uniform = isinstance(values[0], Real) and len(set(map(type, values))) == 1
    given = np.array(values) if is_uniform else np.fromiter(values, object)
    column = np.zeros(len(candidates), given.dtype)
    column[is_given] = given
    return np.ma.MaskedArray(column, ~is_given)
