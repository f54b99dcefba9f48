import numpy as np
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal

from data.helpers import predicted, schema_of


@pytest.mark.parametrize("n_copies", [1, 9])
def test_other_spellings_find_their_level_if_there_is_one(n_copies):
    schema = schema_of(pa.table({"c": ["Gießen", "Nan", "Nîmes", "ab", "aB"]}))
    codes = {
        "GIESSEN": 0,
        "ni\u0302mes\xa0": 2,
        "NAN": 1,
        " aB": 3,
        "AB": np.nan,
        "nan": np.nan,
        None: np.nan,
    }
    assert_array_equal(
        predicted(schema, pa.table({"c": list(codes) * n_copies}))[:, 0], [*codes.values()] * n_copies
    )
