"""Training data: any input as a schema, targets, weights and blocks of floats.

`X` takes each step once: `open_source`, `select_features`, `learn_schema` and `block_maker`.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace

import numpy as np
import pyarrow as pa

from fastforest.data import targets
from fastforest.data.aliases import Block, ColumnChoice, Data, PerRow
from fastforest.data.encoding.blocks import block_maker
from fastforest.data.encoding.learning import learn_schema
from fastforest.data.encoding.schema import Schema
from fastforest.data.encoding.selection import named_columns, select_features
from fastforest.data.limits import check_shape
from fastforest.data.sources.opening import open_source
from fastforest.data.sources.source import Source
from fastforest.data.targets import read_vectors, rows_with_target


@dataclass(frozen=True, eq=False)
class Dataset:
    """Checked training data. Rows dropped for a missing target appear nowhere but in `n_dropped`.

    Attributes
    ----------
    schema : Schema
        How the columns were encoded.
    n_rows, n_dropped : int
        The numbers of rows kept and dropped.
    y : ndarray or None
        The targets, 1-D or 2-D as given.
    target_names : list of str or None
        Their names, if they had any.
    sample_weight : ndarray of float64 or None
        The weight of each row.
    groups : ndarray or None
        The group of each row.
    blocks : callable
        Returns a new iterator over the encoded blocks, in row order. Blocks must not be written to.
    kept : ndarray or None
        Which of the rows read were kept, if not all.
    left_out : dict of str to list of str
        The "lines", "files" and "columns" of the input that were not used. Lines are given by number only.
    others : dict of str to ndarray of float64
        Further numbers for each row, such as its treatment, by role.
    """

    schema: Schema
    n_rows: int
    n_dropped: int
    y: PerRow
    target_names: list[str] | None
    sample_weight: np.ndarray | None
    groups: np.ndarray | None
    blocks: Callable[[], Iterator[Block]] = field(repr=False)
    kept: np.ndarray | None = None
    left_out: dict[str, list[str]] = field(default_factory=lambda: {"lines": [], "files": [], "columns": []})
    others: dict[str, np.ndarray] = field(default_factory=dict)


def read_training(
    X: Data,
    y: PerRow,
    sample_weight: PerRow = None,
    groups: PerRow = None,
    *,
    categorical_features: ColumnChoice = None,
    drop_missing_target: bool = False,
    time_parts: bool = True,
    has_weight: Callable[[np.ndarray], np.ndarray | None] | None = None,
    earlier: Schema | None = None,
    others: dict[str, PerRow] | None = None,
) -> Dataset:
    """Check training data and learn its schema.

    Parameters
    ----------
    X : array, sparse matrix, table, path or Table
        The features, and any columns that the next three arguments name.
    y, sample_weight, groups : array-like, str or None
        Values for each row, or the name of a column. `y` may also be a list of names.
    categorical_features : list of str or int, or boolean mask, optional
        Feature columns whose numbers are codes of categories.
    drop_missing_target : bool
        Whether to drop rows without a target, rather than refuse them.
    time_parts : bool
        Whether a timestamp's hour, weekday and month, where they vary, are features too.
    has_weight : callable, optional
        Given the targets, may return a mask. The rows outside it get zero weight.
    earlier : Schema, optional
        That of the fit which this one continues. Text is then read as it was, and what was text stays so.
    others : dict, optional
        Further numbers for each row, or the names of their columns, by role.

    Returns
    -------
    Dataset
    """
    given = {"y": y, "sample_weight": sample_weight, "groups": groups, **(others or {})}
    given = {role: value for role, value in given.items() if value is not None}
    source = open_source(X)
    named = targets.columns_by_role(given, source)
    features = select_features(source, named, categorical_features, earlier)
    table = pa.concat_tables(features.rows.read(named_columns(named))) if named else None
    n_read = features.count_rows() if table is None else len(table)
    check_shape(n_read, features.n_columns)
    vectors = read_vectors(given, named, table, n_read)

    target = vectors.get("y")
    kept = rows_with_target(target, drop_missing_target)
    n_rows = n_read if kept is None else int(kept.sum())
    weights = targets.kept_weights(vectors["sample_weight"], kept) if "sample_weight" in vectors else None
    y = None if target is None else targets.kept_target(target, kept)
    if has_weight is not None and (mask := has_weight(y)) is not None:
        weights = mask * (1.0 if weights is None else weights)
    schema = learn_schema(features, _counted_rows(kept, weights), time_parts)
    return Dataset(
        schema=schema,
        n_rows=n_rows,
        n_dropped=n_read - n_rows,
        y=y,
        target_names=None if target is None else target.names,
        sample_weight=weights,
        groups=targets.kept_groups(vectors["groups"], kept) if "groups" in vectors else None,
        blocks=block_maker(features, schema, kept, n_read),
        kept=kept,
        others={
            role: targets.kept_numbers(vectors[role], kept, role) for role in others or () if role in given
        },
        left_out={
            "lines": source.skipped_lines(),
            "files": list(source.skipped_files),
            "columns": unused_columns(source, named_columns(named)),
        },
    )


def unused_columns(source: Source, taken: list[str]) -> list[str]:
    """Return the columns that are neither features nor `taken` as a target, weights or groups."""
    unused = set(source.left_out).difference(taken)
    return [name for name in source.names if name in unused] if unused else []


def choose_features(
    source: Source, given: dict[str, PerRow], categorical_features: ColumnChoice
) -> tuple[list[str], list[str], set[int]]:
    """Return a table's feature columns, those that the values of `given` name, and the categories' places."""
    named = targets.columns_by_role(given, source)
    features = select_features(source, named, categorical_features)
    return features.names, named_columns(named), features.categorical


def with_features(dataset: Dataset, X: Data, categorical_features: ColumnChoice, time_parts: bool) -> Dataset:
    """Return a dataset with the same rows, whose features are the columns of `X`."""
    features = select_features(open_source(X), {}, categorical_features)
    if (n_read := features.count_rows()) != dataset.n_rows + dataset.n_dropped:
        raise ValueError("The data changed while it was being read: its number of rows differs.")
    schema = learn_schema(features, _counted_rows(dataset.kept, dataset.sample_weight), time_parts)
    return replace(dataset, schema=schema, blocks=block_maker(features, schema, dataset.kept, n_read))


def _counted_rows(kept: np.ndarray | None, weights: np.ndarray | None) -> np.ndarray | None:
    """Mark, among all rows read, those that have a target and some weight."""
    if weights is None or weights.all():
        return kept
    if kept is None:
        return weights > 0
    counted = kept.copy()
    counted[kept] = weights > 0
    return counted
