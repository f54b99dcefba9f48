"""Random forests in Python and Numba, with the API of scikit-learn."""

from fastforest.data.table import Table
from fastforest.estimators.random_forest import RandomForestClassifier, RandomForestRegressor

__all__ = ["RandomForestClassifier", "RandomForestRegressor", "Table"]
