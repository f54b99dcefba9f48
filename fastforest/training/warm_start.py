"""Add trees to a fitted forest, from the same rows or from others.

New trees always grow on the bins of their own data. Both forests then move to an encoding that has
every level and edge of either, so that no split changes.
"""

import warnings
from dataclasses import replace
from numbers import Integral

import numpy as np

from fastforest.data.encoding.schema import Schema
from fastforest.data.ranks.uniting import START_AFRESH, check_same_columns, unite
from fastforest.engine.trees.forest import join_forests
from fastforest.model.model import Model, TaskT
from fastforest.model.tasks import Supervised
from fastforest.training.rows import Sampling


def count_new_trees(old: Model, n_trees: int, schema: Schema) -> int:
    """Return how many trees a warm start adds, refusing one whose trees could not stand beside the old."""
    if n_trees < old.forest.n_trees:
        raise ValueError(
            f"n_estimators={n_trees} must be larger or equal to len(estimators_)={old.forest.n_trees} "
            "when warm_start==True"
        )
    check_same_columns(old.schema, schema)
    if n_trees == old.forest.n_trees:
        warnings.warn(
            "Warm-start fitting without increasing n_estimators does not fit new trees.", stacklevel=4
        )
    return n_trees - old.forest.n_trees


def check_same_target(old: Supervised, new: Supervised) -> None:
    """Refuse a warm start with other outputs or classes."""
    if old.n_outputs != new.n_outputs:
        raise ValueError(f"warm_start needs {old.n_outputs} outputs, not {new.n_outputs}. {START_AFRESH}")
    for was, now in zip(old.classes, new.classes, strict=True):
        if not np.array_equal(was, now):
            raise ValueError(
                f"warm_start needs the classes of the first fit, {was}, but y has {now}. {START_AFRESH}"
            )


def draws_alike(old: Sampling | None, new: Sampling) -> bool:
    """Tell whether two samplers' arguments draw the same rows."""
    return (
        old is not None
        and isinstance(old["max_samples"], Integral) == isinstance(new["max_samples"], Integral)
        and all(np.array_equal(value, old.get(name)) for name, value in new.items())  # type: ignore[arg-type]
    )


def join_models(old: Model[TaskT], new: Model[TaskT]) -> Model[TaskT]:
    """Return the new model, with the old one's trees before its own."""
    old = replace(old, n_jobs=new.n_jobs).trimmed()  # format version 1 kept every edge
    encoding = unite(old.encoding, new.encoding)
    old, new = old.recoded(encoding), new.recoded(encoding)
    return replace(
        new,
        forest=join_forests([old.forest, new.forest]),
        float32_clashes=np.union1d(old.float32_clashes, new.float32_clashes),
        importance_sums=np.add(old.importance_sums, new.importance_sums),  # type: ignore[arg-type]
    )
