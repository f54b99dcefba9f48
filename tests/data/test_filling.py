from datetime import datetime

import numpy as np
import pandas as pd

from data.helpers import DAYS, schema_of
from fastforest.data.filling import Filling


def test_dates_in_text_are_filled_with_text():
    frame = pd.DataFrame({"c": [*DAYS, None]})
    filling = Filling(frame, schema_of(frame, time_parts=False), "the model")
    noon = np.datetime64(datetime(2021, 6, 1, 12), "s").astype(float)
    assert filling.filled(np.full((4, 1), noon), "default")["c"].tolist() == [*DAYS, "2021-06-01"]
