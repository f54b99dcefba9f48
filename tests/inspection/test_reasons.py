import numpy as np
import pyarrow as pa
import pytest
from mixed_table import mixed_table

import fastforest as ff
from fastforest.inspection import shap_values

X, Y = mixed_table()


@pytest.mark.parametrize("cuts", [None, [1.5], [1, 2]])
def test_reasons_are_the_largest_shap_values(cuts):
    kind = ff.RandomForestClassifier if cuts else ff.RandomForestRegressor
    model = kind(5, random_state=0).fit(X, np.digitize(Y, cuts) if cuts else Y)
    table, credits = pa.Table.from_batches(model.predict_batches(X, reasons=2)), shap_values(model, X).values
    if cuts:
        credits = credits[np.arange(len(X)), :, model.predict(X) if len(cuts) > 1 else 1]
    assert table.column_names == ["prediction", "reason_1", "shap_1", "reason_2", "shap_2"]
    for rank in 1, 2:
        places = X.columns.get_indexer(table[f"reason_{rank}"].to_pylist())
        assert np.array_equal(table[f"shap_{rank}"], credits[np.arange(len(X)), places])
        assert np.array_equal(np.abs(table[f"shap_{rank}"]), np.sort(np.abs(credits))[:, -rank])


def test_limits():
    model = ff.RandomForestRegressor(2).fit(X, Y)
    assert next(model.predict_batches(X[:1], reasons=9)).schema.names[-1] == "shap_4"
    with pytest.raises(ValueError, match="reasons"):
        model.predict_batches(X, reasons=-1)
    for other in model.fit(X, np.column_stack([Y, Y])), ff.IsolationForest(n_estimators=2).fit(X):
        with pytest.raises(ValueError, match="one target"):
            other.predict_batches(X, reasons=1)
