"""Add trees to a fitted forest, from the same rows or from others.

New trees always grow on the bins of their own data. If those differ from the model's, both forests
move to bins that have every edge at which either splits, so that no threshold changes.
"""

from dataclasses import replace
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np

from fastforest.data.bins import Bins
from fastforest.data.schema import Schema
from fastforest.engine.binning import MAX_BINS
from fastforest.engine.forest import Forest, join_forests, starts_of

_START_AFRESH = "Set warm_start=False to fit a new forest."


class Trees(NamedTuple):
    """The fitted attributes that describe a model's trees.

    Attributes
    ----------
    sampling_ : dict or None
        The arguments of the `Sampler` that drew every tree's rows; None if no one sampler did.
    fingerprint_ : dict
        Tells the rows that the trees grew on from others with the same bins.
    float32_clashes_ : ndarray
        The edges between training values that float32 would merge, which exports check.
    """

    bins_: Bins
    forest_: Forest
    tree_seeds_: np.ndarray
    importance_sums_: np.ndarray
    sampling_: dict[str, Any] | None
    fingerprint_: dict[str, str]
    float32_clashes_: np.ndarray


def check_continuation(model: Any, schema: Schema, n_outputs: int, classes: Any) -> None:
    """Refuse a warm start whose trees could not stand beside the fitted ones."""
    n_trees = model.forest_.n_trees
    if model.n_estimators < n_trees:
        raise ValueError(
            f"n_estimators={model.n_estimators} must be larger or equal to len(estimators_)={n_trees} "
            "when warm_start==True"
        )
    if schema != model.schema_:
        difference = _schema_difference(model.schema_, schema)
        raise ValueError(f"warm_start needs the columns of the first fit, but {difference}. {_START_AFRESH}")
    if n_outputs != model.n_outputs_:
        raise ValueError(f"warm_start needs {model.n_outputs_} outputs, not {n_outputs}. {_START_AFRESH}")
    if classes is not None and not _are_equal(classes, model.classes_):
        raise ValueError(
            f"warm_start needs the classes of the first fit, {model.classes_}, but y has {classes}. "
            + _START_AFRESH
        )


def _schema_difference(old: Schema, new: Schema) -> str:
    if old.n_columns != new.n_columns:
        return f"X has {new.n_columns} features instead of {old.n_columns}"
    if old.names != new.names:
        return "their names or their order differ"
    index = next(index for index, column in enumerate(old.columns) if column != new.columns[index])
    was, now, name = old.columns[index], new.columns[index], old.names[index] if old.names else index
    if was.kind != now.kind:
        return f"column {name!r} was a {was.kind} and is now a {now.kind}"
    if changed := sorted(map(str, set(was.levels) ^ set(now.levels))):
        return f"column {name!r} has gained or lost levels, such as {changed[0]!r}"
    return f"the time zone, varying time parts or exact values that encode column {name!r} differ"


def _are_equal(first: Any, second: Any) -> bool:
    if isinstance(first, list) and isinstance(second, list):
        return all(map(np.array_equal, first, second))
    return np.array_equal(first, second)


def _are_same_bins(first: Bins, second: Bins) -> bool:
    return _are_equal([first.edge_start, first.edges], [second.edge_start, second.edges])


def has_same_bags(old: Trees, bins: Bins, sampling: dict[str, Any], fingerprint: dict[str, str]) -> bool:
    """Tell whether fitted trees drew their rows from the same data, and in the same way."""
    return (
        old.sampling_ is not None
        and old.fingerprint_ == fingerprint
        and _are_same_bins(old.bins_, bins)
        and isinstance(old.sampling_["max_samples"], Integral)
        == isinstance(sampling["max_samples"], Integral)
        and all(_are_equal(value, old.sampling_.get(name)) for name, value in sampling.items())
    )


def join_trees(old: Trees, new: Trees, schema: Schema) -> Trees:
    """Return the old trees followed by the new."""
    if not _are_same_bins(old.bins_, new.bins_):
        old, new = _on_common_bins([old, new], schema)
    return new._replace(
        forest_=join_forests([old.forest_, new.forest_]),
        tree_seeds_=np.concatenate([old.tree_seeds_, new.tree_seeds_]),
        importance_sums_=old.importance_sums_ + new.importance_sums_,
        float32_clashes_=np.unique(np.vstack([old.float32_clashes_, new.float32_clashes_]), axis=0),
    )


def _on_common_bins(parts: list[Trees], schema: Schema) -> list[Trees]:
    is_category = schema.n_levels > 0
    keys = [_edge_keys(part.bins_) for part in parts]
    splits = [_numeric_splits(part, is_category) for part in parts]
    always_kept = keys[0][is_category[keys[0].real.astype(np.intp)] | (keys[0].imag == np.inf)]
    used = [key[np.unique(edges)] for key, (_, edges) in zip(keys, splits, strict=True)]
    common = np.unique(np.concatenate([always_kept, *used]))
    n_bins = np.bincount(common.real.astype(np.intp))
    if (too_many := np.flatnonzero((n_bins > MAX_BINS) & ~is_category)).size:
        raise ValueError(
            f"warm_start on different data would split {schema.feature_names[too_many[0]]!r} at "
            f"{n_bins[too_many[0]]:,} values, and the limit is {MAX_BINS:,}. Round that column, grow smaller "
            "trees, or fit once on all the data."
        )
    bins, moved = Bins(starts_of(n_bins), common.imag.copy()), []
    for part, key, (nodes, edges) in zip(parts, keys, splits, strict=True):
        code, threshold = part.forest_.feature_code[nodes], part.forest_.threshold.copy()
        threshold[nodes] = np.searchsorted(common, key)[edges] - bins.edge_start[code >> 1] + (code & 1)
        moved.append(part._replace(bins_=bins, forest_=replace(part.forest_, threshold=threshold)))
    return moved


def _edge_keys(bins: Bins) -> np.ndarray:
    """Return each edge as a complex number, since those sort by feature and then by value."""
    keys = np.empty(len(bins.edges), np.complex128)
    keys.real, keys.imag = np.arange(bins.n_features).repeat(np.diff(bins.edge_start)), bins.edges
    return keys


def _numeric_splits(trees: Trees, is_category: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the nodes that split numbers at an edge, not just into missing or not, and those edges."""
    forest, edge_start = trees.forest_, trees.bins_.edge_start
    feature = forest.feature_code >> 1
    rank = forest.threshold.astype(np.int64) - (forest.feature_code & 1)
    is_at_edge = (rank >= 0) & (rank < np.diff(edge_start)[feature])
    nodes = np.flatnonzero((forest.child > 0) & is_at_edge & ~is_category[feature])
    return nodes, edge_start[feature[nodes]] + rank[nodes]
