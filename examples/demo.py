"""Write a million-row Parquet file of made-up deliveries, fit a forest from it, and predict a second file."""

import argparse
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pyarrow as pa
from pyarrow import parquet
from sklearn.metrics import r2_score, root_mean_squared_error

from fastforest import RandomForestRegressor

TARGET = "minutes"
NOISE_MINUTES = 3.0
MINUTES_PER_KM = {"bicycle": 3.5, "scooter": 2.2, "van": 2.8}
N_DEPOTS = 200
SECONDS_PER_YEAR = 365 * 24 * 3600


def make_deliveries(n_rows: int, seed: int) -> pa.Table:
    """Make a table of floats, integers, booleans, text, timestamps and missing values."""
    rng = np.random.default_rng(seed)
    second = rng.integers(SECONDS_PER_YEAR, size=n_rows)
    distance = rng.gamma(2.0, 2.5, n_rows)
    parcels = rng.poisson(2.0, n_rows) + 1
    rain = rng.exponential(1.5, n_rows)
    express = rng.random(n_rows) < 0.2
    vehicle = rng.integers(len(MINUTES_PER_KM), size=n_rows)
    depot = rng.integers(N_DEPOTS, size=n_rows)

    driving = distance * np.array(list(MINUTES_PER_KM.values()))[vehicle] * (1 + 0.04 * rain)
    waiting = np.where(express, 0.3, 1.0) * (12 + 8 * np.sin(depot))
    season = 4 * np.cos(2 * np.pi * second / SECONDS_PER_YEAR)
    return pa.table(
        {
            "ordered_at": np.datetime64("2025-01-01", "s") + second,
            "distance_km": distance,
            "parcels": parcels,
            "rain_mm": pa.array(rain, mask=rng.random(n_rows) < 0.1),
            "express": express,
            "vehicle": pa.array(list(MINUTES_PER_KM)).take(vehicle),
            "depot": pa.array([f"depot {number}" for number in range(N_DEPOTS)]).take(depot),
            TARGET: 10 + driving + waiting + 1.5 * parcels + season + rng.normal(0, NOISE_MINUTES, n_rows),
        }
    )


@contextmanager
def timed(step: str) -> Iterator[None]:
    """Print a step and the time that it takes."""
    print(f"{step:<58}", end="", flush=True)
    started = time.perf_counter()
    yield
    print(f"{time.perf_counter() - started:6.2f} s")


def run(folder: Path, n_rows: int, n_trees: int) -> None:
    """Write the files into `folder`, then fit, predict and report."""
    train, held_out = folder / "train.parquet", folder / "held_out.parquet"
    n_held_out = n_rows // 5
    with timed(f"Write {n_rows:,} rows to train on and {n_held_out:,} to hold out"):
        parquet.write_table(make_deliveries(n_rows, seed=0), train)
        parquet.write_table(make_deliveries(n_held_out, seed=1), held_out)
    with timed("Compile the kernels (cached after the first run)"):
        RandomForestRegressor(n_estimators=2).fit(held_out, TARGET).predict(held_out)

    model = RandomForestRegressor(n_estimators=n_trees, min_samples_leaf=5, random_state=0)
    with timed(f"Fit {n_trees} trees from {train.name}"):
        model.fit(train, TARGET)
    with timed(f"Predict {held_out.name}"):
        predicted = model.predict(held_out)

    actual = parquet.read_table(held_out)[TARGET].to_numpy()
    print(f"\nHeld-out R²: {r2_score(actual, predicted):.3f}")
    print(
        f"Held-out RMSE: {root_mean_squared_error(actual, predicted):.2f} minutes "
        f"(guessing the mean: {actual.std():.2f}; the noise in the data: {NOISE_MINUTES:.2f})"
    )
    print(f"Forest in memory: {model.nbytes_ / 1e6:,.0f} MB")
    print("Feature importances:")
    for importance, name in sorted(zip(model.feature_importances_, model.feature_names_in_, strict=True))[
        ::-1
    ]:
        print(f"  {name:<12} {importance:.3f}")


def main() -> None:
    """Run the demo in a temporary folder."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=1_000_000, help="rows to train on")
    parser.add_argument("--trees", type=int, default=100, help="trees to grow")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        run(Path(folder), options.rows, options.trees)


if __name__ == "__main__":
    main()
