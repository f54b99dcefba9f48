"""The node table: all trees of a forest in flat arrays, one per field.

`nodes` describes the splits. Only leaves hold values and weights; those of inner nodes are sums over leaves.
"""

from dataclasses import dataclass, fields, replace
from functools import cached_property

import numpy as np

from fastforest.engine.ordering import starts_of
from fastforest.engine.runtime.pointers import as_input
from fastforest.engine.trees.nodes import (
    Routes,
    feature_at,
    is_leaf_at,
    last_left_rank_at,
    leaf_at,
    left_child_at,
    missing_left_at,
    split_code,
)

_ALL = slice(None)


@dataclass(frozen=True, eq=False)
class Forest:
    """Fitted trees.

    Attributes
    ----------
    node_start, leaf_start : int64 arrays of shape (n_trees + 1,)
        Where each tree's nodes and leaves begin.
    child, feature_code, threshold : arrays of shape (n_nodes,)
        The splits, packed as `nodes` describes.
    level_start : int64 array of shape (n_features,)
        Where a category's levels begin in a row of `level_order`; -1 for a numeric feature.
    level_order : uint16 array of shape (n_trees, max(1, total levels))
        The rank that each tree gives each level.
    n_values : int
        How many numbers a leaf predicts: one per output of a regression, one for two classes (the
        share of the second), and otherwise one per class, output after output.
    value : float64 array
        Leaf predictions. Where `entry_start` is empty, `n_values` for each leaf.
    entry_start, entry_column : int64 and int32 arrays
        Otherwise `value` is a sparse matrix, in CSR form, of the classes that each leaf holds.
    leaf_rows, leaf_weight, leaf_impurity : arrays of shape (n_leaves,)
        Distinct in-bag rows, their weight in units of `weight_unit`, and their impurity (zero in a
        classifier, where it follows from the values). Each has the narrowest type that is exact.
    weight_unit : float
        The power of two by which sample weights were divided.
    """

    node_start: np.ndarray
    leaf_start: np.ndarray
    child: np.ndarray
    feature_code: np.ndarray
    threshold: np.ndarray
    level_start: np.ndarray
    level_order: np.ndarray
    n_values: int
    value: np.ndarray
    entry_start: np.ndarray
    entry_column: np.ndarray
    leaf_rows: np.ndarray
    leaf_weight: np.ndarray
    leaf_impurity: np.ndarray
    weight_unit: float

    @property
    def n_trees(self) -> int:
        """The number of trees."""
        return len(self.node_start) - 1

    @property
    def n_features(self) -> int:
        """The number of features that a row of ranks must have."""
        return len(self.level_start)

    @property
    def nbytes(self) -> int:
        """The memory that the arrays take."""
        return sum(getattr(getattr(self, field.name), "nbytes", 0) for field in fields(self))

    @property
    def features(self) -> np.ndarray:
        """The feature that each node splits on; zero at a leaf."""
        return feature_at(self, _ALL).astype(np.intp, copy=False)

    @property
    def missing_left(self) -> np.ndarray:
        """Whether each node sends missing values left."""
        return missing_left_at(self, _ALL).astype(bool)

    @property
    def last_left_ranks(self) -> np.ndarray:
        """The highest rank that each node sends left: -1 if none, and maybe past the feature's last."""
        return last_left_rank_at(self, _ALL)

    @property
    def is_leaf(self) -> np.ndarray:
        """Whether each node is a leaf."""
        return is_leaf_at(self, _ALL)

    @property
    def leaf_numbers(self) -> np.ndarray:
        """Each node's number among the leaves of its tree; valid at leaves."""
        return leaf_at(self, _ALL)

    @property
    def left_children(self) -> np.ndarray:
        """Each node's left child, which the right one follows; valid at inner nodes."""
        return left_child_at(self, np.arange(len(self.child)))

    @property
    def tree_of_nodes(self) -> np.ndarray:
        """The tree that each node belongs to."""
        return np.repeat(np.arange(self.n_trees), np.diff(self.node_start))

    def with_last_left_ranks(self, nodes: np.ndarray, ranks: np.ndarray) -> "Forest":
        """Return the trees with other thresholds at some inner nodes."""
        threshold = self.threshold.copy()
        threshold[nodes] = ranks + self.missing_left[nodes]
        return replace(self, threshold=threshold)

    def on_features(self, used: np.ndarray) -> "Forest":
        """Return the same trees for rows that hold only the sorted features `used`."""
        codes = split_code(used.searchsorted(self.features), self.missing_left).astype(
            self.feature_code.dtype
        )
        return replace(self, feature_code=codes, level_start=self.level_start[used])

    @cached_property
    def routes(self) -> Routes:
        """The splits, ready for a kernel."""
        arrays = [as_input(getattr(self, name)) for name in Routes._fields[:-1]]
        return Routes._make([*arrays, bool((self.level_start >= 0).any())])

    def leaf_values(self, tree: int) -> np.ndarray:
        """Return one tree's leaf predictions as a dense array of shape (n_leaves, n_values)."""
        first, last = self.leaf_start[tree : tree + 2]
        if not len(self.entry_start):
            return self.value.reshape(-1, self.n_values)[first:last]
        starts = self.entry_start[first : last + 1]
        entries = slice(starts[0], starts[-1])
        dense = np.zeros((last - first, self.n_values))
        dense[np.repeat(np.arange(last - first), np.diff(starts)), self.entry_column[entries]] = self.value[
            entries
        ]
        return dense

    def select(self, start: int, stop: int) -> "Forest":
        """Return trees `start` to ``stop - 1``, sharing this forest's memory."""
        nodes, leaves = slice(*self.node_start[[start, stop]]), slice(*self.leaf_start[[start, stop]])
        entry_start = self.entry_start[leaves.start : leaves.stop + 1]
        if len(entry_start):
            entries = slice(entry_start[0], entry_start[-1])
        else:
            entries = slice(leaves.start * self.n_values, leaves.stop * self.n_values)
        return Forest(
            node_start=self.node_start[start : stop + 1] - nodes.start,
            leaf_start=self.leaf_start[start : stop + 1] - leaves.start,
            entry_start=entry_start - entries.start,
            level_start=self.level_start,
            level_order=self.level_order[start:stop],
            n_values=self.n_values,
            weight_unit=self.weight_unit,
            **{name: getattr(self, name)[nodes] for name in NODE_FIELDS},
            **{name: getattr(self, name)[leaves] for name in LEAF_FIELDS},
            **{name: getattr(self, name)[entries] for name in ENTRY_FIELDS},
        )


