"""Fit on a cluster.

1. One task reads the target, weights and groups, which the client gets too.
2. Each *slab*, a run of whole columns, is described, binned and ranked by one task. A column's levels
   and bins depend on no other column, so they equal those of a local fit.
3. The estimator fits as it always does, with `ClusterRanks` in place of its matrix of ranks.

All that the workers hold comes from tasks, so Dask can compute it again if one of them dies.
"""

import operator
import time
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from functools import partial
from itertools import chain, pairwise
from typing import NamedTuple, TypeVar

import numpy as np
from distributed import Client, Future, get_client, get_worker, worker_client
from sklearn.base import clone

from fastforest.dask.inputs import SpreadColumns, spread
from fastforest.dask.ranks import ClusterRanks, capacity_of, preferring
from fastforest.data.aliases import Data, PerRow, Ranks
from fastforest.data.dataset import Dataset, choose_features, unused_columns, with_features
from fastforest.data.encoding.schema import Schema
from fastforest.data.ranks.bins import Bins
from fastforest.data.ranks.ranking import rank_training
from fastforest.engine.growth import Sampler
from fastforest.engine.ordering import starts_of
from fastforest.engine.ranks.inputs import Features
from fastforest.estimators.boosted import BoostedForest
from fastforest.estimators.relabelled.causal_forest import CausalForest
from fastforest.estimators.supervised import SupervisedForest, continued_fit
from fastforest.training.boosting.bags import Work
from fastforest.training.boosting.fitting import fit_boosted, prepare_on, seconds_left
from fastforest.training.causal.fitting import fit_causal
from fastforest.training.fitting import Training, fit_forest, recipe_of
from fastforest.training.labelled import check_options, label, read_rows, sampling_of
from fastforest.training.options import Options
from fastforest.training.recipe import Recipe

Estimator = TypeVar("Estimator", bound=SupervisedForest | CausalForest)

_SLAB_BYTES_PER_CELL = 10  # a float64 and its rank


class _Columns(NamedTuple):
    """What is learned about a run of columns."""

    schema: Schema
    bins: Bins
    features: Features


def fit(
    estimator: Estimator,
    data: Data,
    y: PerRow,
    sample_weight: PerRow = None,
    groups: PerRow = None,
    *,
    treatment: PerRow = None,
    propensity: PerRow = None,
    client: Client | None = None,
) -> Estimator:
    """Fit a forest on a Dask cluster, with the same result as ``estimator.fit``, bit for bit.

    Parameters
    ----------
    estimator : forest or decision tree that has a target
        It is fitted in place. Every thread of the cluster is used, whatever its `n_jobs`. Its
        `max_memory` is the memory for rows on each worker; None is a quarter of the worker's limit.
        To fill the leaves of a quantile, survival or causal forest, the client fetches all ranks.
    data : Parquet path, list of paths or Table, or Dask dataframe
        The training rows. The client and every worker must be able to open the paths.
    y, sample_weight, groups : str, Dask series or array-like
        The name of a column of `data`, or a value for each row. `y` may also be a list of names.
    treatment, propensity : str, Dask series or array-like
        For a `CausalForest`, as in its `fit`.
    client : distributed.Client, optional
        By default the current client.

    Returns
    -------
    estimator
        An ordinary fitted estimator, which needs Dask no more.
    """
    if not isinstance(estimator, SupervisedForest | CausalForest):
        raise TypeError(
            f"Dask can fit forests and decision trees that have a target, not {type(estimator).__name__}."
        )
    if isinstance(estimator, CausalForest) != (treatment is not None) or (
        treatment is None and propensity is not None
    ):
        raise TypeError("A CausalForest needs a treatment, and no other estimator takes one or a propensity.")
    check_options(estimator)
    with _without_a_worker_thread():
        vectors = {"y": y, "sample_weight": sample_weight, "groups": groups}
        vectors |= {"treatment": treatment, "propensity": propensity}
        return _fit(estimator, data, vectors, client or get_client())


def _without_a_worker_thread() -> AbstractContextManager[object]:
    """Inside a task, give its thread back to the worker, or the fit would wait for ever for that thread."""
    try:
        get_worker()
    except ValueError:
        return nullcontext()
    return worker_client()


