"""Survival curves."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes

from fastforest.data.aliases import Data
from fastforest.estimators.base import fit_of
from fastforest.model.survival import predict_curves
from fastforest.model.tasks import Survival
from fastforest.plot.style import LITERAL, add_legend, axes_or_new, shorten

_MOST_STEPS, _MOST_CURVES = 500, 1000


def survival_curves(
    model: object, X: Data, *, labels: Sequence[object] | None = None, ax: Axes | None = None
) -> Axes:
    """Draw the predicted survival curve of each row.

    Parameters
    ----------
    model : fitted RandomSurvivalForest, or an OOBSearch of one
    X : array, sparse matrix, table or path
        Up to 1,000 rows with the columns seen at fit.
    labels : list, optional
        A name for each row, for the legend.
    ax : matplotlib axes, optional

    Returns
    -------
    matplotlib axes
    """
    fitted = fit_of(model, Survival, "survival forest").model
    ranks, times = list(fitted.rank(X)), fitted.task.event_times
    if (n_rows := sum(map(len, ranks))) > _MOST_CURVES:
        raise ValueError(f"X has {n_rows:,} rows, and at most {_MOST_CURVES:,} curves can be drawn.")
    if labels is not None and len(labels) != n_rows:
        raise ValueError(f"There are {len(labels):,} labels for {n_rows:,} rows.")
    times = times[np.unique(np.linspace(0, len(times) - 1, _MOST_STEPS).round().astype(int))]
    curves, ax = np.insert(predict_curves(fitted, ranks, times), 0, 1, axis=1), axes_or_new(ax)
    lines = ax.step(np.append(0, times), curves.T, where="post")
    ax.set_xlabel(shorten((fitted.task.target_names or ["time"])[-1]), **LITERAL)
    ax.set(ylabel="Chance of no event so far", ylim=(0, 1.02))
    if labels is not None:
        add_legend(ax, lines, labels)
    return ax
