"""Recognise the training data again, since out-of-bag answers about any other rows would be wrong."""

from typing import Any

import numpy as np
from xxhash import xxh3_64

from fastforest.data.ranks.ranking import take_rows, training_blocks
from fastforest.data.ranks.recoding import Encoding, rank_map
from fastforest.engine.trees.renumbering import mapped_rows

_MOST_CELLS = 2**21  # of a larger table, evenly spaced rows stand for all


def sampled_rows(shape: tuple[int, int]) -> slice:
    """Return the rows whose ranks are digested."""
    return slice(None, None, -(-shape[0] * shape[1] // _MOST_CELLS))


def fingerprint(
    ranks: Any, targets: np.ndarray | None, encodings: tuple[Encoding, Encoding] | None = None
) -> dict[str, str]:
    """Return digests of ranked rows, and of targets that are numbers or class numbers.

    Given two `encodings`, the ranks are in the first, and are digested as the second would give them.
    """
    mapping = encodings and (encodings[0].bins.edge_start, rank_map(*encodings, 1))
    rows = xxh3_64(str(ranks.shape[0]).encode())
    for _, block in training_blocks(take_rows(ranks, sampled_rows(ranks.shape))):
        rows.update((mapped_rows(block, *mapping) if mapping else block).data)
    if targets is None:
        return {"X": rows.hexdigest()}
    return {"X": rows.hexdigest(), "y": xxh3_64(np.ascontiguousarray(targets).data).hexdigest()}


def check_training_rows(model: Any, ranks: Any, targets: np.ndarray | None = None) -> None:
    """Refuse all but the rows on which a bootstrapped forest was fitted, in their order."""
    sampler = model._fitted_sampler()
    if not sampler.bootstrap:
        raise ValueError("No row is out of bag: that needs a forest that was fitted with bootstrap=True.")
    problem, n_rows = None, sampler.n_rows
    if ranks.shape[0] != n_rows:
        dropped = f", after dropping {model.n_dropped_rows_:,} without a target" * (model.n_dropped_rows_ > 0)
        problem = f"X has {ranks.shape[0]:,} rows, and the forest was fitted on {n_rows:,}{dropped}"
    for name, digest in fingerprint(ranks, targets).items():
        if problem is None and digest != model.fingerprint_[name]:
            problem = f"{name} differs from the {name} given to fit"
    if problem:
        raise ValueError(f"Out-of-bag estimates need the training rows, in their order, but {problem}.")
