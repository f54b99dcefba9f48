import numpy as np
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal

from data.helpers import MIXED, forest
from fastforest.data.dataset import read_training


def test_a_dict_in_a_cell_is_a_type_error():
    with pytest.raises(TypeError, match=r"argument must be .* string.* number"):
        read_training(np.array([[{"a": 1}], [1.0]], object), None)


def test_any_array_gives_the_same_model(tmp_path):
    rng = np.random.default_rng(1)
    X, y = rng.integers(0, 100, (50, 3)), rng.normal(size=50)
    np.save(tmp_path / "X.npy", X.astype(np.float32))
    forms = [X.astype(dtype) for dtype in ("u1", "i2", "u8", "f2", ">f8", "g", "O")]
    forms += [np.asfortranarray(X), X.repeat(2, 1)[:, ::2], X.tolist(), np.load(tmp_path / "X.npy", "r")]
    for form in forms:
        assert_array_equal(forest(form, y).predict(form), forest(X, y).predict(X))


def test_nullable_columns_equal_an_array_with_nan():
    table = MIXED.select(["count", "size", "flag"])
    array = np.column_stack([column.cast(pa.float64()) for column in table.columns])
    assert_array_equal(forest(table, MIXED["y"]).predict(table), forest(array, MIXED["y"]).predict(array))
