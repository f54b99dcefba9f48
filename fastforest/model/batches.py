"""Predictions as a stream of Arrow record batches."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence

import numpy as np
import pyarrow as pa

from fastforest.data.aliases import Data
from fastforest.data.sources.source import quoted
from fastforest.model.model import VALUES_PER_BLOCK, Model


def predicted_tables(
    model: Model, X: Data, keep: Sequence[str], probabilities: bool, parse: Mapping[str, str] | None = None
) -> Iterator[tuple[pa.Table, dict[str, np.ndarray]]]:
    """Yield the kept columns of some rows, and the columns of their predictions."""
    step = max(1, VALUES_PER_BLOCK // model.forest.n_values)
    for kept, block in model.schema.encode_batches(X, keep, model.name, parse=parse):
        for start in range(0, block.shape[0], step):
            values = model.values_of_block(block[start : start + step])
            yield kept.slice(start, step), model.task.columns(values, probabilities)


def prediction_batches(
    model: Model, X: Data, keep: Sequence[str], probabilities: bool
) -> Iterator[pa.RecordBatch]:
    """Return the batches of `predict_batches`."""
    if probabilities and not model.task.classes:
        raise ValueError(f"Only a classifier has probabilities, and this is a {model.name}.")
    keep = [keep] if isinstance(keep, str) else keep
    return (batch for pair in predicted_tables(model, X, keep, probabilities) for batch in _batches(*pair))


def _batches(kept: pa.Table, answers: dict[str, np.ndarray]) -> list[pa.RecordBatch]:
    names = [*kept.column_names, *answers]
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise ValueError(f"Cannot keep {quoted(repeated)}: the answers have a column of that name.")
    return pa.table([*kept.columns, *answers.values()], names=names).to_batches()
