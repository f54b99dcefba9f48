"""Which cuts a node may take: enough rows and weight on both sides, and monotonic trends.

A split on a monotonic feature gives its children bounds that meet halfway between their means.
Leaves are clipped to their bounds, so the trend holds whatever splits follow.
"""

from typing import NamedTuple

from numba import float32

from fastforest.engine.criteria.leaves import mean_of
from fastforest.engine.criteria.moments import NO_GAIN, ZERO, Rows, Sides
from fastforest.engine.runtime.compiling import step, variant
from fastforest.engine.runtime.pointers import Pointer
from fastforest.engine.runtime.simd.lanes import Lanes, minimum, where
from fastforest.engine.runtime.simd.transfers import gather


class Monotonic(NamedTuple):
    """Each feature's direction (-1, 0 or 1), and the bounds of each node."""

    direction: Pointer
    lower: Pointer
    upper: Pointer


class Trend(NamedTuple):
    """The candidates' directions, and a node's bounds on the scale of its moments."""

    direction: Lanes
    lower: float
    upper: float


class Limits(NamedTuple):
    """What both sides of a cut must satisfy. `trend` is None without monotonic constraints."""

    min_rows: float
    min_weight: float
    trend: Trend | None


@step
def if_allowed(limits: Limits, sides: Sides, score: Lanes) -> Lanes:
    """Return the scores of the cuts that leave enough weight on both sides and follow the trend."""
    allowed = minimum(sides.left_weight, sides.right_weight) >= limits.min_weight
    return where(_follows_trend(limits.trend, sides, allowed), score, NO_GAIN)


@step
def if_enough_rows(limits: Limits, left_rows: Lanes, right_rows: Lanes, score: Lanes) -> Lanes:
    """Return the scores of the cuts that leave enough rows, which all do unless `min_rows` is over 1."""
    return where(minimum(left_rows, right_rows) >= limits.min_rows, score, NO_GAIN)


@variant
def _follows_trend(trend: Trend | None, sides: Sides, allowed: Lanes) -> Lanes:
    return allowed


@variant
def trend_in(
    monotonic: Monotonic | None, node: int, features: Lanes, centre: float, scale: float
) -> Trend | None:
    """Return the `Trend` that a search must follow, if any."""


@variant
def bound_children(
    monotonic: Monotonic | None, node: int, feature: int, child: int, left: Rows, right: Rows
) -> None:
    """Give bounds to the nodes `child` and ``child + 1``."""


@variant
def clip_leaf(monotonic: Monotonic | None, node: int, value: Pointer) -> None:
    """Bring a leaf's value within its bounds."""


@_follows_trend.register(Trend)
def _follows_direction(trend: Trend, sides: Sides, allowed: Lanes) -> Lanes:
    left, right = sides.left_moment / sides.left_weight, sides.right_moment / sides.right_weight
    inside = (left >= trend.lower) & (left <= trend.upper) & (right >= trend.lower) & (right <= trend.upper)
    return allowed & ((trend.direction == ZERO) | (inside & ((right - left) * trend.direction >= ZERO)))


@trend_in.register(Monotonic)
def _trend_in_node(monotonic: Monotonic, node: int, features: Lanes, centre: float, scale: float) -> Trend:
    lower, upper = (monotonic.lower[node] - centre) * scale, (monotonic.upper[node] - centre) * scale
    return Trend(gather(monotonic.direction, features), float32(lower), float32(upper))


@bound_children.register(Monotonic)
def _meet_halfway(monotonic: Monotonic, node: int, feature: int, child: int, left: Rows, right: Rows) -> None:
    lower, upper, direction = monotonic.lower, monotonic.upper, monotonic.direction[feature]
    lower[child] = lower[child + 1] = lower[node]
    upper[child] = upper[child + 1] = upper[node]
    if direction:
        middle = min(max((mean_of(left) + mean_of(right)) / 2, lower[node]), upper[node])
        upper[child + (direction < 0)] = lower[child + (direction > 0)] = middle


@clip_leaf.register(Monotonic)
def _clip_to_bounds(monotonic: Monotonic, node: int, value: Pointer) -> None:
    value[0] = min(max(value[0], monotonic.lower[node]), monotonic.upper[node])
