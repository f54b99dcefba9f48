"""`Table`, which holds data together with the options for reading it."""

import codecs
import os
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from typing import TYPE_CHECKING

from fastforest.data.aliases import Data

if TYPE_CHECKING:  # loading the file systems takes time that arrays and frames need not pay
    from pyarrow.fs import FileSystem

_FILE_OPTIONS = (
    *("filesystem", "format", "delimiter", "encoding", "header", "skip_rows", "skip_footer"),
    *("decimal", "thousands", "date_format", "missing", "quotes"),
)


@dataclass(frozen=True, eq=False)
class Table:
    """Data together with options for reading it, accepted wherever `X` is.

    Nothing is read until the table is used. Every option left as None is worked out from the data.

    Parameters
    ----------
    source : path, list of paths, or any table or array
        A path may name a Parquet, Arrow IPC, Feather, CSV, TSV or JSON Lines file, or a folder of them.
    columns : list of str, optional
        The only columns to use as features. A target, weight or group column need not be listed.
    drop : list of str, optional
        Columns not to use as features.
    filesystem : pyarrow.fs.FileSystem, optional
        Where the paths are. By default they are local, or URIs.
    format : {"parquet", "arrow", "csv", "jsonl"}, optional
        The files' format.
    delimiter : str, optional
        The character between the fields of a CSV file.
    encoding : str, optional
        The encoding of a CSV file. UTF-8, UTF-16 and cp1252 are recognised without it.
    quotes : bool, optional
        Whether double quotes in a CSV file enclose cells. If False, they are ordinary characters.
    header : bool or list of str, optional
        Whether a CSV file has a row of names, or the names for a file that has none. Columns
        without names are called x0, x1 and so on.
    skip_rows : int, optional
        The number of lines above the header, or above the data if there is no header.
    skip_footer : int, optional
        The number of lines at the end, not counting blank ones, that are no data, such as a total.
    decimal : {".", ","}, optional
        The decimal mark in a CSV file.
    thousands : str, optional
        The mark that groups digits in a CSV file.
    date_format : str, optional
        The `strptime` format of dates in a CSV file, such as "%d/%m/%Y". Only unusual or
        ambiguous dates need one.
    missing : list of str, optional
        The cells of a CSV file that mean a missing value, in place of "NA", "null" and the like.
        An empty cell always does.
    text : list of str, optional
        Columns whose text stays text, even if it looks like numbers or dates.

    Examples
    --------
    >>> table = Table("sales.csv", drop=["order_id"], decimal=",")
    """

    source: Data
    _: KW_ONLY
    columns: Sequence[str] | None = None
    drop: Sequence[str] | None = None
    filesystem: "FileSystem | None" = None
    format: str | None = None
    delimiter: str | None = None
    encoding: str | None = None
    quotes: bool | None = None
    header: bool | Sequence[str] | None = None
    skip_rows: int | None = None
    skip_footer: int | None = None
    decimal: str | None = None
    thousands: str | None = None
    date_format: str | None = None
    missing: Sequence[str] | None = None
    text: Sequence[str] | None = None

    def __post_init__(self) -> None:
        for option in ("columns", "drop", "missing", "text"):
            if (value := getattr(self, option)) is not None:
                object.__setattr__(self, option, [value] if isinstance(value, str) else list(value))
        if self.format not in (None, "parquet", "arrow", "csv", "jsonl"):
            raise ValueError(f"format must be 'parquet', 'arrow', 'csv' or 'jsonl', not {self.format!r}.")
        try:
            codecs.lookup(self.encoding or "utf8")
        except LookupError:
            raise ValueError(f"encoding must be a name such as 'cp1252', not {self.encoding!r}.") from None
        if self.decimal not in (None, ".", ","):
            raise ValueError(f"decimal must be '.' or ',', not {self.decimal!r}.")
        if self.delimiter is not None and not (len(self.delimiter) == 1 and self.delimiter.isascii()):
            raise ValueError(f"delimiter must be one ASCII character, not {self.delimiter!r}.")
        if self.thousands is not None and (len(self.thousands) != 1 or self.thousands == self.decimal):
            raise ValueError(f"thousands must be one character other than decimal, not {self.thousands!r}.")
        if self.date_format is not None and "%" not in self.date_format:
            raise ValueError(f"date_format must be like '%d/%m/%Y', not {self.date_format!r}.")
        for option in ("skip_rows", "skip_footer"):
            if (getattr(self, option) or 0) < 0:
                raise ValueError(f"{option} must not be negative, got {getattr(self, option)}.")
        given = [option for option in _FILE_OPTIONS if getattr(self, option) is not None]
        if given and not is_paths(self.source):
            raise ValueError(f"{given[0]} applies to files, not to a {type(self.source).__name__}.")


def is_paths(X: object) -> bool:
    """Tell whether a value is a path, or a list of them."""
    paths = X if isinstance(X, list | tuple) and X else [X]
    return all(isinstance(path, str | os.PathLike) for path in paths)
