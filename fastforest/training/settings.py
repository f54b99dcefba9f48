"""Check the estimators' parameters, and resolve them for the engine."""

import functools
import inspect
import math
import os
import threading
from numbers import Integral, Real
from typing import Any

import joblib
import numba
import numpy as np
from sklearn.utils import check_random_state
from sklearn.utils._param_validation import Interval, RealNotInt, StrOptions, validate_parameter_constraints

from fastforest.data.encoding.schema import Schema
from fastforest.engine.criteria import Target
from fastforest.engine.growth import Settings
from fastforest.engine.runtime.host import thread_share
from fastforest.training.memory import spare_bytes

_COUNT = Interval(Integral, 1, None, closed="left")
_SHARE = Interval(RealNotInt, 0, 1, closed="right")
_NOT_NEGATIVE = Interval(Real, 0, None, closed="left")
_SYNONYMS = {"log_loss": "entropy", "friedman_mse": "squared_error"}

TREE_CONSTRAINTS: dict[str, Any] = {
    "max_depth": [_COUNT, None],
    "min_samples_split": [Interval(Integral, 2, None, closed="left"), _SHARE],
    "min_samples_leaf": [_COUNT, Interval(RealNotInt, 0, 1, closed="neither")],
    "min_weight_fraction_leaf": [Interval(Real, 0, 0.5, closed="both")],
    "max_features": [_COUNT, _SHARE, StrOptions({"sqrt", "log2"}), None],
    "max_leaf_nodes": [Interval(Integral, 2, None, closed="left"), None],
    "min_impurity_decrease": [_NOT_NEGATIVE],
    "ccp_alpha": [_NOT_NEGATIVE],
    "monotonic_cst": ["array-like", dict, None],
    "random_state": ["random_state"],
    "categorical_features": ["array-like", str, None],
    "time_parts": ["boolean"],
    "drop_missing_target": ["boolean"],
    "n_jobs": [Interval(Integral, None, -1, closed="right"), _COUNT, None],
}
FOREST_CONSTRAINTS: dict[str, Any] = {
    **TREE_CONSTRAINTS,
    "n_estimators": [_COUNT],
    "bootstrap": ["boolean"],
    "max_samples": [_COUNT, Interval(RealNotInt, 0, None, closed="neither"), None],
    "oob_score": ["boolean", callable],
    "replace": ["boolean"],
    "max_features_per_tree": TREE_CONSTRAINTS["max_features"],
    "warm_start": ["boolean"],
    "max_memory": [Interval(Real, 1, None, closed="left"), str, None],
    "verbose": ["verbose"],
}


@functools.cache
def defaults_of(kind: Any) -> dict[str, Any]:
    """Return a class's parameters with their defaults. Reading a signature is slow beside a small fit."""
    parameters = inspect.signature(kind).parameters.values()
    return {item.name: item.default for item in parameters if item.kind != item.VAR_KEYWORD}


def check_constraints(estimator: Any) -> None:
    """Check each parameter that is not at its default against the estimator's constraints."""
    defaults = defaults_of(estimator.__class__)
    given = {name: value for name in defaults if (value := getattr(estimator, name)) is not defaults[name]}
    validate_parameter_constraints(estimator._parameter_constraints, given, type(estimator).__name__)


def store_parameters(estimator: Any, arguments: dict[str, Any]) -> None:
    """Keep a constructor's ``locals()`` as attributes, unchanged, as scikit-learn requires."""
    vars(estimator).update(
        {name: value for name, value in arguments.items() if name not in ("self", "__class__")}
    )


@functools.cache
def _usable_cores(process_id: int) -> int:
    # joblib knows container quotas. Its workers, and Dask's and Ray's, are told their share by variables.
    cores, share = min(joblib.cpu_count(), numba.config.NUMBA_NUM_THREADS), thread_share()
    return max(1, cores if share is None else min(cores, share))


def count_workers(n_jobs: int | None) -> int:
    """Return how many threads `n_jobs` means.

    None is every core that the process may use, or fewer inside ``joblib.parallel_config(n_jobs=...)``.
    """
    if n_jobs is not None and n_jobs > 0:
        return int(n_jobs)
    backend, configured = joblib.parallel.get_active_backend()
    if backend.nesting_level and threading.current_thread() is not threading.main_thread():
        return 1  # joblib's other threads have the other cores
    cores, wanted = _usable_cores(os.getpid()), int(n_jobs or configured or -1)
    return min(wanted, cores) if wanted > 0 else max(1, cores + 1 + wanted)


def forest_seed(random_state: Any) -> int:
    """Return the number from which every tree's seed is derived."""
    if isinstance(random_state, Integral):
        return int(random_state)
    return int(check_random_state(random_state).randint(2**62, dtype=np.int64))


def count_features(value: Any, n_features: int) -> int:
    """Resolve a parameter such as `max_features`."""
    if value is None:
        return n_features
    if isinstance(value, str):
        return max(1, int(math.sqrt(n_features) if value == "sqrt" else math.log2(n_features)))
    return min(int(value), n_features) if isinstance(value, Integral) else max(1, int(value * n_features))


def count_rows(value: Any, n_rows: int) -> int:
    """Resolve a parameter such as `min_samples_leaf`."""
    return int(value) if isinstance(value, Integral) else math.ceil(value * n_rows)


def resolve_settings(estimator: Any, schema: Schema, target: Target, n_rows: int) -> Settings:
    """Return how an estimator's trees grow on `n_rows` rows that have weight."""
    features_per_tree = count_features(estimator.max_features_per_tree, schema.n_features)
    return Settings(
        criterion=_SYNONYMS.get(estimator.criterion, estimator.criterion),
        max_features=count_features(estimator.max_features, features_per_tree),
        max_features_per_tree=features_per_tree,
        random_cuts=estimator._cuts_at_random,
        sorted_shares=estimator._sorted_shares,
        max_depth=estimator.max_depth,
        min_samples_split=count_rows(estimator.min_samples_split, n_rows),
        min_samples_leaf=count_rows(estimator.min_samples_leaf, n_rows),
        min_weight_fraction_leaf=estimator.min_weight_fraction_leaf,
        min_impurity_decrease=estimator.min_impurity_decrease,
        max_leaf_nodes=estimator.max_leaf_nodes,
        ccp_alpha=estimator.ccp_alpha,
        monotonic_cst=_directions(estimator.monotonic_cst, schema, target),
        spare_bytes=spare_bytes(estimator.max_memory, 2 * n_rows * schema.n_features),
    )


def _directions(constraints: Any, schema: Schema, target: Target) -> np.ndarray | None:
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
