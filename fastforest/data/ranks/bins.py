"""Learn each feature's bins from blocks of floats.

Rows are taken in *runs* of a fixed length, however they were chunked. A run is sorted and reduced to
the values that bound its bins, and these summaries are reduced again in the same way. Memory is thus
bounded, and a feature with few enough distinct values keeps every one.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from fastforest.engine.ordering import starts_of
from fastforest.engine.ranks import binning
from fastforest.engine.ranks.inputs import Features
from fastforest.engine.ranks.search_grids import SearchGrids, build_search_grids
from fastforest.engine.ranks.transposing import transposed
from fastforest.engine.runtime.threads import map_in_threads

_RUN_CELLS = 2**25
_LEAST_RUN_ROWS = 2**17
_SUMMARIES_PER_MERGE = 4
_CELLS_PER_WORKER = 2**18


@dataclass(frozen=True, eq=False)
class Bins:
    """Maps values to ranks: a value's rank is the number of its feature's edges below it.

    Attributes
    ----------
    edge_start : int64 array of shape (n_features + 1,)
        Where each feature's edges begin.
    edges : float64 array
        The upper edge of each bin. A feature's last edge is infinity.
    """

    edge_start: np.ndarray
    edges: np.ndarray

    @property
    def n_features(self) -> int:
        """The number of features."""
        return len(self.edge_start) - 1

    @property
    def nbytes(self) -> int:
        """The memory that the edges and their search grids take."""
        return sum(array.nbytes for array in self.search_grids)

    def inner_edges(self, feature: int) -> np.ndarray:
        """Return a feature's edges but for the last."""
        return self.edges[self.edge_start[feature] : self.edge_start[feature + 1] - 1]

    @cached_property
    def search_grids(self) -> SearchGrids:
        """The edges, ready for a search."""
        return build_search_grids(self.edge_start, self.edges)


def learn_bins(
    blocks: Iterable[np.ndarray], n_levels: np.ndarray, n_workers: int, n_columns: int | None = None
) -> tuple[Bins, Features]:
    """Return bins for the rows of dense blocks, and the raw values that their ranks stand for.

    The width of the table, `n_columns`, sets the length of a run. Nothing else ties a feature to the others.
    """
    pending: list[list[np.ndarray]] = []
    runs = _runs(blocks, max(_LEAST_RUN_ROWS, _RUN_CELLS // (n_columns or len(n_levels))))
    for run, is_last in runs:
        if is_last:
            run += [summary for level in pending for summary in level]
            break
        _add_summary(pending, _summarise(run, n_workers), n_workers)
        run.clear()
    lowest, highest, n_bins = bound_bins(run, n_workers)
    bound_start = np.arange(len(n_bins)) * lowest.shape[1]
    return bins_between(lowest.ravel(), highest.ravel(), bound_start, n_bins, n_levels, n_workers)


def bins_between(
    lowest: np.ndarray,
    highest: np.ndarray,
    bound_start: np.ndarray,
    n_bins: np.ndarray,
    n_levels: np.ndarray,
    n_workers: int = 1,
) -> tuple[Bins, Features]:
    """Return bins from the lowest and highest value of each, which for a feature begin at `bound_start`."""
    if np.any((n_levels > 0) & (n_levels != n_bins)):
        raise ValueError("The data changed while it was being read: a column's levels differ.")
    start = starts_of(n_bins)
    edges, centres = np.empty(start[-1]), np.empty(start[-1])
    job = binning.EdgeJob(lowest, highest, bound_start, start, edges, centres)
    binning.place_edges(job, len(n_bins), min(n_workers, 1 + len(edges) // _CELLS_PER_WORKER))
    return Bins(start, edges), Features(start, centres, n_levels)


def _runs(blocks: Iterable[np.ndarray], run_rows: int) -> Iterator[tuple[list[np.ndarray], bool]]:
    """Regroup blocks into lists of `run_rows` rows, and tell which list is the last."""
    run: list[np.ndarray] = []
    room = run_rows
    for block in blocks:
        while len(block):
            if not room:
                yield run, False
                run, room = [], run_rows
            run.append(block[:room])
            block, room = block[room:], room - len(run[-1])
    yield run, True


def _add_summary(pending: list[list[np.ndarray]], summary: np.ndarray, n_workers: int) -> None:
    """Merge only summaries of equally many runs, so that early rows keep their share of the bins."""
    for level in pending:
        level.append(summary)
        if len(level) < _SUMMARIES_PER_MERGE:
            return
        summary = _summarise(level, n_workers)
        level.clear()
    pending.append([summary])


def _summarise(blocks: list[np.ndarray], n_workers: int) -> np.ndarray:
    lowest, highest, n_bins = bound_bins(blocks, n_workers)
    unused = np.arange(n_bins.max()) >= n_bins[:, None]
    return np.hstack([np.where(unused, np.nan, bound[:, : n_bins.max()]) for bound in (lowest, highest)]).T


def bound_bins(blocks: list[np.ndarray], n_workers: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the lowest and highest value of each bin, a row per feature, and the number of bins."""
    n_rows, n_features = sum(map(len, blocks)), blocks[0].shape[1]
    n_workers = max(1, min(n_workers, n_rows * n_features // _CELLS_PER_WORKER))
    values = transposed(blocks, n_workers)
    parts = np.array_split(values, min(n_features, 8 * n_workers)) if n_workers > 1 else [values]
    map_in_threads(np.ndarray.sort, parts, n_workers)
    lowest, highest = np.empty((2, n_features, min(n_rows, binning.MAX_BINS)), values.dtype)
    lowest[:, 0] = highest[:, 0] = np.nan  # a feature without values still has one bin
    n_bins = np.empty(n_features, np.int64)
    binning.choose_bins(binning.BinJob(values, n_rows, lowest, highest, n_bins), n_features, n_workers)
    return lowest, highest, np.maximum(n_bins, 1)
