from decimal import Decimal

import numpy as np
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal

from data.helpers import fitted, predicted, schema_of, stacked
from fastforest.data.dataset import read_training
from fastforest.data.encoding.schema import Schema


def test_large_integers_stay_apart():
    assert (np.diff(fitted(2**60 + np.arange(5)[:, None])[:, 0]) > 0).all()


@pytest.mark.parametrize("scale", [0, 9])
def test_whole_decimals_stay_apart(scale):
    table = pa.table({"c": pa.array([Decimal(2**62 + k) for k in range(4)], pa.decimal128(38, scale))})
    assert (np.diff(predicted(schema_of(table), table)[:, 0]) > 0).all()


def test_decimals_beyond_64_bits_stay_apart_as_levels():
    table = pa.table({"c": pa.array([Decimal(10**25 + k) for k in range(4)], pa.decimal128(38, 0))})
    with pytest.raises(ValueError, match="categorical_features"):
        schema_of(table)
    assert_array_equal(predicted(schema_of(table, categorical_features=["c"]), table)[:, 0], range(4))


def test_nanoseconds_stay_apart():
    times = pa.array(1_700_000_000 * 10**9 + np.arange(30), pa.timestamp("ns", "Europe/Paris"))
    data = read_training(pa.table({"t": times}), None)
    block = stacked(data.blocks())
    assert (np.diff(block[:, 0]) > 0).all()
    assert data.schema.describe_value(0, block[7, 0]).startswith("2023-11-14 23:13:20.000000007")
    assert Schema.from_dict(data.schema.to_dict()) == data.schema
