"""The estimators' parameters, each with its default and its documentation, written once.

An estimator inherits the groups that it takes, and `with_parameters` gives it a constructor and the
"Parameters" section of its docstring.
"""

import inspect
import textwrap
import warnings
from dataclasses import dataclass, field, fields
from typing import Any, TypeVar, dataclass_transform

_Class = TypeVar("_Class", bound=type)
_ATTRIBUTES = """feature_importances_ : ndarray of shape (n_columns,)
    Each column's share of the decrease in impurity.
feature_names_in_ : ndarray of str
    The columns seen at fit, if they had names.
n_features_in_, n_outputs_, n_dropped_rows_, nbytes_ : int
    The numbers of columns, outputs and dropped rows, and the model's memory in bytes."""


def parameter(*, default: Any, kind: str, doc: str, kw_only: bool = True) -> Any:
    """Declare a constructor's parameter, which takes values of the `kind` that the docstring names."""
    return field(default=default, kw_only=kw_only, metadata={"kind": kind, "doc": doc})


@dataclass_transform(kw_only_default=True, eq_default=False)
def with_parameters(cls: _Class) -> _Class:
    """Write a constructor that only stores its arguments, and complete the docstring.

    There, ``{parameters}`` becomes the whole section and ``{attributes}`` those that all estimators have.
    A parameter that is declared again with a plain default keeps its inherited documentation.
    """
    dataclass(cls, repr=False, eq=False, kw_only=True, match_args=False)  # type: ignore[call-overload]
    described = {
        item.name: item.metadata
        for base in reversed(cls.__mro__)
        if "__dataclass_fields__" in vars(base)
        for item in fields(base)
        if item.metadata
    }
    entries = [
        f"{name} : {described[name]['kind']}, default={argument.default!r}\n"
        + textwrap.indent(textwrap.fill(described[name]["doc"], 96), "    ")
        for name, argument in inspect.signature(cls).parameters.items()
    ]
    section = "\n".join(["Parameters", "----------", *entries])
    doc = inspect.cleandoc(cls.__doc__ or "").replace("{parameters}", section)
    cls.__doc__ = doc.replace("{attributes}", _ATTRIBUTES)
    return cls


@with_parameters
class TreeParameters:
    """How one tree grows, and how its input is read."""

    max_depth: int | None = parameter(default=None, kind="int", doc="The most splits on the way to a leaf.")
    min_samples_split: float = parameter(
        default=2,
        kind="int or float",
        doc="The fewest distinct rows that a node needs to be split, or their share of all rows.",
    )
    min_samples_leaf: float = parameter(
        default=1, kind="int or float", doc="The fewest distinct rows in a leaf, or their share of all rows."
    )
    min_weight_fraction_leaf: float = parameter(
        default=0.0, kind="float", doc="The least share of a tree's weight in a leaf."
    )
    max_features: str | float | None = parameter(
        default=None,
        kind="{'sqrt', 'log2'}, int, float or None",
        doc="How many features a node draws as candidates. It draws more if none of them can split.",
    )
    max_leaf_nodes: int | None = parameter(
        default=None, kind="int", doc="The most leaves in a tree, which then takes its best splits first."
    )
    min_impurity_decrease: float = parameter(
        default=0.0, kind="float", doc="The least decrease in a tree's impurity for which a split is made."
    )
    ccp_alpha: float = parameter(
        default=0.0, kind="float", doc="The price of a leaf in minimal cost-complexity pruning."
    )
    monotonic_cst: Any = parameter(
        default=None,
        kind="array-like of shape (n_columns,) or dict",
        doc="1 where predictions must rise with a column, -1 where they must fall; a dict goes by name.",
    )
    n_jobs: int | None = parameter(
        default=None,
        kind="int",
        doc="The number of threads. None is every core that the process may use; results never depend on it.",
    )
    random_state: Any = parameter(
        default=None,
        kind="int or RandomState",
        doc="The same seed gives the same trees, bit for bit, on any machine.",
    )
    categorical_features: Any = parameter(
        default=None,
        kind="list of str or int, or boolean mask",
        doc="Columns whose numbers are codes of categories. Text is always a category.",
    )
    time_parts: bool = parameter(
        default=True,
        kind="bool",
        doc="Whether trees also see the hour, weekday and month of a date or timestamp.",
    )
    drop_missing_target: bool = parameter(
        default=False,
        kind="bool",
        doc="Whether rows without a target are dropped and counted, rather than refused.",
    )


