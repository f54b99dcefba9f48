from datetime import UTC, datetime

import pyarrow as pa
import pytest

from fastforest.data.text import typed


@pytest.mark.parametrize(
    ("cell", "value"),
    [
        ("-7", -7),
        ("2.5", 2.5),
        ("true", True),
        ("2024-02-29", datetime(2024, 2, 29)),
        ("2024-02", datetime(2024, 2, 1)),
        ("9999-12-31 23:59:59.9999999", datetime.max),
        ("2024-02-29 10:00:00Z", datetime(2024, 2, 29, 10, tzinfo=UTC)),
        ("2024-02-29 10:00:00 UTC", datetime(2024, 2, 29, 10, tzinfo=UTC)),
        ("2024-02-29T10:00:00 +01:00", datetime(2024, 2, 29, 9, tzinfo=UTC)),
        *((text, text) for text in ("0x1F", "2023-02-29", "2023-24", "1,5", "north")),
    ],
)
def test_typed(cell, value):
    parsed, missing = typed(pa.array([cell, None])).to_pylist()
    assert (parsed, type(parsed), missing) == (value, type(value), None)
