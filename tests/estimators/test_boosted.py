"""Boosted forests, as users call them."""

import pickle
import signal
import time

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.special import expit, softmax
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.metrics import log_loss, mean_pinball_loss, mean_squared_error

import fastforest
from fastforest import BoostedForestClassifier, BoostedForestRegressor, inspection
from fastforest.cli.main import main
from fastforest.engine.boosting.chain import Chain
from fastforest.inspection.judged import read_values
from fastforest.report.scores import score_rows

RANDOM = np.random.default_rng(0)
N_ROWS = 2000
ALL = RANDOM.normal(size=(2 * N_ROWS, 5)).astype(np.float32)
MEAN = ALL[:, 0] + ALL[:, 1] * ALL[:, 2] + np.sin(2 * ALL[:, 3])
NOISY = MEAN + 0.3 * RANDOM.normal(size=2 * N_ROWS)
X, NEW, Y, NEW_Y = ALL[:N_ROWS], ALL[N_ROWS:], NOISY[:N_ROWS], NOISY[N_ROWS:]
COUNTS = RANDOM.poisson(np.exp(X[:, 0]))
QUICK = {"n_bags": 2, "max_stages": 30, "random_state": 0}
TABLE = pd.DataFrame(
    {"x": np.where(X[:, 0] > 1.5, np.nan, X[:, 0]), "word": np.digitize(X[:, 1], [-1, 0, 1]).astype(str)}
)
TASKS = {
    "two classes": (BoostedForestClassifier(**QUICK), np.where(Y > 0, "yes", "no")),
    "many classes": (BoostedForestClassifier(**QUICK), np.digitize(Y, [-1, 0, 1])),
    "squares": (BoostedForestRegressor(**QUICK), Y),
    "median": (BoostedForestRegressor(loss="absolute_error", **QUICK), Y),
    "counts": (BoostedForestRegressor(loss="poisson", **QUICK), COUNTS),
}


def answers(model, rows):
    return getattr(model, "predict_proba", model.predict)(rows)


@pytest.fixture(scope="module", params=TASKS)
def fitted(request):
    model, y = TASKS[request.param]
    return model.fit(TABLE, y), y


def test_it_beats_a_random_forest_and_knows_its_error():
    model = BoostedForestRegressor(random_state=0).fit(X, Y)
    forest = fastforest.RandomForestRegressor(random_state=0).fit(X, Y)
    error = mean_squared_error(NEW_Y, model.predict(NEW))
    assert error < 0.9 * mean_squared_error(NEW_Y, forest.predict(NEW))
    assert mean_squared_error(Y, model.oob_prediction_) == pytest.approx(error, rel=0.3)
    assert model.feature_importances_.argmin() == 4


@pytest.mark.parametrize("edges", [[0], [-1, 0, 1]])
def test_probabilities_beat_a_random_forests(edges):
    y, new_y = np.digitize(Y, edges), np.digitize(NEW_Y, edges)
    losses = [
        log_loss(new_y, kind(random_state=0).fit(X, y).predict_proba(NEW))
        for kind in (BoostedForestClassifier, fastforest.RandomForestClassifier)
    ]
    assert losses[0] < losses[1]


def test_it_stops_soon_on_noise():
    model = BoostedForestRegressor(random_state=0).fit(X, NEW_Y)
    assert model.n_trees_ < 8 * 50  # in each of eight bags
    assert model.predict(NEW).std() < 0.1 * NEW_Y.std()


@pytest.mark.parametrize("quantile", [0.1, 0.5, 0.9])
def test_quantiles_cover_their_share_of_new_rows(quantile):
    model = BoostedForestRegressor(loss="quantile", quantile=quantile, random_state=0).fit(X, Y)
    assert np.mean(model.predict(NEW) > NEW_Y) == pytest.approx(quantile, abs=0.05)


@pytest.mark.parametrize("quantile", [0.01, 0.99])
def test_an_extreme_quantile_follows_the_rows_on_its_far_side(quantile):
    y, new_y = np.split(5 * ALL[:, 0] + np.random.default_rng(1).normal(size=len(ALL)), 2)
    model = BoostedForestRegressor(loss="quantile", quantile=quantile, random_state=0).fit(X, y)
    peer = HistGradientBoostingRegressor(loss="quantile", quantile=quantile).fit(X, y)
    ours, theirs = (mean_pinball_loss(new_y, one.predict(NEW), alpha=quantile) for one in (model, peer))
    assert ours < 1.2 * theirs


def test_a_quantile_is_judged_as_one(tmp_path):
    BoostedForestRegressor(loss="quantile", quantile=0.9, random_state=0).fit(X, Y).save(tmp_path / "model")
    model = fastforest.load(tmp_path / "model")
    facts = model.model_.task.evaluate(NEW_Y, model.predict(NEW)).facts
    assert facts["coverage"] == pytest.approx(0.9, abs=0.03)
    assert facts["pinball_loss"] < facts["baseline"]["pinball_loss"] / 2


