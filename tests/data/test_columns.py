"""Text means the same in every container, at fit and at prediction."""

import json
from datetime import datetime
from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from numpy.testing import assert_array_equal

from fastforest import Table
from fastforest.data.dataset import read_training
from fastforest.data.encoding.schema import Schema
from fastforest.data.filling import Filling

DAYS = ["2021-03-04", "2021-05-09", "2022-01-01"]
SECONDS = np.array(DAYS, "M8[s]").astype(float)


def schema_of(X, y=None, **options):
    return Schema.from_dict(json.loads(json.dumps(read_training(X, y, **options).schema.to_dict())))


def encoded(schema, X):
    return np.vstack(list(schema.encode(X)))


@pytest.fixture(params=["arrow", "dictionary", "pandas", "objects", "parquet", "csv", "partitions"])
def contain(request, tmp_path_factory):
    def make(cells):
        table, path = pa.table({"c": cells, "n": [0.5] * len(cells)}), tmp_path_factory.mktemp("t") / "t"
        match request.param:
            case "arrow":
                return table
            case "dictionary":
                return table.set_column(0, "c", table["c"].dictionary_encode())
            case "pandas":
                return table.to_pandas()
            case "objects":
                return table.to_pandas().to_numpy(object)
            case "parquet":
                pq.write_table(table, path)
            case "csv":
                table.to_pandas().to_csv(path, index=False)
            case "partitions":
                pq.write_to_dataset(table, path, partition_cols=["c"])
                return Table(path)
        return path

    return make


def text_column(schema):
    return next(column for column in schema.columns if not column.is_plain)


def test_iso_dates_are_dates(contain):
    assert text_column(schema_of(contain(DAYS))).kind == "timestamp"
    schema = schema_of(pa.table({"c": np.array(DAYS, "M8[s]"), "n": [1, 2, 3]}))
    assert_array_equal(encoded(schema, contain(DAYS))[:, 0], SECONDS)


def test_iso_dates_stay_text_on_request(contain):
    X = contain(DAYS)
    name = "x0" if isinstance(X, np.ndarray) else "c"
    assert text_column(schema_of(X, categorical_features=[name])).levels == tuple(DAYS)
    assert text_column(schema_of(Table(getattr(X, "source", X), text=[name]))).levels == tuple(DAYS)


def test_saved_levels_that_are_iso_dates_stay_levels(contain):
    state = {"n_columns": 2, "names": ["c", "n"], "described": [[0, {"kind": "category", "levels": DAYS}]]}
    assert_array_equal(encoded(Schema.from_dict(state), contain(DAYS))[:, 0], [0, 1, 2])


def test_a_word_among_dates_is_named(contain):
    with pytest.raises(ValueError, match="holds dates, but 'soon'"):
        schema_of(contain([*DAYS, "soon"]))


def test_other_text_stays_a_category():
    for cells in ["01234", "98765"], ["2011-12", "2012-13"], ["1234-56-78", "1234-56-79"]:
        assert schema_of(pa.table({"c": cells})).columns[0].levels == tuple(cells)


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
    assert_array_equal(encoded(schema, contain([later]))[:, 0], [value])


def test_a_target_is_read_like_the_features(tmp_path):
    (path := tmp_path / "a.csv").write_text("a,y\n1,2.000\n")
    schema = schema_of(Table(path, thousands="."), "y")
    [(kept, _)] = schema.encode_batches(path, ["y"], parse={"y": "number"})
    assert kept["y"].to_pylist() == [2000]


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
        encoded(schema, pa.table({"c": list(codes) * n_copies}))[:, 0], [*codes.values()] * n_copies
    )


@pytest.mark.parametrize("scale", [0, 9])
def test_whole_decimals_stay_apart(scale):
    table = pa.table({"c": pa.array([Decimal(2**62 + k) for k in range(4)], pa.decimal128(38, scale))})
    assert (np.diff(encoded(schema_of(table), table)[:, 0]) > 0).all()


def test_decimals_beyond_64_bits_stay_apart_as_levels():
    table = pa.table({"c": pa.array([Decimal(10**25 + k) for k in range(4)], pa.decimal128(38, 0))})
    with pytest.raises(ValueError, match="categorical_features"):
        schema_of(table)
    assert_array_equal(encoded(schema_of(table, categorical_features=["c"]), table)[:, 0], range(4))


def test_no_rows_give_no_batches():
    schema = schema_of(pa.table({"c": DAYS, "n": [1, 2, 3]}))
    for X in pd.DataFrame({"c": [], "n": []}), np.empty((0, 2)):
        assert not list(schema.encode_batches(X))


def test_dates_in_text_are_filled_with_text():
    frame = pd.DataFrame({"c": [*DAYS, None]})
    filling = Filling(frame, schema_of(frame, time_parts=False), "the model")
    noon = np.datetime64(datetime(2021, 6, 1, 12), "s").astype(float)
    assert filling.filled(np.full((4, 1), noon), "default")["c"].tolist() == [*DAYS, "2021-06-01"]


def test_a_continued_fit_keeps_text_and_readings(tmp_path):
    (path := tmp_path / "a.csv").write_text(f"c,n\n{DAYS[0]},2.000\n")
    earlier = schema_of(Table(path, text=["c"], thousands="."))
    later = read_training(path, None, earlier=earlier)
    assert later.schema.to_dict() == earlier.to_dict()
    assert next(later.blocks()).tolist() == [[0, 2000]]
