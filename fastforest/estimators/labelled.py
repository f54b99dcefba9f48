"""Read rows together with their targets and weights, as a fitted model sees them."""

from typing import Any, TypeVar

import numpy as np
from sklearn.base import is_classifier
from sklearn.utils.validation import check_is_fitted

from fastforest.data.sources.source import quoted
from fastforest.estimators.base import BaseForest
from fastforest.estimators.fitted import FittedTrees
from fastforest.estimators.regression import as_numbers
from fastforest.estimators.snapshot import this_fit
from fastforest.model.labelled_rows import read_with_target
from fastforest.model.labels import number_classes
from fastforest.model.scoring import Truth
from fastforest.training.rows import check_training_rows

_Trees = TypeVar("_Trees", bound=FittedTrees)


def fitted_model(model: Any, kind: type[_Trees], wanted: str) -> _Trees:
    """Return the present fit of a model, or of the best of a search. `wanted` names the `kind`."""
    if hasattr(model, "param_grid"):
        check_is_fitted(model)
    trees = getattr(model, "best_estimator_", model)
    if not isinstance(trees, kind):
        raise TypeError(f"Expected a fitted fastforest {wanted}, not {type(trees).__name__}.")
    trees._check_fitted()
    return this_fit(trees)


def fitted_forest(model: Any) -> BaseForest:
    """Return a fitted classifier or regressor, which may be the best of a search."""
    return fitted_model(model, BaseForest, "classifier or regressor")  # type: ignore[type-abstract]


def read_labelled(
    model: Any, X: Any, y: Any, sample_weight: Any = None, *, oob: bool = False
) -> tuple[Any, Truth]:
    """Return the ranks of all rows and their truth, reading `X` once. `y` and the weights may be names.

    With `oob`, only the training rows are accepted, and those that had no weight have none now.
    """
    classes = model._class_lists() if is_classifier(model) else []
    ranks, y, weights = read_with_target(model, X, y, sample_weight)
    y = y.reshape(len(y), -1)
    if y.shape[1] != model.n_outputs_:
        raise ValueError(f"y has {y.shape[1]} outputs, but the model was fitted on {model.n_outputs_}.")
    values = np.column_stack(list(map(_places, y.T, classes))) if classes else as_numbers(y)
    if oob:
        check_training_rows(model, ranks, values)
        if (fitted := model.sampling_["weights"]) is not None and not fitted.all():
            weights = (fitted > 0) * (1.0 if weights is None else weights)
    return ranks, Truth(y if classes else values, values, classes, weights)


def _places(labels: np.ndarray, classes: np.ndarray) -> np.ndarray:
    """Return each label's place among the classes, or -1."""
    present, numbers = number_classes(labels)
    place = {label: number for number, label in enumerate(classes.tolist())}
    places = np.array([place.get(label, -1) for label in present.tolist()], np.int32)
    if places.max() < 0:
        raise ValueError(
            f"y has none of the model's classes: it has {quoted(present.tolist())}, "
            f"and they are {quoted(classes.tolist())}."
        )
    return places[numbers]
