"""Refuse the files of Delta, Iceberg and Hudi tables, where only a log tells which rows are current."""

import os
import re
from collections import Counter
from collections.abc import Collection, Iterable
from contextlib import suppress
from pathlib import Path

from pyarrow import fs

# Each format's folder at the root of a table.
_FORMAT_OF_LOG = {"_delta_log": "Delta", ".hoodie": "Hudi", "metadata": "Iceberg"}
# Anyone may call a folder "metadata", so Iceberg's is known by the files in it.
_ICEBERG_FILE = re.compile(r"v?\d+(-.*)?(\.gz)?\.metadata\.json(\.gz)?|version-hint\.text")
_HOW_TO_OPEN = {
    "Delta": "deltalake.DeltaTable(path).to_pyarrow_dataset()",
    "Iceberg": "pyiceberg's catalog.load_table(name).scan().to_arrow()",
    "Hudi": "pyarrow.Table.from_batches(hudi.HudiTableBuilder.from_base_uri(path).build().read())",
}


def refuse_tables_among(listing: Iterable[fs.FileInfo]) -> None:
    """Raise ValueError if a folder's listing holds the log of a table."""
    for info in listing:
        parent, _, name = info.path.rstrip("/").rpartition("/")
        if name == "metadata":
            continue
        if name in _FORMAT_OF_LOG and info.type == fs.FileType.Directory:
            raise _loose_files_error(parent, _FORMAT_OF_LOG[name])
        root, _, folder = parent.rpartition("/")
        if folder == "metadata" and _ICEBERG_FILE.fullmatch(name):
            raise _loose_files_error(root, "Iceberg")


def refuse_tables_above(filesystem: fs.FileSystem, paths: Collection[str]) -> None:
    """Raise ValueError if any of these files or folders lies inside a table."""
    if isinstance(filesystem, fs.LocalFileSystem):
        paths = [Path(os.path.realpath(path)).as_posix() for path in paths]
    for folder, n_paths in Counter(folder for path in paths for folder in _ancestors(path)).items():
        # A table may have thousands of partitions, and in a remote store each look is a request.
        if n_paths == len(paths) or "=" not in folder.rpartition("/")[2]:
            with suppress(OSError):  # a reader need not be allowed to look above its data
                refuse_tables_among(_logs_in(filesystem, folder))


def _ancestors(path: str) -> list[str]:
    """Return the folders above a path, but not the root, whose children may be other buckets or hosts."""
    return [path[: slash.start()] for slash in re.finditer(r"(?<=[^/])/(?=[^/])", path)]


def _logs_in(filesystem: fs.FileSystem, folder: str) -> list[fs.FileInfo]:
    logs = filesystem.get_file_info([f"{folder}/{name}" for name in _FORMAT_OF_LOG])
    if logs[-1].type == fs.FileType.Directory:
        logs += filesystem.get_file_info(fs.FileSelector(logs[-1].path))
    return logs


def _loose_files_error(root: str, table_format: str) -> ValueError:
    return ValueError(
        f"The folder {root or '.'} is a table in {table_format} format. Its files may hold deleted and "
        "outdated rows, so they cannot be read one by one. Open the table with its own library, and pass "
        f"the result: {_HOW_TO_OPEN[table_format]}."
    )