@pytest.mark.parametrize(
    "model", [BoostedForestClassifier(), fastforest.RandomForestClassifier(calibrate=True)]
)
def test_duplicate_rows_bring_no_false_confidence(model):
    labels, twice = (
        ALL[:, 0] + np.random.default_rng(1).normal(size=len(ALL)) > 0,
        np.tile(np.arange(1000), 2),
    )
    model.set_params(random_state=0).fit(ALL[twice], labels[twice])
    assert log_loss(labels[1000:], model.predict_proba(ALL[1000:])) < 0.56


def test_a_forest_that_drew_a_duplicate_of_every_row_stays_uncalibrated():
    rows = np.tile(np.arange(50), 30)
    plain = fastforest.RandomForestClassifier(10, random_state=0)
    expected = plain.fit(X[rows], Y[rows] > 0).predict_proba(NEW)
    with pytest.warns(UserWarning, match="not calibrated"):
        plain.set_params(calibrate=True).fit(X[rows], Y[rows] > 0)
    assert_array_equal(plain.predict_proba(NEW), expected)


def test_absolute_error_gives_noise_little_importance():
    model = BoostedForestRegressor(loss="absolute_error", random_state=0).fit(
        X, 2 * X[:, 0] + Y - MEAN[:N_ROWS]
    )
    assert model.feature_importances_[0] > 0.85


def test_absolute_error_ignores_outliers():
    y = np.where(np.arange(N_ROWS) % 50, Y, 1e6)
    model = BoostedForestRegressor(loss="absolute_error", random_state=0).fit(X, y)
    assert np.median(np.abs(model.predict(NEW) - NEW_Y)) < 0.4


def test_medians_are_found_among_mostly_zeros():
    model = BoostedForestRegressor(loss="absolute_error", random_state=0).fit(X, (X[:, 0] > 1.5) * (9 + Y))
    assert np.abs(model.predict(NEW[NEW[:, 0] < 1.4])).mean() < 0.05
    assert model.predict(NEW[NEW[:, 0] > 1.6]).mean() == pytest.approx(11, abs=0.5)


def test_poisson_finds_the_rates():
    model = BoostedForestRegressor(loss="poisson", random_state=0).fit(X, COUNTS)
    assert np.median(np.abs(np.log(model.predict(NEW)) - NEW[:, 0])) < 0.15


@pytest.mark.parametrize(("scale", "shift"), [(2.0**-60, 0), (2.0**60, 0), (1, 2.0**30)])
def test_the_targets_unit_does_not_matter(scale, shift):
    y = np.round(Y * 64) / 64
    expected = BoostedForestRegressor(**QUICK).fit(X, y).predict(NEW)
    found = BoostedForestRegressor(**QUICK).fit(X, y * scale + shift).predict(NEW)
    assert np.mean(np.abs((found - shift) / scale - expected)) < 0.02


def test_rows_without_weight_do_not_count():
    weights = 1.0 * (np.arange(N_ROWS) % 4 > 0)
    first, second = (
        BoostedForestRegressor(**QUICK).fit(X, y, weights).predict(NEW)
        for y in (Y, np.where(weights, Y, 1e30))
    )
    assert_array_equal(first, second)


def test_weights_and_class_weights_move_the_probabilities():
    y, nothing = np.arange(N_ROWS) % 10 == 0, np.zeros((N_ROWS, 1))
    for options, weights, share in (
        ({}, None, 0.1),
        ({}, 1 + 2 * y, 0.25),
        ({"class_weight": "balanced"}, None, 0.5),
    ):
        model = BoostedForestClassifier(**QUICK, **options).fit(nothing, y, weights)
        assert model.predict_proba([[0]])[0, 1] == pytest.approx(share, abs=0.01)


def test_one_huge_weight_does_not_silence_the_other_rows():
    weights = np.where(np.arange(N_ROWS), 1, 1e6)
    model = BoostedForestRegressor(random_state=0).fit(X, Y, sample_weight=weights)
    assert mean_squared_error(NEW_Y, model.predict(NEW)) < 0.2 * NEW_Y.var()


@pytest.mark.parametrize("n_groups", [1, 2, 3])
def test_it_stops_with_fewer_groups_than_folds(n_groups):
    model = BoostedForestClassifier(random_state=0).fit(
        X[:400], Y[:400] > 0, groups=np.arange(400) % n_groups
    )
    assert model.n_trees_ < 4000
    assert log_loss(NEW_Y > 0, model.predict_proba(NEW)) < 0.45


