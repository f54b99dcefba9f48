"""Grow a batch of trees, with the same result on any number of workers.

A task is a whole tree, unless that would leave workers idle on large trees. Then the top nodes are split
in *waves*, a task each, until the subtrees below them are small enough to share out evenly. Each subtree
is then a task, the largest first, and the pieces are spliced in the order in which one worker grows them.
"""

from collections.abc import Callable
from functools import partial

import numpy as np

from fastforest.engine.criteria.moments import new_rows
from fastforest.engine.growth.frontier import NODE_SIZE, Node
from fastforest.engine.growth.grower import GrowthJob, PartsJob, grow_parts
from fastforest.engine.growth.parts.handover import Handover, Part, new_handover
from fastforest.engine.growth.parts.splicing import Place, SpliceJob, splice
from fastforest.engine.growth.search.dense import Dense
from fastforest.engine.growth.tree_buffers import SIZES_STRIDE, TreeBuffer, new_buffers

_CELLS_PER_WORKER = 2**20  # rows times candidates times depth; fewer do not repay the waves
_USUAL_DEPTH = 16
_SUBTREES_PER_WORKER = 3
_SMALLER_IN_WAVE = 4  # a wave lasts as long as its largest node, so nodes this much smaller come free
_TOPS_PER_WORKER = 16  # ends the waves where splits only peel off a few rows


def bind_batch(job: GrowthJob, n_trees: int, n_workers: int) -> Callable[[], None]:
    """Return a function that grows a batch's first `n_trees` trees. The workspace must suit `n_workers`."""
    n_sharing = min(n_workers, _workers_repaid(job, n_trees))
    if n_sharing > n_trees:
        return partial(_grow_in_waves, job, n_trees, n_sharing)
    roots = np.zeros((n_trees, len(Part._fields)), np.int64)
    roots[:, Part._fields.index("tree")] = np.arange(n_trees)
    return grow_parts.bind(PartsJob(job, roots, _new_handover(job, n_trees, 0, 0)), n_trees, n_workers)


def _workers_repaid(job: GrowthJob, n_trees: int) -> int:
    space, depth = job.workspace, min(job.rules.max_depth, _USUAL_DEPTH)
    if any(option is not None for option in (space.queue, space.pruning, space.monotonic)):
        return 0  # these keep state by node number, across the whole tree
    return n_trees * space.bag.size * space.pool.max_features * depth // _CELLS_PER_WORKER


def _new_handover(job: GrowthJob, n_trees: int, n_parts: int, n_rows: int) -> Handover:
    rows = new_rows(lambda size, kind: np.empty((n_trees, size), kind), n_rows, job.targets.dtype)
    return new_handover(n_trees, n_parts, rows, job.workspace.pool.n_features)


