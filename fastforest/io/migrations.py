"""Bring the fitted attributes of an older format version up to date."""

import numpy as np

from fastforest.data.aliases import Facts
from fastforest.data.ranks.uniting import edge_keys
from fastforest.engine.criteria import CRITERIA
from fastforest.io.checks import CHECKS
from fastforest.model.model import FitFacts, Model
from fastforest.model.tasks import Classification, Clustering, Isolation, Regression, Task
from fastforest.training.rows import Fit, TrainingRows
from fastforest.training.unlabelled.imputation import Imputation

_SEARCH = "best_estimator_ best_index_ best_params_ best_score_ cv_results_ n_forests_".split()  # noqa: SIM905


def from_version_1(name: str, parameters: Facts, fitted: Facts) -> Facts:
    """Gather an estimator's loose attributes into ``fit_``. Those that a user added stay as they are.

    Every edge and level stays too, since the digest that recognises the training rows is of their ranks.
    """
    old = {key: value for key, value in fitted.items() if key not in ("n_features_in_", "feature_names_in_")}
    if "cv_results_" in old:
        return {"fit_": {key: old.pop(key) for key in _SEARCH}} | old
    if "rounds_" in old:
        del old["n_iter_"]
        parts = (old.pop(key) for key in ("schema_", "bins_", "rounds_", "codes_", "constants_"))
        return {"fit_": _checked(Imputation, *parts)} | old
    if "forest_" in old:
        return {"fit_": _fit(name, parameters, old)} | old
    return old


def _checked(kind: type, *fields: object) -> object:
    CHECKS[kind](built := kind(*fields))
    return built


def _task(old: Facts) -> Task:
    if "offset_" in old:
        return Isolation(old.pop("offset_"), old.pop("max_samples_"))
    if "cluster_centers_" in old:
        return Clustering(old.pop("cluster_centers_"))
    names, n_outputs = old.pop("target_names_"), old.pop("n_outputs_")
    if old.pop("n_classes_", None) is None:
        return Regression(names, n_outputs)
    return Classification(names, n_outputs, old.pop("classes_") if n_outputs > 1 else [old.pop("classes_")])


def _fit(name: str, parameters: Facts, old: Facts) -> object:
    task, bins, sampling, score = (
        _task(old),
        old.pop("bins_"),
        old.pop("sampling_", None),
        old.pop("oob_score_", None),
    )
    metric = parameters.get("oob_score")
    metric = getattr(task, "score_name", None) if metric is True else getattr(metric, "__name__", "score")
    facts = _checked(
        FitFacts,
        sampling and sampling["n_rows"],
        old.pop("n_dropped_rows_", 0),
        {},
        None if score is None else metric,
        score,
    )
    features, values = old.pop("float32_clashes_", np.empty((0, 2))).T
    model = _checked(
        Model,
        *(name, old.pop("schema_"), bins, old.pop("forest_"), task),
        CRITERIA[parameters.get("criterion", "squared_error")].name,
        np.flatnonzero(np.isin(edge_keys(bins), features + 1j * values)),
        *(old.pop("importance_sums_", None), old.pop("leaf_targets_", []), facts),
    )
    per_row = "oob_prediction_", "oob_decision_function_", "labels_", "embedding_"
    results = {key: old.pop(key) for key in per_row if key in old}
    seeds, digests = old.pop("tree_seeds_", np.empty(0, np.int64)), old.pop("fingerprint_", {})
    return _checked(Fit, model, _checked(TrainingRows, seeds, sampling, digests, results))
