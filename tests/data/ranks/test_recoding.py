from data.helpers import encoding_of
from fastforest.data.ranks.recoding import rank_map
from fastforest.engine.dtypes import MISSING


def test_levels_are_mapped_by_name_and_lost_ones_are_missing():
    old, new = encoding_of(c=["b", "c", "e"]), encoding_of(c=["a", "b", "d", "e"])
    assert rank_map(old, new, 1).tolist() == [1, MISSING, 3]
