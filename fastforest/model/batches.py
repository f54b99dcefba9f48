"""Predictions as a stream of Arrow record batches."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import ArrayLike

from fastforest.data.aliases import Block, Data
from fastforest.data.ranks.ranking import rank_blocks
from fastforest.data.sources.source import quoted
from fastforest.model.decisions import conformal
from fastforest.model.decisions.drift import Watch
from fastforest.model.effects.intervals import effect_intervals
from fastforest.model.model import VALUES_PER_BLOCK, Model, join_rows
from fastforest.model.quantiles import leaf_blocks, predict_quantiles
from fastforest.model.tasks import Effect

Columns = dict[str, np.ndarray]
_OWN_INTERVALS: dict[type, Callable[[Model, np.ndarray, float], np.ndarray]] = {Effect: effect_intervals}


class Asked(NamedTuple):
    """The options of `predict_batches`. `more` makes further columns from a block and its values."""

    probabilities: bool = False
    threshold: float | None = None
    level: float | None = None
    quantiles: ArrayLike | None = None
    more: Callable[[Model, Block, np.ndarray], Columns] | None = None


def valued_blocks(
    model: Model, X: Data, keep: Sequence[str], parse: Mapping[str, str] | None = None
) -> Iterator[tuple[pa.Table, Block, np.ndarray]]:
    """Yield the kept columns of some rows, their block, and the trees' values for them."""
    step = max(1, VALUES_PER_BLOCK // model.forest.n_values)
    for kept, block in model.schema.encode_batches(X, keep, model.name, parse=parse):
        for start in range(0, block.shape[0], step):
            some = block[start : start + step]
            yield kept.slice(start, step), some, model.values_of_block(some)


def answer_columns(model: Model, block: Block, values: np.ndarray, asked: Asked) -> Columns:
    """Return the named columns that are asked for, of some rows."""
    columns = model.task.columns(values, asked.probabilities)
    if asked.threshold is not None:
        columns["prediction"] = model.task.predict_at(values, asked.threshold)
    if asked.level is not None:
        uncertainty = _set_columns if model.task.classes else _interval_columns
        columns |= uncertainty(model, block, values, asked.level)
    if asked.quantiles is not None:
        columns |= _quantile_columns(model, block, np.atleast_1d(asked.quantiles))
    return columns if asked.more is None else columns | asked.more(model, block, values)


def _set_columns(model: Model, block: Block, values: np.ndarray, level: float) -> Columns:
    marks = conformal.sets(model, values, level)
    outputs = zip(model.task.titles("in_set", len(marks)), model.task.classes, marks, strict=True)
    return {
        f"{title}_{label}": column
        for title, labels, is_in in outputs
        for label, column in zip(labels, is_in.T, strict=True)
    }


def _interval_columns(model: Model, block: Block, values: np.ndarray, level: float) -> Columns:
    blocks = rank_blocks([block], model.bins, model.n_workers)
    intervals = _OWN_INTERVALS.get(type(model.task), conformal.intervals)
    bounds = join_rows([intervals(model, ranks, level) for ranks in blocks])
    return _by_output(model, ["lower", "upper"], bounds)


def _quantile_columns(model: Model, block: Block, quantiles: np.ndarray) -> Columns:
    leaves = leaf_blocks(model, rank_blocks([block], model.bins, model.n_workers))
    found = predict_quantiles(model, leaves, quantiles).reshape(block.shape[0], -1, len(quantiles))
    return _by_output(model, [f"quantile_{quantile}" for quantile in quantiles], found)


def _by_output(model: Model, titles: list[str], numbers: np.ndarray) -> Columns:
    """Name numbers of shape (n_rows, n_outputs, len(titles))."""
    return {
        name: numbers[:, output, place]
        for place, title in enumerate(titles)
        for output, name in enumerate(model.task.titles(title, numbers.shape[1]))
    }


def prediction_batches(
    model: Model, X: Data, keep: Sequence[str], asked: Asked, watches: bool = False
) -> Iterator[pa.RecordBatch]:
    """Return the batches of `predict_batches`. One that `watches` ends by warning of a gross change."""
    if asked.probabilities and not model.task.classes:
        raise ValueError(f"Only a classifier has probabilities, and this is a {model.name}.")
    if asked.quantiles is not None and not (model.leaf_targets and model.task.estimates_target):
        raise ValueError(f"Only a quantile forest has quantiles, and this is a {model.name}.")
    return _stream(model, X, [keep] if isinstance(keep, str) else keep, asked, watches)


def _stream(
    model: Model, X: Data, keep: Sequence[str], asked: Asked, watches: bool
) -> Iterator[pa.RecordBatch]:
    watch = Watch(model)
    for kept, block, values in valued_blocks(model, X, keep):
        if watches:
            watch.add(block)
        yield from _batches(kept, answer_columns(model, block, values, asked))
    watch.warn()


def _batches(kept: pa.Table, answers: Columns) -> list[pa.RecordBatch]:
    names = [*kept.column_names, *answers]
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise ValueError(f"Cannot keep {quoted(repeated)}: the answers have a column of that name.")
    return pa.table([*kept.columns, *answers.values()], names=names).to_batches()
