"""Turn the forms of `class_weight` into a weight for each row."""

from collections.abc import Mapping, Sequence
from numbers import Real

import numpy as np

from fastforest.engine.criteria import Target
from fastforest.model.tasks.labels import number_classes
from fastforest.training.options import ClassWeight


def weigh_classes(
    class_weight: ClassWeight,
    classes: Sequence[np.ndarray],
    target: Target,
    weights: np.ndarray | None,
    balances_counts: bool,
) -> np.ndarray:
    """Return sample weights times the weight of each row's class in each output.

    As in scikit-learn, a forest balances the classes' weights, and a single tree their numbers of rows.
    """
    sizes = weights > 0 if balances_counts and weights is not None else weights
    product = np.ones(len(target.values)) if weights is None else weights.copy()
    by_output = _by_output(class_weight, target.n_outputs)
    for given, labels, numbers in zip(by_output, classes, target.values.T, strict=True):
        factors = _balancing(numbers, sizes) if isinstance(given, str) else _listed(given, labels)
        product *= factors[numbers]
    if not product.any():
        raise ValueError("class_weight leaves every row with zero weight.")
    if not np.isfinite(product).all():
        raise ValueError("class_weight times sample_weight is too large for a float.")
    return product


def rows_with_weight(class_weight: ClassWeight, y: np.ndarray) -> np.ndarray | None:
    """Mark the rows none of whose classes has zero weight, or return None if no class has."""
    if not isinstance(class_weight, dict | list):
        return None
    outputs, masks = y.reshape(len(y), -1).T, []
    for given, labels in zip(_by_output(class_weight, len(outputs)), outputs, strict=True):
        if not all(given.values()):
            classes, numbers = number_classes(labels)
            masks.append(_listed(given, classes)[numbers] > 0)
    return np.logical_and.reduce(masks) if masks else None


def _by_output(class_weight: ClassWeight, n_outputs: int) -> list:
    if isinstance(class_weight, str):
        return [class_weight] * n_outputs
    by_output: list = class_weight if isinstance(class_weight, list) else [class_weight]
    if isinstance(class_weight, list) != (n_outputs > 1) or not all(isinstance(d, dict) for d in by_output):
        raise ValueError("class_weight must be a dict for one output, and a list of dicts for multi-output.")
    if len(by_output) != n_outputs:
        raise ValueError(
            "For multi-output, number of elements in class_weight should match number of outputs."
        )
    for given in by_output:
        if not all(isinstance(weight, Real) and 0 <= float(weight) < np.inf for weight in given.values()):
            raise ValueError(f"class_weight must be finite and not negative, but is {given}.")
    return by_output


def _balancing(numbers: np.ndarray, weights: np.ndarray | None) -> np.ndarray:
    totals = np.bincount(numbers, weights)
    return totals.sum() / (np.count_nonzero(totals) * np.where(totals > 0, totals, 1))


def _listed(given: Mapping[object, float], classes: np.ndarray) -> np.ndarray:
    """Look up each class. A fold may lack a class, but a key that stands in for no class is a slip."""
    unlisted = [label for label in classes if label not in given]
    if unlisted and len(classes) - len(unlisted) != len(given):
        raise ValueError(f"The classes, {np.array(unlisted).tolist()}, are not in class_weight")
    return np.array([given.get(label, 1) for label in classes], np.float64)
