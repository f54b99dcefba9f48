"""The groups of parameters that estimators inherit, and that training reads."""

import warnings
from collections.abc import Callable, Mapping
from typing import ClassVar, NamedTuple

from numpy.typing import ArrayLike

from fastforest.data.aliases import Seed
from fastforest.model.tasks import Supervised
from fastforest.sklearn_private import Hidden, StrOptions
from fastforest.training.parameters import Description, parameter, with_parameters

ClassWeight = str | Mapping[object, float] | list[Mapping[object, float]] | None


class Kind(NamedTuple):
    """What sets one class of supervised forest apart from the others, beyond its parameters.

    Attributes
    ----------
    task : type
        What it learns.
    random_cuts : bool
        Whether a node tries one random cut of each candidate.
    is_one_tree : bool
        Whether it is a single decision tree.
    keeps_targets : bool
        Whether leaves list their rows' targets, for which all ranks must be at hand.
    """

    task: type[Supervised]
    random_cuts: bool = False
    is_one_tree: bool = False
    keeps_targets: bool = False


@with_parameters
class InputOptions:
    """What every estimator takes."""

    n_jobs: int | None = None
    random_state: Seed = None
    categorical_features: ArrayLike | None = None
    time_parts: bool = True


class _OnePlainTree:
    """What training assumes of a supervised estimator that has no such parameter."""

    forest_kind: Kind
    criterion: str
    n_estimators: int = 1
    bootstrap: bool = False
    max_samples: float | None = None
    replace: bool = True
    max_features_per_tree: str | float | None = None
    oob_score: bool | Callable[..., float] = False
    warm_start: bool = False
    max_memory: int | str | None = None
    verbose: int = 0
    class_weight: ClassWeight = None
    equal_class_draws: bool = False
    voting: str = "soft"
    calibrate: bool = False

    @property
    def needs_out_of_bag(self) -> bool:
        """Whether a fit estimates its training rows out of bag."""
        return bool(self.oob_score or self.calibrate)


@with_parameters
class Options(InputOptions, _OnePlainTree):
    """How a tree of a supervised estimator grows."""

    max_depth: int | None = None
    min_samples_split: float = 2
    min_samples_leaf: float = 1
    min_weight_fraction_leaf: float = 0.0
    max_features: str | float | None = None
    max_leaf_nodes: int | None = None
    min_impurity_decrease: float = 0.0
    ccp_alpha: float = 0.0
    monotonic_cst: ArrayLike | Mapping[str, int] | None = None
    drop_missing_target: bool = False


@with_parameters
class ForestOptions(Options):
    """How many trees grow, and on which rows and features."""

    n_estimators: int = parameter(default=100, kw_only=False)
    bootstrap: bool = True
    max_samples: float | None = None
    replace: bool = True
    max_features_per_tree: str | float | None = None
    oob_score: bool | Callable[..., float] = False
    warm_start: bool = False
    max_memory: int | str | None = None
    verbose: int = 0


@with_parameters
class WithoutImpurity(ForestOptions):
    """A forest whose nodes relabel their rows. They have no impurity and no mean, so these are fixed."""

    min_weight_fraction_leaf: ClassVar[float] = 0.0  # type: ignore[misc]
    min_impurity_decrease: ClassVar[float] = 0.0  # type: ignore[misc]
    ccp_alpha: ClassVar[float] = 0.0  # type: ignore[misc]
    monotonic_cst: ClassVar[None] = None  # type: ignore[misc]


@with_parameters
class RegressionOptions:
    """How a numeric target is learned."""

    criterion: str = parameter(
        default="squared_error",
        described=Description(
            "{'squared_error', 'absolute_error', 'poisson', 'mean_and_spread'}",
            [
                StrOptions({"squared_error", "absolute_error", "poisson", "mean_and_spread"}),
                Hidden(StrOptions({"friedman_mse"})),
            ],
            "The loss that splits decrease. With absolute error, leaves predict medians. 'mean_and_spread' "
            "adds differences in spread to squared error, and so finds columns that act only together.",
        ),
    )

    def __post_init__(self) -> None:
        if isinstance(self.criterion, str) and self.criterion == "friedman_mse":
            message = (
                "criterion='friedman_mse' is deprecated in scikit-learn. Use its equal, 'squared_error'."
            )
            warnings.warn(message, FutureWarning, stacklevel=3)


@with_parameters
class ClassOptions:
    """How classes are learned."""

    criterion: str = parameter(
        default="gini",
        described=Description(
            "{'gini', 'entropy', 'log_loss'}",
            [StrOptions({"gini", "entropy", "log_loss"})],
            "The impurity that splits decrease. The last two are the same.",
        ),
    )
    class_weight: ClassWeight = None


@with_parameters
class ClassForestOptions(ClassOptions, ForestOptions):
    """How a forest draws classes, and chooses among them."""

    max_features: str | float | None = "sqrt"
    equal_class_draws: bool = parameter(
        default=False,
        described=Description(
            "bool",
            ["boolean"],
            "Whether each tree draws equally many rows from each class. A share in `max_samples` is then "
            "of the smallest class, and a count is divided among the classes.",
        ),
    )
    voting: str = parameter(
        default="soft",
        described=Description(
            "{'soft', 'hard'}",
            [StrOptions({"soft", "hard"})],
            "Whether a leaf gives the shares of its classes, or one vote for the largest.",
        ),
    )
    calibrate: bool = parameter(
        default=False,
        described=Description(
            "bool",
            ["boolean"],
            "Whether to correct the probabilities, so that they match the frequencies of the classes out of "
            "bag. It needs ``bootstrap=True``.",
        ),
    )


@with_parameters
class RegressionForestOptions(RegressionOptions, ForestOptions):
    """A forest that predicts numbers searches all features."""

    max_features: str | float | None = 1.0
