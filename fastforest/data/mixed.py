"""Python's cells as an Arrow column, each with the value that it would have alone.

Where no one type holds them all, the column is *mixed*: it has a *part* for each type of cell, which is null
in the other rows. A model encodes the parts one by one. Nothing else takes a mixed column.
"""

from collections.abc import Sequence
from contextlib import suppress
from datetime import datetime
from fractions import Fraction

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fastforest.data import values
from fastforest.data.aliases import Json

_WHOLE_TYPES = pa.int64(), pa.uint64(), pa.decimal128(38, 0), pa.decimal256(76, 0)
_VENDOR = "fastforest"


def column_of(cells: Sequence[Json], name: str) -> pa.Array:
    """Return cells as a plain column if that changes none of them, and else as a mixed one."""
    kinds: list[object] = list(map(type, cells))
    if any(issubclass(kind, datetime) for kind in set(map(type, cells))):  # Arrow would give all one zone
        kinds = [(type(cell), getattr(cell, "tzinfo", None) is None) for cell in cells]
    distinct = dict.fromkeys(kinds)
    if len(distinct.keys() - {type(None)}) < 2:
        return _alike(cells, name)
    apart = ([c if k == kind else None for c, k in zip(cells, kinds, strict=True)] for kind in distinct)
    parts = [_alike(some, name) for some in apart]
    parts = [part for part in parts if part.null_count < len(part)] or parts[:1]
    if len(parts) == 1:
        return parts[0]
    if all(values.is_primitive(part.type) for part in parts):
        with suppress(pa.ArrowInvalid):  # a whole number that a float would round
            return pc.coalesce(*parts)
    storage = pa.StructArray.from_arrays(parts, list(map(str, range(len(parts)))))
    return pa.opaque(storage.type, "mixed", _VENDOR).wrap_array(storage)


def _alike(cells: Sequence[Json], name: str) -> pa.Array:
    kind = type(next((cell for cell in cells if cell is not None), None))
    if kind in (Fraction, np.longdouble):  # numbers that Arrow does not know
        cells = [None if cell is None else float(cell) for cell in cells]
    for arrow_type in _WHOLE_TYPES if kind is int else [None]:
        try:
            return pa.array(cells, arrow_type, from_pandas=True)
        except (pa.ArrowException, OverflowError, TypeError, UnicodeError) as error:
            cause = "a whole number has more than 76 digits" if kind is int else str(error)
    raise ValueError(f"Column {name!r} has values that cannot be read as they are: {cause}.")


def is_mixed(arrow_type: pa.DataType) -> bool:
    """Tell whether a type is that of a mixed column."""
    return isinstance(arrow_type, pa.OpaqueType) and arrow_type.vendor_name == _VENDOR


def unmixed(table: pa.Table) -> pa.Table:
    """Return a table, or raise ValueError if it has a mixed column."""
    for field in table.schema:
        if is_mixed(field.type):
            found = " and ".join(_described(part.type) for part in field.type.storage_type)
            raise ValueError(
                f"Column {field.name!r} mixes {found}, which no one type holds exactly. "
                "Give its values one type, such as text."
            )
    return table


def _described(arrow_type: pa.DataType) -> str:
    if arrow_type in _WHOLE_TYPES:
        return "whole numbers"
    words = {"string": "text", "double": "floats", "bool": "booleans"}
    return words.get(str(arrow_type), str(arrow_type))
