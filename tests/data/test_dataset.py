import numpy as np
import pytest

from data.helpers import LONG
from fastforest.data.dataset import read_training


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((LONG, "y"), "missing in 300 rows.*drop_missing_target"),
        ((LONG, "x", [-1, 1, 1] * 300), "negative in 300 rows"),
        ((LONG, "x", np.zeros(900)), "weight is zero"),
        ((LONG, [1, 2]), "900 rows, but y has 2"),
        ((np.ones(3), None), "Reshape your data"),
        ((np.ones((3, 0)), None), r"0 feature\(s\) \(shape=\(3, 0\)\)"),
        ((LONG.rename_columns(["x", "x", "y"]), None), "duplicate column names: 'x'"),
    ],
)
def test_bad_input_is_explained(arguments, message):
    with pytest.raises(ValueError, match=message):
        read_training(*arguments)
