"""One encoding that serves the trees of two fits, whose data may differ in its levels and values."""

from collections.abc import Sequence

import numpy as np

from fastforest.data.encoding.columns import Column
from fastforest.data.encoding.orders import merge_orders
from fastforest.data.encoding.schema import Schema
from fastforest.data.limits import MAX_LEVELS
from fastforest.data.ranks.bins import Bins
from fastforest.data.ranks.recoding import Encoding, last_integers, on_schema
from fastforest.data.ranks.trimming import cut_at_integers, with_levels
from fastforest.engine.ordering import starts_of
from fastforest.engine.ranks.binning import MAX_BINS

START_AFRESH = "Set warm_start=False to fit a new forest."


def check_same_columns(old: Schema, new: Schema) -> None:
    """Refuse data whose columns are not those of a fitted model, whatever their levels and values."""
    difference = None
    if old.n_columns != new.n_columns:
        difference = f"X has {new.n_columns} features instead of {old.n_columns}"
    elif old.names != new.names:
        difference = "their names or their order differ"
    for index in () if difference else sorted({*old.described, *new.described}):
        was, now, name = old.columns[index], new.columns[index], old.names[index] if old.names else index
        if _nature(was, now) != _nature(now, was):
            difference = f"column {name!r} was {_nature(was, now)} and is now {_nature(now, was)}"
        elif (was.time_zone, was.parts) != (now.time_zone, now.parts):  # Dask does not reuse the parts
            difference = f"the time zone or the varying time parts of column {name!r} differ"
    if difference:
        raise ValueError(f"warm_start needs the columns of the first fit, but {difference}. {START_AFRESH}")


def _nature(column: Column, other: Column) -> str:
    if column.kind != "category":
        return f"a {column.kind}"
    is_ordered = column.ordered and other.n_levels  # a column that no tree splits has forgotten its order
    return f"{'an ordered' if is_ordered else 'a'} category of {'text' if column.is_text else 'numbers'}"


def unite_schemas(old: Encoding, new: Encoding) -> Schema:
    """Return a schema with the levels of both, and the exact values at which either splits."""
    described, names = {}, new.schema.column_names
    for index in sorted({*old.schema.described, *new.schema.described}):
        feature = int(new.schema.first_features[index])
        columns = [part.schema.columns[index] for part in (old, new)]
        described[index] = _united_column(
            columns, [part.bins.inner_edges(feature) for part in (old, new)], names[index]
        )
    return Schema(new.schema.n_columns, new.schema.names, described)


def _united_column(columns: Sequence[Column], edges: Sequence[np.ndarray], name: str) -> Column:
    old, new = columns
    if new.kind == "category":
        if old.ordered or new.ordered:
            levels = merge_orders([old.levels, new.levels], name)
        else:
            levels = tuple(sorted({*old.levels, *new.levels}))
        if len(levels) + bool(old.n_pooled or new.n_pooled) > MAX_LEVELS:
            raise ValueError(
                f"warm_start would give column {name!r} {len(levels):,} levels, and the limit is "
                f"{MAX_LEVELS:,}. {START_AFRESH}"
            )
        return with_levels(new if new.n_levels else old, levels, max(old.n_pooled, new.n_pooled))
    if not (old.exact_values or new.exact_values):
        return new
    split = [(column, own) for column, own in zip(columns, edges, strict=True) if len(own)]
    if not all(column.exact_values for column, _ in split):
        raise ValueError(
            f"warm_start needs the columns of the first fit, but column {name!r} has values that float64 "
            f"would merge in only one of the fits. {START_AFRESH}"
        )
    cuts = sorted({cut for column, own in split for cut in last_integers(column, own).tolist()})
    return cut_at_integers(new, np.array(cuts, np.uint64 if cuts and cuts[-1] >= 2**63 - 1 else np.int64))[0]


def unite(old: Encoding, new: Encoding) -> Encoding:
    """Return an encoding with the levels and the edges of both."""
    schema = unite_schemas(old, new)
    keys = np.unique(np.concatenate([edge_keys(on_schema(part, schema).bins) for part in (old, new)]))
    n_bins = np.bincount(keys.real.astype(np.intp))
    if n_bins.max() > MAX_BINS:
        raise ValueError(
            f"warm_start on different data would split {schema.feature_names[n_bins.argmax()]!r} at "
            f"{n_bins.max():,} values, and the limit is {MAX_BINS:,}. Round that column, grow smaller "
            "trees, or fit once on all the data."
        )
    return Encoding(schema, Bins(starts_of(n_bins), keys.imag.copy()))


def edge_keys(bins: Bins) -> np.ndarray:
    """Return each edge as a complex number, since those sort by feature and then by value."""
    keys = np.empty(len(bins.edges), np.complex128)
    keys.real, keys.imag = np.arange(bins.n_features).repeat(np.diff(bins.edge_start)), bins.edges
    return keys
