import numpy as np
import pytest

from fastforest import RandomForestClassifier


def test_probabilities_of_very_many_classes_are_refused_before_they_fill_memory():
    X, y = np.zeros((300_000, 1)), np.arange(300_000) % 2000
    with pytest.raises(ValueError, match="oob_score=False"):
        RandomForestClassifier(oob_score=True).fit(X, y)
    model = RandomForestClassifier(1).fit(X[:4000], y[:4000])
    with pytest.raises(ValueError, match="predict_batches"):
        model.predict_proba(X)
