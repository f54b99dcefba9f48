"""Turn a model's attributes into a *document* of JSON values plus a list of arrays, and back.

Anything that JSON lacks is an object with one key, which names its kind: ``{"tuple": [1, 2]}``.
Decoding builds only the kinds listed here, so a document can never run code.
"""

import math
from collections.abc import Callable
from dataclasses import fields
from datetime import date, datetime, time
from decimal import Decimal
from functools import partial

import numpy as np

from fastforest.data.aliases import Json
from fastforest.data.encoding.schema import Schema
from fastforest.engine.runtime.pointers import as_input
from fastforest.io.checks import CHECKS, require

PLAIN_KINDS = "biufmMSU"
"""The kinds of dtype whose bytes are the whole of their values."""

_PARSERS: dict[type, Callable[[str], object]] = {
    float: float,
    Decimal: Decimal,
    date: date.fromisoformat,
    datetime: datetime.fromisoformat,
    time: time.fromisoformat,
}


class Encoder:
    """Encodes values and collects their arrays. `encode_other` is given whatever has no kind here."""

    def __init__(self, encode_other: Callable[[Json], Json]) -> None:
        self.arrays: list[np.ndarray] = []
        self._number_of_array: dict[int, int] = {}
        self._encode_other = encode_other

    def encode(self, value: Json) -> Json:
        """Return the document for a value."""
        kind = type(value)
        if value is None or kind in (bool, int, str) or (kind is float and math.isfinite(value)):
            return value
        if kind in _PARSERS:
            return {kind.__name__: str(value)}
        if kind is list:
            return [self.encode(item) for item in value]
        if kind in (tuple, range):
            return {"tuple": self.encode(list(value))}
        if kind is dict:
            return {"dict": [[self.encode(key), self.encode(item)] for key, item in value.items()]}
        if kind is bytes:
            return {"bytes": value.hex()}
        if kind is Schema:
            return {"schema": value.to_dict()}
        if kind in CHECKS:
            parts = {field.name: getattr(value, field.name) for field in fields(value)}
            return {kind.__name__.lower(): {name: self.encode(_plain(part)) for name, part in parts.items()}}
        if isinstance(value, np.ndarray | np.generic) and value.dtype.kind in PLAIN_KINDS + "O":
            return self._encode_numpy(value)
        return self._encode_other(value)

    def _encode_numpy(self, value: Json) -> Json:
        if isinstance(value, np.generic):
            return {"scalar": self.encode(np.array([value]))}
        if isinstance(value, np.ma.MaskedArray):
            return {"masked": self.encode([value.data, np.ma.getmaskarray(value)])}
        if value.dtype.kind == "O":
            return {"objects": self.encode([list(value.shape), list(value.flat)])}
        if id(value) not in self._number_of_array:
            self._number_of_array[id(value)] = len(self.arrays)
            self.arrays.append(value)
        return {"array": self._number_of_array[id(value)]}


class Decoder:
    """Decodes and checks documents. `more_kinds` maps further kinds to functions that build them."""

    def __init__(self, arrays: list[np.ndarray], more_kinds: dict[str, Callable[[Json], Json]]) -> None:
        self._arrays = [as_input(array).reshape(array.shape) for array in arrays]
        self._builders: dict[str, Callable[[Json], Json]] = {
            **{kind.__name__: parse for kind, parse in _PARSERS.items()},
            "tuple": lambda items: tuple(self.decode(items)),
            "dict": lambda pairs: dict(self.decode(pairs)),
            "bytes": bytes.fromhex,
            "schema": Schema.from_dict,
            **{kind.__name__.lower(): partial(self._build, kind) for kind in CHECKS},
            "array": self._arrays.__getitem__,
            "scalar": lambda array: self.decode(array)[0],
            "masked": lambda pair: np.ma.MaskedArray(*self.decode(pair)[:2]),
            "objects": lambda pair: _object_array(*self.decode(pair)),
            **more_kinds,
        }

    def decode(self, document: Json) -> Json:
        """Return the value of a document."""
        if isinstance(document, list):
            return [self.decode(item) for item in document]
        if not isinstance(document, dict):
            return document
        ((kind, content),) = document.items()
        require(kind in self._builders, f"the kind {kind!r}")
        return self._builders[kind](content)

    def _build(self, kind: type, parts: Json) -> object:
        built = kind(**{name: self.decode(part) for name, part in parts.items()})
        CHECKS[kind](built)
        return built


def _plain(value: Json) -> Json:
    return value.item() if isinstance(value, np.generic) else value


def _object_array(shape: list[int], items: list[Json]) -> np.ndarray:
    return np.fromiter(items, object, len(items)).reshape(shape)
