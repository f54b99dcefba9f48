"""Boost bags on this machine's threads."""

import threading
import time

import numpy as np

from fastforest.data.aliases import Ranks
from fastforest.data.ranks.ranking import training_blocks
from fastforest.engine.boosting.chain import Matrix, new_matrix
from fastforest.engine.growth.search.dense import new_ranks
from fastforest.engine.runtime.threads import map_in_threads
from fastforest.training.boosting.bags import Bag, Work, boost_bag
from fastforest.training.memory.limits import require_memory
from fastforest.training.progress import Report

_ROWS_PER_WORKER = 2**15


class Threads:
    """Boosts bags side by side or, where they are fewer than the threads, with threads inside a stage."""

    def __init__(self, ranks: Ranks, n_threads: int) -> None:
        self._ranks, self.n_threads = ranks, n_threads

    def boost(self, work: Work, n_bags: int, deadline: float | None, report: Report) -> list[Bag]:
        """Return the first `n_bags` bags. Those that take turns on a thread share its time equally."""
        n_side_by_side = min(n_bags, self.n_threads)
        n_inside = min(self.n_threads // n_side_by_side, 1 + len(work.folds) // _ROWS_PER_WORKER)
        matrix, has_failed = self._matrix(work, n_side_by_side), threading.Event()

        def go_on(n_stages: int) -> None:
            report(n_stages)
            if has_failed.is_set():  # as after Ctrl-C, which only one thread hears
                raise InterruptedError

        def boost(number: int) -> Bag | None:
            now, n_turns = time.perf_counter(), -(-n_bags // n_side_by_side) - number // n_side_by_side
            own_deadline = deadline and now + (deadline - now) / n_turns
            try:
                return boost_bag(work, matrix, number, n_inside, own_deadline, go_on)
            except InterruptedError:
                return None
            except BaseException:
                has_failed.set()
                raise

        return list(filter(None, map_in_threads(boost, range(n_bags), n_side_by_side)))

    def _matrix(self, work: Work, n_chains: int) -> Matrix:
        ranks, (n_rows, n_features) = self._ranks, self._ranks.shape
        n_copies = 1 if isinstance(ranks, np.ndarray) else 2
        n_bytes = n_rows * (2 * n_copies * n_features + n_chains * (60 + 12 * len(work.objective.start)))
        job = f"boosting {n_rows:,} rows by {n_features:,} features"
        require_memory(n_bytes, job, "Use fewer rows or columns, or a random forest.")
        if not isinstance(ranks, np.ndarray):
            ranks = new_ranks(n_rows, n_features)
            for rows, block in training_blocks(self._ranks):
                ranks[rows] = block
        return new_matrix(ranks, work.features, self.n_threads)
