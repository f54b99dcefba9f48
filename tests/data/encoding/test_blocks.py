import gzip

import pyarrow.dataset as ds
import pyarrow.parquet as pq
import pytest
from numpy.testing import assert_array_equal
from pyarrow import feather, fs

from data.helpers import LONG, stacked
from fastforest import Table
from fastforest.data import limits
from fastforest.data.dataset import read_training
from fastforest.data.encoding import blocks
from fastforest.data.sources import files


@pytest.mark.parametrize("kind", ["parquet", "feather", "csv.gz", "dataset", "filesystem"])
def test_streamed_files_equal_the_table(tmp_path, monkeypatch, kind):
    expected = read_training(LONG, "y", drop_missing_target=True)
    source = path = tmp_path / f"rows.{kind}"
    pq.write_table(LONG, path, row_group_size=100)
    if kind == "feather":
        feather.write_feather(LONG, path, chunksize=70)
    elif kind == "csv.gz":
        path.write_bytes(gzip.compress(LONG.to_pandas().to_csv(index=False).encode()))
    elif kind == "dataset":
        source = ds.dataset(path)
    elif kind == "filesystem":
        source = Table(path.name, filesystem=fs.SubTreeFileSystem(str(tmp_path), fs.LocalFileSystem()))
    for module, name in ((blocks, "CACHE_BYTES"), (files, "CACHE_BYTES"), (limits, "BLOCK_BYTES")):
        monkeypatch.setattr(module, name, 1)
    data = read_training(source, "y", drop_missing_target=True)
    assert (data.schema, data.n_rows, data.n_dropped) == (expected.schema, 600, 300)
    assert_array_equal(data.y, [1, 2] * 300)
    assert_array_equal(stacked(data.blocks()), stacked(expected.blocks()))
    pairs = list(data.schema.encode_batches(source, ["y"], parse={"y": "number"}))
    assert [len(kept) for kept, _ in pairs] == [len(block) for _, block in pairs] == [256, 256, 256, 132]
    assert pairs[0][0]["y"].to_pylist()[:3] == [1, None, 2]