def _fit(estimator: Estimator, data: Data, vectors: dict[str, PerRow], client: Client) -> Estimator:
    started = time.perf_counter()
    source, vectors = spread(data, vectors, client)
    names, named, categorical = choose_features(source, vectors, estimator.categorical_features)
    blank = clone(estimator).set_params(categorical_features=None, random_state=None)
    rows = client.submit(_read_rows, blank, source.part([*named, names[0]], names[:1]), vectors, pure=False)
    dataset = rows.result()
    dataset.left_out["columns"] = unused_columns(source, named)  # the task was shown only one feature
    labelled = label(estimator, dataset)

    slabs = _submit_slabs(client, estimator, source, names, categorical, rows, dataset.n_rows)
    learned = client.map(operator.itemgetter(0), slabs, pure=False)
    ranks = client.map(operator.itemgetter(1), slabs, pure=False)
    recipe = None if dataset.others else client.submit(_recipe, blank, rows, learned, pure=False)
    schema, bins, features = _joined(client.gather(learned))
    shape = dataset.n_rows, schema.n_features
    absent = ClusterRanks(client, ranks, recipe, shape, estimator.max_memory)
    training = Training(replace(labelled, dataset=replace(dataset, schema=schema)), bins, features, absent)
    source.require_unchanged()
    if isinstance(estimator, CausalForest):
        estimator.fit_ = fit_causal(estimator, training)
    elif isinstance(estimator, BoostedForest):
        estimator.fit_ = fit_boosted(estimator, training, None, seconds_left(estimator, started), absent)
    else:
        estimator.fit_ = fit_forest(estimator, training, continued_fit(estimator))
    return estimator


def _submit_slabs(
    client: Client,
    estimator: Options,
    source: SpreadColumns,
    names: list[str],
    categorical: set[int],
    rows: Future,
    n_rows: int,
) -> list[Future]:
    """Start a task for each slab: one for each thread, or more to keep them small."""
    capacity = capacity_of(client, estimator.max_memory)
    n_small = -(-_SLAB_BYTES_PER_CELL * n_rows * len(names) // capacity.thread_bytes)
    n_slabs = min(len(names), max(len(capacity.threads), n_small))
    slabs = []
    for slab, (start, stop) in enumerate(pairwise(len(names) * k // n_slabs for k in range(n_slabs + 1))):
        own = names[start:stop]
        options = [names[i] for i in range(start, stop) if i in categorical], estimator.time_parts, len(names)
        where = preferring(capacity.threads[slab % len(capacity.threads)])
        slabs.append(
            client.submit(_rank_slab, source.part(own, own, **where), rows, *options, pure=False, **where)
        )
    return slabs


def _read_rows(estimator: Options, data: Data, vectors: dict[str, PerRow]) -> Dataset:
    """Return what is known of the rows apart from their features."""
    return replace(read_rows(estimator, data, **vectors), blocks=list)  # type: ignore[arg-type]


def _rank_slab(
    data: Data, rows: Dataset, categorical: list[str], time_parts: bool, n_columns: int
) -> tuple[_Columns, np.ndarray]:
    dataset = with_features(rows, data, categorical or None, time_parts)
    bins, features, ranks = rank_training(dataset, dataset.sample_weight, 1, n_columns)
    # A new `Bins` leaves its search tables behind.
    return _Columns(dataset.schema, replace(bins), features), ranks


def _joined(slabs: list[_Columns]) -> _Columns:
    schemas, bins, features = zip(*slabs, strict=True)
    names = [name for schema in schemas for name in schema.names]
    columns = dict(enumerate(chain.from_iterable(schema.columns for schema in schemas)))
    schema = Schema(len(names), names, columns)
    start = starts_of(np.concatenate([np.diff(part.edge_start) for part in bins]))
    edges, centres = np.concatenate([b.edges for b in bins]), np.concatenate([f.centres for f in features])
    return _Columns(schema, Bins(start, edges), Features(start, centres, schema.n_levels))


def _recipe(
    estimator: Options, rows: Dataset, slabs: list[_Columns]
) -> Recipe | Callable[[int, Ranks], Work]:
    schema, _, features = _joined(slabs)
    labelled = label(estimator, replace(rows, schema=schema))
    if isinstance(estimator, BoostedForest):
        return partial(prepare_on, estimator, labelled, features)
    return recipe_of(estimator, labelled, features, Sampler(**sampling_of(estimator, labelled)))
