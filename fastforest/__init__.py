"""Random forests in Python and Numba, with the API of scikit-learn."""

from fastforest.data.table import Table
from fastforest.estimators.decision_tree import DecisionTreeClassifier, DecisionTreeRegressor
from fastforest.estimators.imputer import ForestImputer
from fastforest.estimators.isolation import IsolationForest
from fastforest.estimators.quantile_forest import RandomForestQuantileRegressor
from fastforest.estimators.random_forest import (
    ExtraTreesClassifier,
    ExtraTreesRegressor,
    RandomForestClassifier,
    RandomForestRegressor,
)
from fastforest.estimators.search import OOBSearch
from fastforest.estimators.unsupervised import UnsupervisedForest
from fastforest.io.model_file import load

__all__ = [
    "DecisionTreeClassifier",
    "DecisionTreeRegressor",
    "ExtraTreesClassifier",
    "ExtraTreesRegressor",
    "ForestImputer",
    "IsolationForest",
    "OOBSearch",
    "RandomForestClassifier",
    "RandomForestQuantileRegressor",
    "RandomForestRegressor",
    "Table",
    "UnsupervisedForest",
    "load",
]
