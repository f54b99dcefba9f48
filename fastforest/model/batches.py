"""Predictions as a stream of Arrow record batches."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
from sklearn.base import is_classifier

from fastforest.data.encoding.schema import Encoded
from fastforest.data.sources.source import quoted

_VALUES_PER_BATCH = 2**22


def predicted_tables(
    model: Any, X: Any, keep: Sequence[str], probabilities: bool, parse: Mapping[str, str] | None = None
) -> Iterator[tuple[pa.Table, dict[str, np.ndarray]]]:
    """Yield the kept columns of some rows, and their answers by column name."""
    step = max(1, _VALUES_PER_BATCH // model.forest_.n_values)
    for kept, block in model.schema_.encode_batches(X, keep, type(model).__name__, parse=parse):
        for start in range(0, block.shape[0], step):
            rows = Encoded(block[start : start + step])
            answers = _with_probabilities(model, rows) if probabilities else _predictions(model, rows)
            yield kept.slice(start, step), answers


def prediction_batches(
    model: Any, X: Any, keep: Sequence[str], probabilities: bool
) -> Iterator[pa.RecordBatch]:
    """Return the batches of `predict_batches`."""
    if probabilities and not is_classifier(model):
        raise ValueError(f"Only a classifier has probabilities, and this is a {type(model).__name__}.")
    keep = [keep] if isinstance(keep, str) else keep
    return (batch for pair in predicted_tables(model, X, keep, probabilities) for batch in _batches(*pair))


def _batches(kept: pa.Table, answers: dict[str, np.ndarray]) -> list[pa.RecordBatch]:
    names = [*kept.column_names, *answers]
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise ValueError(f"Cannot keep {quoted(repeated)}: the answers have a column of that name.")
    return pa.table([*kept.columns, *answers.values()], names=names).to_batches()


def _suffixes(model: Any, n_outputs: int) -> list[str]:
    """Return what tells the columns of each output apart."""
    names = getattr(model, "target_names_", None) or ()
    return (
        [""]
        if n_outputs == 1
        else [f"_{n}" for n in (names if len(names) == n_outputs else range(n_outputs))]
    )


def _predictions(model: Any, rows: Encoded) -> dict[str, np.ndarray]:
    columns = model.predict(rows).reshape(rows.block.shape[0], -1).T
    suffixes = _suffixes(model, len(columns))
    return {f"prediction{suffix}": column for suffix, column in zip(suffixes, columns, strict=True)}


def _with_probabilities(model: Any, rows: Encoded) -> dict[str, np.ndarray]:
    shares = model.predict_proba(rows)
    all_shares, all_classes = shares if model.n_outputs_ > 1 else [shares], model._class_lists()
    answers = {}
    for suffix, shares, classes in zip(
        _suffixes(model, model.n_outputs_), all_shares, all_classes, strict=True
    ):
        answers[f"prediction{suffix}"] = classes[shares.argmax(axis=1)]
        answers |= {
            f"probability{suffix}_{label}": share for label, share in zip(classes, shares.T, strict=True)
        }
    return answers
