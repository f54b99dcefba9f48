"""Ranks that lie on a cluster in slabs of columns, and the tasks that grow trees on them."""

import time
from collections import Counter
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from distributed import Client, Future, as_completed

from fastforest.data.aliases import Facts
from fastforest.data.ranks.ranking import training_blocks
from fastforest.engine.boosting.chain import new_matrix
from fastforest.engine.growth import Grown, Sampler
from fastforest.engine.growth.search.dense import new_ranks
from fastforest.engine.trees.forest import Forest
from fastforest.training.boosting.bags import Bag, Work, boost_bag
from fastforest.training.memory.limits import Needs, free_bytes, parse_size
from fastforest.training.memory.out_of_core import AbsentRanks, mean_out_of_bag_in
from fastforest.training.progress import Report
from fastforest.training.recipe import Recipe, join_grown

# A worker also holds slabs, targets and scratch space, and Dask spills at 60% of its limit.
_SHARES_OF_A_WORKER = 4
_ATTEMPTS = 3


class Capacity(NamedTuple):
    """The worker of each thread, the least memory of a worker, and that for rows on a worker and a thread."""

    threads: list[str]
    memory_limit: int
    worker_bytes: int
    thread_bytes: int


def preferring(worker: str) -> Facts:
    """Return the options that deal a task to a worker. Dask would keep all tasks near their input."""
    return {"workers": worker, "allow_other_workers": True}


def _live_workers(client: Client) -> Facts:
    """Return the workers, waiting for one with a task, for an adaptive cluster starts none without."""
    while not (workers := client.scheduler_info(n_workers=-1)["workers"]):
        client.submit(int, pure=False).result()
    return workers


