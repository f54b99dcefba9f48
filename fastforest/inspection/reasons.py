"""Each row's strongest columns, as further columns of a batch of predictions."""

from collections.abc import Callable
from functools import partial
from numbers import Integral

import numpy as np
from sklearn.utils import check_scalar

from fastforest.data.aliases import Block
from fastforest.inspection.shap import explain_blocks
from fastforest.model.batches import Columns
from fastforest.model.model import VALUES_PER_BLOCK, Model
from fastforest.model.tasks import Supervised


def reason_maker(model: Model, n_reasons: int) -> Callable[[Model, Block, np.ndarray], Columns] | None:
    """Return what makes the columns of so many reasons, or of as many as the model has columns."""
    if not check_scalar(n_reasons, "reasons", Integral, min_val=0):
        return None
    task = model.task
    if not isinstance(task, Supervised):
        raise ValueError(f"Reasons are SHAP values of one target's prediction, and {model.name} has none.")
    if task.n_outputs > 1 and task.output_names:
        raise ValueError("Reasons need a model with one target. For several, use inspection.shap_values.")
    return partial(_reason_columns, n_reasons=min(int(n_reasons), model.schema.n_columns))


def _reason_columns(model: Model, block: Block, values: np.ndarray, n_reasons: int) -> Columns:
    step = max(1, VALUES_PER_BLOCK // (model.schema.n_features * model.forest.n_values))
    parts = [
        _strongest(_credits(model, block[first : first + step], values[first : first + step]), n_reasons)
        for first in range(0, len(values), step)
    ]
    places, credits = map(np.concatenate, zip(*parts, strict=True))
    names, columns = np.array(model.schema.column_names, object), {}
    for rank in range(n_reasons):
        columns[f"reason_{rank + 1}"], columns[f"shap_{rank + 1}"] = names[places[:, rank]], credits[:, rank]
    return columns


def _credits(model: Model, block: Block, values: np.ndarray) -> np.ndarray:
    """Return the SHAP values of the only answer, of the second of two classes, or of the predicted class."""
    credits = explain_blocks(model, [block]).values
    if credits.ndim == 2:
        return credits
    chosen = 1 if model.task.n_classes == (2,) else model.task.encoded_predictions(values)[:, 0]
    return credits[np.arange(len(values)), :, chosen]


def _strongest(credits: np.ndarray, n_reasons: int) -> tuple[np.ndarray, np.ndarray]:
    places = np.argsort(-np.abs(credits), axis=1, kind="stable")[:, :n_reasons].copy()
    return places, np.take_along_axis(credits, places, axis=1)
