"""Keep of an encoding only what trees ask about. The rest would give away the training rows."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from fastforest.data.encoding.columns import Column
from fastforest.data.encoding.schema import Schema
from fastforest.data.ranks.bins import Bins
from fastforest.data.ranks.recoding import Encoding, described_columns, last_integers, level_edges, with_edges
from fastforest.engine.growth.categories.levels import LEAST_IDENTIFIERS
from fastforest.engine.trees.forest import Forest
from fastforest.engine.trees.renumbering import used_edges


def find_used_edges(bins: Bins, forests: Sequence[Forest], n_workers: int) -> np.ndarray:
    """Mark the edges at which any forest splits; a feature's last, if it parts missing from present."""
    is_used = np.zeros(len(bins.edges), bool)
    for forest in forests:
        is_used |= used_edges(forest, bins.edge_start, n_workers)
    return is_used


def trim(encoding: Encoding, is_used: np.ndarray, columns: Mapping[int, Column]) -> Encoding:
    """Return an encoding with only the used edges, and nothing of the columns that have none.

    `columns` gives, by position, the descriptions that some columns are to have whatever the trees ask.
    """
    schema, start = encoding.schema, encoding.bins.edge_start
    is_kept = is_used.copy()
    is_kept[start[1:] - 1] = True
    kept = np.flatnonzero(is_kept)
    bins = Bins(kept.searchsorted(start), encoding.bins.edges[kept])
    described, inner_edges = {}, {}
    for index, feature, column in described_columns(schema):
        if index in columns:
            column = columns[index]
        elif column.kind == "category" and not is_used[slice(*start[feature : feature + 2])].any():
            column = with_levels(column, (), 0)
        elif column.exact_values:
            last_left = last_integers(column, bins.inner_edges(feature))
            column, inner_edges[feature] = cut_at_integers(column, last_left)
        if column.kind == "category" and not column.ordered:
            inner_edges[feature] = level_edges(column)
        described[index] = column
    trimmed = schema if described == schema.described else Schema(schema.n_columns, schema.names, described)
    return Encoding(trimmed, with_edges(bins, inner_edges))


def with_levels(column: Column, levels: tuple[str | float, ...], n_pooled: int) -> Column:
    """Return a category with other levels."""
    was_text, ordered = column.is_text and not levels, column.ordered and bool(levels)
    return replace(column, levels=levels, n_pooled=n_pooled, ordered=ordered, was_text=was_text)


def cut_at_integers(column: Column, last_left: np.ndarray) -> tuple[Column, np.ndarray]:
    """Return a column whose only exact values lie on both sides of some cuts, and the edges of those cuts."""
    exact_values = tuple(np.union1d(last_left, last_left + 1).tolist())
    column = replace(column, exact_values=exact_values, only_around_cuts=bool(exact_values))
    return column, column.exact.encode(last_left) if exact_values else np.empty(0)


def pool_identifiers(schema: Schema, forest: Forest, is_used: np.ndarray, bins: Bins) -> dict[int, Column]:
    """Describe the split columns in which every newly grown tree gave very many levels one place.

    Those levels only identify rows. They lose their names, and unseen levels join them.
    """
    pooled = {}
    for index, feature, column in described_columns(schema):
        n_levels = schema.n_levels[feature]
        if n_levels <= LEAST_IDENTIFIERS or not is_used[slice(*bins.edge_start[feature : feature + 2])].any():
            continue
        is_pooled = np.ones(n_levels, bool)
        for places in forest.level_order[:, forest.level_start[feature] :][:, :n_levels]:
            is_pooled &= places == np.bincount(places).argmax()
        if is_pooled.sum() > LEAST_IDENTIFIERS and (is_pooled[-1] or not column.n_pooled):
            pooled[index] = _without(column, is_pooled)
    return pooled


def _without(column: Column, is_pooled: np.ndarray) -> Column:
    kept = tuple(level for level, goes in zip(column.levels, is_pooled, strict=False) if not goes)
    draft = with_levels(column, kept, 1)
    # A level that would now be taken for another spelling of a kept one has to stay too.
    kept = tuple(level for level in column.levels if draft.code_of(level) != draft.other_code)
    return with_levels(column, kept, column.n_pooled + len(column.levels) - len(kept))
