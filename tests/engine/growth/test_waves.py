import numpy as np
import pytest
from scipy import sparse

from fastforest.engine.growth import waves
from fastforest.engine.growth.search import dense
from fastforest.engine.ranks.inputs import SparseRanks
from tests.engine.harness import Fit, assert_same_forest, make_target


@pytest.fixture
def n_spliced(monkeypatch):
    """Share out even the smallest trees, and list how many pieces each batch had."""
    counts, splice = [], waves.splice

    def count_and_splice(job, n_parts, n_workers):
        counts.append(n_parts)
        splice(job, n_parts, n_workers)

    monkeypatch.setattr(waves, "_CELLS_PER_WORKER", 1)
    monkeypatch.setattr(waves, "splice", count_and_splice)
    return counts


def table(criterion="squared_error", n_classes=0, n_outputs=1):
    """Return rows with a category, and with columns that turn constant or wholly missing near the root."""
    rng = np.random.default_rng(0)
    X = rng.standard_normal((3000, 20))
    X[:, 1] = np.arange(len(X)) % 7
    X[X[:, 0] > -0.5, 2:5] = np.nan
    X[X[:, 0] < 0.5, 5:9] = 0
    return X, make_target(rng, 3 * X[:, 0] + X[:, 1] % 2, criterion, n_classes, n_outputs)


def assert_same_on_any_workers(X, y, criterion="squared_error", **options):
    alone = Fit(X, y, criterion, **options)
    for n_workers in 3, 8:
        shared = Fit(X, y, criterion, n_workers=n_workers, **options)
        assert_same_forest(alone.forest, shared.forest)
        np.testing.assert_array_equal(alone.gains, shared.gains)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"n_trees": 2, "bootstrap": True, "max_features": 4, "n_levels": [0, 7] + [0] * 18},
        {"max_features": 12, "max_features_per_tree": 15},
        {"max_depth": 1},
        {"max_depth": 5},
        {"min_samples_leaf": 200},
        {"min_weight_fraction_leaf": 0.02, "weights": np.linspace(0, 3, 3000)},
        {"min_impurity_decrease": 0.01},
        {"random_cuts": True, "max_features": 1},
    ],
    ids=lambda options: ",".join(options),
)
def test_trees_in_parts_are_those_of_one_worker(n_spliced, options):
    assert_same_on_any_workers(*table(), **options)
    assert len(n_spliced) == 2


@pytest.mark.parametrize("task", [("gini", 5, 1), ("gini", 3, 2), ("squared_error", 0, 3)], ids=str)
def test_leaves_of_several_values_are_spliced(n_spliced, task):
    assert_same_on_any_workers(*table(*task), task[0], max_features=5)
    assert min(n_spliced) > 3


def test_sparse_trees_in_parts_are_those_of_one_worker(n_spliced):
    X, y = table()
    X = np.where(X > 1, X, 0)

    def as_sparse(ranks):
        return SparseRanks(sparse.csr_array(ranks), np.zeros(X.shape[1], np.uint16))

    assert_same_on_any_workers(X, y, convert=as_sparse, max_features=10)
    assert min(n_spliced) > 3


def test_rows_that_are_handed_over_keep_their_numbers(n_spliced, monkeypatch):
    monkeypatch.setattr(dense, "_COPY_BYTES", (28_000, 20_000))
    assert_same_on_any_workers(*table())
    assert min(n_spliced) > 3


def test_waves_end_where_each_split_peels_off_one_row(n_spliced):
    X = np.arange(120.0)[:, None]
    assert_same_on_any_workers(X, np.arange(120) % 2 * 1.1)
    assert n_spliced[0] <= 2 * 3 * waves._TOPS_PER_WORKER + 1


def test_a_root_that_cannot_split_is_the_only_part(n_spliced):
    assert_same_on_any_workers(table()[0], np.full(3000, 0.1))
    assert n_spliced == [1, 1]


def test_best_first_trees_are_grown_whole(n_spliced):
    assert_same_on_any_workers(*table(), max_leaf_nodes=20)
    assert not n_spliced