@pytest.mark.parametrize("n_rare", [1, 3, 7])
def test_a_class_with_fewer_rows_than_folds_is_not_memorised(n_rare):
    model = BoostedForestClassifier(random_state=0).fit(X[:400], np.arange(400) < n_rare)
    assert model.n_trees_ < 1000
    assert model.predict_proba(X[:n_rare])[:, 1].max() < 0.5


def test_groups_are_left_out_whole():
    rows, y, groups = np.repeat(X[:200], 10, axis=0), np.repeat(NEW_Y[:200], 10), np.arange(N_ROWS) // 10
    model = BoostedForestRegressor(random_state=0, n_bags=2, group_duplicates=False)
    assert model.fit(rows, y).oob_score_ > 0.9
    assert model.fit(rows, y, groups=groups).oob_score_ < 0.1


@pytest.mark.parametrize("task", ["two classes", "squares", "median"])
def test_monotonic_columns_are_followed(task):
    model, y = TASKS[task]
    model = type(model)(**model.get_params() | {"monotonic_cst": [0, 0, 0, 1, 0]}).fit(X, y)
    rows = np.repeat(NEW[:50], 40, axis=0)
    rows[:, 3] = np.tile(np.linspace(-3, 3, 40), 50)
    changes = np.diff(answers(model, rows).reshape(50, 40, -1)[..., -1])
    assert changes.min() >= -1e-12
    assert changes.max() > 0.01


@pytest.mark.parametrize("n_bags", [1, 3])
def test_threads_do_not_change_a_bit(n_bags):
    rows = np.random.default_rng(1).normal(size=(90_000, 8))
    options = {"n_bags": n_bags, "max_stages": 4, "random_state": 0}
    one, many = (
        BoostedForestClassifier(n_jobs=n_jobs, **options).fit(rows, rows[:, 0] > rows[:, 1] * rows[:, 2])
        for n_jobs in (1, 2)
    )
    assert_array_equal(one.predict_proba(rows[:500]), many.predict_proba(rows[:500]))


def test_trees_on_a_large_table_start_shallow_and_deepen():
    rows = np.random.default_rng(1).normal(size=(110_000, 3))
    y = rows[:, 0] + rows[:, 1] * rows[:, 2] + np.random.default_rng(2).normal(size=len(rows))
    model = BoostedForestRegressor(n_bags=1, max_stages=150, random_state=0).fit(rows, y)
    assert [model.estimators_[tree].get_depth() for tree in (0, -1)] == [3, 9]


def test_many_classes_on_the_largest_tables_have_one_moderate_depth():
    rows = np.random.default_rng(1).normal(size=(400_001, 2))
    model = BoostedForestClassifier(max_stages=1, random_state=0).fit(rows, np.arange(len(rows)) % 3)
    assert model.estimators_[0].get_depth() == 9


def test_sparse_rows_give_the_dense_model():
    rows = np.where(X > 0.5, X, 0)
    dense, packed = (BoostedForestRegressor(**QUICK).fit(one, Y) for one in (rows, sparse.csr_array(rows)))
    assert_array_equal(packed.predict(sparse.csr_array(rows)), dense.predict(rows))


@pytest.mark.parametrize("seconds", [0.001, 30, 200])
def test_the_time_limit_is_kept_by_a_clock_that_counts_trees(monkeypatch, seconds):
    clock, grow = [1.0], Chain.grow

    def slow_grow(chain, n_stages, depth):
        clock[0] += n_stages
        return grow(chain, n_stages, depth)

    monkeypatch.setattr(time, "perf_counter", lambda: clock[0])
    monkeypatch.setattr(Chain, "grow", slow_grow)
    BoostedForestRegressor(time_limit=seconds, n_jobs=1, random_state=0).fit(X, MEAN[:N_ROWS])
    assert 0.9 * seconds <= clock[0] - 1 <= max(seconds, 1)


@pytest.mark.parametrize("n_jobs", [1, 2])
def test_ctrl_c_stops_every_bag_and_keeps_the_earlier_fit(monkeypatch, n_jobs):
    model = BoostedForestRegressor(n_jobs=n_jobs, **QUICK).fit(X, Y)
    expected, rounds, grow = model.predict(NEW), [], Chain.grow

    def interrupted(chain, n_stages, depth):
        rounds.append(n_stages)
        if len(rounds) == 3:
            signal.raise_signal(signal.SIGINT)
        time.sleep(0.01)
        return grow(chain, n_stages, depth)

    monkeypatch.setattr(Chain, "grow", interrupted)
    earlier = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            model.set_params(max_stages=5000, learning_rate=0.001).fit(X, Y)
    finally:
        signal.signal(signal.SIGINT, earlier)
    assert len(rounds) < 100
    assert_array_equal(model.predict(NEW), expected)


