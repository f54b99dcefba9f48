"""The two-dimensional view of a forest without labels."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from fastforest.data import targets
from fastforest.data.aliases import PerRow
from fastforest.estimators.base import fit_of
from fastforest.model.tasks import Clustering
from fastforest.model.tasks.labels import number_classes
from fastforest.plot.style import add_legend, axes_or_new, class_colours

_MOST_DOTS, _MOST_LEGEND_ENTRIES = 20_000, 20


def embedding(model: object, labels: PerRow = None, *, ax: Axes | None = None) -> Axes:
    """Draw the training rows in the two-dimensional view, where rows that share leaves lie close.

    Parameters
    ----------
    model : fitted UnsupervisedForest
        Of more than 20,000 rows, that many are drawn at random.
    labels : array-like of shape (n_rows,), optional
        Classes by which to colour the rows. The default is their clusters.
    ax : matplotlib axes, optional

    Returns
    -------
    matplotlib axes
    """
    known = fit_of(model, Clustering, "UnsupervisedForest").rows
    places, title = np.asarray(known.result("embedding_")), "Cluster" if labels is None else None
    values, missing, _ = targets.read_vector(known.result("labels_") if labels is None else labels, "labels")
    if values.shape != (len(places),) or missing is not None:
        raise ValueError(f"labels must hold a class, and none missing, for each of the {len(places):,} rows.")
    classes, numbers = number_classes(values)
    # In random order, so that no class hides another.
    rows = np.random.default_rng(0).permutation(len(places))[:_MOST_DOTS]
    ax, colours = axes_or_new(ax, 6, 4.5), class_colours(len(classes))
    size = np.clip(10_000 / len(rows), 2, 24)
    ax.scatter(
        places[rows, 0], places[rows, 1], s=size, color=colours[numbers[rows]], alpha=0.8, linewidths=0
    )
    if len(classes) <= _MOST_LEGEND_ENTRIES:
        keys = [Line2D([], [], marker="o", linestyle="none", color=colour) for colour in colours]
        add_legend(ax, keys, classes, title=title, loc="upper left", bbox_to_anchor=(1, 1), frameon=False)
    ax.set(xlabel="First coordinate", ylabel="Second coordinate")
    return ax
