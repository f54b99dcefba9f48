"""Tell from a target whether it holds classes or numbers."""

import numpy as np

from fastforest.model.tasks.classification import Classification
from fastforest.model.tasks.regression import Regression
from fastforest.model.tasks.task import Supervised

TASKS_BY_NAME: dict[str, type[Supervised]] = {"classification": Classification, "regression": Regression}
_MOST_INFERRED_CLASSES = 20


def infer_task(labels: np.ndarray) -> tuple[str, str]:
    """Return the name of the task, and what the target holds that says so."""
    if labels.dtype.kind not in "iuf":
        return "classification", "labels, not numbers"
    if np.any(labels != np.floor(labels)):
        return "regression", "fractions"
    n_distinct = len(np.unique(labels))
    are_classes = n_distinct <= min(_MOST_INFERRED_CLASSES, max(2, labels.size // 2))
    return "classification" if are_classes else "regression", f"{n_distinct:,} different whole numbers"
