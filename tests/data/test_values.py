from datetime import timedelta

import numpy as np
import polars as pl
import pyarrow as pa
from numpy.testing import assert_array_equal

from data.helpers import forest, predicted
from fastforest.data.dataset import read_training


def test_time_units_agree():
    times = pa.array([3600, 86_400 * 40], pa.timestamp("s"))
    schema = read_training(pa.table({"t": times}), None).schema
    block = predicted(schema, pa.table({"t": times.cast(pa.timestamp("ns"))}))
    assert_array_equal(block, [[3600, 1, 3, 1], [86_400 * 40, 0, 1, 2]])


def test_durations_agree_in_any_unit():
    waits = pa.table({"wait": [timedelta(minutes=minutes) for minutes in range(-10, 10)]})
    model = forest(waits, np.arange(20.0), bootstrap=False)
    for X in (waits.cast(pa.schema({"wait": pa.duration("s")})), waits.to_pandas(), pl.from_arrow(waits)):
        assert_array_equal(model.predict(X), np.arange(20.0))


def test_time_parts_are_read_in_the_zone_of_the_fit_and_credited_to_their_column():
    rng = np.random.default_rng(1)
    hours = rng.integers(0, 10**5, 400)
    at = pa.array(hours * 3600, pa.timestamp("s", "Asia/Tokyo"))
    model = forest(pa.table({"at": at, "other": rng.normal(size=400)}), hours % 24 < 8)
    later = pa.array((2 * 24 * 10**4 + np.arange(24)) * 3600, pa.timestamp("s", "UTC"))
    assert_array_equal(model.predict(pa.table({"at": later, "other": [0] * 24})), np.arange(24) < 8)
    assert model.feature_importances_.tolist() == [1, 0]
