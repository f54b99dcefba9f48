"""Every estimator's parameters, each with its documentation and its valid values, written once.

An estimator lists its parameters as annotated class attributes with their defaults, and `with_parameters`
gives it a constructor, the "Parameters" section of its docstring and its constraints. A name in `COMMON`
needs no more than that; any other is declared with `parameter`.
"""

import functools
import inspect
import textwrap
from collections.abc import Callable, Sequence
from dataclasses import MISSING, dataclass, field, fields
from inspect import Parameter
from numbers import Integral, Real
from typing import Any, NamedTuple, TypeVar, dataclass_transform

from fastforest.sklearn_private import Interval, RealNotInt, StrOptions, validate_parameter_constraints

_Class = TypeVar("_Class", bound=type)
_Value = TypeVar("_Value")
_REQUIRED: Any = MISSING

COUNT = Interval(Integral, 1, None, closed="left")
SHARE = Interval(RealNotInt, 0, 1, closed="right")
DRAWS = [COUNT, Interval(RealNotInt, 0, None, closed="neither"), None]
_TWO_OR_MORE = Interval(Integral, 2, None, closed="left")
_NOT_NEGATIVE = [Interval(Real, 0, None, closed="left")]
_FEATURES = "{'sqrt', 'log2'}, int, float or None", [COUNT, SHARE, StrOptions({"sqrt", "log2"}), None]
_FLAG = "bool", ["boolean"]


class Description(NamedTuple):
    """The values that a parameter takes, in words and as scikit-learn's constraints, and its meaning."""

    kind: str
    valid: Sequence[object]
    doc: str


COMMON = {
    "n_estimators": Description("int", [COUNT], "The number of trees."),
    "max_depth": Description("int", [COUNT, None], "The most splits on the way to a leaf."),
    "min_samples_split": Description(
        "int or float",
        [_TWO_OR_MORE, SHARE],
        "The fewest distinct rows that a node needs to be split, or their share of all rows.",
    ),
    "min_samples_leaf": Description(
        "int or float",
        [COUNT, Interval(RealNotInt, 0, 1, closed="neither")],
        "The fewest distinct rows in a leaf, or their share of all rows.",
    ),
    "min_weight_fraction_leaf": Description(
        "float", [Interval(Real, 0, 0.5, closed="both")], "The least share of a tree's weight in a leaf."
    ),
    "max_features": Description(
        *_FEATURES, "How many features a node draws as candidates. It draws more if none of them can split."
    ),
    "max_features_per_tree": Description(
        *_FEATURES,
        "How many features a tree draws, once, as the only ones that it may use. "
        "`max_features` is then relative to that number.",
    ),
    "max_leaf_nodes": Description(
        "int", [_TWO_OR_MORE, None], "The most leaves in a tree, which then takes its best splits first."
    ),
    "min_impurity_decrease": Description(
        "float", _NOT_NEGATIVE, "The least decrease in a tree's impurity for which a split is made."
    ),
    "ccp_alpha": Description(
        "float", _NOT_NEGATIVE, "The price of a leaf in minimal cost-complexity pruning."
    ),
    "monotonic_cst": Description(
        "array-like of shape (n_columns,) or dict",
        ["array-like", dict, None],
        "1 where predictions must rise with a column, -1 where they must fall; a dict goes by name.",
    ),
    "bootstrap": Description(*_FLAG, "Whether each tree draws its own sample of rows."),
    "max_samples": Description(
        "int or float",
        DRAWS,
        "How many rows each tree draws, or their share of the rows that have weight. "
        "None is all of them, or 63.2% without replacement.",
    ),
    "replace": Description(*_FLAG, "Whether a tree can draw a row more than once."),
    "oob_score": Description(
        "bool or callable",
        ["boolean", callable],
        "Whether to estimate each training row from the trees that did not draw it, and score that. "
        "A callable ``metric(y_true, y_pred)`` replaces the default score.",
    ),
    "warm_start": Description(
        *_FLAG, "Whether `fit` keeps the fitted trees, and adds as many as `n_estimators` has grown by."
    ),
    "max_memory": Description(
        "int or str",
        [Interval(Real, 1, None, closed="left"), str, None],
        "The memory for training rows, in bytes or as in '2GB'. If their ranks need more, trees grow in "
        "groups on the rows that they draw, and the data is read again for each group. The forest is the "
        "same. None is 800 MB where that makes at most ten groups, and otherwise half the free memory.",
    ),
    "verbose": Description("int", ["verbose"], "Whether to show a progress bar."),
    "n_jobs": Description(
        "int",
        [Interval(Integral, None, -1, closed="right"), COUNT, None],
        "The number of threads. None is every core that the process may use; results never depend on it.",
    ),
    "random_state": Description(
        "int or RandomState",
        ["random_state"],
        "The same seed gives the same trees, bit for bit, on any machine.",
    ),
    "categorical_features": Description(
        "list of str or int, or boolean mask",
        ["array-like", str, None],
        "Columns whose numbers, or text that looks like dates, are categories. Other text always is.",
    ),
    "time_parts": Description(
        *_FLAG, "Whether trees also see the hour, weekday and month of a date or timestamp."
    ),
    "drop_missing_target": Description(
        *_FLAG, "Whether rows without a target are dropped and counted, rather than refused."
    ),
    "scoring": Description(
        "str or scorer", [object], "A scorer of scikit-learn, or its name. None is the estimator's own score."
    ),
    "group_duplicates": Description(
        "'auto' or bool",
        ["boolean", StrOptions({"auto"})],
        "Whether rows with identical features stay in or out of bag together. 'auto' is True, unless the "
        "columns have so few values that most rows repeat by chance, as new rows then will.",
    ),
    "class_weight": Description(
        "{'balanced', 'balanced_subsample'}, dict or list of dicts",
        [StrOptions({"balanced", "balanced_subsample"}), dict, list, None],
        "Multiplies each row's weight by its class's. 'balanced' makes the classes weigh the same; "
        "'balanced_subsample' does so within each tree of a forest, after drawing.",
    ),
}


