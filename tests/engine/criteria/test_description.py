"""The table of criteria."""

import numpy as np
import pytest

from fastforest.engine.criteria import CRITERIA


def test_synonyms_lead_to_the_same_description():
    assert CRITERIA["log_loss"] is CRITERIA["entropy"]
    assert CRITERIA["friedman_mse"].name == "squared_error"


def test_scikit_learns_nearest_criterion_serves_the_same_targets():
    for criterion in CRITERIA.values():
        assert CRITERIA[criterion.sklearn_name].for_classes == criterion.for_classes


@pytest.mark.parametrize(
    ("name", "values", "weights", "message"),
    [
        ("poisson", [[1.0], [-1.0]], None, "negative"),
        ("poisson", [[0.0], [0.0]], None, "not strictly positive"),
        ("poisson", [[0.0], [1.0]], np.array([1.0, 0.0]), "not strictly positive"),
        ("mean_and_spread", [[0.0, 1.0]], None, "needs one output, but y has 2"),
    ],
)
def test_unsuitable_targets_are_refused(name, values, weights, message):
    with pytest.raises(ValueError, match=message):
        CRITERIA[name].check(np.array(values), weights)