def test_files_pickles_batches_and_single_rows_agree(fitted, tmp_path):
    model, _ = fitted
    model.save(tmp_path / "model.forest")
    expected = answers(model, TABLE)
    for copy in fastforest.load(tmp_path / "model.forest"), pickle.loads(pickle.dumps(model)):
        assert_array_equal(answers(copy, TABLE), expected)
        assert copy.oob_score_ == model.oob_score_
    assert_allclose(answers(model, TABLE[:1]), expected[:1], rtol=1e-12)
    batches = [batch["prediction"].to_numpy(zero_copy_only=False) for batch in model.predict_batches(TABLE)]
    assert_array_equal(np.concatenate(batches), model.predict(TABLE))


def test_shap_values_add_up_to_the_scores(fitted):
    model, _ = fitted
    explained = inspection.shap_values(model, TABLE[:50])
    scores, expected = explained.values.sum(axis=1) + explained.base_values, answers(model, TABLE[:50])
    if hasattr(model, "classes_"):
        scores = expit(scores) if model.n_classes_ == 2 else softmax(scores, axis=1)
    assert_allclose(np.exp(scores) if model.loss == "poisson" else scores, expected, atol=1e-8)


@pytest.mark.parametrize("task", TASKS)
def test_onnx_gives_the_same_answers(task):
    runtime = pytest.importorskip("onnxruntime")
    model, y = TASKS[task]
    model = type(model)(**model.get_params()).fit(X, y)
    session = runtime.InferenceSession(model.to_onnx().SerializeToString())
    found = session.run(None, {session.get_inputs()[0].name: NEW})[-1]
    assert_allclose(found.reshape(answers(model, NEW).shape), answers(model, NEW), atol=1e-4, rtol=1e-4)


def test_inspection_works_or_says_why_not(fitted):
    model, y = fitted
    assert inspection.permutation_importance(model, TABLE, y).importances_mean[0] > 0.05
    assert len(model.estimators_) == model.n_trees_
    assert type(model).__name__ in model.summary()
    with pytest.raises(ValueError, match="boosted trees do not"):
        inspection.oob_curve(model, TABLE, y)
    with pytest.raises(TypeError, match="independent trees"):
        fastforest.OOBSearch(model, {"max_depth": [2]}).fit(TABLE, y)


def test_pictures_and_reports_use_the_out_of_bag_estimates(fitted, tmp_path):
    model, y = fitted
    task, _, values = read_values(model, TABLE, y, oob=True)
    estimates = getattr(model, task.out_of_bag_name).reshape(N_ROWS, -1)
    assert_allclose(task.answers(values), estimates[~np.isnan(estimates[:, 0])])
    assert score_rows(model.fit_, TABLE, y).is_out_of_bag
    with pytest.raises(ValueError, match="need the training rows"):
        read_values(model, TABLE[::-1], y[::-1], oob=True)
    model.save(tmp_path / "model")
    with pytest.raises(ValueError, match="keep_rows=True"):
        read_values(fastforest.load(tmp_path / "model"), TABLE, y, oob=True)


def test_a_loss_on_the_command_line_means_regression(tmp_path):
    TABLE.assign(y=np.minimum(COUNTS, 3)).to_parquet(rows := tmp_path / "rows.parquet")
    flags = "--target y --estimator boosted --loss poisson --max-stages 2 -o"
    main(["fit", str(rows), *flags.split(), str(tmp_path / "model")])
    assert fastforest.load(tmp_path / "model").loss == "poisson"


def test_the_command_line_fits_the_same_model(tmp_path):
    TABLE.assign(y=Y).to_parquet(rows := tmp_path / "rows.parquet")
    flags = "--target y --estimator boosted --n-bags 2 --max-stages 30 --random-state 0 --loss absolute_error"
    main(["fit", str(rows), *flags.split(), "-o", str(tmp_path / "model.forest")])
    expected = BoostedForestRegressor(loss="absolute_error", **QUICK).fit(TABLE, Y).predict(TABLE)
    assert_array_equal(fastforest.load(tmp_path / "model.forest").predict(TABLE), expected)


@pytest.mark.parametrize(
    ("options", "y", "message"),
    [
        ({}, np.column_stack([Y, Y]), "one target"),
        ({"loss": "poisson"}, Y, "negative"),
        ({"loss": "quantile", "quantile": 1}, Y, "quantile"),
        ({"quantile": 0.9}, Y, "needs loss='quantile'"),
        ({"time_limit": 0}, Y, "time_limit"),
    ],
)
def test_bad_input_is_named(options, y, message):
    with pytest.raises(ValueError, match=message):
        BoostedForestRegressor(**options).fit(X, y)
