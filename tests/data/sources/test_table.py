import pytest

from fastforest import Table


def test_unknown_encoding_is_named():
    with pytest.raises(ValueError, match=r"encoding must be .* not 'ansii'"):
        Table("a.csv", encoding="ansii")
