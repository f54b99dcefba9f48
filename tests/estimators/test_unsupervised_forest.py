import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.datasets import load_wine
from sklearn.metrics import adjusted_rand_score

from fastforest import UnsupervisedForest
from fastforest.inspection import proximity
from fastforest.training.unlabelled import clusters

X, y = load_wine(return_X_y=True)


@pytest.fixture(scope="module")
def model():
    return UnsupervisedForest(3, random_state=0).fit(X)


def test_clusters_need_no_scaling(model):
    assert adjusted_rand_score(y, model.labels_) > 0.8
    rescaled = UnsupervisedForest(3, random_state=0).fit(X * 4.0 ** np.arange(13))
    np.testing.assert_array_equal(rescaled.labels_, model.labels_)


def test_the_view_is_the_leading_eigenvectors_of_the_full_matrix(model):
    leaves = model.apply(X)
    shares = leaves[:, None] == leaves
    values, vectors = np.linalg.eigh((shares / shares.sum(axis=1, keepdims=True)).mean(axis=2))
    expected = (vectors * values * np.sqrt(len(X)))[:, [-2, -3]]
    np.testing.assert_allclose(
        model.embedding_ * np.sign(model.embedding_[0] * expected[0]), expected, atol=0.03
    )


def test_training_rows_get_their_own_place_and_cluster(model):
    np.testing.assert_array_equal(model.transform(X), model.embedding_)
    np.testing.assert_array_equal(model.predict(X), model.labels_)
    assert (model.proximity(X, 3) != proximity(model, X, 3)).nnz == 0


def test_new_rows_of_a_mixed_table_join_their_group():
    rng, group = np.random.default_rng(0), np.arange(900) % 3
    words = {name: [f"{name}{g}{rng.integers(2)}" for g in group] for name in "ab"}
    table = pd.DataFrame({**words, "c": rng.normal(4 * group), "d": rng.normal(-4 * group)})
    table = table.mask(rng.random(table.shape) < 0.05)
    model = UnsupervisedForest(3, n_estimators=50, random_state=0).fit(table[:600])
    assert adjusted_rand_score(group, [*model.labels_, *model.predict(table[600:])]) > 0.97


def test_threads_change_nothing():
    rows = np.random.default_rng(0).normal(size=(9000, 2)).cumsum(axis=1)
    one, two = (
        UnsupervisedForest(2, n_estimators=60, max_depth=4, n_jobs=n, random_state=0).fit(rows)
        for n in (1, 2)
    )
    np.testing.assert_array_equal(one.embedding_, two.embedding_)
    np.testing.assert_array_equal(one.labels_, two.labels_)


@pytest.mark.parametrize("rows", [[[1.0]], [[1.0], [2.0]], np.ones((100, 2))])
def test_rows_that_no_tree_parts_lie_at_the_origin(rows):
    np.testing.assert_allclose(UnsupervisedForest(1, random_state=0).fit_transform(rows), 0, atol=1e-9)


def test_more_clusters_than_rows_are_refused():
    with pytest.raises(ValueError, match="n_clusters=8"):
        UnsupervisedForest().fit(X[:5])


def test_sparse_rows_are_clustered_without_being_made_dense():
    group = np.arange(200) % 2
    words = np.random.default_rng(0).random((200, 16)) < 0.7 * (np.arange(16) % 2 == group[:, None])
    rows = sparse.hstack((sparse.csr_array(words), sparse.csr_array((200, 2000))), dtype=float)
    model = UnsupervisedForest(2, n_estimators=30, max_features=0.3, random_state=0).fit(rows)
    assert adjusted_rand_score(group, model.labels_) > 0.95
    np.testing.assert_array_equal(model.predict(rows), model.labels_)


def test_merging_duplicate_rows_keeps_the_view_and_the_clusters(monkeypatch):
    rng = np.random.default_rng(0)
    distinct = rng.normal(size=(150, 4)) + 3 * (np.arange(150)[:, None] % 3)
    X = distinct.repeat(rng.integers(1, 9, 150), axis=0)
    monkeypatch.setattr(clusters, "_TOLERANCE", 1e-8)
    monkeypatch.setattr(clusters, "_MAX_ITERATIONS", 500)
    merged = UnsupervisedForest(3, n_estimators=30, random_state=0).fit(X)
    monkeypatch.setattr(clusters, "_merge_duplicates", lambda _, leaves, __: (leaves, np.arange(len(leaves))))
    plain = UnsupervisedForest(3, n_estimators=30, random_state=0).fit(X)
    np.testing.assert_allclose(merged.embedding_, plain.embedding_, atol=1e-4)
    assert adjusted_rand_score(merged.labels_, plain.labels_) == 1
    np.testing.assert_array_equal(merged.transform(X), merged.embedding_)