class _Plan:
    """The parts of one tree, and the nodes that wait to become parts."""

    def __init__(self, job: GrowthJob, tree: int, n_workers: int) -> None:
        self._job, self._tree, self._n_workers = job, tree, n_workers
        self._n_leaves = self._n_values = 0
        self._children: list[list[tuple[int, int]]] = []  # of each part: a node in its piece, and a part
        self._waiting = [(0, Node(0, 0, job.workspace.bag.size, 0, 0, 0))]  # with the parent's part
        self.parts: list[Part] = []

    def next_wave(self) -> list[Part]:
        """Return the nodes to split next; none once the subtrees can be shared out evenly."""
        self._waiting.sort(key=lambda waiting: -waiting[1].size)
        sizes = [node.size for _, node in self._waiting]
        most = sum(sizes) / (_SUBTREES_PER_WORKER * self._n_workers)
        if not sizes or sizes[0] <= most:
            return []
        n_large = sum(size * _SMALLER_IN_WAVE > most for size in sizes)
        return self._take(min(n_large, _TOPS_PER_WORKER * self._n_workers - len(self.parts)), is_top=True)

    def add_children(self, part: Part, handover: Handover) -> None:
        """Let the children of a top part wait, now that it has been grown."""
        children = handover.children[self._tree].reshape(-1, 2, NODE_SIZE)[part.number].tolist()
        self._waiting += [(part.number, node) for node in map(Node._make, children) if node.size]

    def subtrees(self) -> list[Part]:
        """Return a part for each node that still waits."""
        return self._take(len(self._waiting), is_top=False)

    def _take(self, count: int, is_top: bool) -> list[Part]:
        first = len(self.parts)
        for parent, node in self._waiting[:count]:
            self._add_part(parent, node, is_top)
        del self._waiting[:count]
        return self.parts[first:]

    def _add_part(self, parent: int, node: Node, is_top: bool) -> None:
        number, rules, space = len(self.parts), self._job.rules, self._job.workspace
        first_node = node.start, node.size, node.depth, node.seed
        self.parts.append(
            Part(self._tree, number, parent, is_top, self._n_leaves, self._n_values, *first_node)
        )
        self._children.append([])
        if number:
            self._children[parent].append((node.number, number))
        n_leaves = min(node.size // rules.min_rows, 2 ** min(rules.max_depth - node.depth, 31))
        n_leaves = 2 if is_top else n_leaves
        self._n_leaves += n_leaves
        self._n_values += min(n_leaves * space.n_values, node.size * space.n_outputs)

    def lay_out(self, pieces: TreeBuffer, buffers: TreeBuffer) -> list[Place]:
        """Return the place of each part, depth first and left first, and set the sizes of the whole tree."""
        sizes = pieces.sizes[self._tree].reshape(-1, SIZES_STRIDE)[: len(self.parts), :3].tolist()
        places, stack, n_nodes, n_leaves, n_values = {}, [(0, 0)], 1, 0, 0
        while stack:
            root, number = stack.pop()
            places[number] = Place(root, n_nodes, n_leaves, n_values)
            stack += [
                (n_nodes + node - 1, part) for node, part in sorted(self._children[number], reverse=True)
            ]
            n_nodes += sizes[number][0] - 1
            n_leaves += sizes[number][1]
            n_values += sizes[number][2]
        buffers.sizes[self._tree, :3] = n_nodes, n_leaves, n_values
        return [places[part.number] for part in self.parts]


def _new_pieces(job: GrowthJob, n_trees: int, n_tops: int) -> TreeBuffer:
    """Return room for the subtrees, which together are no larger than a tree, and for two leaves a top."""
    buffers, n_top_leaves = job.batch.buffer, 2 * n_tops
    n_values = buffers.value.shape[1] + n_top_leaves * job.workspace.n_values
    return new_buffers(n_trees, buffers.leaf_rows.shape[1] + n_top_leaves, n_values, 2 * n_tops + 1)


def _keeping_row_numbers(job: GrowthJob) -> GrowthJob:
    """Stop workers from copying the ranks of subtrees, which gives rows numbers that only they know."""
    matrix = job.workspace.matrix
    if isinstance(matrix, Dense):
        matrix = matrix._replace(copies=matrix.copies._replace(large=0, small=0))
    return job._replace(workspace=job.workspace._replace(matrix=matrix))


def _grow_largest_first(job: GrowthJob, parts: list[Part], handover: Handover, n_workers: int) -> None:
    if parts:
        table = np.array(sorted(parts, key=lambda part: -part.size), np.int64)
        grow_parts(PartsJob(job, table, handover), len(parts), n_workers)


def _grow_in_waves(job: GrowthJob, n_trees: int, n_workers: int) -> None:
    workers_per_tree = -(-n_workers // n_trees)
    plans = [_Plan(job, tree, workers_per_tree) for tree in range(n_trees)]
    n_tops, buffers = _TOPS_PER_WORKER * workers_per_tree, job.batch.buffer
    pieces, handover = (
        _new_pieces(job, n_trees, n_tops),
        _new_handover(job, n_trees, n_tops, job.workspace.bag.size),
    )
    job = job._replace(batch=job.batch._replace(buffer=pieces))
    top_job = _keeping_row_numbers(job)
    while wave := [part for plan in plans for part in plan.next_wave()]:
        _grow_largest_first(top_job, wave, handover, n_workers)
        for part in wave:
            plans[part.tree].add_children(part, handover)
    _grow_largest_first(job, [part for plan in plans for part in plan.subtrees()], handover, n_workers)
    parts = np.array([part for plan in plans for part in plan.parts], np.int64)
    places = np.array([place for plan in plans for place in plan.lay_out(pieces, buffers)], np.int64)
    splice(SpliceJob(parts, places, pieces, buffers), len(parts), n_workers)
