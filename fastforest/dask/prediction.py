"""Predictions as a Dask dataframe."""

from collections.abc import Sequence
from typing import Any

import dask
import dask.dataframe as dd
import pandas as pd
import pyarrow as pa

from fastforest.dask.inputs import as_files
from fastforest.data.sources.files import FileSource
from fastforest.data.sources.frames import PandasSource
from fastforest.data.sources.source import generated_names
from fastforest.data.sources.table import open_source
from fastforest.data.values import value_type
from fastforest.estimators.snapshot import this_fit


def predict(
    estimator: Any, data: Any, *, keep: Sequence[str] = (), probabilities: bool = False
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

    Returns
    -------
    Dask dataframe
        The columns of ``estimator.predict_batches``, in row order. It has the index and the partitions
        of a dataframe, or a partition for each file.
    """
    estimator = this_fit(estimator)
    estimator._check_fitted()
    keep = [keep] if isinstance(keep, str) else list(keep)
    names = estimator.schema_.names or generated_names(estimator.n_features_in_)
    blank = pa.table({name: pa.nulls(1) for name in [*names, *keep]})
    answers = next(estimator.predict_batches(blank, keep=keep, probabilities=probabilities)).drop_columns(
        keep
    )
    # A copy, so that refitting the estimator cannot change what is computed later.
    model = dask.delayed(_snapshot(estimator), traverse=False)
    if isinstance(data, dd.DataFrame):
        estimator.schema_.encode(data._meta, type(estimator).__name__)  # checks the columns now
        PandasSource(data._meta).require(keep, "columns that were asked for")
        options = keep, probabilities, answers.schema
        meta = _predict_partition(data._meta, estimator, *options)
        return data.map_partitions(_predict_partition, model, *options, meta=meta, enforce_metadata=False)
    return _predict_files(open_source(as_files(data)), estimator, model, keep, probabilities, answers.schema)


def _snapshot(estimator: Any) -> Any:
    model = object.__new__(type(estimator))
    vars(model).update(vars(estimator), n_jobs=1)  # Dask runs a task on each of a worker's threads
    return model


def _predict_partition(
    partition: pd.DataFrame, model: Any, keep: list[str], probabilities: bool, answers: pa.Schema
) -> pd.DataFrame:
    batches = model.predict_batches(partition, probabilities=probabilities) if len(partition) else []
    columns = pa.Table.from_batches(batches, answers).to_pandas()
    return partition[keep].assign(**{name: column.array for name, column in columns.items()})


def _predict_files(
    files: Any, estimator: Any, model: Any, keep: list[str], probabilities: bool, answers: pa.Schema
) -> dd.DataFrame:
    if not isinstance(files, FileSource):
        raise TypeError("Only Parquet and Arrow files can be divided. Read CSV with dask.dataframe.read_csv.")
    estimator.schema_.encode_batches(files, keep, type(estimator).__name__)  # checks the columns now
    kept = zip(keep, map(value_type, files.types(keep)), strict=True) if keep else []
    schema = pa.schema([*kept, *answers])
    parts = [
        dask.delayed(_predict_file)(_one_of(files, index), model, keep, probabilities, schema)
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
    file: FileSource, model: Any, keep: list[str], probabilities: bool, schema: pa.Schema
) -> pd.DataFrame:
    batches = model.predict_batches(file, keep=keep, probabilities=probabilities) if file.n_rows != 0 else []
    return _to_pandas(pa.Table.from_batches([batch.cast(schema) for batch in batches], schema), keep)


def _to_pandas(table: pa.Table, keep: list[str]) -> pd.DataFrame:
    """Convert answers. Kept columns stay in Arrow's types, which do not vary with missing values."""
    answers = table.drop_columns(keep).to_pandas()
    return table.select(keep).to_pandas(types_mapper=pd.ArrowDtype).join(answers) if keep else answers
