"""The rows, features and outputs that a picture or an analysis is about."""

from collections.abc import Iterator
from dataclasses import replace
from numbers import Integral

import numpy as np

from fastforest.data.aliases import Block, Data, PerRow
from fastforest.data.encoding.learning import learn_columns
from fastforest.data.encoding.schema import Schema
from fastforest.data.filling import rereadable
from fastforest.data.sources.opening import open_source
from fastforest.data.sources.source import quoted
from fastforest.estimators.base import model_of
from fastforest.model.model import Model
from fastforest.model.tasks import Supervised

_CELLS_PER_SAMPLE = 2**24


def has_answers(model: Model) -> bool:
    """Tell whether a model's task gives numbers that can be averaged over rows."""
    return hasattr(model.task, "answers")


def answering_model(estimator: object) -> Model:
    """Return the model of a forest, tree or search that `has_answers`."""
    if not has_answers(model := model_of(estimator)):
        raise TypeError(f"Expected a fitted fastforest classifier or regressor, not {model.name}.")
    return model


def with_levels_of(model: Model[Supervised], X: Data) -> tuple[Model[Supervised], Data]:
    """Return a model that names the levels in `X` of the categories that no tree splits, and `X` again."""
    schema = model.schema
    unsplit = [
        i for i, column in schema.described.items() if column.kind == "category" and not column.n_levels
    ]
    if not unsplit:
        return model, X
    X = rereadable(X)
    source = open_source(X)
    names = schema.match(source, model.name)
    found = learn_columns(source, [names[i] for i in unsplit], set(range(len(unsplit))), None, False)
    described = {**schema.described, **{unsplit[place]: column for place, column in found.items()}}
    return replace(model, schema=Schema(schema.n_columns, schema.names, described)), X


def position_of(key: object, names: list[str], what: str) -> int:
    """Return the place of something that is given by name or by position."""
    if isinstance(key, Integral) and 0 <= int(key) < len(names):
        return int(key)
    if key not in names:
        raise ValueError(f"The model has no {what} {key!r}. It has {quoted(names)}.")
    return names.index(str(key))


def feature_of(schema: Schema, column: object) -> int:
    """Return the feature for a column's name or position, or for a name such as "date (hour)"."""
    if isinstance(column, Integral) and 0 <= int(column) < schema.n_columns:
        return int(schema.column_of_feature.searchsorted(int(column)))
    return position_of(str(column), schema.feature_names, "column")


def output_of(task: Supervised, output: object) -> int:
    """Return the place among a task's answers of a class, or of a target given by name or position."""
    return position_of(
        str(output) if task.classes else output, task.output_names or task.answer_titles, "class or target"
    )


def answers(model: Model[Supervised], rows: np.ndarray) -> np.ndarray:
    """Return the answers for encoded rows, with a column for each target or class."""
    return model.task.answers(model.values_of_block(rows))


def dense(block: Block) -> np.ndarray:
    """Return a few encoded rows as a float64 array."""
    return (block if isinstance(block, np.ndarray) else block.toarray()).astype(np.float64)


def sample_rows(
    model: Model[Supervised], X: Data, most: int, y: PerRow = None, least: int = 1
) -> tuple[np.ndarray, np.ndarray]:
    """Return at most `most` encoded rows of `X`, drawn at random in one pass, and their targets if given."""
    most = max(least, min(most, _CELLS_PER_SAMPLE // model.schema.n_features))
    generator, n_rows = np.random.default_rng(0), 0
    kept: list[np.ndarray] = []
    for block, targets in _labelled_blocks(model, X, y):
        keys = generator.random(len(targets))
        chosen = np.argpartition(keys, min(most, len(keys)) - 1)[:most]
        found = [keys[chosen], dense(block[chosen]), targets[chosen], n_rows + chosen]
        n_rows += len(targets)
        kept = list(map(np.concatenate, zip(kept, found, strict=True))) if kept else found
        kept = [array[np.argsort(kept[0])[:most]] for array in kept]
    order = kept[3].argsort()
    return kept[1][order], kept[2][order]


def _labelled_blocks(model: Model[Supervised], X: Data, y: PerRow) -> Iterator[tuple[Block, np.ndarray]]:
    if isinstance(y, str):
        for table, block in model.schema.encode_batches(X, [y], parse={y: model.task.text_kinds[0]}):
            yield block, table[y].to_numpy()
        return
    targets, n_rows = None if y is None else np.asarray(y), 0
    for block in model.schema.encode(X):
        first, n_rows = n_rows, n_rows + block.shape[0]
        if targets is None or n_rows <= len(targets):
            yield block, np.zeros(block.shape[0]) if targets is None else targets[first:n_rows]
    if targets is not None and n_rows != len(targets):
        raise ValueError(f"X has {n_rows:,} rows, but y has {len(targets):,}.")
