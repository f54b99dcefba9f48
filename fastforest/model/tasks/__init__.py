"""One task for each kind of target. `TASKS` lists them for the model file."""

from fastforest.model.tasks.classification import Classification
from fastforest.model.tasks.effect import Effect
from fastforest.model.tasks.links import Calibrated, LogMean, LogOdds
from fastforest.model.tasks.regression import Quantile, Regression
from fastforest.model.tasks.survival import Survival
from fastforest.model.tasks.task import Evaluation, Supervised, Task, Truth
from fastforest.model.tasks.unlabelled import Clustering, Isolation

TASKS = (
    Classification,
    Regression,
    Quantile,
    LogOdds,
    LogMean,
    Calibrated,
    Isolation,
    Clustering,
    Survival,
    Effect,
)

__all__ = [
    "TASKS",
    "Calibrated",
    "Classification",
    "Clustering",
    "Effect",
    "Evaluation",
    "Isolation",
    "LogMean",
    "LogOdds",
    "Quantile",
    "Regression",
    "Supervised",
    "Survival",
    "Task",
    "Truth",
]
