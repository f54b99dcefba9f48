"""Forests of randomised trees: random forests and extra trees."""

from collections.abc import Iterator

import numpy as np
from sklearn.base import BaseEstimator

from fastforest.estimators.exports import ExportableForest
from fastforest.estimators.supervised import Classifier, Regressor, SupervisedForest
from fastforest.model.tasks import Classification, Regression
from fastforest.training.options import ClassForestOptions, Kind, RegressionForestOptions
from fastforest.training.parameters import with_parameters

_TREE_PARAMETERS = (
    "criterion",
    "max_depth",
    "min_samples_split",
    "min_samples_leaf",
    "min_weight_fraction_leaf",
    "max_features",
    "max_leaf_nodes",
    "min_impurity_decrease",
    "random_state",
    "ccp_alpha",
    "monotonic_cst",
    "categorical_features",
)


_CLASS_ATTRIBUTES = """classes_, n_classes_ : ndarray and int, or lists of them with many outputs
        The sorted labels, and their number.
    oob_decision_function_ : ndarray of shape (n_rows, n_classes)
        Out-of-bag probabilities, if `oob_score` is set; NaN for a row that every tree drew."""
_NUMBER_ATTRIBUTES = """oob_prediction_ : ndarray of shape (n_rows,)
        Out-of-bag predictions, if `oob_score` is set; NaN for a row that every tree drew."""


def forest_doc(purpose: str, attributes: str = _NUMBER_ATTRIBUTES) -> str:
    """Return the docstring of an `Ensemble`."""
    return f"""{purpose}

    {{parameters}}

    Attributes
    ----------
    {attributes}
    oob_score_ : float
        Their score.
    estimators_, estimators_samples_ : sequences
        Each tree, and the rows that it drew.
    feature_importances_ : ndarray of shape (n_columns,)
        Each column's share of the decrease in impurity.
    n_outputs_, n_dropped_rows_ : int
        The numbers of outputs, and of rows that had no target.
    {{attributes}}
    """


class Ensemble(ExportableForest):
    """A forest as a sequence of trees, each with its rows."""

    @property
    def estimator(self) -> SupervisedForest:
        """An unfitted tree with the parameters of the forest's trees."""
        from fastforest.estimators import decision_tree

        kind = getattr(decision_tree, "DecisionTree" + self.forest_kind.task.estimator_type.title())
        tree = kind(splitter="random" if self.forest_kind.random_cuts else "best")
        # The forest applies class weights when it draws rows, and gives each tree a seed of its own.
        shared = (tree.get_params().keys() & self.get_params().keys()) - {"class_weight", "random_state"}
        return tree.set_params(**{name: getattr(self, name) for name in shared})

    @property
    def estimator_params(self) -> tuple[str, ...]:
        """The names of the parameters that scikit-learn's forests hand to their trees."""
        return tuple(name for name in _TREE_PARAMETERS if name in self._get_param_names())

    @property
    def estimator_(self) -> SupervisedForest:
        """The same as `estimator`, once the forest is fitted."""
        self._fitted()
        return self.estimator

    @property
    def estimators_samples_(self) -> list[np.ndarray]:
        """The rows that each tree drew, in order and with repeats. They are drawn again on each access."""
        known = self._fitted().rows
        sampler = known.sampler()
        rows = np.arange(sampler.n_rows, dtype=np.int32)
        return [rows.repeat(sampler.counts(seed)[0].astype(np.intp)) for seed in known.seeds[:, None]]

    def __len__(self) -> int:
        return self.model_.forest.n_trees

    def __bool__(self) -> bool:
        return True

    def __getitem__(self, index: int) -> BaseEstimator:
        return self.estimators_[index]

    def __iter__(self) -> Iterator[BaseEstimator]:
        return iter(self.estimators_)


@with_parameters
class RandomForestClassifier(ClassForestOptions, Ensemble, Classifier):  # noqa: D101
    __doc__ = forest_doc("A random forest that predicts classes.", _CLASS_ATTRIBUTES)


@with_parameters
class RandomForestRegressor(RegressionForestOptions, Ensemble, Regressor):  # noqa: D101
    __doc__ = forest_doc("A random forest that predicts numbers.")


@with_parameters
class ExtraTreesClassifier(ClassForestOptions, Ensemble, Classifier):  # noqa: D101
    __doc__ = forest_doc(
        "Trees that predict classes, and try one random cut of each candidate.", _CLASS_ATTRIBUTES
    )

    forest_kind = Kind(Classification, random_cuts=True)
    bootstrap: bool = False


@with_parameters
class ExtraTreesRegressor(RegressionForestOptions, Ensemble, Regressor):  # noqa: D101
    __doc__ = forest_doc("Trees that predict numbers, and try one random cut of each candidate.")

    forest_kind = Kind(Regression, random_cuts=True)
    bootstrap: bool = False
