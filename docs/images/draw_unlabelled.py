"""Draw the pictures of forests without labels: ``python docs/images/draw_unlabelled.py [FOLDER]``.

The rents and points are synthetic. The wine and digits tables are those that scikit-learn ships.
"""

import numpy as np
from draw import make_rents, save_all
from sklearn.datasets import load_digits, load_wine, make_blobs

from fastforest import ForestImputer, IsolationForest, RandomForestClassifier, UnsupervisedForest, plot
from fastforest.inspection import outlier_scores
from fastforest.plot.style import BLUE, GREY, RED, axes_or_new


def flipped_labels():
    """Draw the outlier scores of digits, one in fifty of them mislabelled."""
    X, y = load_digits(return_X_y=True)
    rng = np.random.default_rng(0)
    is_flipped = rng.random(len(y)) < 0.02
    y = (y + is_flipped * rng.integers(1, 10, len(y))) % 10
    scores = outlier_scores(RandomForestClassifier(random_state=0).fit(X, y), X, y)
    ax, across = axes_or_new(None), y + rng.uniform(-0.3, 0.3, len(y))
    ax.scatter(across[~is_flipped], scores[~is_flipped], s=6, color=BLUE, linewidths=0, label="right label")
    ax.scatter(across[is_flipped], scores[is_flipped], s=24, color=RED, marker="x", label="flipped label")
    ax.set(yscale="symlog", xticks=range(10), xlabel="Label", ylabel="Outlier score")
    ax.legend(loc="lower center", bbox_to_anchor=(0.5, 1), ncols=2, frameon=False)
    return ax


def isolation():
    """Draw the scores around two clusters."""
    X = make_blobs([300, 150], centers=[[-3, -2], [3, 2]], cluster_std=[0.9, 0.6], random_state=0)[0]
    model = IsolationForest(contamination=0.02, random_state=0).fit(X)
    grid = np.meshgrid(np.linspace(-7, 7, 200), np.linspace(-6, 5, 200))
    scores = model.score_samples(np.column_stack([axis.ravel() for axis in grid])).reshape(200, 200)
    ax, is_outlier = axes_or_new(None, 6, 4.2), model.predict(X) < 0
    ax.figure.colorbar(ax.contourf(*grid, scores, cmap="Blues_r", alpha=0.7), label="score_samples")
    ax.scatter(*X[~is_outlier].T, s=4, color="black", linewidths=0, label="inlier")
    ax.scatter(*X[is_outlier].T, s=30, color=RED, edgecolors="white", label="outlier")
    ax.legend(loc="upper left")
    return ax


def imputation():
    """Draw filled areas against the true ones, with a fifth of all cells hidden."""
    rents = make_rents(2000).to_pandas()
    holed = rents.mask(np.random.default_rng(1).random(rents.shape) < 0.2)
    filled, is_hidden = ForestImputer(random_state=0).fit_transform(holed), holed["area"].isna()
    ax = axes_or_new(None, 5.5, 4.2)
    ax.axline((60, 60), slope=1, color=GREY, linewidth=0.8)
    ax.axhline(holed["area"].mean(), color=GREY, linestyle="--", linewidth=0.8, label="column mean")
    for rows, colour, label in (
        (holed["rent"].notna(), BLUE, "rent known"),
        (holed["rent"].isna(), RED, "rent hidden too"),
    ):
        ax.scatter(
            rents["area"][is_hidden & rows], filled["area"][is_hidden & rows], s=10, color=colour, label=label
        )
    ax.set(xlabel="True area", ylabel="Filled area")
    ax.legend(frameon=False)
    return ax


def pictures():
    """Yield the name and the axes of each picture."""
    yield "outlier_scores", flipped_labels()
    yield "embedding", plot.embedding(UnsupervisedForest(3, random_state=0).fit(load_wine().data))
    yield "isolation", isolation()
    yield "imputation", imputation()


if __name__ == "__main__":
    save_all(pictures())
