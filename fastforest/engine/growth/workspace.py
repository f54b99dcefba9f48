"""Size and allocate the grower's scratch space, once per fit."""

from functools import partial
from typing import Any

import numpy as np

from fastforest.engine.criteria import Target, new_criterion
from fastforest.engine.criteria.channels import CHANNEL_SLOTS
from fastforest.engine.criteria.moments import RECORD_WORDS
from fastforest.engine.dtypes import RANK, ROW
from fastforest.engine.growth.candidates import Deck
from fastforest.engine.growth.constraints import Monotonic
from fastforest.engine.growth.cutters import REFINED_ROWS, BestCutter, RandomCutter
from fastforest.engine.growth.frontier import NODE_SIZE, Bag, BestFirst
from fastforest.engine.growth.grower import Rules, Workspace
from fastforest.engine.growth.histogram import BLOCK_ROWS, STRIP, Histogram
from fastforest.engine.growth.pruning import Pruning
from fastforest.engine.growth.settings import Features, Settings
from fastforest.engine.growth.sparse import SparseRanks, new_sparse
from fastforest.engine.growth.splitter import SMALL_TILES
from fastforest.engine.growth.tile import PREFETCH_ROWS, Dense
from fastforest.engine.runtime.lanes import LANES
from fastforest.engine.runtime.pointers import as_input, scratch

_COPY_BYTES = 2**22, 2**18  # what a core can count on in the last cache, and in its own


def new_ranks(n_rows: int, n_features: int, order: str = "C") -> np.ndarray:
    """Return an empty rank matrix that the grower can use without a copy."""
    padded = np.empty(n_rows * n_features + LANES, RANK)
    padded[-LANES:] = 0
    return padded[:-LANES].reshape((n_rows, n_features), order=order)  # type: ignore[call-overload]


def _as_matrix(ranks: np.ndarray, copies_rows: bool, n_workers: int) -> Dense:
    """Return ranks as the grower reads them: a vector load from the last row passes their end."""
    padded, order = ranks.base, "C" if ranks.flags.c_contiguous else "F"
    is_padded = (
        isinstance(padded, np.ndarray) and padded.shape == (ranks.size + LANES,) and padded.dtype == RANK
    )
    if not (is_padded and ranks.flags.forc and padded.ctypes.data == ranks.ctypes.data):  # type: ignore[union-attr]
        copy = new_ranks(len(ranks), ranks.shape[1], order)
        copy[:] = ranks
        padded = copy.base
    n_rows, n_features = ranks.shape
    row_stride, feature_stride = (n_features, 1) if order == "C" else (1, n_rows)
    copies_rows = copies_rows and order == "C"
    large, small = (
        size // (2 * n_features) * (copies_rows and ranks.nbytes > 4 * size) for size in _COPY_BYTES
    )
    copies = scratch(n_workers, (large + small + 2 * LANES) * n_features * copies_rows, RANK)
    return Dense(as_input(padded), row_stride, feature_stride, copies, (large, small), n_rows)


def rules_for(settings: Settings, max_rows: int) -> Rules:
    """Return the stopping rules for trees of up to `max_rows` distinct rows."""
    max_depth = min(int(settings.max_depth or max_rows), max_rows)
    max_leaves = min(
        max_rows // settings.min_samples_leaf, 2 ** min(max_depth, 31), settings.max_leaf_nodes or max_rows
    )
    return Rules(
        max_depth=int(max_depth),
        max_nodes=2 * max(1, int(max_leaves)) - 1,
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
    n_leaves = rules_for(settings, max_rows).max_nodes // 2 + 1
    return n_leaves, min(n_leaves * target.n_values, max_rows * target.n_outputs)


def _new_cutter(
    settings: Settings, features: Features, space: Any, max_rows: int, n_channels: int, whole: bool
) -> Any:
    channel_floats = LANES * min(258 * (n_channels + 1), CHANNEL_SLOTS + 34 * n_channels + 258)
    size = 258 * 2 * STRIP + channel_floats
    histogram = Histogram(
        space(size, np.float32), space(size, np.float32), space(BLOCK_ROWS * LANES, np.int32)
    )
    if settings.random_cuts:
        return RandomCutter(histogram, space(max_rows * LANES, RANK), features.centre_start, features.centres)
    return BestCutter(histogram, space(min(max_rows, REFINED_ROWS) * LANES, RANK), whole)


def _new_deck(settings: Settings, matrix: Any, n_features: int, space: Any) -> Deck:
    size = min(settings.max_features_per_tree or n_features, n_features)
    max_features = min(settings.max_features, size)
    is_dealt_whole = max_features == n_features and getattr(matrix, "feature_stride", 0) == 1
    return Deck._make(
        [*(space(n_features, np.int32) for _ in range(4)), int(size), int(max_features), bool(is_dealt_whole)]
    )


def _new_monotonic(directions: np.ndarray | None, max_nodes: int, space: Any) -> Monotonic | None:
    if directions is None or not np.any(directions):
        return None
    lower, upper = space(max_nodes, np.float64), space(max_nodes, np.float64)
    lower[:, 0], upper[:, 0] = -np.inf, np.inf
    return Monotonic(as_input(directions, np.float32), lower, upper)


def new_workspace(
    ranks: np.ndarray | SparseRanks,
    features: Features,
    target: Target,
    settings: Settings,
    max_rows: int,
    has_whole_weights: bool,
    n_workers: int,
) -> Workspace:
    """Return scratch space for workers that grow trees of up to `max_rows` distinct rows."""
    space, rules = partial(scratch, n_workers), rules_for(settings, max_rows)
    # Such rows need nothing but what they carry, so they can be merged or renumbered.
    are_self_contained = target.n_outputs == 1 and settings.criterion not in ("absolute_error", "poisson")
    matrix: Any
    if isinstance(ranks, SparseRanks):
        n_groups = are_self_contained * max(1, sum(target.n_classes))
        matrix = new_sparse(ranks, n_groups, rules.min_rows, max_rows, n_workers)
    else:
        reads_most_lines = ranks.shape[1] <= 32 * settings.max_features
        copies_rows = are_self_contained and reads_most_lines and settings.max_leaf_nodes is None
        matrix = _as_matrix(ranks, copies_rows, n_workers)
    criterion, leaf_kind, n_channels = new_criterion(settings.criterion, target, n_workers, max_rows)
    half = max_rows + PREFETCH_ROWS + LANES  # vector loads and prefetches look past a node's end
    records = space(2 * half * RECORD_WORDS, ROW)
    bag = Bag(records, records.view(RANK), space(half, np.float32), half)
    n_nodes, queue, pruning = rules.max_nodes, None, None
    if settings.max_leaf_nodes is not None:
        queue = BestFirst(space(n_nodes * NODE_SIZE, np.int64), space(n_nodes, np.int64))
    if settings.ccp_alpha > 0:
        numbers = (space(n_nodes, np.int64) for _ in range(3))
        pruning = Pruning(float(settings.ccp_alpha), space(n_nodes, np.float64), *numbers)
    return Workspace(
        matrix=matrix,
        criterion=criterion,
        leaf_kind=leaf_kind,
        cutter=_new_cutter(settings, features, space, max_rows, n_channels, has_whole_weights),
        monotonic=_new_monotonic(settings.monotonic_cst, n_nodes, space),
        queue=queue,
        pruning=pruning,
        deck=_new_deck(settings, matrix, ranks.shape[1], space),
        bag=bag,
        stack=space((rules.max_depth + 2) * NODE_SIZE, np.int64),
        small_tiles=space(SMALL_TILES, RANK),
        best_ranks=space(half, RANK),
    )
