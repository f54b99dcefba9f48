import os

import fsspec
import pyarrow as pa
import pytest
from pyarrow import fs

from data.helpers import SMALL, WRITERS, read, save
from fastforest import Table
from fastforest.data.sources.opening import open_source


@pytest.mark.parametrize("suffix", WRITERS)
def test_every_file_is_read_or_reported(tmp_path, suffix):
    data = [name + suffix for name in ("license", "licensees", "readme_stats", "readme/0")]
    skipped = [f".old{suffix}", "LICENSE", "README.md", f"_temporary/0{suffix}", "more.json"]
    for name in [*data, *skipped, "_SUCCESS", ".0.crc", "readme/_common_metadata"]:
        save(tmp_path / name)
    (tmp_path / f"void{suffix}").touch()
    assert len(read(tmp_path)) == len(data) * len(SMALL)
    assert open_source(tmp_path).skipped_files == [*skipped, f"void{suffix}"]


@pytest.mark.parametrize("filesystem", [None, fs.LocalFileSystem(), fsspec.filesystem("file")])
@pytest.mark.parametrize("path", ["rows", "./rows/", "../k=1//rows", "{}/rows"])
def test_folders_above_the_given_one_mean_nothing(tmp_path, monkeypatch, filesystem, path):
    above = tmp_path / ".cache" / "k=1"
    save(above / "rows" / "shop=7" / "0.parquet")
    monkeypatch.chdir(above)
    found = read(Table(path.format(above), filesystem=filesystem))
    assert found == SMALL.append_column("shop", pa.array([7] * 3))


def test_a_windows_path_names_the_folder_as_listings_do(tmp_path, monkeypatch):
    folder = save(tmp_path / "_all" / "rows" / "0.parquet").parent
    monkeypatch.setattr(os, "sep", "\\")
    assert read(str(folder).replace("/", "\\")) == SMALL
