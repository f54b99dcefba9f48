"""The container of a model file: a ZIP archive of one JSON header and a member for each array.

An array is cut into *chunks*. A chunk's bytes are regrouped into *planes*, the first byte of every
element and then the second, and each plane is a Zstandard frame: like bytes compress far better.
"""

import json
import math
import os
import re
import zipfile
from itertools import accumulate, pairwise
from typing import BinaryIO

import joblib
import numpy as np
import pyarrow as pa

from fastforest.data.aliases import Json
from fastforest.engine.runtime.threads import map_in_threads
from fastforest.io.checks import ModelFileError, require
from fastforest.io.document import PLAIN_KINDS

VERSION = 2
_HEADER = "model.json"
_CHUNK_ITEMS = 2**17
# Members are padded to keep within this ratio, so that a small file cannot ask for much memory.
_MAX_RATIO = 64
_DTYPE = re.compile(rf"[<|][{PLAIN_KINDS}][1-9][0-9]*(\[\w+\])?")


def check_version(header: Json) -> None:
    """Refuse what is no fastforest model, or is one in a later format."""
    if not isinstance(header, dict) or header.get("format") != "fastforest":
        raise ModelFileError("This is not a fastforest model.")
    require(type(header["version"]) is int and header["version"] >= 1, "the version")
    if header["version"] > VERSION:
        raise ModelFileError(
            f"The model is in format version {header['version']}, and this release of fastforest reads "
            f"versions up to {VERSION}. Upgrade fastforest to open it."
        )


def stamped(content: dict[str, Json]) -> dict[str, Json]:
    """Return a header with the name and version of the format."""
    return {"format": "fastforest", "version": VERSION, **content}


def write_archive(file: BinaryIO, model: Json, arrays: list[np.ndarray]) -> None:
    """Write a document and its arrays. The same model always gives the same bytes."""
    with zipfile.ZipFile(file, "w") as archive:
        layouts = [_write_array(archive, number, array) for number, array in enumerate(arrays)]
        archive.writestr(zipfile.ZipInfo(_HEADER), json.dumps(stamped({"model": model, "arrays": layouts})))


def read_archive(file: BinaryIO) -> tuple[int, Json, list[np.ndarray]]:
    """Return the format version, the document and the arrays of a file."""
    size = os.fstat(file.fileno()).st_size
    try:
        with zipfile.ZipFile(file) as archive:
            members = archive.infolist()
            require(all(member.compress_type == zipfile.ZIP_STORED for member in members), "a member")
            require(sum(max(m.file_size, m.compress_size) for m in members) <= size, "a member's size")
            header: Json = json.loads(archive.read(_HEADER)) if _HEADER in archive.namelist() else None
            check_version(header)
            layouts = enumerate(header["arrays"])
            return (
                header["version"],
                header["model"],
                [_read_array(archive.read(f"arrays/{n}"), **layout) for n, layout in layouts],
            )
    except (zipfile.BadZipFile, EOFError, OSError, RuntimeError, pa.ArrowException) as error:
        raise ModelFileError(
            f"This is not a fastforest model, or it is damaged or cut short ({error})."
        ) from None


def _chunks(array: np.ndarray) -> list[np.ndarray]:
    """Return views of a contiguous array's bytes, each of shape (n_elements, n_planes)."""
    n_planes = 1 if array.dtype.kind in "SU" else array.itemsize
    table = array.reshape(-1).view(np.uint8).reshape(-1, n_planes)
    return [table[start : start + _CHUNK_ITEMS] for start in range(0, len(table), _CHUNK_ITEMS)]


def _workers_for(array: np.ndarray) -> int:
    return joblib.cpu_count() if array.size > _CHUNK_ITEMS else 1


def _write_array(archive: zipfile.ZipFile, number: int, array: np.ndarray) -> dict[str, Json]:
    def compress(chunk: np.ndarray) -> list[bytes]:
        return [pa.compress(plane, "zstd", asbytes=True) for plane in np.ascontiguousarray(chunk.T)]

    array = np.asarray(array, array.dtype.newbyteorder("<"), order="C")
    frames = map_in_threads(compress, _chunks(array), _workers_for(array))
    content = b"".join(frame for planes in frames for frame in planes)
    archive.writestr(
        zipfile.ZipInfo(f"arrays/{number}"), content.ljust(array.nbytes // _MAX_RATIO + 1, b"\0")
    )
    sizes = [len(frame) for planes in frames for frame in planes]
    return {"dtype": array.dtype.str, "shape": list(array.shape), "frames": sizes}


def _read_array(content: bytes, dtype: str, shape: list[int], frames: list[int]) -> np.ndarray:
    require(_DTYPE.fullmatch(dtype), "the type of an array")
    require(len(shape) <= 32 and all(type(n) is int and n >= 0 for n in shape + frames), "an array's size")
    require(math.prod(shape) * np.dtype(dtype).itemsize <= _MAX_RATIO * len(content), "an array's size")
    array = np.empty(shape, dtype)
    chunks = _chunks(array)
    require(len(frames) == sum(chunk.shape[1] for chunk in chunks), "the number of frames")
    compressed = [memoryview(content)[start:stop] for start, stop in pairwise(accumulate(frames, initial=0))]

    def fill(number: int) -> None:
        chunk = chunks[number]
        n_items, n_planes = chunk.shape
        for plane in range(n_planes):
            frame = compressed[number * n_planes + plane]
            chunk[:, plane] = np.frombuffer(pa.decompress(frame, n_items, "zstd"), np.uint8)

    map_in_threads(fill, range(len(chunks)), _workers_for(array))
    if array.dtype.kind == "U":
        require((array.reshape(-1).view("<u4") <= 0x10FFFF).all(), "a text array")
    return array
