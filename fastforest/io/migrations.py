"""Bring the fitted attributes of an older format version up to date."""

from typing import Any

import numpy as np

from fastforest.data.ranks.uniting import edge_keys


def migrate(fitted: dict[str, Any], version: int) -> dict[str, Any]:
    """Return decoded attributes as the present version has them."""
    return _from_version_1(fitted) if version == 1 else fitted


def _from_version_1(fitted: dict[str, Any]) -> dict[str, Any]:
    """Keep every edge and level, since the digest that recognises the training rows is of their ranks."""
    if "float32_clashes_" not in fitted:
        return fitted
    features, values = fitted["float32_clashes_"].T
    clashes = np.flatnonzero(np.isin(edge_keys(fitted["bins_"]), features + 1j * values))
    return fitted | {"float32_clashes_": clashes, "n_rows_": (fitted["sampling_"] or {}).get("n_rows")}
