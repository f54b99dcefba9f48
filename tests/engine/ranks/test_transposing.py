import numpy as np
import pytest

from fastforest.engine.dtypes import RANK
from fastforest.engine.ranks.transposing import transposed


@pytest.mark.parametrize("dtype", [RANK, np.float64])
@pytest.mark.parametrize("n_columns", [3, 8, 67, 1100])
def test_large_blocks_are_transposed_and_stacked(dtype, n_columns):
    rows = np.random.default_rng(0).integers(0, 65_536, (240_000 // n_columns + 1, n_columns)).astype(dtype)
    third = len(rows) // 3
    blocks = [rows[:5], rows[5:third], np.asfortranarray(rows[third : 2 * third]), rows[2 * third :]]
    np.testing.assert_array_equal(transposed(blocks, 2), rows.T)
