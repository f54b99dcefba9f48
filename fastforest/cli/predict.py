"""``fastforest predict``."""

import argparse
from collections.abc import Iterator
from itertools import chain
from pathlib import Path
from typing import BinaryIO

import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv, parquet

from fastforest.cli.options import NAME_LIST, add_data, add_model, check_output, estimator_of, table_of
from fastforest.cli.reports import Report, row_progress
from fastforest.data import values
from fastforest.data.sources.source import quoted
from fastforest.data.targets import count_rows
from fastforest.io.atomic import replacing

_OPTIONS = "keep", "probabilities", "threshold", "level", "quantiles", "reasons"
_DELIMITERS = {".csv": ",", ".tsv": "\t"}
_FORMULA = r"^(\s*[-+=@\x{ff0d}\x{ff0b}\x{ff1d}\x{ff20}]\s*\S|[\t\r])"
_SIGNED_NUMBER = r"^ *[-+](\d[\d.,]*|[.,]\d+)([eE][-+]?\d+)? *$"


def numbers(text: str) -> list[float]:
    """Read a list such as "0.1,0.9"."""
    return list(map(float, text.split(",")))


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the model, the data, and what to write."""
    parser.set_defaults(reasons=0)
    add_model(parser)
    parser.add_argument("-o", "--output", required=True, metavar="OUT", help="a .parquet, .csv or .tsv file")
    parser.add_argument("--probabilities", action="store_true", help="add a column for each class")
    parser.add_argument(
        "--threshold", type=float, metavar="P", help="predict the second of two classes from this probability"
    )
    parser.add_argument(
        "--level",
        type=float,
        metavar="P",
        help="add intervals, or sets of classes, that hold this share of targets",
    )
    parser.add_argument("--quantiles", type=numbers, metavar="P,Q", help="add a quantile forest's quantiles")
    parser.add_argument("--keep", **NAME_LIST, default=[], help="columns of the data to copy to the output")
    add_data(parser)


def run(arguments: argparse.Namespace) -> Report:
    """Write a model's predictions for a table of any size."""
    suffix = Path(arguments.output).suffix.lower()
    if suffix not in (".parquet", *_DELIMITERS):
        raise ValueError(f"The output must end in .parquet, .csv or .tsv, but is {arguments.output}.")
    check_output(arguments.output, [arguments.model, *arguments.data])
    batches = _batches(arguments)
    if suffix in _DELIMITERS:
        batches = map(_without_formulas, batches)
    with replacing(arguments.output) as file:
        n_rows, names = _write(batches, file, suffix)
    facts = {"rows": n_rows, "columns": names, "output": arguments.output}
    return Report(facts, f"Wrote {count_rows(n_rows)} to {arguments.output}")


def _batches(arguments: argparse.Namespace) -> Iterator[pa.RecordBatch]:
    """Yield at least one batch, so that data without rows still gives a file with the right columns."""
    model, batch = estimator_of(arguments), None
    options = {name: getattr(arguments, name) for name in _OPTIONS}
    for batch in model.predict_batches(table_of(arguments), **options):
        yield batch
    if batch is None:
        names = model.model_.schema.column_names
        blank = pa.table({name: pa.nulls(1, pa.string()) for name in [*names, *arguments.keep]})
        yield next(model.predict_batches(blank, **options))[:0]


def _write(batches: Iterator[pa.RecordBatch], file: BinaryIO, suffix: str) -> tuple[int, list[str]]:
    first, n_rows = next(batches), 0
    with _writer(file, first.schema, suffix) as writer, row_progress() as progress:
        for batch in chain([first], batches):
            writer.write_batch(batch)
            progress.update(len(batch))
            n_rows += len(batch)
    return n_rows, first.schema.names


def _writer(file: BinaryIO, schema: pa.Schema, suffix: str) -> parquet.ParquetWriter | csv.CSVWriter:
    if suffix not in _DELIMITERS:
        return parquet.ParquetWriter(file, schema)
    if nested := [field.name for field in schema if pa.types.is_nested(field.type)]:
        raise ValueError(
            f"A {suffix} file cannot hold the lists or objects in {quoted(nested)}. "
            "Write a .parquet file, or leave them out of --keep."
        )
    return csv.CSVWriter(file, schema, write_options=csv.WriteOptions(delimiter=_DELIMITERS[suffix]))


def _without_formulas(batch: pa.RecordBatch) -> pa.RecordBatch:
    names = _as_plain_text(pa.array(batch.schema.names)).to_pylist()
    return pa.record_batch([_as_plain_text(column) for column in batch.columns], names=names)


def _as_plain_text(cells: pa.Array) -> pa.Array:
    """Put an apostrophe before text that a spreadsheet would run as a formula."""
    kind = values.value_type(cells.type)
    if values.family(kind) != "text" and "binary" not in str(kind):
        return cells
    if not len(cells):
        return cells
    cells = values.decoded(next(values.chunks(pa.chunked_array([cells])))).cast(pa.string())
    is_formula = pc.match_substring_regex(cells, _FORMULA)
    if not is_formula.true_count:
        return cells
    is_formula = pc.and_not(is_formula, pc.match_substring_regex(cells, _SIGNED_NUMBER))
    return pc.if_else(is_formula, pc.binary_join_element_wise("'", cells, ""), cells)
