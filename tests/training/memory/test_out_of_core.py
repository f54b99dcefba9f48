"""Fits that hold only the rows that a group of trees draws, and fits that are refused."""

import tracemalloc

import numpy as np
import pyarrow as pa
import pytest
from scale_helpers import NOT_FEATURES, assert_same_model, mixed_table, write_parts

from fastforest import RandomForestClassifier, RandomForestQuantileRegressor, RandomForestRegressor, Table
from fastforest.data import limits
from fastforest.data.encoding import blocks
from fastforest.data.sources import files
from fastforest.engine.criteria import Target
from fastforest.engine.growth import Sampler
from fastforest.training.memory import limits as memory
from fastforest.training.memory import out_of_core
from fastforest.training.recipe import Recipe

X = np.random.default_rng(0).normal(size=(4000, 10))


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return Table(write_parts(mixed_table(), tmp_path_factory.mktemp("parts")), drop=NOT_FEATURES)


@pytest.fixture
def groups(monkeypatch):
    """Make small files stream in many blocks, and list the number of rows held for each group."""
    for module in blocks, files:
        monkeypatch.setattr(module, "CACHE_BYTES", 0)
    monkeypatch.setattr(limits, "BLOCK_BYTES", 2**16)
    monkeypatch.setattr(out_of_core, "BAG_CELLS", 2**12)
    sizes, on_rows = [], Recipe.on_rows
    monkeypatch.setattr(Recipe, "on_rows", lambda self, rows: sizes.append(len(rows)) or on_rows(self, rows))
    return sizes


@pytest.mark.parametrize(
    ("kind", "y", "options", "weights"),
    [
        (RandomForestRegressor, "amount", {"drop_missing_target": True}, None),
        (RandomForestRegressor, "amount", {"drop_missing_target": True}, "weight"),
        (RandomForestRegressor, "amount", {"drop_missing_target": True, "replace": False}, "weight"),
        (RandomForestClassifier, "label", {"class_weight": "balanced_subsample"}, None),
        (RandomForestClassifier, "label", {"equal_class_draws": True, "voting": "hard"}, None),
    ],
)
def test_groups_of_trees_make_the_same_forest(folder, groups, kind, y, options, weights):
    options = {"max_samples": 300, "oob_score": True, "random_state": 0, **options}
    expected = kind(45, **options).fit(folder, y, weights)
    assert not groups
    assert_same_model(kind(45, max_memory="50kB", **options).fit(folder, y, weights), expected)
    assert len(groups) >= 12
    assert max(groups) <= 50_000 / (2 * expected.model_.forest.n_features + 24)


def test_a_warm_start_may_stream(groups):
    options = {"max_samples": 200, "oob_score": True, "random_state": 0}
    model = RandomForestRegressor(5, warm_start=True, **options).fit(X, X[:, 0])
    model.set_params(n_estimators=9, max_memory=20_000).fit(X, X[:, 0])
    assert groups
    assert np.array_equal(
        model.oob_prediction_, RandomForestRegressor(9, **options).fit(X, X[:, 0]).oob_prediction_
    )


@pytest.mark.parametrize("max_samples", [1, 0.01, 0.5])
def test_a_bag_lists_the_rows_that_have_weight(max_samples):
    sampler = Sampler(5000, max_samples=max_samples, balanced_labels=np.arange(5000)[:, None] % 3)
    seeds = np.array([0, -7, 2**62])
    for seed, expected in zip(seeds, sampler.weights(seeds), strict=True):
        rows, weights = sampler.bag(seed)
        assert np.array_equal(rows, np.flatnonzero(expected))
        assert np.array_equal(weights, expected[rows])


@pytest.mark.usefixtures("groups")
def test_a_streamed_fit_never_holds_all_ranks(tmp_path, monkeypatch):
    monkeypatch.setattr("fastforest.data.ranks.bins._RUN_CELLS", 0)
    monkeypatch.setattr("fastforest.data.ranks.bins._LEAST_RUN_ROWS", 2**10)
    monkeypatch.setattr("fastforest.training.rows._MOST_CELLS", 2**10)
    columns = np.random.default_rng(0).integers(9, size=(101, 50_000)).astype(np.float32)
    write_parts(pa.table(list(columns), names=list(map(str, range(101)))), tmp_path)
    model = RandomForestRegressor(2, max_samples=0.01, max_memory="500kB", n_jobs=1).fit(tmp_path, "0")
    tracemalloc.start()
    model.fit(tmp_path, "0")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < columns.size  # half the size of the ranks


@pytest.mark.parametrize(
    ("given", "size"), [("2GB", 2e9), ("1.5 mib", 1.5 * 2**20), ("3k", 3000), (4e9, 4e9)]
)
def test_sizes_are_read(given, size):
    assert memory.parse_size(given) == size


@pytest.mark.parametrize("given", ["much", "2", "-1GB", "0GB", 0, 0.5, float("inf")])
def test_a_bad_max_memory_is_refused(given):
    with pytest.raises(ValueError, match="max_memory"):
        RandomForestRegressor(max_memory=given).fit(X, X[:, 0])


