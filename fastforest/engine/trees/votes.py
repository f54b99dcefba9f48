"""Majority voting: a leaf's shares of classes become one vote, so that their mean counts the votes."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from fastforest.engine.runtime.pointers import Pointer, as_input
from fastforest.engine.runtime.threads import Kernel
from fastforest.engine.trees.forest import Forest
from fastforest.engine.trees.leaf_values import Values, values_of


class _Job(NamedTuple):
    values: Values
    output_of_class: Pointer
    n_outputs: int
    winners: Pointer
    largest: Pointer


@Kernel
def _elect(job: _Job, tree: int, worker: int) -> None:
    values = job.values
    for leaf in range(values.leaf_start[tree], values.leaf_start[tree + 1]):
        for entry in range(values.entry_start[leaf], values.entry_start[leaf + 1]):
            column, share = values.entry_column[entry], values.value[entry]
            at = leaf * job.n_outputs + job.output_of_class[column]
            if share > job.largest[at] or (share == job.largest[at] and column < job.winners[at]):
                job.winners[at], job.largest[at] = column, share


def with_votes(forest: Forest, n_classes: tuple[int, ...]) -> Forest:
    """Return a forest whose leaves give all their share to their largest class; a tie goes to the first."""
    if not len(forest.entry_start):
        return replace(forest, value=(forest.value > 0.5).astype(np.float64))
    n_outputs, n_leaves = len(n_classes), forest.leaf_start[-1]
    winners, shares = np.zeros(n_leaves * n_outputs, np.int32), np.zeros(n_leaves * n_outputs)
    output_of_class = as_input(np.arange(n_outputs).repeat(n_classes))
    _elect(_Job(values_of(forest), output_of_class, n_outputs, winners, shares), forest.n_trees)
    shares[:] = 1
    return replace(
        forest, value=shares, entry_column=winners, entry_start=np.arange(n_leaves + 1) * n_outputs
    )
