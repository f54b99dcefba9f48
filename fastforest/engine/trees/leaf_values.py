"""The leaves' predictions, as kernels read them."""

from typing import NamedTuple

from fastforest.engine.runtime.compiling import step
from fastforest.engine.runtime.pointers import Pointer, as_input
from fastforest.engine.trees.forest import Forest


class Values(NamedTuple):
    """The leaves' predictions, as `Forest` holds them."""

    leaf_start: Pointer
    value: Pointer
    entry_start: Pointer
    entry_column: Pointer
    is_sparse: bool
    n_values: int
    per_leaf: float
    """How many values a leaf holds on average."""


def values_of(forest: Forest) -> Values:
    """Return a forest's predictions, ready for a kernel."""
    arrays = forest.leaf_start, forest.value, forest.entry_start, forest.entry_column
    per_leaf = len(forest.value) / int(forest.leaf_start[-1])
    return Values._make([*map(as_input, arrays), len(forest.entry_start) > 0, forest.n_values, per_leaf])


@step
def add_leaves(
    values: Values, leaves: Pointer, totals: Pointer, first: int, rows: Pointer, size: int
) -> None:
    """Add the prediction of each leaf, numbered within the forest, to its row of `totals`."""
    if values.is_sparse:
        for i in range(size):
            for entry in range(values.entry_start[leaves[i]], values.entry_start[leaves[i] + 1]):
                totals[first + rows[i]][values.entry_column[entry]] += values.value[entry]
    elif values.n_values == 1:
        for i in range(size):
            totals[first + rows[i]][0] += values.value[leaves[i]]
    else:
        for i in range(size):
            for column in range(values.n_values):
                totals[first + rows[i]][column] += values.value[leaves[i] * values.n_values + column]


@step
def add_leaf_to_rows(
    values: Values, leaf: int, totals: Pointer, first: int, rows: Pointer, size: int
) -> None:
    """Add the prediction of a leaf to many rows of `totals`, which are numbered from `first`."""
    start, stop = leaf * values.n_values, (leaf + 1) * values.n_values
    if values.is_sparse:
        start, stop = values.entry_start[leaf], values.entry_start[leaf + 1]
    for entry in range(start, stop):
        value, column = values.value[entry], values.entry_column[entry] if values.is_sparse else entry - start
        for i in range(size):
            totals[first + rows[i]][column] += value
