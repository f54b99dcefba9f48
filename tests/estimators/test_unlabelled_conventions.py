import pickle

import numpy as np
import pytest
from mixed_table import mixed_table
from sklearn.base import clone
from sklearn.utils.estimator_checks import parametrize_with_checks

from fastforest import ForestImputer, IsolationForest, UnsupervisedForest, load

MODELS = [IsolationForest(n_estimators=10), UnsupervisedForest(3, n_estimators=20), ForestImputer(3)]
METHODS = ["decision_function", "transform", "predict"]


def excused(model):
    """scikit-learn excuses its own isolation forest from the same two."""
    reason = "Weights are chances of being drawn, which repeated rows do not equal."
    names = [f"check_sample_weight_equivalence_on_{kind}_data" for kind in ("dense", "sparse")]
    return dict.fromkeys(names, reason) if isinstance(model, IsolationForest) else {}


@parametrize_with_checks(MODELS, expected_failed_checks=excused)
def test_estimator_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("model", MODELS, ids=lambda model: type(model).__name__)
def test_saved_and_pickled_models_answer_alike(model, tmp_path):
    model, new = clone(model).fit(mixed_table()[0]), mixed_table(200, seed=1)[0]
    model.save(tmp_path / "model.forest")
    for copy in (load(tmp_path / "model.forest"), pickle.loads(pickle.dumps(model))):
        for method in (name for name in METHODS if hasattr(model, name)):
            np.testing.assert_array_equal(getattr(copy, method)(new), getattr(model, method)(new))


def test_an_imputer_with_trees_for_other_columns_is_not_loaded(tmp_path):
    model = ForestImputer(2).fit(np.eye(8))
    model.fit_.rounds[0][0] = ForestImputer(2).fit(np.eye(9)).fit_.rounds[0][0]
    model.save(tmp_path / "model.forest", keep_rows=True)
    with pytest.raises(ValueError, match="damaged"):
        load(tmp_path / "model.forest")
