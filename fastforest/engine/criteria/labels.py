"""Number the classes that are present in a node, so that its sums need no room for the others."""

from typing import NamedTuple

import numpy as np
from numba import int64

from fastforest.engine.criteria.description import Target
from fastforest.engine.criteria.moments import Rows
from fastforest.engine.runtime.compiling import step
from fastforest.engine.runtime.pointers import Allocate, Pointer, as_input
from fastforest.engine.runtime.simd.lanes import (
    LANES,
    convert,
    lane_numbers,
    lowest_bit,
    spread,
    union,
    where,
)
from fastforest.engine.runtime.simd.transfers import load, store

MASKED_CLASSES = 32


class Labels(NamedTuple):
    """Each row's classes, numbered across outputs, and space to renumber those of a node."""

    label: Pointer
    n_outputs: int
    fit_in_mask: bool
    """There is one output, of at most `MASKED_CLASSES` classes."""
    number_of: Pointer
    """All -1 between uses."""
    present: Pointer


def new_labels(target: Target, space: Allocate) -> Labels:
    """Return the classes of a target, with each worker's space to renumber them."""
    numbered = as_input(target.values + np.cumsum((0, *target.n_classes[:-1])), np.int32).ravel()
    n_classes = sum(target.n_classes)
    number_of, present = space(n_classes, np.int32), space(n_classes, np.int32)
    number_of[:] = -1
    fit_in_mask = target.n_outputs == 1 and n_classes <= MASKED_CLASSES
    return Labels(numbered, target.n_outputs, fit_in_mask, number_of, present)


@step
def _number_of(labels: Labels, label: int, n_present: int) -> tuple[int, int]:
    number = int64(labels.number_of[label])
    if number < 0:
        labels.number_of[label], labels.present[n_present] = n_present, label
        return n_present, n_present + 1
    return number, n_present


@step
def _number_by_table(labels: Labels, rows: Rows, numbers: Pointer) -> int:
    n_present = int64(0)
    for i in range(rows.size):
        numbers[i], n_present = _number_of(labels, int64(rows.target[i]), n_present)
    for output in range(1, labels.n_outputs):
        for i in range(rows.size):
            label = int64(labels.label[rows.row[i] * labels.n_outputs + output])
            numbers[output * rows.size + i], n_present = _number_of(labels, label, n_present)
    for number in range(n_present):
        labels.number_of[labels.present[number]] = -1
    return n_present


@step
def _number_by_mask(labels: Labels, rows: Rows, numbers: Pointer) -> int:
    seen, n_present = spread(np.int32(0)), int64(0)
    for first in range(0, rows.size, LANES):
        some = where(lane_numbers() < rows.size - first, load(rows.target, first), rows.target[0])
        seen |= 1 << convert(some, np.int32)
    mask = int64(np.uint32(union(seen)))
    while mask:
        labels.present[n_present], mask, n_present = lowest_bit(mask), mask & (mask - 1), n_present + 1
    for first in range(0, rows.size if n_present > 1 else 0, LANES):
        some, number = convert(load(rows.target, first), np.int32), spread(np.int32(0))
        for lower in range(n_present - 1):
            number -= convert(some > labels.present[lower], np.int32)
        store(numbers, first, number)
    return n_present


@step
def number_classes(labels: Labels, rows: Rows, numbers: Pointer) -> int:
    """List a node's classes in ``labels.present``. If rows differ, write their places to `numbers`."""
    return (
        _number_by_mask(labels, rows, numbers)
        if labels.fit_in_mask
        else _number_by_table(labels, rows, numbers)
    )