def capacity_of(client: Client, max_memory: int | str | None) -> Capacity:
    """Describe the workers that a cluster has now, waiting if it has none."""
    workers = _live_workers(client)
    limits = {address: worker["memory_limit"] for address, worker in workers.items()}
    if not all(limits.values()):
        limits = client.run(free_bytes) | {address: size for address, size in limits.items() if size}
    limit = parse_size(max_memory) or min(limits.values()) // _SHARES_OF_A_WORKER
    most = max(worker["nthreads"] for worker in workers.values())
    threads = [address for k in range(most) for address, worker in workers.items() if k < worker["nthreads"]]
    return Capacity(threads, min(limits.values()), limit, max(1, limit // most))


class ClusterRanks(AbsentRanks):
    """Ranks in the futures `slabs`. `recipe` is the workers' own copy of the fit's recipe.

    A fit that grows several forests has none, and sends them the recipe of each.
    """

    def __init__(
        self,
        client: Client,
        slabs: list[Future],
        recipe: Future | None,
        shape: tuple[int, int],
        max_memory: int | str | None,
    ) -> None:
        self._client, self._slabs, self._recipe, self.shape = client, slabs, recipe, shape
        self._capacity = capacity_of(client, max_memory)

    def _submit(self, function: Callable[..., object], *arguments: object, **options: object) -> Future:
        return self._client.submit(function, *arguments, pure=False, **options)

    def _pieces(self, rows: slice | np.ndarray | Future) -> list[Future]:
        """Cut rows out of each slab, on the worker that holds it."""
        return [self._submit(_take, slab, rows) for slab in self._slabs]

    def take(self, rows: np.ndarray) -> np.ndarray:
        """Fetch the ranks of a few rows."""
        return _side_by_side(self._client.gather(self._pieces(rows)))

    def grow(self, recipe: Recipe, seeds: np.ndarray, report: Report) -> Grown:
        """Deal trees to workers that each hold all ranks or, if those do not fit, the rows of a group."""
        needs = Needs(self.shape, recipe.sampler.max_rows, recipe.target, len(seeds))
        if needs.all_ranks <= self._capacity.worker_bytes:
            n_threads = max(Counter(self._capacity.threads).values())
            needs.require(needs.all_ranks, n_threads, self._capacity.memory_limit)
            matrix, most = self._submit(_Matrix, self._slabs), len(seeds)
        else:
            matrix, most = (
                None,
                needs.trees_within(self._capacity.thread_bytes, "max_memory, on each thread,"),
            )

        sent = self._recipe or self._client.scatter(recipe, hash=False, broadcast=True)

        def submit(trees: slice, where: Facts) -> Future:
            if matrix is not None:
                return self._submit(_grow_on_all, sent, matrix, seeds[trees], **where)
            rows = self._submit(Recipe.drawn_rows, sent, seeds[trees], **where)
            return self._submit(_grow_on_drawn, sent, rows, self._pieces(rows), seeds[trees], **where)

        parts = {}
        for trees, grown in self._deal(submit, _shrinking(len(seeds), len(self._capacity.threads), most)):
            parts[trees.start] = grown
            report(len(grown.gains))
        del grown
        return join_grown([parts.pop(first) for first in sorted(parts)])

    @property
    def n_threads(self) -> int:
        """The threads of all workers."""
        return len(self._capacity.threads)

    def boost(self, work: Work, n_bags: int, deadline: float | None, report: Report) -> list[Bag]:
        """Deal bags to workers, which each hold all ranks. Here the recipe makes `work` from its seed."""
        matrix, bags = self._submit(_Matrix, self._slabs), {}

        def submit(folds: slice, where: Facts) -> Future:
            n_turns = -(-n_bags // self.n_threads) - folds.start // self.n_threads
            seconds = deadline and (deadline - time.perf_counter()) / n_turns
            return self._submit(_boost_on_all, self._recipe, matrix, work.seed, folds.start, seconds, **where)

        for folds, bag in self._deal(submit, _shrinking(n_bags, self.n_threads, 1)):
            bags[folds.start] = bag
            report(len(bag.grown.gains))
        return [bags[fold] for fold in range(n_bags)]

    def mean_out_of_bag(self, forest: Forest, sampler: Sampler, seeds: np.ndarray) -> np.ndarray:
        """Send the forest to the workers, and give each thread runs of rows."""
        (n_rows, n_features), limit = self.shape, self._capacity.thread_bytes // 2
        n_small = -(-4 * n_rows * n_features // self._capacity.thread_bytes)
        n_runs = min(n_rows, max(len(self._capacity.threads), n_small))
        runs = [slice(*ends) for ends in pairwise(n_rows * k // n_runs for k in range(n_runs + 1))]

        def submit(rows: slice, where: Facts) -> Future:
            pieces = self._pieces(rows)
            return self._submit(_mean_out_of_bag, self._recipe, sent, seeds, rows, pieces, limit, **where)

        means = np.empty((n_rows, forest.n_values))
        for attempt in range(1, _ATTEMPTS + 1):
            sent = self._client.scatter(forest, hash=False)
            try:
                for rows, part in self._deal(submit, iter(runs)):
                    means[rows] = part
                break
            except CancelledError:  # a worker died with the only copy of the forest
                if attempt == _ATTEMPTS:
                    raise
        return means

    def _deal(
        self, submit: Callable[[slice, Facts], Future], shares: Iterator[slice]
    ) -> Iterator[tuple[slice, Any]]:
        """Keep one task on each thread, so that inputs never pile up; yield results as they come."""
        running: dict[Future, tuple[slice, str]] = {}
        finished = as_completed(loop=self._client.loop)

        def fill() -> None:
            idle = Counter({address: w["nthreads"] for address, w in _live_workers(self._client).items()})
            idle.subtract(worker for _, worker in running.values())
            for worker, share in zip(idle.elements(), shares, strict=False):
                future = submit(share, preferring(worker))
                running[future] = share, worker
                finished.add(future)

        try:
            fill()
            for future in finished:
                share, _ = running.pop(future)
                fill()
                yield share, future.result()
        finally:
            self._client.cancel(list(running))


def _shrinking(n_trees: int, n_threads: int, most: int) -> Iterator[slice]:
    """Yield ever smaller runs of trees: few tasks, yet all threads end together."""
    start = 0
    while start < n_trees:
        size = min(most, -(-(n_trees - start) // (2 * n_threads)))
        yield slice(start, start + size)
        start += size


def _take(slab: np.ndarray, rows: slice | np.ndarray) -> np.ndarray:
    return slab[rows] if isinstance(rows, slice) else slab.take(rows, axis=0)


def _side_by_side(pieces: list[np.ndarray]) -> np.ndarray:
    ranks = new_ranks(len(pieces[0]), sum(piece.shape[1] for piece in pieces))
    return np.concatenate(pieces, axis=1, out=ranks)


class _Matrix:
    """All ranks, which regain their padding on the way to another worker, so that no task copies them."""

    def __init__(self, slabs: list[np.ndarray]) -> None:
        self.ranks = _side_by_side(slabs)

    def __reduce__(self) -> tuple[object, ...]:
        return _Matrix, ([self.ranks],)

    def __sizeof__(self) -> int:
        return self.ranks.nbytes


def _grow_on_all(recipe: Recipe, matrix: _Matrix, seeds: np.ndarray) -> Grown:
    return recipe.grow(matrix.ranks, seeds)


def _boost_on_all(
    recipe: Callable[[int, np.ndarray], Work], matrix: _Matrix, seed: int, number: int, seconds: float | None
) -> Bag:
    deadline, work = seconds and time.perf_counter() + seconds, recipe(seed, matrix.ranks)
    return boost_bag(work, new_matrix(matrix.ranks, work.features, 1), number, 1, deadline)


def _grow_on_drawn(recipe: Recipe, rows: np.ndarray, pieces: list[np.ndarray], seeds: np.ndarray) -> Grown:
    return recipe.on_rows(rows).grow(_side_by_side(pieces), seeds)


def _mean_out_of_bag(
    recipe: Recipe, forest: Forest, seeds: np.ndarray, rows: slice, pieces: list[np.ndarray], limit: int
) -> np.ndarray:
    ranks = _side_by_side(pieces)

    def blocks() -> Iterator[np.ndarray]:
        return (block for _, block in training_blocks(ranks))

    return mean_out_of_bag_in(range(rows.start, rows.stop), blocks, forest, recipe.sampler, seeds, limit, 1)
