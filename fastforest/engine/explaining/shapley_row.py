"""The steps of `shapley` for a row that is explained alone, with the quadrature's points in the lanes.

They do the same arithmetic in the same order, so the row gets the same bits as in a batch.
"""

from typing import NamedTuple

from fastforest.engine.explaining.shapley import Model, Path, Task, credit_and_sum, multiply, prepare_branch
from fastforest.engine.runtime.pointers import pick
from fastforest.engine.runtime.simd.lanes import LANES, lane
from fastforest.engine.runtime.simd.transfers import load, store


class LoneRow(NamedTuple):
    """A level's `size` numbers are one for each point, padded to whole vectors."""

    size: int


@multiply.register(LoneRow)
def _multiply_points(
    layout: LoneRow, model: Model, path: Path, task: Task, level: int, branch: tuple
) -> None:
    is_on, share = branch
    products = path.products + level * layout.size
    if path.was_on[level] & 1:
        prepare_branch(model, path, level, share)
        ratios = path.ratios + pick(is_on & 1 != 0, 0, layout.size)
        for at in range(0, layout.size, LANES):
            store(products, layout.size + at, load(products, at) * load(ratios, at))
    else:
        for at in range(0, layout.size, LANES):
            store(products, layout.size + at, load(products, at) * share)


@credit_and_sum.register(LoneRow)
def _credit_points(layout: LoneRow, model: Model, path: Path, task: Task, level: int, flow: tuple) -> None:
    source, scale, sums, has_sum, totals, is_on = flow
    credits, credit = path.credits + (2 * level + 1 - (is_on & 1)) * layout.size, 0.0
    for at in range(0, layout.size, LANES):
        terms = load(source, at) * scale
        store(sums, at, terms + load(sums, at) if has_sum else terms)
        if path.was_on[level] & 1:
            parts = terms * load(credits, at)
            for point in range(LANES):
                if at + point < model.n_points:
                    credit += lane(parts, point)
    totals[0] += credit
