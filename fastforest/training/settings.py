"""Resolve an estimator's parameters for the engine."""

import math
from numbers import Integral

import numpy as np
from sklearn.utils import check_random_state

from fastforest.data.aliases import Seed
from fastforest.data.encoding.schema import Schema
from fastforest.engine.criteria import Target
from fastforest.engine.growth import Settings
from fastforest.engine.growth.settings import IN_A_FOREST, IN_ONE_TREE
from fastforest.engine.runtime.randomness import derive_seeds
from fastforest.training.memory.limits import spare_bytes
from fastforest.training.options import Options


def forest_seed(random_state: Seed) -> int:
    """Return the number from which every tree's seed is derived."""
    if isinstance(random_state, Integral):
        return int(random_state)
    return int(check_random_state(random_state).randint(2**62, dtype=np.int64))


def tree_seeds(random_state: Seed, n_trees: int) -> np.ndarray:
    """Return a seed for each tree. The first `n` are those of a forest of `n` trees."""
    return derive_seeds(forest_seed(random_state), np.arange(n_trees))


def count_features(value: str | float | None, n_features: int) -> int:
    """Resolve a parameter such as `max_features`."""
    if value is None:
        return n_features
    if isinstance(value, str):
        return max(1, int(math.sqrt(n_features) if value == "sqrt" else math.log2(n_features)))
    return min(int(value), n_features) if isinstance(value, Integral) else max(1, int(value * n_features))


def count_rows(value: float, n_rows: int) -> int:
    """Resolve a parameter such as `min_samples_leaf`."""
    return int(value) if isinstance(value, Integral) else math.ceil(value * n_rows)


def resolve_settings(options: Options, schema: Schema, target: Target, n_rows: int) -> Settings:
    """Return how an estimator's trees grow on `n_rows` rows that have weight."""
    features_per_tree = count_features(options.max_features_per_tree, schema.n_features)
    return Settings(
        criterion=options.criterion,
        max_features=count_features(options.max_features, features_per_tree),
        max_features_per_tree=features_per_tree,
        random_cuts=options.forest_kind.random_cuts,
        sorted_shares=IN_ONE_TREE if options.forest_kind.is_one_tree else IN_A_FOREST,
        max_depth=options.max_depth,
        min_samples_split=count_rows(options.min_samples_split, n_rows),
        min_samples_leaf=count_rows(options.min_samples_leaf, n_rows),
        min_weight_fraction_leaf=options.min_weight_fraction_leaf,
        min_impurity_decrease=options.min_impurity_decrease,
        max_leaf_nodes=options.max_leaf_nodes,
        ccp_alpha=options.ccp_alpha,
        monotonic_cst=directions_of(options.monotonic_cst, schema, target),
        spare_bytes=spare_bytes(options.max_memory, 2 * n_rows * schema.n_features),
    )


def directions_of(constraints: object, schema: Schema, target: Target) -> np.ndarray | None:
    """Return each feature's monotonic direction, from each column's."""
    if constraints is None:
        return None
    if target.n_outputs > 1:
        raise ValueError("Monotonicity constraints are not supported with multiple outputs.")
    if sum(target.n_classes) > 2:
        raise ValueError("Monotonicity constraints are not supported with multiclass classification.")
    if isinstance(constraints, dict):
        if unknown := set(constraints) - set(schema.names or ()):
            raise ValueError(
                f"monotonic_cst names columns that are not features: {sorted(map(str, unknown))}."
            )
        constraints = [constraints.get(name, 0) for name in schema.names or range(schema.n_columns)]
    by_column = np.asarray(constraints)
    if by_column.shape != (schema.n_columns,):
        raise ValueError(
            f"monotonic_cst has shape {by_column.shape[0] if by_column.ndim == 1 else by_column.shape} "
            f"but the input data X has {schema.n_columns} features."
        )
    if not np.isin(by_column, (-1, 0, 1)).all():
        raise ValueError(
            f"monotonic_cst must be None or an array-like of -1, 0 or 1, but got {np.unique(by_column)}"
        )
    directions = by_column[schema.column_of_feature]
    is_derived = np.diff(schema.column_of_feature, prepend=-1) == 0
    if len(unordered := np.flatnonzero((directions != 0) & ((schema.n_levels > 0) | is_derived))):
        raise ValueError(
            f"monotonic_cst cannot hold for {schema.feature_names[unordered[0]]!r}: a category has no order "
            "unless it is an ordered one, and a time column needs time_parts=False."
        )
    return None if target.has_shares else directions
