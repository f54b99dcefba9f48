"""A small table with every kind of column, for the tests of exports, explanations and plots."""

import numpy as np
import pandas as pd


def mixed_table(n_rows=300, seed=0):
    """Return a frame, with missing values throughout, and a numeric target that needs all of it."""
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(
        {
            "size": rng.normal(size=n_rows).astype(np.float32),
            "shop": rng.choice(list("abcdefg"), n_rows),
            "when": pd.Timestamp("2024-01-01") + pd.to_timedelta(rng.integers(0, 10**7, n_rows), "s"),
            "flag": np.ones(n_rows),
        }
    )
    y = X["size"] + 2 * X["shop"].isin(["b", "e"]) + X["when"].dt.hour / 12 + rng.normal(size=n_rows) / 4
    X = X.mask(rng.random(X.shape) < 0.15)
    return X, (y + 2 * X["flag"].isna() - X["shop"].isna()).to_numpy()
