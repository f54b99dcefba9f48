"""Predictions as a Dask dataframe."""

from collections.abc import Sequence
from dataclasses import replace

import dask
import dask.dataframe as dd
import pandas as pd
import pyarrow as pa
from numpy.typing import ArrayLike

from fastforest.dask.inputs import as_files
from fastforest.data.aliases import Data
from fastforest.data.sources.files import FileSource
from fastforest.data.sources.frames import PandasSource
from fastforest.data.sources.opening import open_source
from fastforest.data.sources.source import Source
from fastforest.data.values import value_type
from fastforest.estimators.base import model_of
from fastforest.inspection.reasons import reason_maker
from fastforest.model.batches import Asked, prediction_batches
from fastforest.model.model import Model


def predict(
    estimator: object,
    data: Data,
    *,
    keep: Sequence[str] = (),
    probabilities: bool = False,
    threshold: float | None = None,
    level: float | None = None,
    quantiles: ArrayLike | None = None,
    reasons: int = 0,
) -> dd.DataFrame:
    """Predict lazily, a partition or a file at a time.

    Parameters
    ----------
    estimator : fitted forest
        It need not have been fitted on Dask.
    data : Dask dataframe, or Parquet path, list of paths or Table
        Rows with the columns seen at fit.
    keep : list of str, optional
        Columns of `data` to pass through.
    probabilities : bool, default=False
        Whether a classifier adds a column "probability_<class>" for each class.
    threshold, level, quantiles, reasons : optional
        As in ``estimator.predict_batches``.

    Returns
    -------
    Dask dataframe
        The columns of ``estimator.predict_batches``, in row order. It has the index and the partitions
        of a dataframe, or a partition for each file.
    """
    model = replace(model_of(estimator), n_jobs=1)  # Dask runs a task on each of a worker's threads
    asked = Asked(probabilities, threshold, level, quantiles, reason_maker(model, reasons))
    keep = [keep] if isinstance(keep, str) else list(keep)
    blank = pa.table({name: pa.nulls(1) for name in [*model.schema.column_names, *keep]})
    answers = next(prediction_batches(model, blank, keep, asked)).drop_columns(keep).schema
    if not isinstance(data, dd.DataFrame):
        return _predict_files(open_source(as_files(data)), model, keep, asked, answers)
    model.encode(data._meta)  # checks the columns now
    PandasSource(data._meta).require(keep, "columns that were asked for")
    options, sent = (keep, asked, answers), dask.delayed(model, traverse=False)
    meta = _predict_partition(data._meta, model, *options)
    return data.map_partitions(_predict_partition, sent, *options, meta=meta, enforce_metadata=False)


def _predict_partition(
    partition: pd.DataFrame, model: Model, keep: list[str], asked: Asked, answers: pa.Schema
) -> pd.DataFrame:
    batches = prediction_batches(model, partition, (), asked) if len(partition) else []
    columns = pa.Table.from_batches(batches, answers).to_pandas()
    return partition[keep].assign(**{name: column.array for name, column in columns.items()})


def _predict_files(
    files: Source, model: Model, keep: list[str], asked: Asked, answers: pa.Schema
) -> dd.DataFrame:
    if not isinstance(files, FileSource):
        raise TypeError("Only Parquet and Arrow files can be divided. Read CSV with dask.dataframe.read_csv.")
    model.schema.encode_batches(files, keep, model.name)  # checks the columns now
    kept = zip(keep, map(value_type, files.types(keep)), strict=True) if keep else []
    schema = pa.schema([*kept, *answers])
    sent = dask.delayed(model, traverse=False)
    parts = [
        dask.delayed(_predict_file)(_one_of(files, index), sent, keep, asked, schema)
        for index in range(len(files.files))
    ]
    return dd.from_delayed(parts, meta=_to_pandas(schema.empty_table(), keep), verify_meta=False)


def _one_of(files: FileSource, index: int) -> FileSource:
    """Return one file, with its folders' names read as they are in the company of the others."""
    file = FileSource([files.files[index]], [files.parts[index]])
    file.partitions = {name: column[index : index + 1] for name, column in files.partitions.items()}
    file.names, file.left_out, file.stores_no_types = files.names, files.left_out, False
    return file


def _predict_file(
    file: FileSource, model: Model, keep: list[str], asked: Asked, schema: pa.Schema
) -> pd.DataFrame:
    batches = prediction_batches(model, file, keep, asked) if file.n_rows != 0 else []
    return _to_pandas(pa.Table.from_batches([batch.cast(schema) for batch in batches], schema), keep)


def _to_pandas(table: pa.Table, keep: list[str]) -> pd.DataFrame:
    """Convert answers. Kept columns stay in Arrow's types, which do not vary with missing values."""
    answers = table.drop_columns(keep).to_pandas()
    return table.select(keep).to_pandas(types_mapper=pd.ArrowDtype).join(answers) if keep else answers
