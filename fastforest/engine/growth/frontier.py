"""The nodes that wait for their turn, and the rows that they hold."""

from typing import Any, NamedTuple

from fastforest.engine.criteria.moments import Rows, rows_at
from fastforest.engine.ordering import pop, push
from fastforest.engine.runtime.compiling import step, variant
from fastforest.engine.runtime.lanes import LANES
from fastforest.engine.runtime.pointers import Pointer


class Bag(NamedTuple):
    """A tree's in-bag rows, twice over: a split moves a node's run of rows to the other half."""

    records: Pointer
    as_tiles: Pointer
    """The same memory. Until a node is split, its run in the other half is free to hold its tile."""
    moment: Pointer
    half: int


class Node(NamedTuple):
    """A node that is not finished. `n_left` is zero until a split has divided its rows."""

    number: int
    start: int
    size: int
    depth: int
    seed: int
    n_left: int


NODE_SIZE = len(Node._fields)


class BestFirst(NamedTuple):
    """Nodes whose split is known, in a heap by gain."""

    nodes: Pointer
    heap: Pointer


@step
def rows_in(bag: Bag, depth: int, start: int, size: int) -> Rows:
    """Return a run of rows as it lies at a depth."""
    return rows_at(bag.records, start + (depth & 1) * bag.half, size, bag.moment)


@step
def spare_tile(bag: Bag, node: Node) -> Pointer:
    """Return room for a node's tile."""
    return bag.as_tiles + (node.start + (~node.depth & 1) * bag.half) * LANES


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


@variant
def postpone(queue: Any, n_waiting: int, gains: Pointer, node: Node) -> bool:
    """Let a split wait for better ones; tell whether it does. Depth-first growth never waits."""
    return False


@variant
def take_best(queue: Any, n_waiting: int, gains: Pointer, default: Node) -> Node:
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
