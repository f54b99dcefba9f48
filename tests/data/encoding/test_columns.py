import numpy as np
import pytest
from numpy.testing import assert_array_equal

from data.helpers import predicted, schema_of
from fastforest import Table


@pytest.mark.parametrize(
    ("at_fit", "options", "later", "value"),
    [
        ("3.500.000", {}, "7.000", 7000),
        ("7.000", {"thousands": "."}, "8.000", 8000),
        ("2,5", {}, "1,125", 1.125),
        ("1 000,5", {}, "2 000", 2000),
        ("31/01/1970", {}, "02/01/1970", 86_400),
        ("19700131", {"date_format": "%Y%m%d"}, "19700102", 86_400),
        ("5", {"missing": ["-9"]}, "-9", np.nan),
    ],
)
def test_prediction_reads_text_as_the_fit_did(tmp_path, contain, at_fit, options, later, value):
    (tmp_path / "fit.csv").write_text(f"c;n\n{at_fit};1\n{at_fit};3\n")
    schema = schema_of(Table(tmp_path / "fit.csv", **options))
    assert_array_equal(predicted(schema, contain([later]))[:, 0], [value])
