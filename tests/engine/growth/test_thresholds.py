from fastforest.engine.growth import thresholds
from tests.engine.harness import assert_same_forest, mixed_fit


def test_search_grids_change_no_threshold(monkeypatch):
    with_grids = mixed_fit().forest
    monkeypatch.setattr(thresholds, "_CENTRES_PER_LEAF", 0)
    assert_same_forest(with_grids, mixed_fit().forest)
