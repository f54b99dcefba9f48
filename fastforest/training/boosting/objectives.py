"""What a boosted forest minimises: the engine's loss, its targets and first scores, and the task."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from fastforest.engine.boosting.losses import Logistic, Loss, Pinball, Poisson, Softmax, Squared
from fastforest.engine.criteria import CRITERIA
from fastforest.model.tasks import Quantile, Supervised
from fastforest.model.tasks.links import LogMean, LogOdds
from fastforest.training.labelled import Labelled

_CLASS_L2, _NUMBER_L2 = 1.0, 5.0
_MOST_LOG_STEP = 4.0
_LEAST_SHARE = 1e-9


@dataclass(frozen=True, eq=False)
class Objective:
    """A loss on targets of about the size of one. The task's values are ``offset + scale * scores``.

    Attributes
    ----------
    start : ndarray
        The best constant scores.
    row_losses : callable
        Given some rows' targets and scores, returns each row's loss.
    """

    task: Supervised
    loss: Loss
    y: np.ndarray
    start: np.ndarray
    row_losses: Callable[[np.ndarray, np.ndarray], np.ndarray]
    offset: float = 0.0
    scale: float = 1.0

    def shift(self, scores: np.ndarray, weights: np.ndarray) -> float:
        """Return what to add to every score, given each row's out-of-bag scores or NaN.

        Trees fit their own rows more closely than new ones, which pulls a quantile towards the middle.
        """
        rows = ~np.isnan(scores[:, 0])
        if not (isinstance(self.loss, Pinball) and rows.any()):
            return 0.0
        return _quantile(self.y[rows] - scores[rows, 0], self.loss.quantile, weights[rows])


def _squares(y: np.ndarray, scores: np.ndarray) -> np.ndarray:
    return (y - scores[:, 0]) ** 2


def _pinball(quantile: float, y: np.ndarray, scores: np.ndarray) -> np.ndarray:
    return (y - scores[:, 0]) * (quantile - (y < scores[:, 0]))


def _deviance(y: np.ndarray, scores: np.ndarray) -> np.ndarray:
    return np.exp(scores[:, 0]) - y * scores[:, 0] - y + y * np.log(np.where(y > 0, y, 1))


def _log_loss(y: np.ndarray, scores: np.ndarray) -> np.ndarray:
    if scores.shape[1] == 1:
        return np.logaddexp(0, (1 - 2 * y) * scores[:, 0])
    powers = np.exp(scores - scores.max(axis=1, keepdims=True))
    return np.log(powers.sum(axis=1) / np.maximum(powers[np.arange(len(y)), y.astype(np.intp)], 1e-30))


def _quantile(values: np.ndarray, quantile: float, weights: np.ndarray) -> float:
    return float(np.quantile(values, quantile, weights=weights, method="inverted_cdf"))


def _scaled(y: np.ndarray, centre: float, scale: float) -> np.ndarray:
    return ((y - centre) / scale).clip(-1e12, 1e12)  # an outlier must not overflow float32


def _classes(labelled: Labelled, y: np.ndarray, weights: np.ndarray) -> Objective:
    task, n_classes = labelled.task, labelled.task.n_classes[0]
    logs = np.log(np.maximum(np.bincount(y, weights, n_classes) / weights.sum(), _LEAST_SHARE))
    task = LogOdds(task.target_names, 1, task.classes)
    if n_classes == 2:
        return Objective(task, Logistic(_CLASS_L2, _MOST_LOG_STEP), y, np.diff(logs), _log_loss)
    return Objective(task, Softmax(_CLASS_L2, _MOST_LOG_STEP, n_classes), y, logs, _log_loss)


def objective_of(name: str, quantile: float, labelled: Labelled, weights: np.ndarray) -> Objective:
    """Return the objective of a loss, by its name."""
    if labelled.target.n_outputs > 1:
        raise ValueError(f"A boosted forest takes one target, but y has {labelled.target.n_outputs}.")
    if quantile != 0.5 and name != "quantile":
        raise ValueError(f"quantile={quantile} needs loss='quantile', but the loss is {name!r}.")
    task, y = labelled.task, labelled.target.values[:, 0]
    if name == "log_loss":
        return _classes(labelled, y, weights)
    if name == "poisson":
        CRITERIA["poisson"].check(y[:, None], weights)
        mean, task = np.average(y, weights=weights), LogMean(task.target_names, 1)
        return Objective(
            task, Poisson(_NUMBER_L2, 1.0), y / mean, np.zeros(1), _deviance, float(np.log(mean))
        )
    if name == "squared_error":
        centre = float(np.average(y, weights=weights))
        scale = float(np.average(np.abs(y - centre), weights=weights)) or 1.0
        scaled = _scaled(y, centre, scale)
        return Objective(task, Squared(_NUMBER_L2, np.inf), scaled, np.zeros(1), _squares, centre, scale)
    quantile = float(quantile)
    if name == "quantile":
        task = Quantile(task.target_names, 1, quantile)
    centre = _quantile(y, quantile, weights)
    off_centre = weights * (y != centre)
    scale = _quantile(np.abs(y - centre), 0.5, off_centre) if off_centre.any() else 1.0
    loss, row_losses = Pinball(_NUMBER_L2, np.inf, quantile), partial(_pinball, quantile)
    return Objective(task, loss, _scaled(y, centre, scale), np.zeros(1), row_losses, centre, scale)
