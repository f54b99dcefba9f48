"""Encode the selected features of the training rows, as often as they are asked for."""

from collections.abc import Callable, Iterator

import numpy as np

from fastforest.data.aliases import Block
from fastforest.data.encoding.schema import Schema
from fastforest.data.encoding.selection import Selection
from fastforest.data.limits import CACHE_BYTES
from fastforest.data.sources.matrices import matrix_blocks


def block_maker(
    features: Selection, schema: Schema, kept: np.ndarray | None, n_rows: int
) -> Callable[[], Iterator[Block]]:
    """Return a function that yields the `kept` of `n_rows` rows, encoded now and once if they are small."""

    def make() -> Iterator[Block]:
        if features.matrix is None:
            return _kept_rows(schema.blocks(features.rows, features.names), kept, n_rows)
        return _kept_rows(matrix_blocks(features.matrix), kept, n_rows)

    if 8 * n_rows * schema.n_features > CACHE_BYTES and not hasattr(features.matrix, "nnz"):
        return make
    return list(make()).__iter__


def _kept_rows(blocks: Iterator[Block], kept: np.ndarray | None, n_rows: int) -> Iterator[Block]:
    start = 0
    for block in blocks:
        stop = start + block.shape[0]
        if stop > n_rows:
            start = stop
            break
        if kept is None or kept[start:stop].all():
            yield block
        elif kept[start:stop].any():
            yield block[kept[start:stop]]
        start = stop
    # Callers size their arrays by the first count, and kernels check no bounds.
    if start != n_rows:
        raise ValueError(f"The data changed while it was being read: it no longer has {n_rows:,} rows.")
