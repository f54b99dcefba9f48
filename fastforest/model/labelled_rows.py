"""Read rows as a fitted model sees them, with the targets and weights that stand beside them."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import pyarrow as pa
from sklearn.base import is_classifier

from fastforest.data import targets
from fastforest.data.dataset import named_columns, read_vectors, rows_with_target
from fastforest.data.ranks.ranking import hold_ranks, take_rows, training_blocks
from fastforest.data.sources.table import open_source
from fastforest.estimators.fitted import FittedTrees, join_rows
from fastforest.training.settings import count_workers


def target_kinds(model: Any) -> list[str]:
    """Return how each of a model's targets is to be parsed in a CSV file."""
    if not is_classifier(model):
        return ["number"] * model.n_outputs_
    return ["text" if isinstance(classes[0], str) else "any" for classes in model._class_lists()]


def read_with_target(model: Any, X: Any, y: Any, sample_weight: Any) -> tuple[Any, np.ndarray, Any]:
    """Return the ranks, targets and weights of the rows that have a target, reading `X` once."""
    if y is None:
        raise ValueError("y is None: scoring needs the target, or the name of its column.")
    given = {"y": y} | ({} if sample_weight is None else {"sample_weight": sample_weight})
    ranks, vectors = read_beside(model, X, given, target_kinds(model))
    kept = rows_with_target(vectors["y"], model.drop_missing_target)
    weights = None if sample_weight is None else targets.kept_weights(vectors["sample_weight"], kept)
    return ranks if kept is None else take_rows(ranks, kept), targets.kept_target(vectors["y"], kept), weights


def read_beside(
    model: Any, X: Any, given: dict[str, Any], kinds: list[str]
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


def means_of(model: FittedTrees, ranks: Any) -> np.ndarray:
    """Return the mean leaf values of the ranks that `read_beside` gives, which may be sparse."""
    return join_rows([model._mean_of(block) for _, block in training_blocks(ranks)])


def score_by(
    metric: Callable[..., float], answer: Callable[[Any], Any], model: Any, X: Any, y: Any, sample_weight: Any
) -> float:
    """Return a metric of a model's predictions, which `answer` makes from mean leaf values."""
    model._check_fitted()
    could_be_names = isinstance(y, list | tuple) and len(y) == model.n_outputs_
    if not (could_be_names or str in (type(y), type(sample_weight)) or model.drop_missing_target):
        return metric(y, model.predict(X), sample_weight=sample_weight)
    ranks, truth, weights = read_with_target(model, X, y, sample_weight)
    return metric(truth, answer(means_of(model, ranks)), sample_weight=weights)
