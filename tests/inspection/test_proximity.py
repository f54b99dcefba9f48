import numpy as np
import pytest
from mixed_table import mixed_table
from sklearn.datasets import load_digits
from sklearn.exceptions import NotFittedError
from sklearn.metrics import roc_auc_score

from fastforest import IsolationForest, RandomForestClassifier, RandomForestRegressor
from fastforest.engine.proximity.remoteness import squared_proximities
from fastforest.inspection import outlier_scores, proximity


def shared_leaves(model, X, reference=None):
    leaves = model.apply(X)
    counts = (leaves[:, None] == (leaves if reference is None else model.apply(reference))).sum(axis=2)
    if reference is None:
        np.fill_diagonal(counts, 0)
    return counts


def keep_nearest(counts, k):
    places = np.argsort(np.argsort(-counts, axis=1, kind="stable"), axis=1)
    return np.where(places < k, counts, 0)


@pytest.fixture(scope="module")
def fitted():
    X, y = mixed_table()
    return RandomForestRegressor(20, min_samples_leaf=3, random_state=0).fit(X, y), X, y > np.median(y)


@pytest.mark.parametrize("k", [1, 7, 299, 10**12])
@pytest.mark.parametrize("n_jobs", [1, 3])
def test_proximities_equal_a_count_over_all_pairs(fitted, k, n_jobs):
    model, X, _ = fitted
    found = proximity(model.set_params(n_jobs=n_jobs), X, k)
    np.testing.assert_array_equal(found.toarray(), keep_nearest(shared_leaves(model, X), k) / 20)
    assert found.indices.dtype == np.int32
    assert found.data.all()


@pytest.mark.parametrize("n_reference", [1, 5, 300])
def test_new_rows_are_compared_with_reference_rows(fitted, n_reference):
    model, X, _ = fitted
    new, reference = mixed_table(40, seed=1)[0], X[:n_reference]
    expected = keep_nearest(shared_leaves(model, new, reference), 4) / 20
    np.testing.assert_array_equal(proximity(model, new, 4, reference=reference).toarray(), expected)


@pytest.mark.parametrize("has_reference", [False, True])
def test_sampled_leaves_give_exact_values_and_nearly_the_best_rows(has_reference):
    X, y = mixed_table(600)
    model = RandomForestRegressor(30, max_depth=3, max_features=2, random_state=0).fit(X, y)
    rows, reference = (mixed_table(100, seed=1)[0], X) if has_reference else (X, None)
    counts = shared_leaves(model, rows, reference)
    found = proximity(model, rows, 5, reference=reference, max_leaf_size=32).toarray()
    assert ((found > 0).sum(axis=1) == 5).all()
    np.testing.assert_array_equal(found[found > 0], counts[found > 0] / 30)
    assert 0.95 < found.sum() * 30 / keep_nearest(counts, 5).sum() < 1


def test_duplicate_rows_find_each_other_without_comparing_all_pairs():
    X = np.arange(200_000.0)[:, None] % 2
    model = RandomForestRegressor(2, random_state=0).fit(X[:100], X[:100, 0])
    found = proximity(model, X, 3).tocoo()
    assert found.nnz == 600_000
    assert (found.data == 1).all()
    assert (found.row % 2 == found.col % 2).all()
    assert (found.row != found.col).all()
    assert not outlier_scores(model, X, X[:, 0]).any()


def test_outlier_scores_follow_their_definition(fitted):
    model, X, y = fitted
    sums = ((shared_leaves(model, X) / 20) ** 2 * (y[:, None] == y)).sum(axis=1)
    remoteness, scores = 1 / np.maximum(sums, 0.5 / 400), outlier_scores(model, X, y)
    for rows in (y, ~y):
        offsets = remoteness[rows] - np.median(remoteness[rows])
        np.testing.assert_allclose(scores[rows], offsets / (1.4826 * np.median(abs(offsets))), atol=1e-9)
    labelled = X.assign(label=np.where(y, "high", "low"))
    np.testing.assert_array_equal(outlier_scores(model, labelled, "label"), scores)
    np.testing.assert_array_equal(outlier_scores(model, X), outlier_scores(model, X, np.ones(300)))


def test_sampled_sums_of_squares_are_unbiased():
    X, y = mixed_table(600)
    model, groups = IsolationForest(n_estimators=20, random_state=0).fit(X), (y > 1).astype(np.int32)
    exact = ((shared_leaves(model, X) / 20) ** 2 * (groups[:, None] == groups)).sum(axis=1)
    ratios = squared_proximities(model.model_.forest, model.apply(X), groups, 32, 2) / exact
    assert ratios.mean() == pytest.approx(1, abs=0.02)
    assert 0 < ratios.std() < 0.15


def test_flipped_labels_get_the_highest_scores():
    X, y = load_digits(return_X_y=True)
    is_flipped = np.arange(len(y)) % 50 == 0
    y = (y + 3 * is_flipped) % 10
    model = RandomForestClassifier(50, random_state=0).fit(X, y)
    assert roc_auc_score(is_flipped, outlier_scores(model, X, y)) > 0.98


def test_bad_arguments_are_named(fitted):
    model, X, y = fitted
    with pytest.raises(ValueError, match="'k' parameter"):
        proximity(model, X, 0)
    with pytest.raises(TypeError, match="not DataFrame"):
        proximity(X, X)
    with pytest.raises(NotFittedError):
        proximity(RandomForestRegressor(), X)
    with pytest.raises(ValueError, match="pass the limit"):
        proximity(model, X.iloc[np.arange(50_000) % 300], 50_000)
    with pytest.raises(ValueError, match="X has 300 rows, but y has 299"):
        outlier_scores(model, X, y[1:])
    with pytest.raises(ValueError, match="missing in 1 row"):
        outlier_scores(model, X, [np.nan, *y[1:]])
    with pytest.raises(ValueError, match="has fractions"):
        outlier_scores(model, X, y + 0.5)


def test_small_data_is_exact_however_large_its_leaves():
    X, y = mixed_table(600)
    model = RandomForestRegressor(10, max_depth=1, max_features=1, random_state=0).fit(X, y)
    np.testing.assert_array_equal(
        proximity(model, X).toarray(), keep_nearest(shared_leaves(model, X), 10) / 10
    )


def test_a_misspelt_label_scores_highest():
    rows = np.random.default_rng(0).normal(size=(200, 2))
    labels = np.array(["dgo", *np.where(rows[1:, 0] > 0, "cat", "dog")])
    model = RandomForestClassifier(20, random_state=0).fit(rows, labels)
    assert outlier_scores(model, rows, labels).argmax() == 0
