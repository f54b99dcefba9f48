"""Boosted forests: bags of boosted trees that stop themselves."""

import time
from typing import Self

from sklearn.utils import Tags

from fastforest.data.aliases import Data, PerRow
from fastforest.estimators.base import FittedAttribute
from fastforest.estimators.exports import ExportableForest
from fastforest.estimators.supervised import Classifier, Regressor
from fastforest.training.boosting.fitting import duplicates_of, fit_boosted, seconds_left
from fastforest.training.boosting.options import BoostedClassOptions, BoostedNumberOptions, BoostedOptions
from fastforest.training.fitting import rank
from fastforest.training.labelled import check_options, label, read_rows
from fastforest.training.parameters import with_parameters

_DOC = """{purpose}

    Each *bag* leaves some rows out, and adds trees until its loss on those rows stops falling. The bags
    are averaged. So there is no validation set to pass, and the defaults follow the table's size.

    {{parameters}}

    Attributes
    ----------
    {attributes}
    oob_score_ : float
        Their accuracy or R². The bags chose when to stop by these rows, which flatters it a little.
    n_trees_ : int
        The number of trees in all bags together.
    feature_importances_ : ndarray of shape (n_columns,)
        Each column's share of the trees' gains.
    {{attributes}}
    """


class BoostedForest(BoostedOptions, ExportableForest):
    """What boosted classifiers and regressors share."""

    n_trees_ = FittedAttribute(lambda fit: fit.model.forest.n_trees)

    def fit(self, X: Data, y: PerRow, sample_weight: PerRow = None, groups: PerRow = None) -> Self:
        """Boost the bags.

        Parameters
        ----------
        X : array, sparse matrix, table or path
            The training rows. Missing values, text and times need no preparation.
        y : array-like of shape (n_rows,) or str
            The target, or the name of its column in `X`.
        sample_weight : array-like of shape (n_rows,) or str, optional
            Non-negative weights, or the name of their column.
        groups : array-like of shape (n_rows,) or str, optional
            Each row's group, or the name of their column. A bag leaves out whole groups.

        Returns
        -------
        self
            The fitted estimator. If fitting fails, the estimator keeps its earlier state.
        """
        started = time.perf_counter()
        check_options(self)
        training = rank(self, label(self, read_rows(self, X, y, sample_weight, groups)))
        duplicates = duplicates_of(self, training.labelled, training.held_ranks)
        self.fit_ = fit_boosted(self, training, duplicates, seconds_left(self, started))
        return self

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = False
        if tags.classifier_tags:
            tags.classifier_tags.multi_label = False
        return tags


@with_parameters
class BoostedForestClassifier(BoostedClassOptions, BoostedForest, Classifier):  # noqa: D101
    __doc__ = _DOC.format(
        purpose="Boosted trees that predict classes, by log loss.",
        attributes="""classes_, n_classes_ : ndarray and int
        The sorted labels, and their number.
    oob_decision_function_ : ndarray of shape (n_rows, n_classes)
        Each row's probabilities from the bag that left it out; NaN if none did.""",
    )


@with_parameters
class BoostedForestRegressor(BoostedNumberOptions, BoostedForest, Regressor):  # noqa: D101
    __doc__ = _DOC.format(
        purpose="Boosted trees that predict a number.",
        attributes="""oob_prediction_ : ndarray of shape (n_rows,)
        Each row's prediction from the bag that left it out; NaN if none did.""",
    )
