"""Find where a model errs most: a level or a range of one column."""

from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from fastforest.engine.dtypes import MISSING
from fastforest.model.model import Model
from fastforest.model.tasks import Supervised
from fastforest.report.columns import by_importance, value_text
from fastforest.report.scores import Scored

_MOST_COLUMNS, _MOST_SHOWN, _N_RANGES = 30, 8, 5
_LEAST_ROWS, _LEAST_SHARE, _LEAST_RATIO = 30, 0.01, 1.1


class Segment(NamedTuple):
    """Some rows, their error, and that as a multiple of the error of all rows."""

    column: str
    condition: str
    n_rows: int
    error: float
    ratio: float


def worst_segments(model: Model[Supervised], scored: Scored) -> list[Segment]:
    """Return the worst segment of each important column, the worst first."""
    task, names = model.task, model.schema.column_names
    overall, least = (
        task.error(scored.truth, scored.values),
        max(_LEAST_ROWS, _LEAST_SHARE * len(scored.ranks)),
    )
    found = []
    for index in by_importance(model)[:_MOST_COLUMNS] if overall > 0 else ():
        feature, segments = int(model.schema.first_features[index]), []
        for condition, is_in in _parts(model, feature, np.ascontiguousarray(scored.ranks[:, feature]), least):
            if len(rows := np.flatnonzero(is_in)) >= least:
                error = task.error(scored.truth.take(rows), scored.values[rows])
                segments.append(Segment(names[index], condition, len(rows), error, error / overall))
        # By its error alone, a small segment would often be the worst by chance.
        if segments := [segment for segment in segments if segment.ratio >= _LEAST_RATIO]:
            found.append(max(segments, key=lambda segment: (segment.ratio - 1) * segment.n_rows**0.5))
    return sorted(found, key=lambda segment: -segment.ratio)[:_MOST_SHOWN]


def _parts(model: Model, feature: int, ranks: np.ndarray, least: float) -> Iterator[tuple[str, np.ndarray]]:
    schema, present = model.schema, ranks[ranks != MISSING]
    has_levels = schema.columns[schema.column_of_feature[feature]].n_levels
    yield "missing or unseen" if has_levels else "missing", ranks == MISSING
    if has_levels and (schema.n_levels[feature] or not len(present)):
        for code in np.flatnonzero(np.bincount(present) >= least).tolist():
            yield schema.describe_value(feature, code), ranks == code
    elif len(present):
        edges = model.bins.inner_edges(feature)
        cuts = np.unique(np.quantile(present, np.arange(1, _N_RANGES) / _N_RANGES, method="lower"))
        cuts = cuts[cuts < len(edges)].tolist()
        texts = {cut: value_text(schema, feature, edges[cut], 4) for cut in cuts}
        for low, high in pairwise([-1, *cuts, len(edges)]):
            bounds = [
                f"{word} {texts[cut]}" for word, cut in (("over", low), ("up to", high)) if cut in texts
            ]
            yield ", ".join(bounds) or "present", (ranks.astype(np.int32) > low) & (ranks <= high)
