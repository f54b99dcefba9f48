"""pyarrow datasets, whose files are held to the same rules as files given by path."""

import copy
from collections.abc import Iterator
from functools import cached_property

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.dataset as ds

from fastforest.data.limits import CACHE_BYTES, block_rows
from fastforest.data.sources.file_formats import ParquetPart, without_order
from fastforest.data.sources.frames import as_tables
from fastforest.data.sources.lakehouse import refuse_tables_above
from fastforest.data.sources.source import Source, in_memory, index_columns
from fastforest.data.sources.stored_file import File
from fastforest.data.values import is_ordered

_MAX_MICROSECONDS = 2**63 // 1000  # as far from 1970 as nanoseconds reach


class DatasetSource(Source):
    """A pyarrow dataset."""

    def __init__(self, dataset: ds.Dataset) -> None:
        self.dataset = dataset
        self.names = dataset.schema.names
        self.left_out = index_columns(dataset.schema)
        self.files = _files_of(dataset)
        self._checked_times: set[str] = set()

    def read(self, names: list[str]) -> Iterator[pa.Table]:
        """Yield these columns, reading little ahead."""
        self._refuse_wrapped_times(names)
        scanner = self.dataset.scanner(
            columns=names,
            batch_size=block_rows(len(names)),
            batch_readahead=1,
            fragment_readahead=1,
            fragment_scan_options=self._scan_options(),
        )
        has_order = any(map(is_ordered, scanner.projected_schema.types))
        lost_order = (
            {name for part in self._parquet_parts for name in part.lost_order} if has_order else set()
        )
        self._require_unchanged()
        try:
            for table in as_tables(scanner.to_batches(), scanner.projected_schema, names):
                yield without_order(table, lost_order)
        except (pa.ArrowException, OSError):
            self._require_unchanged()  # a file that is half written looks damaged
            raise
        self._require_unchanged()

    def cached(self, names: list[str]) -> Source:
        """Keep the columns if they are small."""
        self.n_rows = self.dataset.count_rows()
        return in_memory(self, names) if 8 * self.n_rows * len(names) <= CACHE_BYTES else self

    def _require_unchanged(self) -> None:
        for file in self.files:
            file.require_unchanged()

    @cached_property
    def _is_plain_parquet(self) -> bool:
        """Whether the files are Parquet that can be read without the dataset's keys."""
        file_format = getattr(self.dataset, "format", None)
        if not isinstance(file_format, ds.ParquetFileFormat):
            return False
        options = file_format.default_fragment_scan_options
        return options.parquet_decryption_config is None and options.decryption_properties is None

    @cached_property
    def _parquet_parts(self) -> list[ParquetPart]:
        return list(map(ParquetPart, self.files)) if self._is_plain_parquet else []

    def _scan_options(self) -> ds.FragmentScanOptions | None:
        if not self._is_plain_parquet:
            return None
        options = copy.copy(self.dataset.format.default_fragment_scan_options)
        options.page_checksum_verification = True
        return options

    def _refuse_wrapped_times(self, names: list[str]) -> None:
        """Refuse INT96 timestamps that the dataset's nanoseconds cannot hold."""
        fields = (field for field in self.dataset.schema if field.type == pa.timestamp("ns"))
        for name in {field.name for field in fields}.intersection(names) - self._checked_times:
            if any(_exceeds_nanoseconds(part, name) for part in self._parquet_parts):
                raise ValueError(
                    f"Column {name!r} has times before 1677 or after 2262, which this dataset would read "
                    "wrongly. Pass the path, or make the dataset with "
                    "format=ParquetFileFormat(coerce_int96_timestamp_unit='us')."
                )
            self._checked_times.add(name)


def _exceeds_nanoseconds(part: ParquetPart, name: str) -> bool:
    if name not in part.names or part.types([name]) != [pa.timestamp("us")]:
        return False
    reaches = (pc.max(pc.abs(table[name].cast(pa.int64()))).as_py() for table in part.read([name]))
    return any((reach or 0) > _MAX_MICROSECONDS for reach in reaches)


def _files_of(dataset: ds.Dataset) -> list[File]:
    if isinstance(dataset, ds.UnionDataset):
        return [file for child in dataset.children for file in _files_of(child)]
    if not isinstance(dataset, ds.FileSystemDataset):
        return []
    # `dataset.filesystem` crashes Python if there is none, and `get_fragments` refuses a filtered dataset.
    filesystem = getattr(next(dataset._get_fragments(None), None), "filesystem", None)
    if filesystem is None:
        return []
    # The dataset that a table's own library makes has paths from the table's root, so its log is not found.
    refuse_tables_above(filesystem, dataset.files)
    return [File.found(filesystem, info, {}) for info in filesystem.get_file_info(dataset.files)]
