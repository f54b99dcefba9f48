"""The tables and estimators behind the version 1 files, and the questions that each model is asked.

Only public names appear here, so that the same code runs on the release that wrote the files and on today's.
"""

import copy
import random
import re
from dataclasses import dataclass, field
from datetime import UTC, date, datetime, timedelta

import numpy as np
import pyarrow as pa
from scipy import sparse

import fastforest as ff
from fastforest import inspection

N_ROWS = 60
N_ADDED_TREES = 2
QUANTILES = [0.1, 0.5, 0.9]


def uniform(seed, n_rows, n_columns):
    # Python promises this stream for ever, and NumPy does not promise its generators'.
    stream = random.Random(seed)
    return np.array([[round(stream.random(), 3) for _ in range(n_columns)] for _ in range(n_rows)])


def numbers(draws):
    """A matrix with gaps in its second column, and a last column that no tree can split."""
    gappy = np.where(draws[:, 5] < 0.15, np.nan, draws[:, 1])
    return np.column_stack([draws[:, 0], gappy, np.floor(draws[:, 2] * 5), draws[:, 3], np.ones(len(draws))])


def mixed(draws, colours=("red", "blå", "green", "NA", None), n_days=6):
    start = datetime(2020, 1, 1, tzinfo=UTC)
    return pa.table(
        {
            "size": pa.array(draws[:, 0], mask=draws[:, 5] < 0.15),
            "colour": [colours[int(u * len(colours))] for u in draws[:, 1]],
            "day": [str(date(2021, 3, 1) + timedelta(9 * int(u * n_days))) for u in draws[:, 2]],
            "at": pa.array(
                [start + timedelta(hours=int(u * 7001)) if u > 0.05 else None for u in draws[:, 3]],
                pa.timestamp("s", "Europe/Oslo"),
            ),
            "serial": [2**60 + int(u * 6) for u in draws[:, 4]],
            "country": ["Norway"] * len(draws),
        }
    )


def exportable(draws):
    """Without the integers that float32 would merge."""
    return mixed(draws).drop_columns("serial")


def target(kind, draws):
    signal = (
        draws[:, 0] + np.floor(draws[:, 1] * 5) % 2 + np.floor(draws[:, 2] * 6) % 2 + draws[:, 3:5].sum(1)
    )
    return {
        None: None,
        "number": signal,
        "numbers": np.column_stack([signal, draws[:, 0] - draws[:, 3]]),
        "binary": signal > 2.7,
        "label": np.array(["low", "middle", "high"])[np.digitize(signal, [2.1, 2.9])],
        "labels": np.column_stack([signal > 2.5, np.floor(draws[:, 0] * 3)]).astype(int),
        "many": signal.argsort(kind="stable").argsort() // 3,
    }[kind]


@dataclass
class Case:
    estimator: object
    table: object
    target: str | None = None
    fit: dict = field(default_factory=dict)
    is_continued_on_other_rows: bool = False

    def rows(self, seed=0):
        draws = uniform(seed, N_ROWS, 6)
        return self.table(draws), target(self.target, draws)

    def new_rows(self):
        """Rows with other values, unseen levels and gaps."""
        draws = uniform(2, 10, 6)
        if self.table is numbers:
            return numbers(draws)
        return mixed(draws, ("red", "unseen", " blå", "NA", None), n_days=8)

    def fitted(self):
        model = copy.deepcopy(self.estimator).fit(*self.rows(), **self.fit)
        if self.is_continued_on_other_rows:
            model.set_params(warm_start=True, n_estimators=model.n_estimators + 1).fit(*self.rows(seed=1))
        return model


