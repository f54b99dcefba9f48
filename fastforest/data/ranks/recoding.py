"""Carry trees from one encoding of a table to another, in which they give the same answers."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np

from fastforest.data.encoding.columns import Column
from fastforest.data.encoding.schema import Schema
from fastforest.data.ranks.bins import Bins
from fastforest.engine.dtypes import MISSING, RANK
from fastforest.engine.ordering import starts_of
from fastforest.engine.trees.forest import Forest
from fastforest.engine.trees.renumbering import mapped_trees, rank_sorted


class Encoding(NamedTuple):
    """All that turns the user's values into ranks."""

    schema: Schema
    bins: Bins


def described_columns(schema: Schema) -> Iterator[tuple[int, int, Column]]:
    """Yield the position, first feature and description of each column that is no plain number."""
    return ((index, int(schema.first_features[index]), column) for index, column in schema.described.items())


def with_edges(bins: Bins, inner_edges: Mapping[int, np.ndarray]) -> Bins:
    """Return bins in which some features have other edges before their last, which is infinity."""
    sizes, pieces, done = np.diff(bins.edge_start), [], 0
    for feature, edges in sorted(inner_edges.items()):
        pieces += [bins.edges[done : bins.edge_start[feature]], edges]
        sizes[feature], done = len(edges) + 1, bins.edge_start[feature + 1] - 1
    return Bins(starts_of(sizes), np.concatenate([*pieces, bins.edges[done:]])) if pieces else bins


def level_edges(column: Column) -> np.ndarray:
    """Return the edges between all of a category's codes."""
    return np.arange(column.n_levels - 1) + 0.5


def last_integers(column: Column, edges: np.ndarray) -> np.ndarray:
    """Return the highest exact value below each edge of a column that has exact values."""
    below = (column.exact.positions.searchsorted(edges, "right") - 1).clip(0, len(column.exact_values) - 2)
    low, high = column.exact.values[below], column.exact.values[below + 1]
    return low + ((high.view(np.uint64) - low.view(np.uint64)) // 2).view(low.dtype)


def converted_edges(source: Column, target: Column, edges: np.ndarray) -> np.ndarray:
    """Return, in the floats of `target`, inner edges that divide the values as they do in `source`."""
    if source.ordered and target.ordered and source.levels != target.levels:
        codes = target.code_of_level
        shared = [(code, codes[level]) for code, level in enumerate(source.levels) if level in codes]
        return np.interp(edges, [old for old, _ in shared], [new for _, new in shared]) if shared else edges
    if source.exact_values and target.exact_values and source.exact_values != target.exact_values:
        return target.exact.encode(last_integers(source, edges))
    return edges


def on_schema(encoding: Encoding, schema: Schema) -> Encoding:
    """Return an encoding with another schema of the same columns, and the same edges between numbers."""
    inner_edges = {
        feature: level_edges(column)
        if schema.n_levels[feature]
        else converted_edges(encoding.schema.columns[index], column, encoding.bins.inner_edges(feature))
        for index, feature, column in described_columns(schema)
    }
    return Encoding(schema, with_edges(encoding.bins, inner_edges))


def _codes(source: Column, target: Column) -> np.ndarray:
    """Return the code in `target` of each of a category's codes in `source`."""
    if source.levels == target.levels and source.n_levels == target.n_levels:
        return np.arange(source.n_levels, dtype=RANK)
    codes = np.full(source.n_levels, target.other_code)
    codes[: len(source.levels)] = list(map(target.code_of, source.levels))
    return np.nan_to_num(codes, nan=MISSING).astype(RANK)


def rank_map(source: Encoding, target: Encoding, n_workers: int) -> np.ndarray:
    """Return, for each bin of `source`, the rank in `target` of its highest values."""
    start, others = source.bins.edge_start, target.schema.columns if source.schema.described else ()
    described = [
        (slice(*start[feature : feature + 2]), column, others[index])
        for index, feature, column in described_columns(source.schema)
    ]
    values = source.bins.edges.copy() if described else source.bins.edges
    for own, column, other in described:
        values[own][:-1] = converted_edges(column, other, values[own][:-1])
    ranks = rank_sorted(start, values, target.bins.edge_start, target.bins.edges, n_workers)
    for own, column, other in described:
        if column.kind == "category" and not (column.ordered and other.ordered):
            ranks[own] = _codes(column, other) if column.n_levels and other.n_levels else MISSING
    return ranks


def _level_order(forest: Forest, source: Schema, target: Schema) -> np.ndarray:
    """Return each tree's place for the levels of `target`. A level that the trees never saw is missing."""
    parts = []
    for index, feature, column in described_columns(target):
        if not target.n_levels[feature]:
            continue
        old, places = source.columns[index], np.full((forest.n_trees, column.n_levels), MISSING, RANK)
        if source.n_levels[feature]:
            codes = _codes(column, old)
            if column.n_pooled and not old.n_pooled:  # some of the old levels may have been pooled
                codes[-1] = next(iter(np.flatnonzero(_codes(old, column) == len(column.levels))), MISSING)
            is_known = codes != MISSING
            places[:, is_known] = forest.level_order[:, forest.level_start[feature] + codes[is_known]]
        parts.append(places)
    return np.hstack(parts) if parts else np.zeros((forest.n_trees, 1), RANK)


def recode(
    forest: Forest, source: Encoding, target: Encoding, n_workers: int, ranks: np.ndarray | None = None
) -> Forest:
    """Return trees for `target`, which must have every edge that they split at. `ranks` is the rank map."""
    ranks = rank_map(source, target, n_workers) if ranks is None else ranks
    level_order = _level_order(forest, source.schema, target.schema)
    return mapped_trees(forest, source.bins.edge_start, ranks, target.schema.n_levels, level_order, n_workers)


def recode_edges(edges: np.ndarray, source: Encoding, target: Encoding, ranks: np.ndarray) -> np.ndarray:
    """Return the places among the edges of `target` of some edges of `source`, given the rank map."""
    return target.bins.edge_start[source.bins.edge_start.searchsorted(edges, "right") - 1] + ranks[edges]
