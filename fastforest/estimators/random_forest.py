"""Random forests: each tree draws a bootstrap of rows, and each node the best of a few features."""

from typing import Any, ClassVar

from fastforest.estimators.classification import CLASSIFICATION_CONSTRAINTS, ForestClassifier
from fastforest.estimators.parameters import FOREST_CONSTRAINTS, store_parameters
from fastforest.estimators.regression import REGRESSION_CONSTRAINTS, ForestRegressor


class RandomForestClassifier(ForestClassifier):
    """A random forest that predicts classes.

    Parameters
    ----------
    n_estimators : int, default=100
        The number of trees.
    criterion : {"gini", "entropy", "log_loss"}, default="gini"
        The impurity that splits decrease. The last two are the same.
    max_depth : int, optional
        The most splits on the way to a leaf.
    min_samples_split : int or float, default=2
        The fewest distinct rows that a node needs to be split, or their share of all rows.
    min_samples_leaf : int or float, default=1
        The fewest distinct rows in a leaf, or their share of all rows.
    min_weight_fraction_leaf : float, default=0.0
        The least share of a tree's weight in a leaf.
    max_features : {"sqrt", "log2"}, int, float or None, default="sqrt"
        How many features a node draws as candidates. It draws more if none of them can split.
    max_leaf_nodes : int, optional
        The most leaves in a tree, which then takes its best splits first.
    min_impurity_decrease : float, default=0.0
        The least decrease in a tree's impurity for which a split is made.
    bootstrap : bool, default=True
        Whether each tree draws its own sample of rows. Weights are then the chances of being drawn.
    oob_score : bool or callable, default=False
        Whether to estimate each training row from the trees that did not draw it, and score that.
        A callable ``metric(y_true, y_pred)`` replaces accuracy.
    n_jobs : int, optional
        The number of threads. None is every core that the process may use; results never depend on it.
    random_state : int or RandomState, optional
        The same seed gives the same forest, bit for bit, on any machine.
    verbose : int, default=0
        Whether to show a progress bar.
    class_weight : {"balanced", "balanced_subsample"}, dict or list of dicts, optional
        Multiplies each row's weight by its class's. "balanced" makes the classes weigh the same;
        "balanced_subsample" does so within each tree, after drawing.
    ccp_alpha : float, default=0.0
        The price of a leaf in minimal cost-complexity pruning.
    max_samples : int or float, optional
        How many rows each tree draws, or their share of the rows that have weight.
    monotonic_cst : array-like of shape (n_columns,) or dict, optional
        1 where predictions must rise with a column, -1 where they must fall; a dict goes by name.
    categorical_features : list of str or int, or boolean mask, optional
        Columns whose numbers are codes of categories. Text is always a category.
    time_parts : bool, default=True
        Whether trees also see the hour, weekday and month of a date or timestamp.
    drop_missing_target : bool, default=False
        Whether rows without a target are dropped and counted, rather than refused.

    Attributes
    ----------
    classes_ : ndarray, or a list of them with many outputs
        The sorted labels.
    n_classes_ : int or list of int
        Their number.
    oob_decision_function_ : ndarray of shape (n_rows, n_classes)
        Out-of-bag probabilities; NaN for a row that every tree drew.
    oob_score_ : float
        The score of the out-of-bag estimates, if `oob_score` is set.
    feature_importances_ : ndarray of shape (n_columns,)
        Each column's share of the decrease in impurity.
    feature_names_in_ : ndarray of str
        The columns seen at fit, if they had names.
    n_features_in_, n_outputs_, n_dropped_rows_, nbytes_ : int
        The numbers of columns, outputs and dropped rows, and the model's memory in bytes.
    """

    _parameter_constraints: ClassVar = FOREST_CONSTRAINTS | CLASSIFICATION_CONSTRAINTS

    def __init__(
        self,
        n_estimators: int = 100,
        *,
        criterion: str = "gini",
        max_depth: int | None = None,
        min_samples_split: float = 2,
        min_samples_leaf: float = 1,
        min_weight_fraction_leaf: float = 0.0,
        max_features: str | float | None = "sqrt",
        max_leaf_nodes: int | None = None,
        min_impurity_decrease: float = 0.0,
        bootstrap: bool = True,
        oob_score: Any = False,
        n_jobs: int | None = None,
        random_state: Any = None,
        verbose: int = 0,
        class_weight: Any = None,
        ccp_alpha: float = 0.0,
        max_samples: float | None = None,
        monotonic_cst: Any = None,
        categorical_features: Any = None,
        time_parts: bool = True,
        drop_missing_target: bool = False,
    ) -> None:
        store_parameters(self, locals())


