import datetime as dt
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from pyarrow import csv, parquet
from scipy import sparse

from fastforest import ForestImputer, Table

KEY = np.arange(60) % 2
IS_GAP = np.arange(60) % 7 == 0
NOON = dt.datetime(2024, 3, 1, 12)
PAIRS = [
    (pa.float32(), [0.5, 1.5]),
    (pa.int8(), [-128, 127]),
    (pa.int64(), [-3, 2**40]),
    (pa.bool_(), [False, True]),
    (pa.decimal128(4, 2), [Decimal("1.10"), Decimal("99.99")]),
    (pa.string(), ["no", "yes"]),
    (pa.string_view(), ["no", "yes"]),
    (pa.dictionary(pa.int8(), pa.string(), ordered=True), ["small", "large"]),
    (pa.date32(), [dt.date(1960, 1, 1), dt.date(2024, 2, 29)]),
    (pa.timestamp("ms"), [NOON, NOON + dt.timedelta(days=40, hours=1)]),
    (pa.timestamp("s", "Asia/Tokyo"), [0, 10**9]),
    (pa.duration("us"), [5, 10**9]),
    (pa.time32("s"), [60, 7200]),
]


def imputer(**parameters):
    return ForestImputer(**{"n_estimators": 10, "max_features": None, "random_state": 0} | parameters)


def table_of(kind, pair, gaps=None):
    cells = [None if gaps is not None and gaps[row] else pair[key] for row, key in enumerate(KEY)]
    return pa.table({"key": KEY, "value": pa.array(cells, kind)})


