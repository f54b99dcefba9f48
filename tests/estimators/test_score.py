import numpy as np
import pyarrow as pa
import pytest
from sklearn.metrics import accuracy_score, r2_score

from fastforest import RandomForestClassifier, RandomForestRegressor


@pytest.mark.parametrize(
    ("kind", "metric"), [(RandomForestClassifier, accuracy_score), (RandomForestRegressor, r2_score)]
)
def test_score_takes_what_fit_takes(kind, metric):
    x, y, weights = np.random.default_rng(0).integers(1, 4, (3, 50))
    table = pa.table({"x": x, "y": [None, *y[1:]], "w": weights})
    model = kind(5, drop_missing_target=True, random_state=0).fit(table, "y", "w")
    expected = metric(y[1:], model.predict(table)[1:], sample_weight=weights[1:])
    assert model.score(table.to_reader(), "y", "w") == expected
    assert model.score(table, table["y"], weights) == expected
    assert model.set_params(drop_missing_target=False).score(table[1:], ["y"], "w") == expected
