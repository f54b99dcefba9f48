"""A table with every kind of column, and the comparison of two fitted models."""

from dataclasses import fields

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

NOT_FEATURES = ["label", "amount", "weight", "shop"]


def mixed_table(n_rows=6000):
    """Rows are sorted by the targets, so that no part of them is like the whole."""
    rng = np.random.default_rng(0)
    x, town = np.sort(rng.normal(size=n_rows)), rng.integers(12, size=n_rows)
    amount = x + town % 3 / 10 + rng.normal(size=n_rows) / 9
    return pa.table(
        {
            "x": x,
            "town": [f"town {number}" for number in np.where(x > 2, 99, town)],
            "gappy": pa.array(rng.normal(size=n_rows).astype(np.float32), mask=rng.random(n_rows) < 0.2),
            "when": rng.integers(10**9, size=n_rows).astype("datetime64[s]"),
            "code": rng.integers(5, size=n_rows),
            "label": np.array(["low", "middle", "high"])[np.digitize(amount, [-1, 1])],
            "amount": pa.array(amount, mask=np.arange(n_rows) % 97 == 0),
            "weight": rng.integers(4, size=n_rows) / 2,
            "shop": rng.integers(400, size=n_rows),
        }
    )


def write_parts(table, folder, n_parts=3):
    size = -(-len(table) // n_parts)
    for part in range(n_parts):
        pq.write_table(table.slice(part * size, size), folder / f"part-{part}.parquet")
    return folder


def assert_same_model(model, expected):
    assert model.schema_ == expected.schema_
    assert model.fit_.rows.digests == expected.fit_.rows.digests
    assert np.array_equal(model.model_.bins.edges, expected.model_.bins.edges)
    for field in fields(expected.model_.forest):
        assert np.array_equal(*(getattr(m.model_.forest, field.name) for m in (model, expected))), field.name
    assert vars(model).keys() == vars(expected).keys()
    for name in ("feature_importances_", "oob_score_", "oob_prediction_", "oob_decision_function_"):
        if hasattr(expected, name):
            assert np.array_equal(getattr(model, name), getattr(expected, name), equal_nan=True), name
