"""Arrow arrays as NumPy numbers: what each Arrow type means to a forest."""

from collections.abc import Iterator
from contextlib import suppress

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fastforest.data.zones import utc_offsets

NANOSECONDS = 10**9
SECONDS_PER_DAY = 86_400
TIME_PARTS = ("hour", "weekday", "month")
_TICKS_PER_SECOND = {"s": 1, "ms": 10**3, "us": 10**6, "ns": NANOSECONDS}
# Below this mean length, copying chunks together is cheaper than a round of Python for each.
_SHORT_CHUNK = 8192
# Not half floats, which `to_tensor` gets wrong before pyarrow 25.
_PRIMITIVES = "INT8 INT16 INT32 INT64 UINT8 UINT16 UINT32 UINT64 FLOAT DOUBLE"


def _type_ids(names: str) -> frozenset[int]:
    """Return Arrow's numbers for kinds of type, which are much quicker to look up than the types."""
    return frozenset(getattr(pa.lib, f"Type_{name}") for name in names.split())


_PRIMITIVE_IDS = _type_ids(_PRIMITIVES)
_LONG_INTEGER_IDS = _type_ids("INT64 UINT64")
_NARROW_IDS = _type_ids("NA BOOL INT8 INT16 UINT8 UINT16 HALF_FLOAT FLOAT")
_FAMILY_OF_ID = {
    type_id: family
    for family, names in {
        "number": f"{_PRIMITIVES} HALF_FLOAT NA BOOL DECIMAL32 DECIMAL64 DECIMAL128 DECIMAL256",
        "text": "STRING LARGE_STRING STRING_VIEW",
        "timestamp": "TIMESTAMP DATE32 DATE64",
        "duration": "DURATION TIME32 TIME64",
    }.items()
    for type_id in _type_ids(names)
}


def value_type(arrow_type: pa.DataType) -> pa.DataType:
    """Return the type of the values, looking through dictionary and run-end encoding."""
    is_encoded = isinstance(arrow_type, (pa.DictionaryType, pa.RunEndEncodedType))
    return arrow_type.value_type if is_encoded else arrow_type


def family(arrow_type: pa.DataType) -> str | None:
    """Return "number", "text", "timestamp" or "duration", or None for an unsupported type."""
    return _FAMILY_OF_ID.get(value_type(arrow_type).id)


def is_ordered(arrow_type: pa.DataType) -> bool:
    """Tell whether a type is a dictionary of usable values in a declared order."""
    return pa.types.is_dictionary(arrow_type) and arrow_type.ordered and bool(family(arrow_type))


def is_primitive(arrow_type: pa.DataType) -> bool:
    """Tell whether a type is an integer or a float of 32 or 64 bits, without any encoding."""
    return arrow_type.id in _PRIMITIVE_IDS


def fits_float32(arrow_type: pa.DataType) -> bool:
    """Tell whether float32 holds every value of a numeric type exactly."""
    return arrow_type.id in _NARROW_IDS


def as_matrix(table: pa.Table) -> np.ndarray:
    """Return columns of one primitive type as floats, with NaN for null."""
    if not hasattr(table, "to_tensor"):  # before pyarrow 25, only batches have it
        table = pa.record_batch([column.combine_chunks() for column in table.columns], table.column_names)
    return table.to_tensor(null_to_nan=True, row_major=False).to_numpy()


def chunks(column: pa.ChunkedArray) -> Iterator[pa.Array]:
    """Yield a column's arrays, with short ones joined, in layouts that Arrow's kernels accept."""
    if column.num_chunks > 1 and len(column) < _SHORT_CHUNK * column.num_chunks:
        # Dictionaries cannot be joined if they hold nulls, or outgrow their index type together.
        with suppress(pa.ArrowInvalid, pa.ArrowNotImplementedError):
            column = pa.chunked_array([column.combine_chunks()])
    for chunk in column.chunks:
        if len(chunk):
            yield _computable(chunk)


def _computable(array: pa.Array) -> pa.Array:
    if isinstance(array, pa.DictionaryArray) and pa.types.is_string_view(array.type.value_type):
        return pa.DictionaryArray.from_arrays(array.indices, _computable(array.dictionary), safe=False)
    if isinstance(array, pa.RunEndEncodedArray):
        return pc.run_end_decode(array)
    return array.cast(pa.large_string()) if isinstance(array, pa.StringViewArray) else array


def decoded(array: pa.Array) -> pa.Array:
    """Return an array without its dictionary encoding."""
    return array.dictionary_decode() if isinstance(array, pa.DictionaryArray) else array


