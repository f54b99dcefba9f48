"""Size and allocate the grower's scratch space, once per fit."""

from functools import partial

import numpy as np

from fastforest.engine.criteria import CRITERIA, Target
from fastforest.engine.criteria.moments import new_rows
from fastforest.engine.dtypes import RANK, ROW, WEIGHT
from fastforest.engine.growth.frontier import FIRST_STACKED, NODE_SIZE, BestFirst
from fastforest.engine.growth.grower import Rules, Workspace
from fastforest.engine.growth.partition import Aside
from fastforest.engine.growth.pruning import Pruning
from fastforest.engine.growth.search.candidates import FeaturePool
from fastforest.engine.growth.search.constraints import Monotonic
from fastforest.engine.growth.search.cut_finders import (
    REFINED_ROWS,
    BestCutFinder,
    CutFinder,
    RandomCutFinder,
)
from fastforest.engine.growth.search.dense import PREFETCH_ROWS, Dense, new_dense
from fastforest.engine.growth.search.histogram import new_histogram
from fastforest.engine.growth.search.sparse import Sparse, new_sparse
from fastforest.engine.growth.search.splitter import SMALL_TILES
from fastforest.engine.growth.settings import Settings
from fastforest.engine.ranks.inputs import SparseRanks
from fastforest.engine.ranks.search_grids import SearchGrids
from fastforest.engine.runtime.pointers import Allocate, as_input, scratch
from fastforest.engine.runtime.simd.lanes import LANES


def _deepest(settings: Settings, max_rows: int) -> int:
    return min(int(settings.max_depth or max_rows), max_rows)


def _most_leaves(settings: Settings, max_rows: int) -> int:
    by_depth = 2 ** min(_deepest(settings, max_rows), 31)
    return max(
        1, int(min(max_rows // settings.min_samples_leaf, by_depth, settings.max_leaf_nodes or max_rows))
    )


def rules_for(settings: Settings, max_rows: int) -> Rules:
    """Return the stopping rules for trees of up to `max_rows` distinct rows."""
    return Rules(
        max_depth=int(_deepest(settings, max_rows)),
        max_nodes=2 * _most_leaves(settings, max_rows) - 1,
        min_rows_to_split=int(
            min(max(settings.min_samples_split, 2 * settings.min_samples_leaf), max_rows + 1)
        ),
        min_rows=int(min(settings.min_samples_leaf, max_rows)),
        min_weight_fraction=float(settings.min_weight_fraction_leaf),
        # Gains are float32, so one that equals the limit may be rounded below it.
        min_gain_fraction=float(settings.min_impurity_decrease) * (1 - 2**-21),
    )


def largest_tree(settings: Settings, target: Target, max_rows: int) -> tuple[int, int]:
    """Return the most leaves and leaf values that a tree of up to `max_rows` distinct rows can have."""
    n_leaves = _most_leaves(settings, max_rows)
    return n_leaves, min(n_leaves * target.n_values, max_rows * target.n_outputs)


def _new_cut_finder(
    settings: Settings, centres: SearchGrids, space: Allocate, max_rows: int, n_channels: int
) -> CutFinder:
    histogram = new_histogram(space, n_channels)
    if settings.random_cuts:
        return RandomCutFinder(histogram, space((max_rows + 1) * LANES, RANK), centres)
    return BestCutFinder(histogram, space((min(max_rows, REFINED_ROWS) + 1) * LANES, RANK))


def _new_feature_pool(settings: Settings, n_features: int, space: Allocate) -> FeaturePool:
    size = min(settings.max_features_per_tree or n_features, n_features)
    max_features = min(settings.max_features, size)
    return FeaturePool._make(
        [
            *(space(n_features + LANES, np.int32) for _ in range(4)),
            int(n_features),
            int(size),
            int(max_features),
            bool(max_features == n_features),
        ]
    )


def _new_monotonic(directions: np.ndarray | None, max_nodes: int, space: Allocate) -> Monotonic | None:
    if directions is None or not np.any(directions):
        return None
    lower, upper = space(max_nodes, np.float64), space(max_nodes, np.float64)
    lower[:, 0], upper[:, 0] = -np.inf, np.inf
    return Monotonic(as_input(directions, np.float32), lower, upper)


def new_workspace(
    ranks: np.ndarray | SparseRanks,
    centres: SearchGrids,
    target: Target,
    settings: Settings,
    rules: Rules,
    max_rows: int,
    has_whole_weights: bool,
    n_workers: int,
) -> Workspace:
    """Return scratch space for workers that grow trees of up to `max_rows` distinct rows."""
    space, unset = partial(scratch, n_workers), partial(scratch, n_workers, allocate=np.empty)
    criterion = CRITERIA[settings.criterion]
    # Such rows need nothing but what they carry, so they can be merged or renumbered.
    are_self_contained = target.n_outputs == 1 and not criterion.looks_up_targets
    matrix: Dense | Sparse
    if isinstance(ranks, SparseRanks):
        can_merge = are_self_contained and criterion.merges_rows
        n_groups = can_merge * max(1, sum(target.n_classes))
        matrix = new_sparse(ranks, n_groups, rules.min_rows, max_rows, n_workers)
    else:
        reads_most_lines = ranks.shape[1] <= 32 * settings.max_features
        copies_rows = are_self_contained and reads_most_lines and settings.max_leaf_nodes is None
        matrix = new_dense(ranks, max_rows, copies_rows, settings.spare_bytes, n_workers)
    state = criterion.new_state(target, space, max_rows)
    room = max_rows + PREFETCH_ROWS + LANES  # vector loads and prefetches look past a node's end
    tile = unset(room * LANES, RANK)
    aside = Aside(
        space(room // LANES, np.uint8), *(tile.view(kind) for kind in (ROW, WEIGHT, target.first.dtype))
    )
    n_nodes, queue, pruning = rules.max_nodes, None, None
    if settings.max_leaf_nodes is not None:
        queue = BestFirst(space(n_nodes * NODE_SIZE, np.int64), space(n_nodes, np.int64))
    if settings.ccp_alpha > 0:
        numbers = (space(n_nodes, np.int64) for _ in range(3))
        pruning = Pruning(float(settings.ccp_alpha), space(n_nodes, np.float64), *numbers)
    return Workspace(
        matrix=matrix,
        criterion=state.criterion,
        leaf_kind=state.leaf_kind,
        cut_finder=_new_cut_finder(settings, centres, space, max_rows, state.n_channels),
        monotonic=_new_monotonic(settings.monotonic_cst, n_nodes, space),
        queue=queue,
        pruning=pruning,
        pool=_new_feature_pool(settings, ranks.shape[1], space),
        bag=new_rows(unset, room, target.first.dtype),
        aside=aside,
        large_tile=tile,
        nodes=space((FIRST_STACKED + rules.max_depth + 2) * NODE_SIZE, np.int64),
        small_tiles=space(SMALL_TILES + (LANES + 1) * LANES, RANK),
        best_ranks=unset(room, RANK),
        has_whole_weights=bool(has_whole_weights),
        n_outputs=int(target.n_outputs),
        n_values=int(target.n_values),
    )