NODE_FIELDS = "child", "feature_code", "threshold"
LEAF_FIELDS = "leaf_rows", "leaf_weight", "leaf_impurity"
ENTRY_FIELDS = "value", "entry_column"


def join_forests(parts: list[Forest]) -> Forest:
    """Join forests that were grown on the same ranks, emptying the list to free memory on the way."""
    if len(parts) == 1:
        return parts.pop()
    names = [
        *ENTRY_FIELDS,
        *NODE_FIELDS,
        *LEAF_FIELDS,
        "level_order",
        "node_start",
        "leaf_start",
        "entry_start",
    ]
    pieces = {name: [getattr(part, name) for part in parts] for name in names}
    joined = {name: getattr(parts[0], name) for name in ("level_start", "n_values", "weight_unit")}
    pieces["leaf_weight"] = [
        part.leaf_weight * (part.weight_unit / joined["weight_unit"])
        if part.weight_unit != joined["weight_unit"]
        else part.leaf_weight
        for part in parts
    ]
    parts.clear()

    def join(name: str) -> np.ndarray:
        arrays = pieces.pop(name)
        if name.endswith("_start") and len(arrays[0]):
            return starts_of(np.concatenate([np.diff(array) for array in arrays]))
        return np.concatenate(arrays)

    joined.update((name, join(name)) for name in names)
    return Forest(**joined)
