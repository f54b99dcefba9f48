"""Read rows as a fitted model sees them, together with their targets and weights."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa

from fastforest.data import targets
from fastforest.data.aliases import Block, Data, PerRow, Ranks
from fastforest.data.encoding.selection import named_columns
from fastforest.data.ranks.ranking import rank_all_rows, take_rows
from fastforest.data.sources.opening import open_source
from fastforest.data.targets import read_vectors, rows_with_target
from fastforest.model.model import Model
from fastforest.model.tasks import Supervised, Truth


def read_with_vectors(
    model: Model, X: Data, given: dict[str, PerRow], kinds: list[str]
) -> tuple[Ranks, dict[str, targets.Vector]]:
    """Return the ranks of all rows and a vector for each role. `kinds` says how to parse y in a CSV file."""
    source = open_source(X)
    named = targets.columns_by_role(given, source)
    parse = dict.fromkeys(named_columns(named), "number")
    parse.update(zip(named.get("y", ()), kinds, strict=False))
    tables: list[pa.Table] = []

    def blocks() -> Iterator[Block]:
        for table, block in model.schema.encode_batches(source, list(parse), model.name, parse=parse):
            tables.append(table)
            yield block

    ranks = rank_all_rows(blocks(), model.bins, model.n_workers)
    return ranks, read_vectors(given, named, pa.concat_tables(tables), ranks.shape[0])


def read_with_target(
    model: Model[Supervised], X: Data, y: PerRow, sample_weight: PerRow, drops_missing: bool
) -> tuple[Ranks, np.ndarray, np.ndarray | None]:
    """Return the ranks, targets and weights of the rows that have a target, reading `X` once."""
    if y is None:
        raise ValueError("y is None: scoring needs the target, or the name of its column.")
    given = {"y": y} | ({} if sample_weight is None else {"sample_weight": sample_weight})
    ranks, vectors = read_with_vectors(model, X, given, model.task.text_kinds)
    kept = rows_with_target(vectors["y"], drops_missing)
    weights = None if sample_weight is None else targets.kept_weights(vectors["sample_weight"], kept)
    return ranks if kept is None else take_rows(ranks, kept), targets.kept_target(vectors["y"], kept), weights


def truth_of(task: Supervised, y: np.ndarray, weights: np.ndarray | None) -> Truth:
    """Return targets in the forms in which a task's values are scored."""
    y = y.reshape(len(y), -1)
    if y.shape[1] != task.n_outputs:
        raise ValueError(f"y has {y.shape[1]} outputs, but the model was fitted on {task.n_outputs}.")
    encoded = task.encode(y)
    return Truth(task.scored_targets(y, encoded), encoded, weights)
