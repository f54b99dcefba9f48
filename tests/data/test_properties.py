"""Properties of all input, over seeded random tables and damaged files."""

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.dataset as ds
import pytest
from numpy.testing import assert_array_equal

from data.helpers import fitted, save
from fastforest import RandomForestRegressor, Table

COLUMNS = (
    lambda rng, n: rng.integers(-9, 99, n),
    lambda rng, n: 2**60 + rng.integers(0, 20, n),
    lambda rng, n: rng.normal(size=n) * 10.0 ** rng.integers(-3, 4),
    lambda rng, n: rng.random(n) < 0.5,
    lambda rng, n: rng.choice(["oak", "élan", "a, b", 'the "Ark"', "two\nlines"], n),
    lambda rng, n: rng.integers(0, 10**9, n).astype("M8[s]"),
    lambda rng, n: rng.integers(0, 10**4, n).astype("M8[D]"),
)
PARAMETERS = {
    "max_features": [1, 0.5, None],
    "min_samples_leaf": [1, 4],
    "max_depth": [3, None],
    "bootstrap": [False, True],
    "time_parts": [False, True],
}
CSV = "shop,sold,price,day\n" + "".join(
    f'"{["north", "south"][row % 2]}",{row * 7 % 23},{row % 9}.25,2024-03-{row + 1:02}\n' for row in range(25)
)
FRAGMENTS = [
    *(bytes([byte]) for byte in b'",;\t\n\r\0 #.-x9\xe9\xff'),
    b"NA",
    b"\xff\xfe",
    b"\n\n",
    b"9" * 25,
]


def pick(rng, choices):
    return choices[rng.integers(len(choices))]


def random_table(rng):
    n_rows = rng.integers(30, 200)
    columns = {
        f"c{index}": pa.array(pick(rng, COLUMNS)(rng, n_rows), mask=rng.random(n_rows) < pick(rng, [0, 0.2]))
        for index in range(rng.integers(1, 7))
    }
    return pa.table({**columns, "y": rng.normal(size=n_rows)})


def containers(table, folder, cut):
    yield pa.concat_tables([table[:cut], table[cut:]])
    yield table.to_reader(cut)
    yield table.to_pandas(integer_object_nulls=True)
    yield pl.from_arrow(table)
    for suffix in ".parquet", ".arrow", ".csv":
        yield save(folder / f"whole{suffix}", table)
        yield [save(folder / f"0{suffix}", table[:cut]), save(folder / f"1{suffix}", table[cut:])]
    yield ds.dataset(folder / "whole.parquet")


@pytest.mark.parametrize("seed", range(12))
def test_any_container_gives_the_same_model(tmp_path, seed):
    rng = np.random.default_rng(seed)
    table, parameters = random_table(rng), {name: pick(rng, each) for name, each in PARAMETERS.items()}
    reference = RandomForestRegressor(3, random_state=seed, **parameters).fit(table, "y")
    for X in containers(table, tmp_path, int(rng.integers(10, len(table) - 10))):
        model = RandomForestRegressor(3, random_state=seed, **parameters).fit(X, "y")
        assert_array_equal(model.predict(table), reference.predict(table), err_msg=repr(X))


def mutated(rng):
    content = bytearray(CSV.encode())
    for _ in range(rng.integers(1, 4)):
        start = pick(rng, [rng.integers(25), rng.integers(len(content)), len(content) - rng.integers(25)])
        content[start : start + pick(rng, [0, 1, 1, 6])] = pick(rng, [b"", *FRAGMENTS])
    return bytes(content)


@pytest.mark.parametrize("seed", range(4))
def test_a_damaged_csv_file_is_read_or_refused(tmp_path, seed):
    rng, path, n_refused = np.random.default_rng(seed), tmp_path / "a.csv", 0
    for _ in range(100):
        path.write_bytes(content := mutated(rng))
        try:
            block = fitted(Table(path, skip_footer=pick(rng, [None, None, 0])))
        except ValueError:
            n_refused += 1
            continue
        # Each of three changes can cost two rows, or add one.
        assert 25 - 6 <= len(block) <= 25 + 3, content
    assert 0 < n_refused < 100
