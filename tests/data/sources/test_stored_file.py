import os
import uuid

import fsspec
import pyarrow.dataset as ds
import pyarrow.parquet as pq
import pytest
from pyarrow import fs

from data.helpers import SMALL, WRITERS, read, save
from fastforest import Table
from fastforest.data.sources import stored_file
from fastforest.data.sources.opening import open_source
from fastforest.data.sources.stored_file import File


@pytest.mark.parametrize("suffix", WRITERS)
@pytest.mark.parametrize("way", [str, lambda path: ds.dataset(path, format=path.suffix[1:])])
@pytest.mark.parametrize("is_reading", [False, True])
def test_a_file_replaced_by_one_of_its_size_and_age_is_refused(tmp_path, suffix, way, is_reading):
    path, other = save(tmp_path / f"0{suffix}"), save(tmp_path / f"1{suffix}", SMALL.take([2, 1, 0]))
    os.utime(other, ns=(0, path.stat().st_mtime_ns))
    assert other.stat().st_size == path.stat().st_size
    source = open_source(way(path))
    tables = source.read(["a"])
    while other.stat().st_ctime_ns == path.stat().st_ctime_ns:  # the file system's clock is coarse
        os.utime(other, ns=(0, path.stat().st_mtime_ns))
    if is_reading:
        next(tables)
    path.write_bytes(other.read_bytes())
    os.utime(path, ns=(0, other.stat().st_mtime_ns))
    with pytest.raises(ValueError, match="changed while it was being read"):
        [*tables, *source.read(["b"])]


def test_a_change_is_seen_where_files_have_no_times():
    memory, path = fsspec.filesystem("memory"), f"/{uuid.uuid4().hex}.parquet"
    pq.write_table(SMALL, path, filesystem=memory)
    source = open_source(Table(path, filesystem=memory))
    assert next(source.read(source.names)) == SMALL
    pq.write_table(SMALL.take([2, 1, 0]), path, filesystem=memory)
    with pytest.raises(ValueError, match="changed while it was being read"):
        next(source.read(["a"]))


@pytest.mark.parametrize("suffix", [".parquet", ".arrow"])
@pytest.mark.parametrize("is_dataset", [False, True])
def test_a_file_cut_short_during_a_reading_is_called_changed_and_not_damaged(tmp_path, suffix, is_dataset):
    paths = [save(tmp_path / f"{index:02}{suffix}") for index in range(40)]  # more than Arrow reads ahead
    X = ds.dataset(tmp_path, format=suffix[1:]) if is_dataset else tmp_path
    tables = open_source(X).read(["a"])
    next(tables)
    paths[-1].write_bytes(paths[-1].read_bytes()[:-9])
    with pytest.raises(ValueError, match="changed while it was being read"):
        list(tables)


@pytest.mark.parametrize("options", [{}, {"skip_footer": 1}, {"format": "csv"}])
def test_every_opening_of_a_csv_file_is_guarded(tmp_path, monkeypatch, options):
    guarded, opened, guard = [], [], File.open

    class Watched(fs.FSSpecHandler):
        def open_input_file(self, path):
            opened.append(path)
            return super().open_input_file(path)

        open_input_stream = open_input_file

    filesystem = fs.PyFileSystem(Watched(fsspec.filesystem("file")))
    monkeypatch.setattr(stored_file, "_checksum_of_ends", lambda *_: 0)  # the guard's own look at the file
    monkeypatch.setattr(File, "open", lambda file: guarded.append(file.path) or guard(file))
    assert len(read(Table(save(tmp_path / "0.csv"), filesystem=filesystem, **options))) >= 2
    assert opened == guarded != []
