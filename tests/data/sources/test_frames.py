"""pandas and polars frames as Arrow tables."""

import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from fastforest.data.sources.opening import open_source

SIZES, CELLS = ["S", "M", "L", "XL"], ["XL", "S", "M"]
ENUM = pl.DataFrame({"c": CELLS}, {"c": pl.Enum(SIZES)})


def ordered(cells, levels):
    return pd.DataFrame({"c": pd.Categorical(cells, levels, ordered=True)})


@pytest.mark.parametrize(
    ("frame", "levels"),
    [
        (ordered(CELLS, SIZES), SIZES),
        (ordered([1, 3], [3, 1, 2]), [3, 1, 2]),
        (ordered([2, "many"], ["none", 1, 2, "many"]), ["none", "1", "2", "many"]),
        (pd.DataFrame({"c": pd.cut([11, 3], [2, 10, 20])}), ["(2, 10]", "(10, 20]"]),
        (pa.table(ordered(CELLS, SIZES)).to_pandas(types_mapper=pd.ArrowDtype), SIZES),
        (pa.table(ordered(CELLS, SIZES)).to_reader(), SIZES),
        (ENUM, SIZES),
        (ENUM.lazy(), SIZES),
    ],
)
def test_an_ordered_category_keeps_its_declared_order(frame, levels):
    column = next(open_source(frame).cached(["c"]).read(["c"]))["c"]
    assert column.type.ordered
    assert column.chunks[-1].dictionary.to_pylist() == levels
