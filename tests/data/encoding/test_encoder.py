import numpy as np
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal

from data.helpers import ENCODED, TABLE, predicted
from fastforest.data.dataset import read_training


@pytest.mark.parametrize("n_rows", [1, 16, 17, 8193])
@pytest.mark.parametrize("n_copies", [1, 8])
def test_every_shape_of_table_encodes_alike(n_rows, n_copies):
    columns = [
        (pa.array([2**24 + 1, None, -3], pa.int32()), [2**24 + 1, np.nan, -3]),
        (pa.array([255, 0, None], pa.uint8()), [255, 0, np.nan]),
        (pa.array([None, 0.5, np.inf]).cast(pa.float16()), [np.nan, 0.5, np.inf]),
        (pa.array([0.1, np.nan, None]), [0.1, np.nan, np.nan]),
        (pa.array([True, None, False]), [1, np.nan, 0]),
        (pa.array([5, 6, None], pa.duration("s")), [5, 6, np.nan]),
        (pa.array(["é", "z", None]).dictionary_encode(), [1, 0, np.nan]),
    ] * n_copies
    table = pa.table({str(index): array for index, (array, _) in enumerate(columns)})
    rows = np.arange(n_rows + 1) % 3
    chunked = pa.Table.from_batches(table.take(rows).to_batches(1000)).slice(1)
    expected = np.transpose([numbers for _, numbers in columns])[rows[1:]]
    assert_array_equal(predicted(read_training(table, None).schema, chunked), expected)


def test_single_rows_of_changing_types_and_order():
    schema = read_training(TABLE, None).schema
    recast = TABLE.cast(pa.schema({"n": pa.float32(), "b": pa.int8(), "t": pa.string_view()}))
    for table in TABLE, recast, TABLE.select(["b", "t", "n"]), TABLE:
        assert_array_equal(
            np.vstack([predicted(schema, table.slice(row, 1)) for row in range(3)]), ENCODED[:3]
        )
    with pytest.raises(ValueError, match="'n' held numbers at fit, but holds text"):
        predicted(schema, TABLE[:1].set_column(0, "n", [["one"]]))
