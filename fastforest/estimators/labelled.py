"""Read rows together with their targets and weights, as a fitted model sees them."""

from collections.abc import Iterator
from typing import Any, TypeVar

import numpy as np
import pyarrow as pa
from sklearn.base import is_classifier
from sklearn.utils.validation import check_is_fitted

from fastforest.data import targets
from fastforest.data.dataset import named_columns, read_vectors, rows_with_target
from fastforest.data.ranking import hold_ranks, take_rows, training_blocks
from fastforest.data.source import quoted
from fastforest.data.table import open_source
from fastforest.estimators.base import BaseForest
from fastforest.estimators.fingerprint import check_training_rows
from fastforest.estimators.fitted import FittedTrees, join_rows
from fastforest.estimators.parameters import count_workers
from fastforest.estimators.regression import as_numbers
from fastforest.estimators.scoring import Truth
from fastforest.estimators.targets import number_classes

_Trees = TypeVar("_Trees", bound=FittedTrees)


def fitted_model(model: Any, kind: type[_Trees], wanted: str) -> _Trees:
    """Return a fitted model of some kind, which may be the best of a search. `wanted` names the kind."""
    if hasattr(model, "param_grid"):
        check_is_fitted(model)
    trees = getattr(model, "best_estimator_", model)
    if not isinstance(trees, kind):
        raise TypeError(f"Expected a fitted fastforest {wanted}, not {type(trees).__name__}.")
    trees._check_fitted()
    return trees


def fitted_forest(model: Any) -> BaseForest:
    """Return a fitted classifier or regressor, which may be the best of a search."""
    return fitted_model(model, BaseForest, "classifier or regressor")  # type: ignore[type-abstract]


def means_of(model: FittedTrees, ranks: Any) -> np.ndarray:
    """Return the mean leaf values of the ranks that `read_labelled` gives, which may be sparse."""
    return join_rows([model._mean_of(block) for _, block in training_blocks(ranks)])


def read_labelled(
    model: Any, X: Any, y: Any, sample_weight: Any = None, *, oob: bool = False
) -> tuple[Any, Truth]:
    """Return the ranks of all rows and their truth, reading `X` once. `y` and the weights may be names.

    With `oob`, only the training rows are accepted, and those that had no weight have none now.
    """
    if y is None:
        raise ValueError("y is None: scoring needs the target, or the name of its column.")
    classes = model._class_lists() if is_classifier(model) else []
    given = {"y": y} | ({} if sample_weight is None else {"sample_weight": sample_weight})
    kinds = ["text" if isinstance(labels[0], str) else "any" for labels in classes]
    ranks, vectors = read_beside(model, X, given, kinds)
    kept = rows_with_target(vectors["y"], model.drop_missing_target)
    ranks, y = ranks if kept is None else take_rows(ranks, kept), targets.kept_target(vectors["y"], kept)
    weights = None if sample_weight is None else targets.kept_weights(vectors["sample_weight"], kept)
    y = y.reshape(len(y), -1)
    if y.shape[1] != model.n_outputs_:
        raise ValueError(f"y has {y.shape[1]} outputs, but the model was fitted on {model.n_outputs_}.")
    values = np.column_stack(list(map(_places, y.T, classes))) if classes else as_numbers(y)
    if oob:
        check_training_rows(model, ranks, values)
        if (fitted := model.sampling_["weights"]) is not None and not fitted.all():
            weights = (fitted > 0) * (1.0 if weights is None else weights)
    return ranks, Truth(y if classes else values, values, classes, weights)


def read_beside(
    model: FittedTrees, X: Any, given: dict[str, Any], kinds: list[str]
) -> tuple[Any, dict[str, targets.Vector]]:
    """Return the ranks of all rows and a vector for each role. `kinds` says how to parse y in a CSV file."""
    source, owner = open_source(X), type(model).__name__
    named = {role: names for role, value in given.items() if (names := targets.column_names(value, source))}
    parse = dict.fromkeys(named_columns(named), "number")
    parse.update(zip(named.get("y", ()), kinds, strict=False))
    tables: list[pa.Table] = []

    def blocks() -> Iterator[Any]:
        for table, block in model.schema_.encode_batches(source, list(parse), owner, parse=parse):
            tables.append(table)
            yield block

    ranks = hold_ranks(blocks(), model.bins_, count_workers(model.n_jobs))
    return ranks, read_vectors(given, named, pa.concat_tables(tables), ranks.shape[0])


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
