"""Read a JSON Lines file as the list of dicts that it stands for.

The parser is Python's, since Arrow's refuses NaN, long whole numbers, and any key of several types.
"""

import json
from collections import defaultdict
from collections.abc import Iterator

import pyarrow as pa

from fastforest.data.aliases import Json
from fastforest.data.mixed import column_of, unmixed
from fastforest.data.sources.source import Source
from fastforest.data.sources.stored_file import File

_RUN_BYTES = 2**20  # as dicts, lines take about ten times their size
_decode = json.JSONDecoder(parse_constant=lambda word: None if word == "NaN" else float(word)).decode


class JsonLinesPart(Source):
    """One file with a JSON object on each line. NaN is a missing value, as is a key that a line lacks."""

    def __init__(self, file: File) -> None:
        self.file, self.n_rows = file, 0
        # Any line may bring a new key or type, so all are read to find the cells that decide a key's type.
        self._examples: dict[str, list[Json]] = {}
        for rows in self._runs_of_rows():
            self.n_rows += len(rows)
            columns = defaultdict(list)
            for row in rows:
                for name, cell in row.items():
                    columns[name].append(cell)
            for name, cells in columns.items():
                self._examples[name] = _examples_of(self._examples.get(name, []) + cells)
        self.names = list(self._examples)

    def read(self, names: list[str]) -> Iterator[pa.Table]:
        """Yield these columns, for a run of lines at a time."""
        return map(unmixed, self.read_mixed(names))

    def read_mixed(self, names: list[str]) -> Iterator[pa.Table]:
        """Yield the same, with a mixed column for each key of several types."""
        examples = {name: self._examples[name] for name in names}
        for name, cells in examples.items():
            if any(isinstance(cell, dict | list) for cell in cells):
                examples[name] = self._nested_examples(name)
        yield _table([], examples)
        for rows in self._runs_of_rows():
            yield _table(rows, examples)

    def _nested_examples(self, name: str) -> list[Json]:
        by_shape = {_shape(row.get(name)): row.get(name) for rows in self._runs_of_rows() for row in rows}
        return self._examples[name] + list(by_shape.values())

    def _runs_of_rows(self) -> Iterator[list[Json]]:
        first = 1
        for text in self._runs_of_lines():
            lines = text.splitlines()
            yield [self._row(line, number) for number, line in enumerate(lines, first) if line.strip()]
            first += len(lines)

    def _runs_of_lines(self) -> Iterator[bytes]:
        codec, rest = "gzip" if self.file.path.lower().endswith(".gz") else None, b""
        with self.file.reading(), self.file.open() as raw, pa.input_stream(raw, compression=codec) as stream:
            while more := stream.read(_RUN_BYTES):
                lines, end, rest = (rest + more).rpartition(b"\n")
                yield lines + end
        yield rest

    def _row(self, line: bytes, number: int) -> Json:
        try:
            row = _decode(line.decode().removeprefix("\ufeff"))
        except UnicodeDecodeError:
            raise self._line_error(number, "is not UTF-8 text") from None
        except (ValueError, RecursionError):
            row = None
        if isinstance(row, dict):
            return row
        if line.lstrip().startswith(b"["):
            raise self._line_error(number, "starts a JSON array")
        raise self._line_error(number, f"is not a JSON object: {line.decode()[:40]!r}")

    def _line_error(self, number: int, fault: str) -> ValueError:
        return ValueError(
            f"Cannot read {self.file.path}: line {number} {fault}. Each line must hold one JSON object."
        )


def _examples_of(cells: list[Json]) -> list[Json]:
    """Return a cell of each type, and the least and the greatest whole number."""
    by_type = dict(zip(map(type, cells), cells, strict=True))
    whole = [cell for cell in cells if type(cell) is int] if int in by_type else []
    return [*by_type.values(), *([min(whole), max(whole)] if whole else [])]


def _shape(cell: Json) -> object:
    """Return what the cells of one Arrow type have in common."""
    if isinstance(cell, dict):
        return dict, frozenset((key, _shape(inner)) for key, inner in cell.items())
    return frozenset(map(_shape, cell)) if isinstance(cell, list) else type(cell)


def _table(rows: list[Json], examples: dict[str, list[Json]]) -> pa.Table:
    # Converting the examples along with each run gives all runs the same types.
    return pa.table(
        {
            name: column_of(cells + [row.get(name) for row in rows], name)[len(cells) :]
            for name, cells in examples.items()
        }
    )
