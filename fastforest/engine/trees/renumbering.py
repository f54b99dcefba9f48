"""Restate trees and rows in other bins.

A *rank map* has an entry for each bin of each feature, laid out as the bins' edges are: the rank that
the bin's values have in the other bins.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numba import int64

from fastforest.engine.dtypes import MISSING, RANK
from fastforest.engine.runtime.compiling import step
from fastforest.engine.runtime.pointers import Pointer, as_input, pick
from fastforest.engine.runtime.simd.lanes import LANES, convert, spread
from fastforest.engine.runtime.simd.transfers import load, store
from fastforest.engine.runtime.threads import Kernel
from fastforest.engine.trees.forest import Forest
from fastforest.engine.trees.nodes import Routes, feature_at, is_leaf_at, last_left_rank_at, missing_left_at

_ITEMS_PER_WORKER = 2**17


def _workers_for(n_items: int, n_workers: int) -> int:
    return min(n_workers, 1 + n_items // _ITEMS_PER_WORKER)


class _MarkJob(NamedTuple):
    routes: Routes
    edge_start: Pointer
    marks: Pointer


@step
def _mark_splits(routes: Routes, tree: int, edge_start: Pointer, marks: Pointer) -> None:
    for node in range(routes.node_start[tree], routes.node_start[tree + 1]):
        feature, rank = feature_at(routes, node), last_left_rank_at(routes, node)
        first, last = edge_start[feature], edge_start[feature + 1] - 1
        marks[pick(rank < 0, last, min(first + rank, last))] |= not is_leaf_at(routes, node)


@Kernel
def _mark_edges(job: _MarkJob, tree: int, worker: int) -> None:
    _mark_splits(job.routes, tree, job.edge_start, job.marks[worker])


def used_edges(forest: Forest, edge_start: np.ndarray, n_workers: int) -> np.ndarray:
    """Mark the edges at which trees split. A split of missing from present marks a feature's last."""
    n_workers = _workers_for(len(forest.child), n_workers)
    marks = np.zeros((n_workers, edge_start[-1]), bool)
    _mark_edges(_MarkJob(forest.routes, as_input(edge_start), marks), forest.n_trees, n_workers)
    return np.logical_or.reduce(marks)


class _MergeJob(NamedTuple):
    start: Pointer
    values: Pointer
    edge_start: Pointer
    edges: Pointer
    ranks: Pointer


@Kernel
def _merge(job: _MergeJob, feature: int, worker: int) -> None:
    edges, rank = job.edges + job.edge_start[feature], int64(0)
    start, stop = job.start[feature], job.start[feature + 1]
    rest = stop - (stop - start) % LANES
    for first in range(start, rest, LANES):  # eight values share each mispredicted branch
        values, ranks = load(job.values, first), spread(np.int32(rank))
        while edges[rank] < job.values[first + LANES - 1]:
            ranks, rank = ranks - convert(values > edges[rank], np.int32), rank + 1
        store(job.ranks, first, convert(ranks, RANK))
    for value in range(rest, stop):
        while edges[rank] < job.values[value]:
            rank += 1
        job.ranks[value] = rank


def rank_sorted(
    start: np.ndarray, values: np.ndarray, edge_start: np.ndarray, edges: np.ndarray, n_workers: int
) -> np.ndarray:
    """Rank each feature's ascending values, which begin at `start`, among edges that end in infinity."""
    ranks = np.empty(len(values), RANK)
    job = _MergeJob._make([*map(as_input, (start, values, edge_start, edges)), ranks])
    _merge(job, len(start) - 1, _workers_for(len(values), n_workers))
    return ranks


class _RowJob(NamedTuple):
    edge_start: Pointer
    rank_map: Pointer
    ranks: Pointer
    n_rows: int
    n_features: int


@Kernel
def _map_rows(job: _RowJob, task: int, worker: int) -> None:
    for row in range(job.n_rows):
        ranks = job.ranks[row]
        for feature in range(job.n_features):
            if ranks[feature] != MISSING:
                ranks[feature] = job.rank_map[job.edge_start[feature] + ranks[feature]]


