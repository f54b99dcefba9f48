import pickle

import numpy as np
import pytest

from fastforest import RandomForestQuantileRegressor, RandomForestRegressor, load
from tests.mixed_table import mixed_table

X, Y = mixed_table()
X_NEW = mixed_table(70, seed=1)[0]
QUANTILES = np.array([0.95, 0, 0.5, 1, 0.05, 1 / 3])


def fitted(y=Y, **parameters):
    return RandomForestQuantileRegressor(12, random_state=0, **parameters).fit(X, y)


@pytest.mark.filterwarnings("ignore:Some inputs do not have OOB scores")
def test_without_quantiles_it_is_the_regressor():
    plain = RandomForestRegressor(12, random_state=0, oob_score=True).fit(X, Y)
    np.testing.assert_array_equal(fitted().predict(X_NEW), plain.predict(X_NEW))
    np.testing.assert_array_equal(fitted().predict(X, oob=True), plain.oob_prediction_)


def test_shapes_and_outputs():
    assert fitted().predict(X_NEW, 0.5).shape == (70,)
    assert fitted().predict(X_NEW[:1], [0.5]).shape == (1, 1)
    model = fitted(np.column_stack([Y, -Y]))
    assert model.predict(X_NEW, 0.5).shape == (70, 2)
    bands = model.predict(X_NEW, [0.1, 0.5, 0.9])
    np.testing.assert_allclose(bands[:, 0], -bands[:, 1, ::-1])


def test_the_band_covers_its_share_and_follows_the_noise():
    rng = np.random.default_rng(0)
    x = rng.uniform(0.1, 1, (4000, 1))
    y = x[:, 0] * rng.normal(size=4000)
    model = RandomForestQuantileRegressor(40, min_samples_leaf=30, random_state=0).fit(x, y)
    low, high = model.predict(x, [0.05, 0.95], oob=True).T
    assert 0.87 < np.mean((low <= y) & (y <= high)) < 0.93
    assert np.median((high - low) / x[:, 0]) == pytest.approx(2 * 1.645, rel=0.1)


def test_saved_and_pickled_models_agree(tmp_path):
    model = fitted(min_samples_leaf=3)
    model.save(tmp_path / "model.forest")
    for copy in (load(tmp_path / "model.forest"), pickle.loads(pickle.dumps(model))):
        np.testing.assert_array_equal(
            copy.predict(X, QUANTILES, oob=True), model.predict(X, QUANTILES, oob=True)
        )


@pytest.mark.parametrize("array", [0, 1])
def test_damaged_leaves_are_refused(tmp_path, array):
    model = fitted()
    model.model_.leaf_targets[0][array][5] = 10**6
    model.save(tmp_path / "model.forest")
    with pytest.raises(ValueError, match="damaged"):
        load(tmp_path / "model.forest")


def test_warm_start_needs_the_same_data():
    model = RandomForestQuantileRegressor(6, random_state=0).fit(X, Y)
    model.set_params(n_estimators=12, warm_start=True)
    with pytest.raises(ValueError, match="same data"):
        model.fit(X, Y + 1)
    np.testing.assert_array_equal(
        model.fit(X, Y).predict(X_NEW, QUANTILES), fitted().predict(X_NEW, QUANTILES)
    )


@pytest.mark.parametrize("quantiles", [[5, 95], -0.1, [np.nan], [], "median", [[0.5]], True])
def test_bad_quantiles_are_refused(quantiles):
    with pytest.raises(ValueError, match="quantiles must be"):
        fitted().predict(X_NEW, quantiles)


def test_out_of_bag_refuses_other_rows():
    with pytest.raises(ValueError, match="X differs"):
        fitted().predict(X[::-1], 0.5, oob=True)
