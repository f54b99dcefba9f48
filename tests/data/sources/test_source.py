import pyarrow as pa
import pytest

from data.helpers import LONG
from fastforest.data.sources.source import TableSource, regroup


def test_regrouping_keeps_the_rows_in_order():
    tables = list(regroup([LONG[:5], LONG[5:5], LONG[5:700], LONG[700:]], 400))
    assert list(map(len, tables)) == [400, 400, 100]
    assert pa.concat_tables(tables) == LONG


def test_a_misspelt_column_gets_a_suggestion():
    with pytest.raises(ValueError, match=r"lacks the target: 'Prise'\. Did you mean 'price'"):
        TableSource(pa.table({"price": [1], "shop": [2]})).require(["Prise"], "the target")