def mapped_rows(ranks: np.ndarray, edge_start: np.ndarray, rank_map: np.ndarray) -> np.ndarray:
    """Return a matrix of ranks in the other bins."""
    mapped = np.array(ranks, RANK, order="C")
    _map_rows(_RowJob(as_input(edge_start), rank_map, mapped, *mapped.shape), 1)
    return mapped


class _Levels(NamedTuple):
    """The categories, and each tree's places for the new levels."""

    features: Pointer
    n_features: int
    count: Pointer
    start: Pointer
    order: Pointer


class _TreeJob(NamedTuple):
    routes: Routes
    edge_start: Pointer
    levels: _Levels
    rank_maps: Pointer
    marks: Pointer
    threshold: Pointer


@step
def _merge_places(places: Pointer, n_levels: int, is_cut: Pointer, new_place: Pointer, n_places: int) -> None:
    """Give all levels between two cuts one place: the last of those that they would fill in a list."""
    for place in range(n_places):
        new_place[place] = 0
    n_up_to = last = int64(0)
    for level in range(n_levels):
        if places[level] != MISSING:
            new_place[places[level]] += 1
            n_up_to += 1
    for place in range(n_places - 1, -1, -1):
        last = pick(is_cut[place] | (place == n_places - 1), n_up_to - 1, last)
        n_up_to -= new_place[place]
        new_place[place], is_cut[place] = last, False
    for level in range(n_levels):
        if places[level] != MISSING:
            places[level] = new_place[places[level]]


@Kernel
def _map_tree(job: _TreeJob, tree: int, worker: int) -> None:
    routes, levels, rank_map, marks = job.routes, job.levels, job.rank_maps[worker], job.marks[worker]
    if levels.n_features:
        _mark_splits(routes, tree, job.edge_start, marks)
    for index in range(levels.n_features):
        feature = levels.features[index]
        first, stop = job.edge_start[feature], job.edge_start[feature + 1]
        places = levels.order[tree] + levels.start[feature]
        _merge_places(places, levels.count[feature], marks + first, rank_map + first, stop - first)
    for node in range(routes.node_start[tree], routes.node_start[tree + 1]):
        feature, threshold = feature_at(routes, node), int64(routes.threshold[node])
        first, last = job.edge_start[feature], job.edge_start[feature + 1] - 1
        edge = first + last_left_rank_at(routes, node)
        mapped = rank_map[max(first, min(edge, last))] + missing_left_at(routes, node)
        mapped = pick(edge < first, threshold, mapped)  # only missing values go left
        job.threshold[node] = pick(edge > last, max(threshold, MISSING - 1), mapped)  # or right, or a leaf


def mapped_trees(
    forest: Forest,
    edge_start: np.ndarray,
    rank_map: np.ndarray,
    n_levels: np.ndarray,
    level_order: np.ndarray,
    n_workers: int,
) -> Forest:
    """Return trees that split the other bins, and that order levels no further than their splits do.

    `level_order` holds each tree's old place, or `MISSING`, for the `n_levels` new levels of each feature.
    """
    n_workers, categories = _workers_for(len(forest.child), n_workers), np.flatnonzero(n_levels)
    level_start = np.where(n_levels > 0, np.cumsum(n_levels) - n_levels, -1)
    levels = _Levels(categories, len(categories), as_input(n_levels), level_start, as_input(level_order))
    rank_maps = np.tile(rank_map, (n_workers, 1))
    threshold, marks = np.empty_like(forest.threshold), np.zeros(rank_maps.shape, bool)
    job = _TreeJob(forest.routes, as_input(edge_start), levels, rank_maps, marks, threshold)
    _map_tree(job, forest.n_trees, n_workers)
    return replace(forest, threshold=threshold, level_start=level_start, level_order=levels.order)
