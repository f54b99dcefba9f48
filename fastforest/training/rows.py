"""What is known of single training rows: the second value of a fit, beside its `Model`."""

from dataclasses import dataclass, field, replace
from typing import Generic, NotRequired, TypedDict

import numpy as np
from xxhash import xxh3_64

from fastforest.data.aliases import Ranks
from fastforest.data.ranks.ranking import take_rows, training_blocks
from fastforest.data.ranks.recoding import Encoding, rank_map
from fastforest.engine.growth import Sampler
from fastforest.engine.trees.renumbering import mapped_rows
from fastforest.model.model import Model, TaskT

RankMapping = tuple[np.ndarray, np.ndarray]
"""Where each feature's bins start, and the new rank of each."""

MIXED_BAGS = "warm_start has joined trees that drew their rows from different data, or in different ways."
KEPT_VALUES = "out_of_bag_values"
"""The result in which a boosted fit keeps its rows' out-of-bag values, which its trees cannot give again."""

_NOT_SAVED = (
    "the model was saved without its rows. Save it with keep_rows=True (or --keep-rows), or fit it again."
)
_MOST_CELLS = 2**21  # of a larger table, evenly spaced rows stand for all


class Sampling(TypedDict):
    """The arguments of the `Sampler` that draws each tree's rows."""

    n_rows: int
    weights: np.ndarray | None
    bootstrap: bool
    max_samples: float | None
    replace: bool
    groups: np.ndarray | None
    strata: NotRequired[np.ndarray | None]
    balanced_labels: NotRequired[np.ndarray | None]


@dataclass(frozen=True, eq=False)
class TrainingRows:
    """What a fit knows of its rows.

    Attributes
    ----------
    seeds : int64 array
        Each tree's seed, from which its rows are drawn again.
    sampling : dict or None
        How every tree drew its rows; None if no one way is known.
    digests : dict
        Tells the training rows from any others, about which out-of-bag answers would be wrong.
    results : dict of str to ndarray
        Arrays with an entry for each row, by the name of the estimator's attribute.
    unsaved : list of str
        The results that a model file left out, and "sampling" if it left that out.
    """

    seeds: np.ndarray = field(default_factory=lambda: np.empty(0, np.int64))
    sampling: Sampling | None = None
    digests: dict[str, str] = field(default_factory=dict)
    results: dict[str, np.ndarray] = field(default_factory=dict)
    unsaved: list[str] = field(default_factory=list)

    @property
    def why_unknown(self) -> str:
        """Why a fit that draws rows has no `sampling`."""
        return _NOT_SAVED if "sampling" in self.unsaved else MIXED_BAGS

    def sampler(self) -> Sampler:
        """Return the sampler that, given `seeds`, draws each tree's rows again."""
        if self.sampling is None:
            if not len(self.seeds):
                raise ValueError("This needs trees that each predict the target, which boosted trees do not.")
            raise ValueError(f"The rows that each tree drew are not known: {self.why_unknown}")
        return Sampler(**self.sampling)

    def count_bagged(self) -> int:
        """Return the number of rows, if out-of-bag estimates can be had for them."""
        if KEPT_VALUES in self.unsaved:
            raise ValueError(f"The out-of-bag estimates are not known: {_NOT_SAVED}")
        if KEPT_VALUES in self.results:
            return len(self.results[KEPT_VALUES])
        if not (sampler := self.sampler()).bootstrap:
            raise ValueError("No row is out of bag: that needs a forest that was fitted with bootstrap=True.")
        return sampler.n_rows

    def result(self, name: str) -> np.ndarray | None:
        """Return one of the results, or None if the fit never had it."""
        if name in self.unsaved:
            raise AttributeError(f"{name} is not known: {_NOT_SAVED}")
        return self.results.get(name)


@dataclass(frozen=True, eq=False)
class Fit(Generic[TaskT]):
    """All that a fit leaves. An estimator holds one, so a refit is one assignment."""

    model: Model[TaskT]
    rows: TrainingRows = field(default_factory=TrainingRows)

    def without_rows(self) -> "Fit[TaskT]":
        """Return what prediction needs, and the way to draw the bags again if that names no row."""
        model, rows = self.model.trimmed(), self.rows
        rows = replace(rows, results={}, unsaved=[*rows.unsaved, *rows.results])
        # A model of format version 1 knows its rows by a digest of ranks that it has just lost.
        is_lost = len(model.bins.edges) < len(self.model.bins.edges)
        if rows.sampling and (
            is_lost or any(isinstance(value, np.ndarray) for value in rows.sampling.values())
        ):
            rows = replace(rows, sampling=None, digests={}, unsaved=[*rows.unsaved, "sampling"])
        return Fit(model, rows)

    def check_training_rows(self, ranks: Ranks, targets: np.ndarray | None = None) -> None:
        """Refuse all but the rows on which a bootstrapped forest was fitted, in their order."""
        n_rows, problem, n_dropped = self.rows.count_bagged(), None, self.model.facts.n_dropped
        if ranks.shape[0] != n_rows:
            dropped = f", after dropping {n_dropped:,} without a target" * (n_dropped > 0)
            problem = f"X has {ranks.shape[0]:,} rows, and the forest was fitted on {n_rows:,}{dropped}"
        for name, digest in digests_of(ranks, targets).items():
            if problem is None and digest != self.rows.digests[name]:
                problem = f"{name} differs from the {name} given to fit"
        if problem:
            raise ValueError(f"Out-of-bag estimates need the training rows, in their order, but {problem}.")


def sampled_rows(shape: tuple[int, ...]) -> slice:
    """Return the rows whose ranks are digested."""
    return slice(None, None, -(-shape[0] * shape[1] // _MOST_CELLS))


def mapping_to(model: Model, encoding: Encoding) -> RankMapping:
    """Return what turns ranks of an encoding into a model's."""
    return encoding.bins.edge_start, rank_map(encoding, model.encoding, 1)


def digests_of(
    ranks: Ranks, targets: np.ndarray | None, mapping: RankMapping | None = None
) -> dict[str, str]:
    """Return digests of ranked rows, and of encoded targets.

    Given a `mapping`, the ranks are digested as it would give them.
    """
    rows = xxh3_64(str(ranks.shape[0]).encode())
    for _, block in training_blocks(take_rows(ranks, sampled_rows(ranks.shape))):
        rows.update((mapped_rows(block, *mapping) if mapping else block).data)
    if targets is None:
        return {"X": rows.hexdigest()}
    return {"X": rows.hexdigest(), "y": xxh3_64(np.ascontiguousarray(targets).data).hexdigest()}
