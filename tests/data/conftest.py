"""Fixtures that put text and cells into files and containers."""

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from fastforest import Table


@pytest.fixture
def saved(tmp_path):
    def save(text, encoding="utf-8"):
        (tmp_path / "sales.csv").write_text(text, encoding)
        return tmp_path / "sales.csv"

    return save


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
