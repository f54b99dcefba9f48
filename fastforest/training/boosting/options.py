"""A boosted forest's parameters, and the plan that follows from them and the table's size."""

from dataclasses import dataclass
from numbers import Real
from typing import ClassVar, NamedTuple

import numpy as np

from fastforest.data.encoding.schema import Schema
from fastforest.engine.criteria import Target
from fastforest.engine.growth import Settings
from fastforest.engine.growth.settings import SortedShares
from fastforest.sklearn_private import Interval, RealNotInt, StrOptions
from fastforest.training.options import Options
from fastforest.training.parameters import COUNT, Description, parameter, with_parameters
from fastforest.training.settings import count_features, directions_of

MOST_DEPTH = 16
_FRACTION = Interval(Real, 0, 1, closed="right")
_SORTED_SHARES = SortedShares(0.5, 0.0)


@with_parameters
class BoostedOptions(Options):
    """How bags of boosted trees grow. What is None follows the table's size."""

    time_limit: float | None = parameter(
        default=None,
        described=Description(
            "float",
            [Interval(Real, 0, None, closed="neither"), None],
            "The seconds that `fit` may take. It then chooses its rate and samples to make the most of them, "
            "and the result depends on the machine's speed.",
        ),
    )
    n_bags: int | None = parameter(
        default=None,
        described=Description(
            "int", [COUNT, None], "How many chains of trees are averaged. None follows the number of rows."
        ),
    )
    learning_rate: float | None = parameter(
        default=None,
        described=Description(
            "float",
            [_FRACTION, None],
            "The share of its step that each tree takes. None follows the number of rows.",
        ),
    )
    max_stages: int = parameter(
        default=5000,
        described=Description(
            "int", [COUNT], "The most trees in a bag, which stops sooner if it stops improving."
        ),
    )
    max_depth: int | None = parameter(
        default=None,
        described=Description(
            "int",
            [Interval(COUNT.type, 1, MOST_DEPTH, closed="both"), None],
            "The most splits on the way to a leaf. None follows the number of rows.",
        ),
    )
    min_samples_leaf: float | None = parameter(  # type: ignore[assignment]
        default=None,
        described=Description(
            "int",
            [COUNT, None],
            "About the fewest rows in a leaf, counted by weight. None follows the number of rows.",
        ),
    )
    max_features: str | float | None = 0.5
    max_samples: float | None = parameter(
        default=None,
        described=Description(
            "float",
            [Interval(RealNotInt, 0, 1, closed="right"), None],
            "The share of a bag's rows on which each tree's splits are searched. Its leaves learn from all. "
            "None follows the number of rows.",
        ),
    )
    random_cuts: bool = parameter(
        default=False,
        described=Description(
            "bool",
            ["boolean"],
            "Whether trees are deeper and try one random cut of each candidate, as extra trees do.",
        ),
    )
    group_duplicates: bool | str = "auto"
    verbose: int = 0

    # A forest's parameters that have no meaning here.
    min_samples_split: ClassVar[float] = 2  # type: ignore[misc]
    max_leaf_nodes: ClassVar[None] = None  # type: ignore[misc]
    min_impurity_decrease: ClassVar[float] = 0.0  # type: ignore[misc]
    ccp_alpha: ClassVar[float] = 0.0  # type: ignore[misc]
    criterion, bootstrap, oob_score = "squared_error", True, True
    loss, quantile = "log_loss", 0.5


@with_parameters
class BoostedClassOptions(BoostedOptions):
    """A boosted classifier minimises log loss."""

    class_weight: str | dict[object, float] | None = parameter(
        default=None,
        described=Description(
            "'balanced' or dict",
            [StrOptions({"balanced"}), dict, None],
            "Multiplies each row's weight by its class's. 'balanced' makes the classes weigh the same.",
        ),
    )


@with_parameters
class BoostedNumberOptions(BoostedOptions):
    """What a boosted regressor minimises."""

    loss: str = parameter(
        default="squared_error",
        described=Description(
            "{'squared_error', 'absolute_error', 'poisson', 'quantile'}",
            [StrOptions({"squared_error", "absolute_error", "poisson", "quantile"})],
            "What is minimised. These predict a mean, a median, a mean of counts and a quantile.",
        ),
    )
    quantile: float = parameter(
        default=0.5,
        described=Description(
            "float",
            [Interval(Real, 0, 1, closed="neither")],
            "The quantile to predict. It needs `loss='quantile'`.",
        ),
    )


