"""Add trees to a fitted forest, from the same rows or from others.

New trees always grow on the bins of their own data. Both forests then move to an encoding that has
every level and edge of either, so that no split changes.
"""

from numbers import Integral
from typing import Any, NamedTuple

import numpy as np

from fastforest.data.encoding.schema import Schema
from fastforest.data.ranks.bins import Bins
from fastforest.data.ranks.recoding import Encoding, rank_map, recode, recode_edges
from fastforest.data.ranks.trimming import find_used_edges, pool_identifiers, trim
from fastforest.data.ranks.uniting import START_AFRESH, check_same_columns, unite
from fastforest.engine.trees.forest import Forest, join_forests


class Trees(NamedTuple):
    """The fitted attributes that describe a model's trees.

    Attributes
    ----------
    float32_clashes_ : ndarray
        The places of the edges between training values that float32 would merge, which exports check.
    """

    schema_: Schema
    bins_: Bins
    forest_: Forest
    float32_clashes_: np.ndarray = np.empty(0, np.int64)

    @property
    def encoding(self) -> Encoding:
        """The schema and the bins."""
        return Encoding(self.schema_, self.bins_)

    def recoded(self, target: Encoding, n_workers: int) -> "Trees":
        """Return the same trees in another encoding."""
        ranks = rank_map(self.encoding, target, n_workers)
        forest = recode(self.forest_, self.encoding, target, n_workers, ranks)
        return Trees(*target, forest, recode_edges(self.float32_clashes_, self.encoding, target, ranks))

    def trimmed(self, n_workers: int, are_new: bool = True) -> "Trees":
        """Return the same trees with only the edges and levels that they ask about."""
        is_used = find_used_edges(self.bins_, [self.forest_], n_workers)
        pooled = pool_identifiers(self.schema_, self.forest_, is_used, self.bins_) if are_new else {}
        clashes = self.float32_clashes_[is_used[self.float32_clashes_]]
        return self._replace(float32_clashes_=clashes).recoded(
            trim(self.encoding, is_used, pooled), n_workers
        )


def check_continuation(model: Any, schema: Schema, n_outputs: int, classes: Any) -> None:
    """Refuse a warm start whose trees could not stand beside the fitted ones."""
    n_trees = model.forest_.n_trees
    if model.n_estimators < n_trees:
        raise ValueError(
            f"n_estimators={model.n_estimators} must be larger or equal to len(estimators_)={n_trees} "
            "when warm_start==True"
        )
    check_same_columns(model.schema_, schema)
    if n_outputs != model.n_outputs_:
        raise ValueError(f"warm_start needs {model.n_outputs_} outputs, not {n_outputs}. {START_AFRESH}")
    if classes is not None and not _are_equal(classes, model.classes_):
        raise ValueError(
            f"warm_start needs the classes of the first fit, {model.classes_}, but y has {classes}. "
            + START_AFRESH
        )


def _are_equal(first: Any, second: Any) -> bool:
    if isinstance(first, list) and isinstance(second, list):
        return all(map(np.array_equal, first, second))
    return np.array_equal(first, second)


def draws_alike(old: dict[str, Any] | None, new: dict[str, Any]) -> bool:
    """Tell whether two samplers' arguments draw the same rows."""
    return (
        old is not None
        and isinstance(old["max_samples"], Integral) == isinstance(new["max_samples"], Integral)
        and all(_are_equal(value, old.get(name)) for name, value in new.items())
    )


def join_trees(old: Trees, new: Trees, n_workers: int) -> Trees:
    """Return the old trees followed by the new."""
    old = old.trimmed(n_workers, are_new=False)  # format version 1 kept every edge
    encoding = unite(old.encoding, new.encoding)
    old, new = old.recoded(encoding, n_workers), new.recoded(encoding, n_workers)
    clashes = np.union1d(old.float32_clashes_, new.float32_clashes_)
    return Trees(*encoding, join_forests([old.forest_, new.forest_]), clashes)
