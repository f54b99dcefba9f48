"""Pick the cheapest criterion and leaf that serve a target, and give them their scratch space."""

import math
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np

from fastforest.engine.criteria.absolute import AbsoluteError, Sorter
from fastforest.engine.criteria.channels import Classes, Entries, Logs, Outputs, Squares
from fastforest.engine.criteria.labels import MASKED_CLASSES, Labels
from fastforest.engine.criteria.leaves import Mean, Means, Shares
from fastforest.engine.criteria.moments import SquaredError
from fastforest.engine.criteria.spread import MeanAndSpread
from fastforest.engine.runtime.pointers import as_input, scratch
from fastforest.engine.runtime.simd.lanes import LANES

_FLOAT32_RANGE = 2.0**40  # within this of one, scaled differences of targets neither overflow nor underflow


@dataclass(frozen=True, eq=False)
class Target:
    """What the trees learn.

    Attributes
    ----------
    values : array of shape (n_rows, n_outputs)
        Finite numbers, or class numbers that start from zero in each output.
    n_classes : tuple of int
        The number of classes in each output; empty for regression.
    """

    values: np.ndarray
    n_classes: tuple[int, ...] = ()

    @property
    def n_outputs(self) -> int:
        """The number of outputs."""
        return self.values.shape[1]

    @property
    def has_shares(self) -> bool:
        """Whether leaves list their classes, which all classifiers' do except with two classes."""
        return self.n_classes not in ((), (2,))

    @property
    def n_values(self) -> int:
        """How many numbers a leaf predicts."""
        return sum(self.n_classes) if self.has_shares else self.n_outputs

    @cached_property
    def first(self) -> np.ndarray:
        """The first output, which rows carry down the tree: as float32 if that changes no result."""
        column = self.values[:, 0]
        if self.n_classes:
            return as_input(column, np.float32)
        with np.errstate(over="ignore"):
            narrow = as_input(column, np.float32)
        sizes = np.abs(narrow)
        is_moderate = sizes.max() < _FLOAT32_RANGE and not ((sizes < 1 / _FLOAT32_RANGE) & (sizes > 0)).any()
        return narrow if is_moderate and np.array_equal(narrow, column) else as_input(column, np.float64)


def new_criterion(name: str, target: Target, n_workers: int, n_rows: int) -> tuple[Any, Any, int]:
    """Return a criterion, a kind of leaf, and the most channels that a node of `n_rows` can need."""
    space, n_outputs = partial(scratch, n_workers), target.n_outputs
    if name == "gini" and not target.has_shares:
        return SquaredError(2.0), Mean(False), 0
    if name == "squared_error" and n_outputs == 1:
        return SquaredError(1.0), Mean(True), 0
    if name == "mean_and_spread":
        return MeanAndSpread(space(n_rows + LANES, np.float32), space(LANES, np.float32)), Mean(True), 1
    n_entries = n_rows * n_outputs
    if name == "absolute_error":
        targets = as_input(target.values, np.float64).ravel()
        sorter = Sorter(targets, n_outputs, space(n_entries, np.float64), space(n_entries, np.int32))
        return AbsoluteError(sorter, space(n_entries, np.float32), space(n_rows * LANES, np.int32)), sorter, 0
    n_channels = sum(target.n_classes) or n_outputs
    entries = Entries(
        space(n_entries + LANES, np.int32),
        space(n_entries + LANES, np.float32),
        space(n_channels * LANES, np.float32),
    )
    formula = {"entropy": Logs(1 / math.log(2), False), "poisson": Logs(1.0, True)}.get(name, Squares(1.0))
    if not target.n_classes:
        targets = as_input(target.values, np.float64).ravel()
        return (
            Outputs(formula, entries, n_outputs, targets),
            Means(targets, n_outputs, name == "poisson"),
            n_channels,
        )
    numbered = as_input(target.values + np.cumsum((0, *target.n_classes[:-1])), np.int32).ravel()
    fit_in_mask = n_outputs == 1 and n_channels <= MASKED_CLASSES
    labels = Labels(
        numbered, n_outputs, fit_in_mask, space(n_channels, np.int32), space(n_channels, np.int32)
    )
    labels.number_of[:] = -1
    leaf = Shares(labels, entries.channel) if target.has_shares else Mean(False)
    return Classes(formula, entries, n_outputs, labels), leaf, min(n_channels, n_entries)
