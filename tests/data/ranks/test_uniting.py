import pytest

from data.helpers import encoding_of
from fastforest.data.ranks.uniting import check_same_columns, unite


def test_a_union_has_the_levels_and_edges_of_both():
    schema, bins = unite(encoding_of(c=["a", "c"], n=[0, 2]), encoding_of(c=["b", "c"], n=[4, 6]))
    assert schema.columns[0].levels == ("a", "b", "c")
    assert bins.inner_edges(1).tolist() == [1, 5]


def test_a_column_that_changes_its_kind_is_named():
    with pytest.raises(ValueError, match="'c' was a number and is now a category of text"):
        check_same_columns(encoding_of(c=[1, 2]).schema, encoding_of(c=["a", "b"]).schema)