class RandomForestRegressor(ForestRegressor):
    """A random forest that predicts numbers.

    Parameters
    ----------
    n_estimators : int, default=100
        The number of trees.
    criterion : {"squared_error", "absolute_error", "poisson"}, default="squared_error"
        The loss that splits decrease. With absolute error, leaves predict medians.
    max_depth : int, optional
        The most splits on the way to a leaf.
    min_samples_split : int or float, default=2
        The fewest distinct rows that a node needs to be split, or their share of all rows.
    min_samples_leaf : int or float, default=1
        The fewest distinct rows in a leaf, or their share of all rows.
    min_weight_fraction_leaf : float, default=0.0
        The least share of a tree's weight in a leaf.
    max_features : {"sqrt", "log2"}, int, float or None, default=1.0
        How many features a node draws as candidates. It draws more if none of them can split.
    max_leaf_nodes : int, optional
        The most leaves in a tree, which then takes its best splits first.
    min_impurity_decrease : float, default=0.0
        The least decrease in a tree's impurity for which a split is made.
    bootstrap : bool, default=True
        Whether each tree draws its own sample of rows. Weights are then the chances of being drawn.
    oob_score : bool or callable, default=False
        Whether to estimate each training row from the trees that did not draw it, and score that.
        A callable ``metric(y_true, y_pred)`` replaces R².
    n_jobs : int, optional
        The number of threads. None is every core that the process may use; results never depend on it.
    random_state : int or RandomState, optional
        The same seed gives the same forest, bit for bit, on any machine.
    verbose : int, default=0
        Whether to show a progress bar.
    ccp_alpha : float, default=0.0
        The price of a leaf in minimal cost-complexity pruning.
    max_samples : int or float, optional
        How many rows each tree draws, or their share of the rows that have weight.
    monotonic_cst : array-like of shape (n_columns,) or dict, optional
        1 where predictions must rise with a column, -1 where they must fall; a dict goes by name.
    categorical_features : list of str or int, or boolean mask, optional
        Columns whose numbers are codes of categories. Text is always a category.
    time_parts : bool, default=True
        Whether trees also see the hour, weekday and month of a date or timestamp.
    drop_missing_target : bool, default=False
        Whether rows without a target are dropped and counted, rather than refused.

    Attributes
    ----------
    oob_prediction_ : ndarray of shape (n_rows,)
        Out-of-bag predictions; NaN for a row that every tree drew.
    oob_score_ : float
        The score of the out-of-bag estimates, if `oob_score` is set.
    feature_importances_ : ndarray of shape (n_columns,)
        Each column's share of the decrease in impurity.
    feature_names_in_ : ndarray of str
        The columns seen at fit, if they had names.
    n_features_in_, n_outputs_, n_dropped_rows_, nbytes_ : int
        The numbers of columns, outputs and dropped rows, and the model's memory in bytes.
    """

    _parameter_constraints: ClassVar = FOREST_CONSTRAINTS | REGRESSION_CONSTRAINTS

    def __init__(
        self,
        n_estimators: int = 100,
        *,
        criterion: str = "squared_error",
        max_depth: int | None = None,
        min_samples_split: float = 2,
        min_samples_leaf: float = 1,
        min_weight_fraction_leaf: float = 0.0,
        max_features: str | float | None = 1.0,
        max_leaf_nodes: int | None = None,
        min_impurity_decrease: float = 0.0,
        bootstrap: bool = True,
        oob_score: Any = False,
        n_jobs: int | None = None,
        random_state: Any = None,
        verbose: int = 0,
        ccp_alpha: float = 0.0,
        max_samples: float | None = None,
        monotonic_cst: Any = None,
        categorical_features: Any = None,
        time_parts: bool = True,
        drop_missing_target: bool = False,
    ) -> None:
        store_parameters(self, locals())
