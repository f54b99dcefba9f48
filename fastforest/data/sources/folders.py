"""Find the data files at a path, in the order in which they were written."""

import os
import posixpath
import re
from collections.abc import Iterable
from itertools import groupby
from typing import NamedTuple
from urllib.parse import unquote

from pyarrow import fs

from fastforest.data.sources.lakehouse import refuse_tables_above, refuse_tables_among
from fastforest.data.sources.source import quoted
from fastforest.data.sources.stored_file import File

# What writers and desktops leave beside data. These never hold rows, so nobody is told of them.
_MARKER = re.compile(
    r"_SUCCESS|_(common_)?metadata|_(started|committed)_\w+|.*\.crc|.*_\$folder\$"
    r"|\.DS_Store|\._.*|Thumbs\.db|desktop\.ini|\.git(keep|ignore|attributes)"
)
_NOT_A_TABLE = re.compile(
    r".*\.(md|json|ya?ml|log|ini)|(readme|licen[cs]e)(\.txt|\.rst)?|(?-i:LICEN[CS]E-[A-Z]+)", re.IGNORECASE
)


class Listing(NamedTuple):
    """The files to read, and the names, relative to their folder, of those that are left out."""

    files: list[File]
    skipped: list[str]


def list_paths(paths: Iterable[str], filesystem: fs.FileSystem | None) -> Listing:
    """Return the files at these paths or URIs, and in the folders among them."""
    places = [_locate(path, filesystem) for path in paths]
    listings = [_list_path(*place) for place in places]
    for system, group in groupby(places, key=lambda place: place[0]):
        refuse_tables_above(system, [path for _, path in group])
    files = [file for listing in listings for file in listing.files]
    return Listing(files, [name for listing in listings for name in listing.skipped])


def _list_path(filesystem: fs.FileSystem, path: str) -> Listing:
    info = filesystem.get_file_info(path)
    if info.type == fs.FileType.NotFound:
        raise FileNotFoundError(f"No such file or folder: {path!r}")
    if info.is_file:
        return Listing([File.found(filesystem, info, {})], [])
    if info.type != fs.FileType.Directory:
        raise ValueError(f"{path} is not a regular file or a folder. Save its contents to a file.")
    return _list_folder(path.rstrip("/") or "/", filesystem)


def _locate(path: str, filesystem: fs.FileSystem | None) -> tuple[fs.FileSystem, str]:
    """Return Arrow's file system, and the path as that spells it in listings."""
    if filesystem is None and "://" in path:
        return fs.FileSystem.from_uri(path)
    if filesystem is None or isinstance(filesystem, fs.LocalFileSystem):
        return filesystem or fs.LocalFileSystem(), os.path.expanduser(path).replace(os.sep, "/")
    if isinstance(filesystem, fs.SubTreeFileSystem):  # a table's log may lie above the subtree
        return _locate(filesystem.base_path + path.lstrip("/"), filesystem.base_fs)
    if not isinstance(filesystem, fs.FileSystem):
        filesystem = fs.PyFileSystem(fs.FSSpecHandler(filesystem))
    if isinstance(getattr(filesystem, "handler", None), fs.FSSpecHandler):
        path = filesystem.handler.fs._strip_protocol(path)
    return filesystem, path


def _list_folder(folder: str, filesystem: fs.FileSystem) -> Listing:
    entries = filesystem.get_file_info(fs.FileSelector(folder, recursive=True))
    refuse_tables_among(entries)
    files, skipped = [], []
    for info in sorted(entries, key=lambda info: _natural_order(info.path)):
        name = posixpath.relpath("/" + info.path, "/" + folder)
        *parents, base_name = name.split("/")
        if info.type == fs.FileType.Directory or _MARKER.fullmatch(base_name):
            continue
        if info.is_file and info.size and not _is_hidden(name) and not _NOT_A_TABLE.fullmatch(base_name):
            pairs = (parent.split("=", 1) for parent in parents if "=" in parent)
            files.append(File.found(filesystem, info, {unquote(k): unquote(v) for k, v in pairs}))
        else:
            skipped.append(name)
    if not files:
        others = f" These are hidden, empty or no tables: {quoted(skipped)}." if skipped else ""
        raise ValueError(f"The folder {folder} holds no data files.{others}")
    return Listing(files, skipped)


def _is_hidden(name: str) -> bool:
    """Tell whether a file is set aside, as in Hadoop. A partition's key may begin with anything."""
    return any(step.startswith((".", "_")) and "=" not in step for step in name.split("/"))


def _natural_order(path: str) -> tuple[list[str | int], str]:
    """Sort part-2 before part-10, the order in which they were written."""
    return [int(piece) if index % 2 else piece for index, piece in enumerate(re.split(r"(\d+)", path))], path
