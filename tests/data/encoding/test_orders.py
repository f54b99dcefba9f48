import pytest

from fastforest.data.encoding.orders import merge_orders


def test_overlapping_orders_are_joined():
    assert merge_orders([("M", "L"), (), ("S", "M")], "size") == ("S", "M", "L")


@pytest.mark.parametrize(("other", "cause"), [(("L", "S"), "disagree"), (("S", "M"), "which of")])
def test_orders_that_give_no_one_order_are_refused(other, cause):
    with pytest.raises(ValueError, match=cause):
        merge_orders([("S", "L"), other], "size")
