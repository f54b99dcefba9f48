import zoneinfo
from datetime import datetime

import numpy as np
import pytest

from fastforest.data.zones import find_zone, utc_offsets


@pytest.mark.parametrize("name", ["Europe/Oslo", "Australia/Lord_Howe", "-03:30"])
@pytest.mark.parametrize("step", [1800, 10**7])
def test_offsets_equal_pythons_after_2037_too(name, step):
    seconds = np.random.default_rng(0).permutation(2_200_001_400 + step * np.arange(18_000))
    zone = find_zone(name)
    expected = [
        datetime.fromtimestamp(second, zone).utcoffset().total_seconds() for second in seconds.tolist()
    ]
    assert utc_offsets(seconds, name).tolist() == expected


def test_zones_need_no_files_of_the_system():
    zoneinfo.reset_tzpath([])
    zoneinfo.ZoneInfo.clear_cache()
    try:
        assert utc_offsets(np.array([0]), "Asia/Tokyo").tolist() == [9 * 3600]
    finally:
        zoneinfo.reset_tzpath()


def test_an_unknown_zone_is_named():
    with pytest.raises(ValueError, match="'Mars/Olympus' is unknown"):
        find_zone("Mars/Olympus")