WEIGHTS = {"sample_weight": np.arange(N_ROWS) % 4 / 2}
GROUPS = {"groups": np.arange(N_ROWS) // 3}
SMALL = {"n_estimators": 4, "max_depth": 4, "random_state": 0}
SCORED = SMALL | {"oob_score": True}
GRID = {"n_estimators": [3, 5], "max_depth": [2, 4]}

CASES = {
    "forest_regressor": Case(ff.RandomForestRegressor(**SCORED), mixed, "number"),
    "forest_weights_outputs": Case(ff.RandomForestRegressor(**SCORED), numbers, "numbers", WEIGHTS),
    "forest_unsplit_columns": Case(
        ff.RandomForestRegressor(**SCORED | {"max_depth": 1, "max_features": 2}), mixed, "number"
    ),
    "forest_monotonic_codes": Case(
        ff.RandomForestRegressor(**SCORED, categorical_features=[2], monotonic_cst=[1, 0, 0, 0, 0]),
        numbers,
        "number",
    ),
    "forest_other_rows": Case(ff.RandomForestRegressor(**SMALL), mixed, "number", {}, True),
    "forest_classifier": Case(
        ff.RandomForestClassifier(**SCORED, class_weight={"low": 2, "middle": 1, "high": 3}),
        exportable,
        "label",
        GROUPS | WEIGHTS,
    ),
    "forest_many_classes": Case(ff.RandomForestClassifier(**SCORED | {"max_depth": None}), numbers, "many"),
    "forest_balanced_outputs": Case(
        ff.RandomForestClassifier(**SCORED, class_weight="balanced_subsample"), numbers, "labels"
    ),
    "forest_equal_draws_votes": Case(
        ff.RandomForestClassifier(
            **SCORED, equal_class_draws=True, replace=False, voting="hard", max_features_per_tree=0.8
        ),
        numbers,
        "binary",
    ),
    "extra_regressor": Case(ff.ExtraTreesRegressor(**SCORED, bootstrap=True), numbers, "number", GROUPS),
    "extra_classifier": Case(ff.ExtraTreesClassifier(**SMALL, class_weight="balanced"), exportable, "label"),
    "tree_regressor": Case(ff.DecisionTreeRegressor(max_depth=4, random_state=0), numbers, "number", WEIGHTS),
    "tree_classifier": Case(ff.DecisionTreeClassifier(random_state=0), mixed, "label"),
    "quantile": Case(ff.RandomForestQuantileRegressor(**SCORED), mixed, "number", WEIGHTS),
    "quantile_outputs": Case(ff.RandomForestQuantileRegressor(**SCORED), numbers, "numbers", GROUPS),
    "isolation": Case(
        ff.IsolationForest(n_estimators=4, max_samples=32, contamination=0.1, random_state=0), mixed
    ),
    "isolation_weights": Case(
        ff.IsolationForest(n_estimators=4, max_samples=16, random_state=0), numbers, None, WEIGHTS
    ),
    "isolation_other_rows": Case(
        ff.IsolationForest(n_estimators=3, max_samples=16, random_state=0), numbers, None, {}, True
    ),
    "unsupervised": Case(ff.UnsupervisedForest(n_clusters=3, **SMALL), mixed),
    "imputer": Case(ff.ForestImputer(n_estimators=2, max_iter=2, max_depth=2, random_state=0), mixed),
    "imputer_numbers": Case(
        ff.ForestImputer(n_estimators=2, max_depth=3, skip_complete=True, random_state=0), numbers
    ),
    "search_regressor": Case(
        ff.OOBSearch(ff.RandomForestRegressor(**SCORED), GRID, scoring="neg_mean_absolute_error"),
        mixed,
        "number",
        WEIGHTS,
    ),
    "search_classifier": Case(
        ff.OOBSearch(ff.RandomForestClassifier(**SMALL), GRID), numbers, "label", GROUPS
    ),
}

ATTRIBUTES = """
    n_features_in_ feature_names_in_ n_outputs_ classes_ n_classes_ max_features_ max_samples_ offset_
    feature_importances_ oob_score_ oob_prediction_ oob_decision_function_ estimators_samples_ labels_
    embedding_ n_iter_ cv_results_ best_params_ best_score_ best_index_ n_forests_ n_splits_
""".split()  # noqa: SIM905
METHODS_OF_ROWS = """
    predict predict_proba predict_log_proba apply decision_path score_samples decision_function transform
""".split()  # noqa: SIM905
TREE_ARRAYS = "children_left", "feature", "value", "impurity", "n_node_samples", "weighted_n_node_samples"


def _attribute(name):
    return lambda model, case: getattr(model, name)


def _method_of_rows(name):
    return lambda model, case: getattr(model, name)(case.new_rows())


def _summary(model, case):
    """The labelled lines, less the size in memory, which depends on the format."""
    lines = re.sub(r"; .* in memory", "", model.summary()).splitlines()[1:]
    return {label: text.strip() for label, _, text in (line.partition(":") for line in lines)}


def _shap(model, case):
    result = inspection.shap_values(model, case.new_rows()[:3])
    return [result.values, result.base_values, result.feature_names, result.output_names]


def _importance(model, case, oob):
    result = inspection.permutation_importance(model, *case.rows(), oob=oob, n_repeats=2, random_state=0)
    return [result.names, result.importances]


def _nodes(tree, case):
    nodes = {name: getattr(tree.tree_, name) for name in TREE_ARRAYS}
    # A category's threshold is a place in an order of levels, which a model need not keep.
    return nodes | ({} if tree.levels_ else {"threshold": tree.tree_.threshold})


def _exported(model, case):
    return model.to_sklearn().predict(model.to_sklearn_encoder().transform(case.new_rows()))


def _continued(model, case, seed, **parameters):
    n_trees = model.n_estimators + N_ADDED_TREES
    model = copy.deepcopy(model).set_params(warm_start=True, n_estimators=n_trees, **parameters)
    return model.fit(*case.rows(seed), **case.fit)


def _after_continuing(model, case):
    """What a warm start leaves that does not depend on how today's trees split categories or draw cuts."""
    leaves = model.apply(case.new_rows())
    return {"old leaves": leaves[:, :-N_ADDED_TREES], "n_trees": leaves.shape[1]}


def _continued_on_same_rows(model, case):
    is_scored = getattr(model, "oob_score", False)
    model = _continued(model, case, seed=0)
    found = _after_continuing(model, case)
    if is_scored:
        found["has oob_score_"] = np.isfinite(model.oob_score_)
    grows_alike = case.table is numbers and not isinstance(model, ff.ExtraTreesRegressor)
    if is_scored and grows_alike and model.categorical_features is None:
        found |= {"oob_score_": model.oob_score_, "predict": model.predict(case.new_rows())}
    return found


def _continued_on_other_rows(model, case):
    unscored = {"oob_score": False} if hasattr(model, "oob_score") else {}
    return _after_continuing(_continued(model, case, seed=3, **unscored), case)


QUESTIONS = {
    **{name: _attribute(name) for name in ATTRIBUTES},
    **{name: _method_of_rows(name) for name in METHODS_OF_ROWS},
    "get_params": lambda model, case: parameters_of(model),
    "get_feature_names_out": lambda model, case: model.get_feature_names_out(),
    "score": lambda model, case: model.score(*case.rows()),
    "summary": _summary,
    "predict_batches": lambda model, case: list(model.predict_batches(case.new_rows())),
    "quantiles": lambda model, case: model.predict(case.new_rows(), quantiles=QUANTILES),
    "oob quantiles": lambda model, case: model.predict(case.rows()[0], quantiles=0.5, oob=True),
    "depth and leaves": lambda model, case: [model.get_depth(), model.get_n_leaves()],
    "tree_": _nodes,
    "first member's nodes": lambda model, case: _nodes(model.estimators_[0], case),
    "members predict": lambda model, case: [tree.predict(case.new_rows()) for tree in model.estimators_],
    "to_sklearn": _exported,
    "best_estimator_": lambda model, case: model.best_estimator_.estimators_samples_,
    "shap_values": _shap,
    "permutation_importance": lambda model, case: _importance(model, case, oob=False),
    "oob permutation_importance": lambda model, case: _importance(model, case, oob=True),
    "oob_curve": lambda model, case: inspection.oob_curve(model, *case.rows()),
    "proximity": lambda model, case: inspection.proximity(
        model, case.new_rows(), 3, reference=case.rows()[0]
    ),
    "own proximity": lambda model, case: model.proximity(case.new_rows(), k=3),
    "outlier_scores": lambda model, case: inspection.outlier_scores(model, case.new_rows()),
    "warm_start on the same rows": _continued_on_same_rows,
    "warm_start on other rows": _continued_on_other_rows,
    "warm_start bags": lambda model, case: _continued(model, case, seed=0).estimators_samples_,
}


def parameters_of(model):
    return {name: value for name, value in model.get_params().items() if name != "estimator"}


def plain(value):
    """Return an answer in JSON's types."""
    if sparse.issparse(value):
        rows = sparse.csr_array(value).sorted_indices()
        return plain([rows.shape, rows.indptr, rows.indices, rows.data])
    if isinstance(value, pa.Table | pa.RecordBatch):
        return plain(value.to_pydict())
    if isinstance(value, np.ndarray | np.generic):
        return plain(value.tolist())
    if isinstance(value, dict):
        return {str(key): plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    if isinstance(value, float):
        return float(f"{value:.12g}")
    return value.isoformat() if isinstance(value, datetime) else value