@with_parameters
class ForestParameters(TreeParameters):
    """How many trees grow, and on which rows and features."""

    n_estimators: int = parameter(default=100, kind="int", doc="The number of trees.", kw_only=False)
    bootstrap: bool = parameter(
        default=True, kind="bool", doc="Whether each tree draws its own sample of rows."
    )
    max_samples: float | None = parameter(
        default=None,
        kind="int or float",
        doc="How many rows each tree draws, or their share of the rows that have weight. "
        "None is all of them, or 63.2% without replacement.",
    )
    replace: bool = parameter(default=True, kind="bool", doc="Whether a tree can draw a row more than once.")
    max_features_per_tree: str | float | None = parameter(
        default=None,
        kind="{'sqrt', 'log2'}, int, float or None",
        doc="How many features a tree draws, once, as the only ones that it may use. "
        "`max_features` is then relative to that number.",
    )
    oob_score: Any = parameter(
        default=False,
        kind="bool or callable",
        doc="Whether to estimate each training row from the trees that did not draw it, and score that. "
        "A callable ``metric(y_true, y_pred)`` replaces accuracy or R².",
    )
    warm_start: bool = parameter(
        default=False,
        kind="bool",
        doc="Whether `fit` keeps the fitted trees, and adds as many as `n_estimators` has grown by.",
    )
    max_memory: int | str | None = parameter(
        default=None,
        kind="int or str",
        doc="The memory for training rows, in bytes or as in '2GB'. If their ranks need more, trees grow in "
        "groups on the rows that they draw, and the data is read again for each group. The forest is the "
        "same. None is 800 MB where that makes at most ten groups, and otherwise half the free memory.",
    )
    verbose: int = parameter(default=0, kind="int", doc="Whether to show a progress bar.")


@with_parameters
class RegressionParameters:
    """How a numeric target is learned."""

    criterion: str = parameter(
        default="squared_error",
        kind="{'squared_error', 'absolute_error', 'poisson', 'mean_and_spread'}",
        doc="The loss that splits decrease. With absolute error, leaves predict medians. 'mean_and_spread' "
        "adds differences in spread to squared error, and so finds columns that act only together.",
    )

    def __post_init__(self) -> None:
        if isinstance(self.criterion, str) and self.criterion == "friedman_mse":
            message = (
                "criterion='friedman_mse' is deprecated in scikit-learn. Use its equal, 'squared_error'."
            )
            warnings.warn(message, FutureWarning, stacklevel=3)


@with_parameters
class ClassParameters:
    """How classes are learned."""

    criterion: str = parameter(
        default="gini",
        kind="{'gini', 'entropy', 'log_loss'}",
        doc="The impurity that splits decrease. The last two are the same.",
    )
    class_weight: Any = parameter(
        default=None,
        kind="{'balanced', 'balanced_subsample'}, dict or list of dicts",
        doc="Multiplies each row's weight by its class's. 'balanced' makes the classes weigh the same; "
        "'balanced_subsample' does so within each tree of a forest, after drawing.",
    )


@with_parameters
class ClassForestParameters(ForestParameters, ClassParameters):
    """How a forest draws classes, and chooses among them."""

    max_features: str | float | None = "sqrt"
    equal_class_draws: bool = parameter(
        default=False,
        kind="bool",
        doc="Whether each tree draws equally many rows from each class. A share in `max_samples` is then "
        "of the smallest class, and a count is divided among the classes.",
    )
    voting: str = parameter(
        default="soft",
        kind="{'soft', 'hard'}",
        doc="Whether a leaf gives the shares of its classes, or one vote for the largest.",
    )


@with_parameters
class RegressionForestParameters(ForestParameters, RegressionParameters):
    """A forest that predicts numbers searches all features."""

    max_features: str | float | None = 1.0
