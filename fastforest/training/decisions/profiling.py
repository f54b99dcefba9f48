"""Make a model's `Profile` of its training rows."""

from dataclasses import replace

import numpy as np

from fastforest.data.aliases import Ranks
from fastforest.data.ranks.ranking import training_blocks
from fastforest.engine.dtypes import MISSING
from fastforest.engine.trees.renumbering import mapped_rows
from fastforest.model.model import Model, TaskT, join_rows
from fastforest.model.stored import LEAST_ROWS, Profile
from fastforest.training.decisions.sampling import choose_rows, ranks_of
from fastforest.training.memory.out_of_core import AbsentRanks
from fastforest.training.rows import RankMapping

_N_CUTS = 16
_MOST_CELLS, MOST_ROWS, _ROWS_OF_WIDE_TABLES = 2**15, 2048, 100
_LEAST_PROFILED = 4 * LEAST_ROWS


def with_profile(
    model: Model[TaskT], mapping: RankMapping, ranks: Ranks | AbsentRanks, weights: np.ndarray | None
) -> Model[TaskT]:
    """Return a trimmed model with the profile of training rows, whose ranks `mapping` turns into its own."""
    size = min(MOST_ROWS, max(_ROWS_OF_WIDE_TABLES, _MOST_CELLS // ranks.shape[1]))
    rows = choose_rows(ranks, None if weights is None else weights > 0, size)
    if len(rows) < _LEAST_PROFILED:
        return replace(model, profile=None)
    features = _split_columns(model)
    sample = join_rows([mapped_rows(block, *mapping) for _, block in training_blocks(ranks_of(ranks, rows))])
    columns = np.ascontiguousarray(sample.take(features, axis=1).T)
    columns.sort()
    cuts = _cuts(columns)
    n_rare = _coarse(_count_rare(columns, model.schema.n_levels[features] / ranks.shape[0]) + LEAST_ROWS / 3)
    return replace(
        model, profile=Profile(len(rows), features, cuts, _coarse(_count_below(columns, cuts)), n_rare)
    )


def _split_columns(model: Model) -> np.ndarray:
    """Return the first feature of each column that some tree splits."""
    first = model.schema.first_features
    # Only the importances tell of a column that is split just by whether it is missing.
    is_split = np.diff(model.bins.edge_start) > 1
    if model.importance_sums is not None:
        is_split |= model.importance_sums > 0
    return first[np.logical_or.reduceat(is_split, first)].astype(np.int32)


def _cuts(columns: np.ndarray) -> np.ndarray:
    """Return ranks that divide each row of sorted ranks about evenly."""
    n_present = (columns != MISSING).sum(axis=1, keepdims=True)
    cuts = np.take_along_axis(columns, n_present * np.arange(1, _N_CUTS + 1) // (_N_CUTS + 1), axis=1)
    # A common value is cut on both sides, so that it is told from rare ones above as well as below.
    cuts[:, 1:] += (cuts[:, 1:] == cuts[:, :-1]) & (cuts[:, 1:] != MISSING)
    cuts[:, -1] = MISSING
    return cuts


def _count_below(columns: np.ndarray, cuts: np.ndarray) -> np.ndarray:
    """Search all rows of sorted ranks at once, by giving each a range of keys of its own."""
    numbers = np.arange(len(columns))[:, None]
    keys = (numbers << 16).astype(np.min_scalar_type(len(columns) << 16))
    return (keys + columns).ravel().searchsorted(keys + cuts) - numbers * columns.shape[1]


def _count_rare(columns: np.ndarray, levels_per_row: np.ndarray) -> np.ndarray:
    """Bound the rows with new levels by those whose level occurs once, as Good and Turing do."""
    counts, categories = np.zeros(len(columns)), np.flatnonzero(levels_per_row)
    if len(categories):
        is_new = np.diff(columns[categories].astype(np.int32), prepend=-1, append=-1) != 0
        counts[categories] = (is_new[:, :-1] & is_new[:, 1:]).sum(axis=1)
    return np.minimum(counts, levels_per_row * columns.shape[1])


def _coarse(counts: np.ndarray) -> np.ndarray:
    return (LEAST_ROWS * np.round(counts / LEAST_ROWS)).astype(np.uint16)
