"""Random forests in Python and Numba, with the API of scikit-learn."""

from importlib import import_module
from typing import TYPE_CHECKING

from fastforest.data.sources.table import Table
from fastforest.estimators.boosted import BoostedForestClassifier, BoostedForestRegressor
from fastforest.estimators.imputer import ForestImputer
from fastforest.estimators.isolation import IsolationForest
from fastforest.estimators.quantile_forest import RandomForestQuantileRegressor
from fastforest.estimators.random_forest import (
    ExtraTreesClassifier,
    ExtraTreesRegressor,
    RandomForestClassifier,
    RandomForestRegressor,
)
from fastforest.estimators.relabelled.causal_forest import CausalForest
from fastforest.estimators.relabelled.survival_forest import RandomSurvivalForest
from fastforest.io.model_file import load

if TYPE_CHECKING:
    from fastforest.estimators.automatic import AutoForestClassifier, AutoForestRegressor
    from fastforest.estimators.decision_tree import DecisionTreeClassifier, DecisionTreeRegressor
    from fastforest.estimators.search import OOBSearch
    from fastforest.estimators.selector import ForestSelector
    from fastforest.estimators.unsupervised import UnsupervisedForest

# These need parts of scikit-learn that are slow to import.
_IMPORTED_AT_FIRST_USE = {
    "AutoForestClassifier": "automatic",
    "AutoForestRegressor": "automatic",
    "DecisionTreeClassifier": "decision_tree",
    "DecisionTreeRegressor": "decision_tree",
    "ForestSelector": "selector",
    "OOBSearch": "search",
    "UnsupervisedForest": "unsupervised",
}

__all__ = [
    "AutoForestClassifier",
    "AutoForestRegressor",
    "BoostedForestClassifier",
    "BoostedForestRegressor",
    "CausalForest",
    "DecisionTreeClassifier",
    "DecisionTreeRegressor",
    "ExtraTreesClassifier",
    "ExtraTreesRegressor",
    "ForestImputer",
    "ForestSelector",
    "IsolationForest",
    "OOBSearch",
    "RandomForestClassifier",
    "RandomForestQuantileRegressor",
    "RandomForestRegressor",
    "RandomSurvivalForest",
    "Table",
    "UnsupervisedForest",
    "load",
]


def __getattr__(name: str) -> type:
    if name not in _IMPORTED_AT_FIRST_USE:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"fastforest.estimators.{_IMPORTED_AT_FIRST_USE[name]}"), name)


def __dir__() -> list[str]:
    return [*globals(), *_IMPORTED_AT_FIRST_USE]
