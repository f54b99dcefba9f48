"""The one interface behind which every kind of input is read."""

from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from difflib import get_close_matches

import pyarrow as pa

from fastforest.data.aliases import Matrix
from fastforest.data.text import Reading


class Source:
    """Named columns that can be read as Arrow tables.

    Attributes
    ----------
    names : list of str
        Every column. Input without names gets x0, x1 and so on.
    has_names : bool
        Whether the names are the user's.
    first_row : sequence of str
        The first row of a CSV file, if it was judged to be data and not names.
    stores_no_types : bool
        Whether some values are stored as text of no stated type, so that `expect` matters.
    converts_on_read : bool
        Whether `read` converts data in memory or uses up a stream, so that it should be called only once.
    left_out : set of str
        Columns that are no features, such as a pandas index, but can be read by name.
    dropped : list of str
        Those of them that the user named. They must exist at fit, and need not at prediction.
    skipped_files : sequence of str
        The files of a folder that were not read.
    text_columns : sequence of str
        The columns that the user wants kept as text, whatever they look like.
    n_rows : int or None
        The number of rows, if it is known before reading.
    """

    names: list[str]
    has_names = True
    first_row: Sequence[str] = ()
    stores_no_types = False
    converts_on_read = False
    left_out: Collection[str] = frozenset()
    dropped: Sequence[str] = ()
    skipped_files: Sequence[str] = ()
    text_columns: Sequence[str] = ()
    n_rows: int | None = None

    def read(self, names: list[str]) -> Iterator[pa.Table]:
        """Yield these columns in row order, as one or more tables of one schema."""
        raise NotImplementedError

    def read_mixed(self, names: list[str]) -> Iterator[pa.Table]:
        """Yield what `read` does, except that cells of several types make a mixed column, for encoding."""
        return self.read(names)

    def types(self, names: list[str]) -> list[pa.DataType]:
        """Return the types in which `read` gives these columns."""
        return next(self.read(names)).schema.types

    def cached(self, names: list[str]) -> "Source":
        """Return a source from which these columns can be read many times, cheaply if they are small."""
        return in_memory(self, names) if self.converts_on_read else self

    def matrix(self, names: list[str]) -> Matrix | None:
        """Return these columns as a numeric matrix if they are stored as one, or else None."""
        return None

    def expect(self, kinds: dict[str, str], readings: Mapping[str, Reading]) -> None:
        """Take the kinds that columns had at fit, and how they were written, in a source that parses text.

        "exact text" and "verbatim" both ask for cells as written, neither trimmed nor read as missing.
        At fit, "codes" are numbers or text but never dates, and a "target" may be anything.
        """

    def reading_of(self, name: str) -> Reading:
        """Return how a column that has been read was written."""
        return Reading()

    def skipped_lines(self) -> list[str]:
        """Return, by number, the lines of text files that have been read and are neither names nor rows."""
        return []

    def feature_names(self) -> list[str]:
        """Return the names that are not left out."""
        return [name for name in self.names if name not in self.left_out] if self.left_out else self.names

    def positions(self, names: list[str]) -> list[int]:
        """Return where these columns are."""
        position = {name: index for index, name in enumerate(self.names)}
        return [position[name] for name in names]

    def require(self, names: Sequence[str], purpose: str) -> None:
        """Raise ValueError unless each name is that of exactly one column."""
        present = set(self.names)
        if not present.issuperset(names):
            missing = [name for name in names if name not in present]
            spare = {name.casefold(): name for name in sorted(present.difference(names))[:10_000]}
            close = get_close_matches(str(missing[0]).casefold(), spare, n=1)
            found = quoted(self.names) or "no columns at all"
            hint = f"Did you mean {spare[close[0]]!r}?" if close else f"It has {found}."
            raise ValueError(f"The data lacks {purpose}: {quoted(missing)}. {hint}")
        if len(present) < len(self.names):
            counts = Counter(self.names)
            if repeated := [name for name in dict.fromkeys(names) if counts[name] > 1]:
                raise ValueError(f"The data has duplicate column names: {quoted(repeated)}.")


class TableSource(Source):
    """An Arrow table in memory."""

    def __init__(self, table: pa.Table) -> None:
        schema = table.schema
        self.table = table
        self.names = schema.names
        self.left_out = index_columns(schema)
        self.n_rows = table.num_rows

    def read(self, names: list[str]) -> Iterator[pa.Table]:
        """Yield these columns as one table."""
        yield self.table if names == self.names else self.table.select(names)


def in_memory(source: Source, names: list[str]) -> Source:
    """Read columns into memory."""
    return TableSource(pa.concat_tables(source.read(names)))


def index_columns(schema: pa.Schema) -> Collection[str]:
    """Return the columns in which pandas stored a frame's index."""
    described = schema.pandas_metadata or {}
    return {name for name in described.get("index_columns", ()) if isinstance(name, str)}


def generated_names(n_columns: int) -> list[str]:
    """Return the names of unnamed columns."""
    return [f"x{index}" for index in range(n_columns)]


def quoted(names: Sequence[object], most: int = 10) -> str:
    """List names for a message."""
    rest = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(map(repr, names[:most])) + rest


def regroup(tables: Iterable[pa.Table], n_rows: int) -> Iterator[pa.Table]:
    """Split long tables and join short ones, without copying, into tables of at most `n_rows` rows."""
    waiting: list[pa.Table] = []
    room = n_rows
    for table in tables:
        while len(table) >= room:
            yield pa.concat_tables([*waiting, table.slice(0, room)])
            table, waiting, room = table.slice(room), [], n_rows
        if len(table):
            waiting.append(table)
            room -= len(table)
    if waiting:
        yield waiting[0] if len(waiting) == 1 else pa.concat_tables(waiting)
