"""Fit and predict on a Dask cluster. Needs the ``dask`` extra."""

from fastforest.dask.fitting import fit
from fastforest.dask.prediction import predict

__all__ = ["fit", "predict"]
