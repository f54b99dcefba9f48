import gzip

import numpy as np
import pyarrow as pa
import pyarrow.dataset as ds
import pyarrow.parquet as pq
import pytest
from numpy.testing import assert_array_equal
from pyarrow import feather, fs

from fastforest.data import limits
from fastforest.data.dataset import read_training
from fastforest.data.encoding import blocks
from fastforest.data.encoding.schema import Schema
from fastforest.data.sources import files
from fastforest.data.sources.table import Table

ROWS = pa.table({"x": np.arange(900) / 4, "t": ["b", "a", "c"] * 300, "y": [1, None, 2] * 300})


def stacked(parts):
    return np.vstack(list(parts))


@pytest.mark.parametrize("kind", ["parquet", "feather", "csv.gz", "dataset", "filesystem"])
def test_streamed_files_equal_the_table(tmp_path, monkeypatch, kind):
    expected = read_training(ROWS, "y", drop_missing_target=True)
    source = path = tmp_path / f"rows.{kind}"
    pq.write_table(ROWS, path, row_group_size=100)
    if kind == "feather":
        feather.write_feather(ROWS, path, chunksize=70)
    elif kind == "csv.gz":
        path.write_bytes(gzip.compress(ROWS.to_pandas().to_csv(index=False).encode()))
    elif kind == "dataset":
        source = ds.dataset(path)
    elif kind == "filesystem":
        source = Table(path.name, filesystem=fs.SubTreeFileSystem(str(tmp_path), fs.LocalFileSystem()))
    for module, name in ((blocks, "HOLD_BYTES"), (files, "HOLD_BYTES"), (limits, "BLOCK_BYTES")):
        monkeypatch.setattr(module, name, 1)
    data = read_training(source, "y", drop_missing_target=True)
    assert (data.schema, data.n_rows, data.n_dropped) == (expected.schema, 600, 300)
    assert_array_equal(data.y, [1, 2] * 300)
    assert_array_equal(stacked(data.blocks()), stacked(expected.blocks()))
    pairs = list(data.schema.encode_batches(source, ["y"], parse={"y": "number"}))
    assert [len(kept) for kept, _ in pairs] == [len(block) for _, block in pairs] == [256, 256, 256, 132]
    assert pairs[0][0]["y"].to_pylist()[:3] == [1, None, 2]


def test_rows_of_zero_weight_give_no_levels():
    data = read_training(ROWS.drop_columns("y"), None, [1, 0, 1] * 300)
    assert data.schema.columns[1].levels == ("b", "c")


def test_rare_levels_are_pooled():
    data = read_training(np.r_[np.arange(70_000), 69_999][:, None], None, categorical_features=[0])
    assert (data.schema.n_levels[0], data.schema.columns[0].n_pooled) == (65_000, 5001)
    assert_array_equal(
        stacked(data.schema.encode([[69_999.0], [69_000], [np.nan]])), [[64_998], [64_999], [np.nan]]
    )


def test_nanoseconds_stay_apart():
    times = pa.array(1_700_000_000 * 10**9 + np.arange(30), pa.timestamp("ns", "Europe/Paris"))
    data = read_training(pa.table({"t": times}), None)
    block = stacked(data.blocks())
    assert (np.diff(block[:, 0]) > 0).all()
    assert data.schema.describe_value(0, block[7, 0]).startswith("2023-11-14 23:13:20.000000007")
    assert Schema.from_dict(data.schema.to_dict()) == data.schema


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((ROWS, "y"), "missing in 300 rows.*drop_missing_target"),
        ((ROWS, "x", [-1, 1, 1] * 300), "negative in 300 rows"),
        ((ROWS, "x", np.zeros(900)), "weight is zero"),
        ((ROWS, [1, 2]), "900 rows, but y has 2"),
        ((np.ones(3), None), "Reshape your data"),
        ((np.ones((3, 0)), None), r"0 feature\(s\) \(shape=\(3, 0\)\)"),
        ((ROWS.rename_columns(["x", "x", "y"]), None), "duplicate column names: 'x'"),
    ],
)
def test_bad_input_is_explained(arguments, message):
    with pytest.raises(ValueError, match=message):
        read_training(*arguments)


def test_a_dict_in_a_cell_is_a_type_error():
    with pytest.raises(TypeError, match=r"argument must be .* string.* number"):
        read_training(np.array([[{"a": 1}], [1.0]], object), None)


def test_a_doubtful_first_row_is_not_dropped(tmp_path):
    (tmp_path / "a.csv").write_text("oops,3.5,a\n4.9,3.0,b\n4.7,3.2,a\n")
    with pytest.raises(ValueError, match="header="):
        read_training(tmp_path / "a.csv", None)
