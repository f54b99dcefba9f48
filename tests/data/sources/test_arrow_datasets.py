import pyarrow as pa
import pyarrow.dataset as ds

from data.helpers import SMALL, read, save


def test_datasets_of_buffers_and_with_filters_are_read(tmp_path):
    path, parquet = save(tmp_path / "0.parquet"), ds.ParquetFileFormat()
    for fragment in parquet.make_fragment(pa.py_buffer(path.read_bytes())), *ds.dataset(path).get_fragments():
        dataset = ds.FileSystemDataset([fragment], SMALL.schema, parquet)
        assert read(dataset) == SMALL
        assert read(dataset.filter(ds.field("a") > 1)) == SMALL[1:]