def numbers(array: pa.Array) -> np.ndarray:
    """Return numbers, or times in seconds, as a NumPy array of any numeric dtype with NaN for null."""
    arrow_type = array.type
    if pa.types.is_temporal(arrow_type):
        whole, nanoseconds = split_seconds(array)
        return with_nan(whole + nanoseconds / NANOSECONDS, array)
    if pa.types.is_decimal(arrow_type):
        # Arrow's direct cast is not correctly rounded, so 1.1 could differ from the float 1.1.
        array = array.cast(pa.string()).cast(pa.float64())
    elif pa.types.is_boolean(arrow_type) or pa.types.is_null(arrow_type):
        array = array.cast(pa.float32())
    return array.to_numpy(zero_copy_only=False)


def filled(array: pa.Array) -> np.ndarray:
    """Return integers or floats in their own dtype, with 0 for null."""
    return (array.fill_null(0) if array.null_count else array).to_numpy()


def with_nan(values: np.ndarray, array: pa.Array) -> np.ndarray:
    """Return `values` with NaN wherever `array` is null."""
    if not array.null_count:
        return values
    return np.where(array.is_null().to_numpy(zero_copy_only=False), np.nan, values)


def split_seconds(array: pa.Array) -> tuple[np.ndarray, np.ndarray]:
    """Return times as whole seconds and the nanoseconds past them, which do not depend on the unit."""
    arrow_type = array.type
    ticks = filled(array.view(pa.int32() if arrow_type.bit_width == 32 else pa.int64()))
    ticks = ticks.astype(np.int64, copy=False)
    if pa.types.is_date32(arrow_type):
        return ticks * SECONDS_PER_DAY, np.zeros(1, np.int64)
    per_second = _TICKS_PER_SECOND["ms" if pa.types.is_date64(arrow_type) else arrow_type.unit]
    whole = ticks // per_second
    return whole, (ticks - whole * per_second) * (NANOSECONDS // per_second)


def is_long(arrow_type: pa.DataType) -> bool:
    """Tell whether a type can hold whole numbers that float64 would merge."""
    if pa.types.is_decimal(arrow_type):
        return bool(arrow_type.precision - arrow_type.scale > 15)
    return arrow_type.id in _LONG_INTEGER_IDS


def unrounded(array: pa.Array) -> np.ndarray:
    """Return integers unrounded, even if stored as decimals, and times in nanoseconds, with 0 for null."""
    for whole_type in (pa.int64(), pa.uint64()) if pa.types.is_decimal(array.type) else ():
        with suppress(pa.ArrowInvalid):
            return filled(array.cast(whole_type))
    if pa.types.is_integer(array.type):
        return filled(array)
    if not pa.types.is_temporal(array.type):
        return numbers(array).astype(np.float64)
    whole, nanoseconds = split_seconds(array)
    if getattr(array.type, "unit", None) != "ns":
        reach = np.iinfo(np.int64).max // NANOSECONDS - 1
        whole = np.clip(whole, -reach, reach)
    return whole * NANOSECONDS + nanoseconds


def time_parts(array: pa.Array, parts: tuple[str, ...], zone: str | None) -> Iterator[np.ndarray]:
    """Yield the hour (0 to 23), weekday (0 is Monday) or month (1 to 12) of each instant in `zone`."""
    seconds = split_seconds(array)[0]
    if zone is not None and zone != "UTC":
        seconds = seconds + utc_offsets(seconds, zone)
    days = seconds // SECONDS_PER_DAY
    for part in parts:
        values = (seconds - days * SECONDS_PER_DAY) // 3600 if part == "hour" else _calendar_part(days, part)
        yield with_nan(values, array)


def _calendar_part(days: np.ndarray, part: str) -> np.ndarray:
    first, last = int(days.min()), int(days.max())
    if last - first < len(days) // 4:
        # Calendar arithmetic is slow, so do it once a day rather than once a row.
        return _calendar_part(np.arange(first, last + 1), part).take(days - first)
    if part == "weekday":
        return (days + 3) % 7
    return days.view("M8[D]").astype("M8[M]").view(np.int64) % 12 + 1


def level_keys(array: pa.Array) -> pa.Array:
    """Return category values as text, 64-bit integers, long decimals or float64."""
    if pa.types.is_decimal(array.type) and is_long(array.type) and array.type.scale == 0:
        return array
    if family(array.type) == "text":
        return array.cast(pa.large_string())
    if pa.types.is_integer(array.type):
        return array if array.type == pa.uint64() else array.cast(pa.int64())
    # Adding zero turns -0.0 into 0.0, which Arrow would hash apart.
    return pa.array(numbers(array).astype(np.float64) + 0.0, from_pandas=True)