class Depths(NamedTuple):
    """The depth of a bag's first trees, of its deepest, and of its last where those gain little."""

    first: int
    most: int
    last: int


@dataclass(frozen=True, eq=False)
class Plan:
    """How each bag is boosted.

    Attributes
    ----------
    n_folds : int
        A bag leaves out one of so many parts of the rows.
    n_together : int
        How many trees' splits are searched side by side.
    rate, share : float
        The learning rate, and the share of rows that a tree is searched on.
    sets_rate, sets_share : bool
        Whether a time limit may change them.
    """

    settings: Settings
    n_bags: int
    n_folds: int
    max_stages: int
    depths: Depths
    n_together: int
    rate: float
    share: float
    sets_rate: bool
    sets_share: bool


class _Defaults(NamedTuple):
    most_rows: float
    n_bags: int
    n_folds: int
    rate: float
    depths: Depths
    leaf_rows: int
    most_share: float
    n_together: int = 1


_BY_SIZE = (
    _Defaults(3_000, 8, 8, 0.08, Depths(5, 5, 5), 4, 0.6),
    _Defaults(100_000, 4, 8, 0.1, Depths(8, 8, 8), 5, 0.33),
    _Defaults(400_000, 2, 16, 0.15, Depths(3, 9, 9), 20, 0.33),
    _Defaults(float("inf"), 1, 32, 0.25, Depths(3, 12, 6), 50, 0.33, n_together=2),
)
_SAMPLE_ROWS, _LEAST_SHARE = 80_000, 0.03
_MOST_DEPTH_OF_CLASSES = 9  # their trees never start shallow, so deeper ones would fit noise from the first


def _depths_of(options: BoostedOptions, usual: Depths, target: Target) -> Depths:
    """Return the usual depths, deeper for random cuts. `max_depth` takes the place of the greatest."""
    if target.has_shares:  # a tree needs leaves for many classes, and its depth is little of a stage's cost
        usual = Depths._make([min(usual.most, _MOST_DEPTH_OF_CLASSES)] * 3)
    depths = [depth + 4 * options.random_cuts for depth in usual]
    most = options.max_depth or max(depths)
    return Depths._make(most if depth == max(depths) else min(depth, most) for depth in depths)


def plan_of(options: BoostedOptions, schema: Schema, target: Target, weights: np.ndarray) -> Plan:
    """Resolve the parameters for rows whose usual weight is one."""
    n_rows = int(np.count_nonzero(weights))
    usual = next(one for one in _BY_SIZE if n_rows <= one.most_rows)
    n_bags, rarer_side = options.n_bags or usual.n_bags, min(options.quantile, 1 - options.quantile)
    # A leaf cannot place a quantile unless it has about one row on the rarer side of it.
    leaf_rows = options.min_samples_leaf or min(max(usual.leaf_rows, round(1 / rarer_side)), 1 + n_rows // 20)
    share = options.max_samples or min(max(_SAMPLE_ROWS / n_rows, _LEAST_SHARE), usual.most_share)
    depths = _depths_of(options, usual.depths, target)
    settings = Settings(
        "squared_error",
        count_features(options.max_features, schema.n_features),
        depths.most,
        min_samples_split=max(2, int(2 * leaf_rows * share)),
        # Counting a leaf's rows, beside their weight, would take a second histogram.
        min_weight_fraction_leaf=min(max(leaf_rows / weights.sum(), options.min_weight_fraction_leaf), 0.5),
        monotonic_cst=directions_of(options.monotonic_cst, schema, target),
        random_cuts=bool(options.random_cuts),
        sorted_shares=_SORTED_SHARES,
        spare_bytes=0,  # a sample reads too little of a column to repay a copy
    )
    choices = options.learning_rate is None, options.max_samples is None
    return Plan(
        settings,
        n_bags,
        max(n_bags, usual.n_folds),
        options.max_stages,
        depths,
        usual.n_together,
        options.learning_rate or usual.rate,
        share,
        *choices,
    )