def parameter(
    *, default: _Value = _REQUIRED, described: Description | None = None, kw_only: bool = True
) -> _Value:
    """Declare a parameter that is not `described` in `COMMON`, or that may be passed by position."""
    return field(default=default, kw_only=kw_only, metadata={"described": described})


@functools.cache
def descriptions_of(kind: type) -> dict[str, Description]:
    """Describe a class's parameters. One declared again with a plain default keeps its description."""
    own = {
        item.name: item.metadata["described"]
        for base in reversed(kind.__mro__)
        if "__dataclass_fields__" in vars(base)
        for item in fields(base)
        if item.metadata.get("described")
    }
    return {name: own.get(name) or COMMON[name] for name in inspect.signature(kind).parameters}


@dataclass_transform(kw_only_default=True, eq_default=False)
def with_parameters(cls: _Class) -> _Class:
    """Write a constructor that only stores its arguments, and fill in ``{parameters}`` in the docstring."""
    dataclass(cls, repr=False, eq=False, kw_only=True, match_args=False)  # type: ignore[call-overload]
    described = descriptions_of(cls)
    defaults = {
        name: f", default={value!r}"
        for name, value in defaults_of(cls).items()
        if value is not Parameter.empty
    }
    entries = [
        f"{name} : {kind}{defaults.get(name, '')}\n" + textwrap.indent(textwrap.fill(doc, 96), "    ")
        for name, (kind, _, doc) in described.items()
    ]
    section = "\n".join(["Parameters", "----------", *entries])
    cls.__doc__ = inspect.cleandoc(cls.__doc__ or "").replace("{parameters}", section)
    cls._parameter_constraints = {name: item.valid for name, item in described.items()}  # type: ignore[attr-defined]
    return cls


@functools.cache
def defaults_of(kind: Callable[..., object]) -> dict[str, object]:
    """Return a class's parameters with their defaults. Reading a signature is slow beside a small fit."""
    parameters = inspect.signature(kind).parameters.values()
    return {item.name: item.default for item in parameters if item.kind != item.VAR_KEYWORD}


def check_values(estimator: object, values: dict[str, object] | None = None) -> None:
    """Check parameters against an estimator's constraints: by default, its own that are not the defaults."""
    if values is None:
        defaults = defaults_of(type(estimator))  # type: ignore[arg-type]
        values = {
            name: value for name in defaults if (value := getattr(estimator, name)) is not defaults[name]
        }
    constraints = estimator._parameter_constraints  # type: ignore[attr-defined]
    validate_parameter_constraints(constraints, values, type(estimator).__name__)