def test_a_limit_that_no_tree_fits_in_names_the_sample_that_would():
    with pytest.raises(MemoryError, match=r"take 80\.0 kB.*max_samples.*up to 1,136 rows"):
        RandomForestRegressor(max_memory="50kB").fit(X, X[:, 0])
    assert (
        RandomForestRegressor(2, max_memory="50kB", max_samples=1136).fit(X, X[:, 0]).model_.forest.n_trees
        == 2
    )


def test_a_quantile_forest_needs_all_ranks():
    with pytest.raises(MemoryError, match="all rows at once"):
        RandomForestQuantileRegressor(max_memory="50kB", max_samples=10).fit(X, X[:, 0])


def with_free_memory(monkeypatch, n_bytes):
    monkeypatch.setattr(memory, "SMALL_BYTES", 0)
    monkeypatch.setattr(memory, "free_bytes", lambda: n_bytes)


def test_ranks_that_cannot_fit_are_refused_before_they_are_made(monkeypatch):
    with_free_memory(monkeypatch, 100_000)
    monkeypatch.delattr(out_of_core, "rank_training")
    with pytest.raises(MemoryError, match=r"about 176\.0 kB.*100\.0 kB is free.*max_samples"):
        RandomForestRegressor(n_jobs=1).fit(X, X[:, 0])


def test_trees_stream_by_default_where_memory_is_short(monkeypatch, groups):
    model = RandomForestRegressor(6, max_samples=200, random_state=0)
    expected = model.fit(X, X[:, 0]).predict(X)
    with_free_memory(monkeypatch, 100_000)
    assert np.array_equal(model.fit(X, X[:, 0]).predict(X), expected)
    assert groups


@pytest.mark.parametrize(
    ("max_rows", "n_workers", "limit"),
    [(10**6, 2, 8 * 10**8), (10**6, 16, 10**10), (2 * 10**6, 2, 10**10), (5 * 10**7, 2, 10**10)],
)
def test_the_default_limit_is_low_only_where_that_costs_little(monkeypatch, max_rows, n_workers, limit):
    with_free_memory(monkeypatch, 2 * 10**10)
    needs = memory.Needs((5 * 10**7, 28), max_rows, Target(np.zeros((1, 1))), 100)
    assert needs.default_limit(n_workers) == limit


def test_a_forest_that_cannot_fit_is_refused_after_a_trial(monkeypatch):
    with_free_memory(monkeypatch, 2 * 10**6)
    model = RandomForestRegressor(100).fit(X, X[:, 0] > 0)  # might be large, but its trees have one split
    with pytest.raises(MemoryError, match=r"100 trees of \d+\.\d kB each.*min_samples_leaf"):
        model.fit(X, X[:, 0])
    assert set(model.predict(X).round()) == {0, 1}


def test_threads_are_counted_where_ranks_are_small(monkeypatch):
    with_free_memory(monkeypatch, 500_000)
    monkeypatch.setattr(memory, "SMALL_BYTES", 100_000)
    with pytest.raises(MemoryError, match=r"about 768\.0 kB.*8 thread.*n_jobs"):
        RandomForestRegressor(n_jobs=8).fit(X, X[:, 0])


def test_out_of_bag_estimates_that_cannot_fit_are_refused_before_trees_grow(monkeypatch):
    with_free_memory(monkeypatch, 10**6)
    monkeypatch.delattr(Recipe, "grow")
    with pytest.raises(MemoryError, match=r"about 1\.6 MB.*oob_score=False"):
        RandomForestClassifier(2, oob_score=True, n_jobs=1).fit(X, np.arange(4000) % 50)


@pytest.mark.parametrize(
    ("own", "folder", "limit", "stat"),
    [
        ("0::/job/step", "job", "memory.max", "anon 300\nfile 600\nshmem 100"),
        ("0::/", "", "memory.max", "anon 400\nfile 600"),
        ("5:cpu:/\n4:memory:/docker/a", "memory", "memory.limit_in_bytes", "total_cache 600\ntotal_rss 400"),
    ],
)
def test_a_container_limit_counts_all_its_processes_and_no_cached_files(
    tmp_path, monkeypatch, own, folder, limit, stat
):
    monkeypatch.setattr(memory, "_OWN_CGROUPS", tmp_path / "own")
    monkeypatch.setattr(memory, "_CGROUP_ROOT", tmp_path)
    (tmp_path / "own").write_text(own)
    (tmp_path / folder).mkdir(exist_ok=True)
    (tmp_path / folder / limit).write_text("max\n")
    assert memory.free_bytes() > 1000
    (tmp_path / folder / limit).write_text("1000\n")
    assert memory.free_bytes() == 0  # without counters, this process's own size is taken
    (tmp_path / folder / "memory.stat").write_text(stat)
    assert memory.free_bytes() == 600
