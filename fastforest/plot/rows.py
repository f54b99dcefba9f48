"""The rows, features and outputs that a picture is about."""

from collections.abc import Iterator
from numbers import Integral
from typing import Any

import numpy as np
from scipy import sparse

from fastforest.data.encoding.schema import Schema
from fastforest.data.encoding.survey import survey_columns
from fastforest.data.filling import rereadable
from fastforest.data.ranks.ranking import rank_blocks
from fastforest.data.sources.source import quoted
from fastforest.data.sources.table import open_source
from fastforest.inspection.shap import output_names
from fastforest.training.settings import count_workers

_CELLS_PER_SAMPLE = 2**24


def with_levels_of(model: Any, X: Any) -> tuple[Any, Any]:
    """Return a model that names the levels in `X` of the categories that no tree splits, and `X` again."""
    schema = model.schema_
    unsplit = [
        i for i, column in schema.described.items() if column.kind == "category" and not column.n_levels
    ]
    if not unsplit:
        return model, X
    X = rereadable(X)
    source = open_source(X)
    names = schema.match(source, type(model).__name__)
    found = survey_columns(source, [names[i] for i in unsplit], set(range(len(unsplit))), None, False)
    described = {**schema.described, **{unsplit[place]: column for place, column in found.items()}}
    shown = object.__new__(type(model))
    vars(shown).update(vars(model), schema_=Schema(schema.n_columns, schema.names, described))
    return shown, X


def position_of(key: Any, names: list[str], what: str) -> int:
    """Return the place of something that is given by name or by position."""
    if isinstance(key, Integral) and 0 <= int(key) < len(names):
        return int(key)
    if key not in names:
        raise ValueError(f"The model has no {what} {key!r}. It has {quoted(names)}.")
    return names.index(key)


def feature_of(schema: Schema, column: Any) -> int:
    """Return the feature for a column's name or position, or for a name such as "date (hour)"."""
    if isinstance(column, Integral) and 0 <= int(column) < schema.n_columns:
        return int(schema.column_of_feature.searchsorted(int(column)))
    return position_of(str(column), schema.feature_names, "column")


def output_of(model: Any, output: Any) -> int:
    """Return the place among `answer_names` of a class, or of a target given by name or position."""
    names = output_names(model) or target_names(model)
    return position_of(str(output) if hasattr(model, "classes_") else output, names, "class or target")


def target_names(model: Any) -> list[str]:
    """Name the targets of a regressor."""
    return output_names(model) or model.target_names_ or ["prediction"]


def answer_names(model: Any) -> list[str]:
    """Name each column of `answers`."""
    if hasattr(model, "classes_"):
        return [f"P({name})" for name in output_names(model) or ()]
    return target_names(model)


def ranks_of(model: Any, rows: np.ndarray) -> np.ndarray:
    """Return the ranks of encoded rows."""
    return np.concatenate(list(rank_blocks([rows], model.bins_, count_workers(model.n_jobs))))


def answers(model: Any, rows: np.ndarray) -> np.ndarray:
    """Return the predictions for encoded rows, with a column for each target or class."""
    means = model._mean_of(ranks_of(model, rows))
    return np.hstack(model._shares(means)) if hasattr(model, "classes_") else means


def dense(block: Any) -> np.ndarray:
    """Return a few encoded rows as a float64 array."""
    return (block.toarray() if sparse.issparse(block) else block).astype(np.float64)


def sample_rows(model: Any, X: Any, most: int, y: Any = None) -> tuple[np.ndarray, np.ndarray]:
    """Return at most `most` encoded rows of `X`, drawn at random in one pass, and their targets if given."""
    most = max(1, min(most, _CELLS_PER_SAMPLE // model.schema_.n_features))
    generator = np.random.default_rng(0)
    kept: list[np.ndarray] = []
    for block, targets in _labelled_blocks(model, X, y):
        keys = generator.random(block.shape[0])
        chosen = np.argsort(keys)[:most]
        found = [keys[chosen], dense(block[chosen]), targets[chosen]]
        kept = list(map(np.concatenate, zip(kept, found, strict=True))) if kept else found
        kept = [array[np.argsort(kept[0])[:most]] for array in kept]
    return kept[1], kept[2]


def _labelled_blocks(model: Any, X: Any, y: Any) -> Iterator[tuple[Any, np.ndarray]]:
    if isinstance(y, str):
        is_text = isinstance(next(iter(getattr(model, "classes_", [0]))), str)
        for table, block in model.schema_.encode_batches(X, [y], parse={y: "text" if is_text else "any"}):
            yield block, table[y].to_numpy()
        return
    targets, n_rows = None if y is None else np.asarray(y), 0
    for block in model.schema_.encode(X):
        first, n_rows = n_rows, n_rows + block.shape[0]
        if targets is None or n_rows <= len(targets):
            yield block, np.zeros(block.shape[0]) if targets is None else targets[first:n_rows]
    if targets is not None and n_rows != len(targets):
        raise ValueError(f"X has {n_rows:,} rows, but y has {len(targets):,}.")
