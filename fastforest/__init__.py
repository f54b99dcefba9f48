"""Random forests in Python and Numba, with the API of scikit-learn."""

from fastforest.data.table import Table
from fastforest.estimators.decision_tree import DecisionTreeClassifier, DecisionTreeRegressor
from fastforest.estimators.quantile_forest import RandomForestQuantileRegressor
from fastforest.estimators.random_forest import (
    ExtraTreesClassifier,
    ExtraTreesRegressor,
    RandomForestClassifier,
    RandomForestRegressor,
)
from fastforest.estimators.search import OOBSearch
from fastforest.io.model_file import load

__all__ = [
    "DecisionTreeClassifier",
    "DecisionTreeRegressor",
    "ExtraTreesClassifier",
    "ExtraTreesRegressor",
    "OOBSearch",
    "RandomForestClassifier",
    "RandomForestQuantileRegressor",
    "RandomForestRegressor",
    "Table",
    "load",
]
