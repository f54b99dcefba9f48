import fsspec
import pyarrow.dataset as ds
import pytest
from pyarrow import fs

from data.helpers import SMALL, read, save
from fastforest import Table

LOGS = {
    "Delta": "_delta_log/00000000000000000000.json",
    "Hudi": ".hoodie/hoodie.properties",
    "Iceberg": "metadata/00001-5dc595c5.metadata.json",
}


@pytest.mark.parametrize("kind", LOGS)
@pytest.mark.parametrize(
    "way",
    [
        lambda table: table,
        lambda table: table.parent,
        lambda table: table / "data" / "day=1",
        lambda table: list(table.rglob("*.parquet")),
        lambda table: ds.dataset(table / "data"),
        lambda table: ds.dataset([ds.dataset(table / "data")]),
        lambda table: ".",
        lambda table: Table("day=1", filesystem=fsspec.filesystem("file")),
        lambda table: Table(
            "day=1", filesystem=fs.SubTreeFileSystem(str(table / "data"), fs.LocalFileSystem())
        ),
    ],
)
def test_a_table_with_a_log_is_refused_by_name(tmp_path, monkeypatch, kind, way):
    table = tmp_path / "sales"
    save(table / LOGS[kind])
    save(table / "data" / "day=1" / "0.parquet")
    monkeypatch.chdir(table / "data")
    with pytest.raises(ValueError, match=f"sales is a table in {kind} format"):
        read(way(table))


def test_a_dataset_from_a_tables_own_library_is_read(tmp_path):
    save(tmp_path / LOGS["Delta"])
    save(tmp_path / "day=1" / "0.parquet")
    from_root = fs.SubTreeFileSystem(str(tmp_path), fs.LocalFileSystem())
    assert read(ds.dataset(["day=1/0.parquet"], filesystem=from_root)) == SMALL


def test_any_folder_may_be_called_metadata(tmp_path):
    save(tmp_path / "metadata" / "train.metadata.json")
    assert read(save(tmp_path / "data" / "train.parquet").parent) == SMALL
