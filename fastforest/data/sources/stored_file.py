"""One file on any file system, held to the content that it had when it was found."""

import os
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

import pyarrow as pa
from pyarrow import fs

_END_BYTES = 2**16


class File(NamedTuple):
    """Where a file is, the values that its folders' names give to all its rows, and its version."""

    filesystem: fs.FileSystem
    path: str
    size: int
    partition: dict[str, str]
    version: tuple[int, ...] = ()

    @classmethod
    def found(cls, filesystem: fs.FileSystem, info: fs.FileInfo, partition: dict[str, str]) -> "File":
        """Return a listed file, as it is now."""
        return cls(filesystem, info.path, info.size, partition, _version(filesystem, info))

    def open(self) -> pa.NativeFile:
        """Open the file's raw bytes, unless it has changed."""
        self.require_unchanged()
        return self.filesystem.open_input_file(self.path)

    def require_unchanged(self) -> None:
        """Refuse a file that has changed, since rows of one version would meet targets of another."""
        info = self.filesystem.get_file_info(self.path)
        if not info.is_file or _version(self.filesystem, info) != self.version:
            raise ValueError(
                f"The file {self.path} changed while it was being read. "
                "Wait until it is written, or use a copy."
            )

    @contextmanager
    def reading(self, hint: str = "") -> Iterator[None]:
        """Surround a reading: name the file in Arrow's errors, and refuse it if it changed meanwhile."""
        try:
            yield
        except (FileNotFoundError, PermissionError):
            raise
        except (pa.ArrowInvalid, pa.ArrowNotImplementedError, OSError) as error:
            self.require_unchanged()
            raise ValueError(f"Cannot read {self.path}: {error}{hint}") from error
        self.require_unchanged()


def _version(filesystem: fs.FileSystem, info: fs.FileInfo) -> tuple[int, ...]:
    """Return numbers that change when a file is written or replaced, even by one of the same size."""
    if isinstance(filesystem, fs.LocalFileSystem):
        status = os.stat(info.path)  # a copy can keep its original's mtime, but not its ctime
        return status.st_size, status.st_mtime_ns, status.st_ctime_ns
    if isinstance(filesystem, fs.PyFileSystem) or info.mtime_ns is None:  # most of fsspec's tell no time
        return info.size, info.mtime_ns or 0, _checksum_of_ends(filesystem, info)
    return info.size, info.mtime_ns


def _checksum_of_ends(filesystem: fs.FileSystem, info: fs.FileInfo) -> int:
    with filesystem.open_input_file(info.path) as stream:
        start = stream.read(_END_BYTES)
        stream.seek(max(len(start), info.size - _END_BYTES))
        return zlib.crc32(start + stream.read(_END_BYTES))
