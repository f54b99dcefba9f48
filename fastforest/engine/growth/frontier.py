"""The nodes that wait for their turn.

Nodes wait on a stack, so that a subtree is finished while its rows are in the cache. Leaves are written
many at a time, so that no branch has to guess which children are leaves.
"""

from typing import NamedTuple

from fastforest.engine.ordering import pop, push
from fastforest.engine.runtime.compiling import step, variant
from fastforest.engine.runtime.pointers import Pointer, pick


class Node(NamedTuple):
    """A node that is not finished. `n_left` is zero until a split has divided its rows."""

    number: int
    start: int
    size: int
    depth: int
    seed: int
    n_left: int


NODE_SIZE = len(Node._fields)
LEAF_BATCH = 64
FIRST_STACKED = LEAF_BATCH + 1


class Pending(NamedTuple):
    """How much is used of an array of nodes: leaves from its start, and a stack from `FIRST_STACKED`."""

    n_leaves: int
    n_stacked: int


class BestFirst(NamedTuple):
    """Nodes whose split is known, in a heap by gain."""

    nodes: Pointer
    heap: Pointer


@step
def write_node(nodes: Pointer, index: int, node: Node) -> None:
    """Store a node in an array of them."""
    at = nodes + index * NODE_SIZE
    at[0], at[1], at[2], at[3], at[4], at[5] = node


@step
def read_node(nodes: Pointer, index: int) -> Node:
    """Load a node from an array of them."""
    at = nodes + index * NODE_SIZE
    return Node(at[0], at[1], at[2], at[3], at[4], at[5])


@step
def put_off(nodes: Pointer, pending: Pending, node: Node, is_leaf: bool) -> Pending:
    """Let a node wait, to be split or written as a leaf."""
    write_node(nodes, pick(is_leaf, pending.n_leaves, FIRST_STACKED + pending.n_stacked), node)
    return Pending(pending.n_leaves + is_leaf, pending.n_stacked + 1 - is_leaf)


@step
def take_next(nodes: Pointer, pending: Pending) -> tuple[Node, Pending]:
    """Take the last node off the stack."""
    return read_node(nodes, FIRST_STACKED + pending.n_stacked - 1), Pending(
        pending.n_leaves, pending.n_stacked - 1
    )


@variant
def postpone(queue: BestFirst | None, n_waiting: int, gains: Pointer, node: Node) -> bool:
    """Let a split wait for better ones; tell whether it does. Depth-first growth never waits."""
    return False


@variant
def take_best(queue: BestFirst | None, n_waiting: int, gains: Pointer, default: Node) -> Node:
    """Return the waiting node that gains most."""
    return default


@postpone.register(BestFirst)
def _enqueue(queue: BestFirst, n_waiting: int, gains: Pointer, node: Node) -> bool:
    write_node(queue.nodes, node.number, node)
    push(queue.heap, n_waiting, gains, node.number)
    return True


@take_best.register(BestFirst)
def _dequeue(queue: BestFirst, n_waiting: int, gains: Pointer, default: Node) -> Node:
    return read_node(queue.nodes, pop(queue.heap, n_waiting, gains))
