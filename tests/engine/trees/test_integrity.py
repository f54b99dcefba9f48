from dataclasses import replace

import numpy as np
import pytest

from fastforest.engine.trees.integrity import are_proper_trees
from tests.engine.harness import mixed_fit


@pytest.mark.parametrize(
    ("field", "at_leaf", "value"),
    [
        ("child", False, 0),
        ("child", False, 2**31 - 1),
        ("child", False, -1),
        ("child", True, -(2**31)),
        ("feature_code", False, 8),
        ("feature_code", True, 1),
        ("threshold", True, 0),
    ],
)
def test_one_wrong_entry_is_noticed(field, at_leaf, value):
    forest = mixed_fit().forest
    assert are_proper_trees(forest, 1)
    damaged = getattr(forest, field).copy()
    damaged[np.argmax(forest.is_leaf == at_leaf)] = value
    assert not are_proper_trees(replace(forest, **{field: damaged}), 1)
