"""What trees learn, and all that the rest of the package knows about a criterion."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from fastforest.engine.runtime.pointers import Allocate, as_input

CriterionState = tuple
"""A criterion's named tuple of options and scratch space. Its class chooses the steps that score cuts."""

LeafKind = tuple
"""A named tuple whose class chooses the step that writes a leaf's values."""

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
    relabelled : array of shape (n_rows,), optional
        Where nodes relabel their rows, the labels at the root, by which a category's levels are ordered.
    """

    values: np.ndarray
    n_classes: tuple[int, ...] = ()
    relabelled: np.ndarray | None = None

    def take(self, rows: np.ndarray) -> "Target":
        """Return the targets of some rows."""
        relabelled = None if self.relabelled is None else self.relabelled[rows]
        return Target(self.values[rows], self.n_classes, relabelled)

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

    def flattened(self) -> np.ndarray:
        """Return all outputs as float64, row after row."""
        return as_input(self.values, np.float64).ravel()


class KernelState(NamedTuple):
    """A criterion as the grower takes it."""

    criterion: CriterionState
    leaf_kind: LeafKind
    n_channels: int
    """The most sums that a histogram slot needs besides weight and moment."""


def _accept_all(values: np.ndarray, weights: np.ndarray | None) -> None:
    """Suit a criterion that takes any finite target."""


@dataclass(frozen=True)
class Criterion:
    """One way to score splits and fill leaves.

    Attributes
    ----------
    name : str
    sklearn_name : str
        The criterion of scikit-learn that has the same leaves and impurities.
    for_classes : bool
        Whether targets are classes, and not numbers.
    new_state : callable
        Given the target, an allocator and the most rows in a tree, returns a `KernelState`.
    synonyms : tuple of str
    check : callable
        Given targets of shape (n_rows, n_outputs) and weights or None, raises ValueError if they do not suit.
    sums_leaves : bool
        Whether an inner node's value is the weighted mean of its leaves' values.
    gains_are_impurities : bool
        Whether a split's gain is the decrease in impurity that it brings.
    looks_up_targets : bool
        Whether even a single output is read by row number, so that rows must keep their numbers.
    merges_rows : bool
        Whether rows on one side of a cut score the same as one row with their weight and mean.
    needs_sorted_rows : bool
        Whether the grower must be given the rows in ascending order of their first output.
    """

    name: str
    sklearn_name: str
    for_classes: bool
    new_state: Callable[[Target, Allocate, int], KernelState]
    synonyms: tuple[str, ...] = ()
    check: Callable[[np.ndarray, np.ndarray | None], None] = _accept_all
    sums_leaves: bool = True
    gains_are_impurities: bool = True
    looks_up_targets: bool = False
    merges_rows: bool = True
    needs_sorted_rows: bool = False
