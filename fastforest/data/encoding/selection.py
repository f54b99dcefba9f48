"""Choose the feature columns of a training source, and the way in which they are read."""

from typing import NamedTuple

import numpy as np

from fastforest.data.aliases import ColumnChoice, Matrix
from fastforest.data.encoding.columns import Column
from fastforest.data.encoding.exact_integers import is_exact
from fastforest.data.encoding.schema import Schema
from fastforest.data.limits import check_shape
from fastforest.data.sources.matrices import MatrixSource
from fastforest.data.sources.source import Source, quoted


class Selection(NamedTuple):
    """The features of a source: a numeric `matrix` if they are one, or else `names` to read from `rows`.

    `categorical` has positions in `names`, and `text` the names of the columns that must stay text.
    `before` has the columns of a fit that this one continues.
    """

    source: Source
    rows: Source
    matrix: Matrix | None
    names: list[str]
    keeps_names: bool
    categorical: set[int]
    text: set[str]
    before: dict[str, Column]

    @property
    def n_columns(self) -> int:
        """The number of feature columns."""
        return len(self.names) if self.matrix is None else self.matrix.shape[1]

    def count_rows(self) -> int:
        """Return the number of rows, reading one column if the source does not know it."""
        n_rows = self.rows.n_rows
        return sum(map(len, self.rows.read(self.names[:1]))) if n_rows is None else n_rows


def select_features(
    source: Source,
    named: dict[str, list[str]],
    categorical_features: ColumnChoice,
    earlier: Schema | None = None,
) -> Selection:
    """Take as features the columns that are neither left out nor `named` for a role such as "y".

    `earlier` is the schema of a fit that this one continues.
    """
    is_whole = not (named or source.left_out)
    if isinstance(source, MatrixSource) and source.is_numeric and is_whole and categorical_features is None:
        check_shape(source.n_rows, source.n_columns)
        if _fits_float64(source.values):  # naming the columns of a very wide matrix would take long
            return Selection(source, source, source.values, [], False, set(), set(), {})
    taken = named_columns(named)
    names = _feature_names(source, named)
    categorical = _categorical_positions(categorical_features, names)
    before = dict(zip(earlier.names or names, earlier.columns, strict=False)) if earlier else {}
    text = {*source.text_columns, *(name for name in before if before[name].is_text)}
    if source.stores_no_types:
        kinds = dict.fromkeys(taken, "any") | dict.fromkeys(named.get("y", ()), "target")
        kinds |= {names[index]: "codes" for index in categorical} | dict.fromkeys(text, "text")
        source.expect(kinds, {name: column.reading for name, column in before.items()})
    matrix = None if categorical else source.matrix(names)
    matrix = matrix if matrix is not None and _fits_float64(matrix) else None
    rows = source.cached([*names, *taken]) if matrix is None else source
    return Selection(source, rows, matrix, names, source.has_names or not is_whole, categorical, text, before)


def named_columns(named: dict[str, list[str]]) -> list[str]:
    """Return, once each, the columns that any role names."""
    return list(dict.fromkeys(name for names in named.values() for name in names))


def _feature_names(source: Source, named: dict[str, list[str]]) -> list[str]:
    for role, names in named.items():
        source.require(names, f"the column given as {role}")
    if unknown := [name for name in source.dropped if name not in source.names]:
        source.require(unknown, "columns listed in drop=")
    taken = set(named_columns(named))
    names = [name for name in source.feature_names() if name not in taken]
    check_shape(source.n_rows, len(names))
    source.require(names, "feature columns")
    return names


def _fits_float64(matrix: Matrix) -> bool:
    """Tell whether float64 can stand for a matrix. A sparse one has no other way."""
    is_long = isinstance(matrix, np.ndarray) and matrix.dtype.kind in "iu" and matrix.dtype.itemsize >= 8
    return not is_long or is_exact(matrix)


def _categorical_positions(given: ColumnChoice, names: list[str]) -> set[int]:
    # scikit-learn's "from_dtype" asks for what is done in any case.
    if given is None or (isinstance(given, str) and given == "from_dtype" and given not in names):
        return set()
    items = [
        item.item() if isinstance(item, np.generic) else item for item in np.ravel(np.array(given, object))
    ]
    if items and all(isinstance(item, bool) for item in items):
        if len(items) != len(names):
            raise ValueError(
                f"categorical_features is a mask of {len(items)} values, for {len(names)} features."
            )
        return {index for index, is_marked in enumerate(items) if is_marked}
    position: dict[str | int, int] = {name: index for index, name in enumerate(names)}
    position |= {index: index % len(names) for index in range(-len(names), len(names))}
    if unknown := [item for item in items if type(item) not in (str, int) or item not in position]:
        raise ValueError(
            f"categorical_features must hold names or positions of the {len(names)} feature columns, "
            f"but has {quoted(unknown)}."
        )
    return {position[item] for item in items}
