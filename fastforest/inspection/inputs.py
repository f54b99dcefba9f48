"""Whether new rows are like those on which a model was fitted."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fastforest.data import values
from fastforest.data.aliases import Block, Data
from fastforest.data.encoding.columns import Column
from fastforest.data.limits import block_rows, no_rows_error
from fastforest.data.ranks.ranking import rank_blocks
from fastforest.data.sources.opening import open_source
from fastforest.data.sources.source import TableSource, regroup
from fastforest.estimators.base import model_of
from fastforest.model.decisions.drift import Changes, compare, count_below, importance_of
from fastforest.model.model import Model
from fastforest.model.stored import Profile

_LEAST_GAPS, _LEAST_SHIFT = 0.05, 0.1
_MOST_EXAMPLES, _MOST_COUNTED = 5, 1000


@dataclass(frozen=True, eq=False)
class InputCheck:
    """The result of `check_input`.

    Attributes
    ----------
    table : pyarrow.Table
        A row for each column that the model splits, with the highest score first.

        - "column" and "importance".
        - "missing" and "unseen": the shares of the rows without a value, and with a level that is new to
          the model. "unseen_levels" lists the commonest of those. "missing_at_fit" is the share at fit.
        - "shift": the largest change in the share of the values that lie in one range, from 0 to 1.
        - "problem": "missing values", "unseen levels", "shifted", or null if the change is small or could be
          chance.
        - "score": the size of the problem, from 0 to 1, times the importance.
    n_rows : int
        The number of rows that were checked.
    """

    table: pa.Table
    n_rows: int

    @property
    def drifted(self) -> list[str]:
        """The names of the columns that have a problem, the gravest first."""
        return self.table.filter(self.table["problem"].is_valid())["column"].to_pylist()

    @property
    def score(self) -> float:
        """The sum of the columns' scores: 0 if nothing has changed, and 1 if everything has."""
        return float(self.table["score"].to_numpy().sum())

    def __repr__(self) -> str:
        return f"InputCheck(n_rows={self.n_rows}, drifted={self.drifted}, score={self.score:.3f})"


def check_input(model: object, X: Data) -> InputCheck:
    """Find the columns in which rows differ from a model's training rows.

    A column has a problem if its share of missing or unseen values has changed by 0.05, or its shift is 0.1,
    and chance does not explain that. So a few rows show only a gross change.

    Parameters
    ----------
    model : fitted forest, tree or OOBSearch
    X : array, sparse matrix, table, records or path
        Rows with the columns seen at fit. They are read once, in constant memory.

    Returns
    -------
    InputCheck
        With a ``table`` by column, the names that have ``drifted``, and a ``score``.
    """
    return check_rows(model_of(model), X)


def check_rows(model: Model, X: Data) -> InputCheck:
    """Return the result of `check_input` for a model."""
    if (profile := model.profile) is None:
        raise ValueError(
            f"This {model.name} keeps no profile of its training rows. An isolation forest never does. "
            "Others do, given 20 rows, but not those of fastforest 0.1: then fit it again."
        )
    counts, n_rows, unseen = np.zeros(profile.cuts.shape), 0, _Unseen()
    for block in _blocks(model, X, unseen):
        n_rows += block.shape[0]
        for ranks in rank_blocks([block], model.bins, model.n_workers):
            counts += count_below(profile, ranks)
    if not n_rows:
        raise no_rows_error(model.schema.n_columns)
    changes = compare(profile, counts / n_rows, n_rows)
    return InputCheck(_table(model, profile, changes, unseen, n_rows), n_rows)


class _Unseen:
    """By feature, the number of rows with unseen levels, and the counts of the commonest of those."""

    def __init__(self) -> None:
        self.n_rows: Counter[int] = Counter()
        self.levels: dict[int, Counter[str]] = defaultdict(Counter)

    def add(self, feature: int, column: Column, cells: pa.ChunkedArray, codes: np.ndarray) -> None:
        for chunk in values.chunks(cells.filter(np.isnan(codes))):
            present = values.decoded(chunk)
            present = present.filter(pc.invert(present.is_null(nan_is_null=True))).cast(pa.large_string())
            is_marker = pc.is_in(
                pc.utf8_trim_whitespace(present), pa.array(column.reading.markers, present.type)
            )
            found = pc.value_counts(present.filter(pc.invert(is_marker)))
            counts = found.field("counts").to_numpy()
            top = np.argsort(-counts, kind="stable")[:_MOST_COUNTED]
            self.n_rows[feature] += int(counts.sum())
            levels = Counter(dict(zip(found.field("values").take(top).to_pylist(), counts[top], strict=True)))
            self.levels[feature] = Counter(dict((self.levels[feature] + levels).most_common(_MOST_COUNTED)))


def _blocks(model: Model, X: Data, unseen: _Unseen) -> Iterator[Block]:
    """Yield encoded rows, counting unseen levels on the way, since the encoding takes them for missing."""
    schema = model.schema
    categories = {index: column for index, column in schema.described.items() if column.n_levels}
    if not categories:
        yield from model.encode(X)
        return
    source = open_source(X)
    names = schema.match(source, model.name)
    for table in regroup(source.read(names), block_rows(schema.n_features)):
        (block,) = schema.blocks(TableSource(table), names)
        for index, column in categories.items():
            feature = int(schema.first_features[index])
            unseen.add(feature, column, table.column(index), np.asarray(block[:, feature]))
        yield block


def _table(model: Model, profile: Profile, changes: Changes, unseen: _Unseen, n_rows: int) -> pa.Table:
    features, names = profile.features.tolist(), model.schema.feature_names
    new = np.array([unseen.n_rows[feature] for feature in features]) / n_rows
    missing, importance = (changes.gaps - new).clip(0).round(12), importance_of(model, profile)
    gaps = changes.sure_gaps * (changes.sure_gaps >= _LEAST_GAPS)
    shift = changes.sure_shift * (changes.sure_shift >= _LEAST_SHIFT)
    size, cause = (
        np.maximum(gaps, shift),
        np.where(new > np.abs(missing - changes.gaps_at_fit), "unseen levels", "missing values"),
    )
    examples = [[level for level, _ in unseen.levels[one].most_common(_MOST_EXAMPLES)] for one in features]
    table = pa.table(
        {
            "column": pa.array([names[feature] for feature in features], pa.string()),
            "importance": importance,
            "missing_at_fit": changes.gaps_at_fit,
            "missing": missing,
            "unseen": new,
            "shift": pa.array(changes.shift, from_pandas=True),
            "problem": pa.array(np.where(gaps >= shift, cause, "shifted"), pa.string(), mask=size == 0),
            "score": size * importance,
            "unseen_levels": pa.array(examples, pa.list_(pa.string())),
        }
    )
    return table.take(np.lexsort((-importance, -size * importance)))