@pytest.mark.parametrize(("kind", "pair"), PAIRS, ids=[str(kind) for kind, _ in PAIRS])
def test_each_type_is_filled_in_each_kind_of_table(kind, pair):
    whole, holed = table_of(kind, pair), table_of(kind, pair, IS_GAP)
    filled = imputer().fit_transform(holed)
    assert (filled.schema, filled.to_pydict()) == (whole.schema, whole.to_pydict())
    filled = imputer().fit_transform(pl.from_arrow(holed))
    assert filled.schema == pl.from_arrow(whole).schema
    assert filled.equals(pl.from_arrow(whole))
    for mapper in [None] if kind == pa.string_view() else [None, pd.ArrowDtype]:
        frame = holed.to_pandas(types_mapper=mapper).set_axis(np.arange(60) // 2 - 5)
        filled = imputer().fit_transform(frame)
        assert filled["value"].tolist() == whole.to_pandas(types_mapper=mapper)["value"].tolist()
        assert filled.dtypes.equals(frame.dtypes)
        assert filled.index.equals(frame.index)
        assert frame["value"].isna().sum() == IS_GAP.sum()


@pytest.mark.parametrize(
    "series",
    [
        pd.Series(KEY * 7, dtype="Int16"),
        pd.Series(KEY, dtype="boolean"),
        pd.Series(KEY * 10, dtype="category"),
        pd.Series(pd.cut(KEY, 2)),
        pd.Series(np.array(["a", "b"])[KEY], dtype=object),
        pd.Series(pd.PeriodIndex(np.array(["2020-01", "2021-06"])[KEY], freq="M")),
        pd.Series(KEY * 2.0, dtype="Sparse[float]"),
    ],
    ids=lambda series: str(series.dtype),
)
def test_types_that_only_pandas_has_are_kept(series):
    whole = pd.DataFrame({"key": KEY, "value": series})
    filled = imputer().fit_transform(whole.assign(value=series.mask(IS_GAP)))
    pd.testing.assert_frame_equal(filled, whole)


def test_arrays_streams_and_files(tmp_path):
    whole, holed = (table_of(pa.string(), ["no", "yes"], gaps) for gaps in (None, IS_GAP))
    parquet.write_table(holed, tmp_path / "rows.parquet")
    csv.write_csv(holed, tmp_path / "rows.csv")
    for X in (tmp_path / "rows.parquet", tmp_path / "rows.csv", holed.to_reader(), Table(holed.to_reader())):
        assert imputer().fit_transform(X).to_pydict() == whole.to_pydict()
    assert imputer().fit_transform(holed.to_batches()[0]).equals(whole.to_batches()[0])
    assert imputer().fit_transform(pl.from_arrow(holed).lazy()).collect().equals(pl.from_arrow(whole))
    assert (
        imputer().fit_transform(holed.to_pandas().to_numpy()).tolist()
        == whole.to_pandas().to_numpy().tolist()
    )
    with pytest.raises(TypeError, match="sparse"):
        imputer().fit(sparse.eye_array(3))


def test_new_rows_keep_their_columns_and_every_present_value():
    model = imputer().fit(table_of(pa.string(), ["no", "yes"]))
    new = pd.DataFrame(
        {"note": [None, "b", "c"], "value": [None, "never seen", "no"], "key": [1, 2**60 + 1, 9]}
    )
    expected = new.assign(value=["yes", "never seen", "no"])
    pd.testing.assert_frame_equal(model.transform(new), expected)
    assert model.transform(pa.table(new)).to_pydict() == pa.table(expected).to_pydict()
    pd.testing.assert_frame_equal(
        model.set_output(transform="pandas").transform(new), expected[["key", "value"]]
    )


@pytest.mark.parametrize(("kind", "pair"), [PAIRS[0], PAIRS[5], PAIRS[9]])
@pytest.mark.parametrize("blank", [None, np.nan])
def test_an_empty_column_of_any_type_is_filled(kind, pair, blank):
    model, new = imputer().fit(table_of(kind, pair)), {"key": [0, 1], "value": [blank, blank]}
    assert model.transform(pd.DataFrame(new))["value"].tolist() == pair
    assert model.transform(pa.table(new))["value"].to_pylist() == pair
    assert model.transform(np.array([[0, blank], [1, blank]]))[:, 1].tolist() == pair


def test_forests_beat_the_mean_and_new_rows_are_filled_as_well():
    rng = np.random.default_rng(0)
    truth = (rng.normal(size=(1200, 1)) + 0.2 * rng.normal(size=(1200, 5))).astype(np.float32)
    is_hidden = rng.random(truth.shape) < 0.2
    X = np.where(is_hidden, np.float32("nan"), truth)
    filled = imputer(n_estimators=20).fit(X[:800]).transform(X)
    assert filled.dtype == np.float32
    np.testing.assert_array_equal(filled[~is_hidden], truth[~is_hidden])
    for rows in (slice(800), slice(800, None)):
        assert (filled - truth)[rows][is_hidden[rows]].std() < 0.32
    np.testing.assert_array_equal(
        imputer(n_estimators=20, n_jobs=1).fit(X[:800]).transform(X[-9:]), filled[-9:]
    )


def test_infinite_constant_and_empty_columns():
    X = np.column_stack((KEY, np.where(IS_GAP, np.nan, KEY), np.where(IS_GAP, np.nan, 0.1), KEY * np.nan))
    X[1, 1] = np.inf
    expected = np.column_stack((KEY, KEY, np.full(60, 0.1), KEY * np.nan))
    expected[1, 1] = np.inf
    np.testing.assert_array_equal(imputer().fit_transform(X), expected)


def test_skipped_complete_columns_get_their_mean():
    X = np.column_stack((KEY, KEY))
    assert imputer(skip_complete=True).fit(X).transform([[1, np.nan]]).tolist() == [[1, 0.5]]
    assert imputer().fit(X).transform([[1, np.nan]]).tolist() == [[1, 1]]


def test_the_parts_of_a_timestamp_do_not_predict_it():
    X = table_of(*PAIRS[9], IS_GAP)
    model = imputer().fit(X)
    assert model.schema_.n_features > 2
    assert all(not (forests[1].feature_code >> 1).any() for forests in model.fit_.rounds)


def test_codes_and_many_levels_are_filled_with_a_level():
    codes = np.where(KEY, 10.0, 30.0)
    X = np.column_stack((np.zeros(60), np.where(IS_GAP, np.nan, codes)))
    assert set(imputer(categorical_features=[1]).fit_transform(X)[:, 1]) == {10, 30}
    names = [None, *["zed"] * 50, *(f"n{row}" for row in range(1500))]
    table = pa.table({"key": np.arange(1551) > 50, "name": names})
    assert imputer(n_estimators=2).fit_transform(table)["name"].to_pylist() == ["zed", *names[1:]]


def test_an_enum_that_lacks_the_level_becomes_text():
    model = imputer().fit(table_of(pa.string(), ["no", "yes"]))
    new = pl.DataFrame({"key": [1, 0], "value": pl.Series([None, "no"], dtype=pl.Enum(["no"]))})
    assert model.transform(new)["value"].to_list() == ["yes", "no"]


def test_set_output_converts_an_arrow_table():
    filled = imputer().set_output(transform="pandas").fit_transform(table_of(*PAIRS[5], IS_GAP))
    pd.testing.assert_frame_equal(filled, table_of(*PAIRS[5]).to_pandas())


@pytest.mark.parametrize(("max_samples", "n_draws"), [("auto", 20_000), (None, 25_000), (0.1, 2500)])
def test_trees_draw_at_most_20000_rows_by_default(max_samples, n_draws):
    model = imputer(n_estimators=1, max_samples=max_samples).fit(np.arange(25_000.0)[:, None])
    assert model.fit_.rounds[0][0].leaf_weight.sum() == n_draws


def test_other_columns_of_a_csv_file_stay_as_written(tmp_path):
    (path := tmp_path / "rows.csv").write_text("zip,x\n01234,1\n02345,\nNA,3\n")
    filled = ForestImputer(3, random_state=0).fit_transform(Table(path, drop=["zip"]))
    assert filled["zip"].to_pylist() == ["01234", "02345", "NA"]
    assert filled["x"].null_count == 0


@pytest.mark.parametrize("kind", [pa.int64(), pa.timestamp("ns"), pa.duration("ns")])
def test_values_finer_than_a_float_are_filled_within_their_range(kind):
    exact = 2**60 + np.arange(60)
    table = pa.table({"key": np.arange(60), "value": pa.array(exact, mask=IS_GAP).cast(kind)})
    filled = ForestImputer(10, random_state=0).fit_transform(table)["value"]
    assert np.abs(filled.cast(pa.int64()).to_numpy() - exact).max() < 10
