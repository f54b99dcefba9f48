"""One task for each kind of target. `TASKS` lists them for the model file."""

from fastforest.model.tasks.classification import Classification
from fastforest.model.tasks.regression import Regression
from fastforest.model.tasks.task import Evaluation, Supervised, Task, Truth
from fastforest.model.tasks.unlabelled import Clustering, Isolation

TASKS = Classification, Regression, Isolation, Clustering

__all__ = [
    "TASKS",
    "Classification",
    "Clustering",
    "Evaluation",
    "Isolation",
    "Regression",
    "Supervised",
    "Task",
    "Truth",
]
