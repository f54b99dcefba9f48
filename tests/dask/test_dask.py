"""Fits and predictions on a real cluster of worker processes on loopback."""

import os
import signal

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from scale_helpers import NOT_FEATURES, assert_same_model, mixed_table, write_parts
from sklearn.base import clone

from fastforest import RandomForestClassifier, RandomForestQuantileRegressor, RandomForestRegressor, Table

distributed = pytest.importorskip("distributed")
dd = pytest.importorskip("dask.dataframe")

import fastforest.dask  # noqa: E402
from fastforest.dask import inputs, ranks  # noqa: E402

TABLE = mixed_table()
REGRESSOR = RandomForestRegressor(12, drop_missing_target=True, categorical_features=["code"], random_state=0)
CLASSIFIER = RandomForestClassifier(12, max_samples=400, oob_score=True, random_state=0)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return Table(write_parts(TABLE, tmp_path_factory.mktemp("parts")), drop=NOT_FEATURES)


@pytest.fixture(scope="module")
def client():
    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "memory_limit": "4GB"}
    with distributed.LocalCluster(n_workers=2, threads_per_worker=1, **options) as cluster:  # noqa: SIM117
        with distributed.Client(cluster) as client:
            yield client


def test_dealt_trees_equal_the_local_forest(client, folder):
    expected = clone(REGRESSOR).fit(folder, "amount", "weight", "shop")
    with distributed.get_task_stream(client) as stream:
        model = fastforest.dask.fit(clone(REGRESSOR), folder, "amount", "weight", "shop", client=client)
    assert_same_model(model, expected)
    assert len({task["worker"] for task in stream.data if "grow_on_all" in task["key"]}) == 2


def test_dealt_bags_equal_the_local_boosted_forest(client, folder):
    boosted = fastforest.BoostedForestRegressor(
        n_bags=3, max_stages=20, drop_missing_target=True, random_state=0
    )
    expected = clone(boosted).fit(folder, "amount", "weight", "shop")
    with distributed.get_task_stream(client) as stream:
        model = fastforest.dask.fit(boosted, folder, "amount", "weight", "shop", client=client)
    assert_same_model(model, expected)
    assert len({task["worker"] for task in stream.data if "boost_on_all" in task["key"]}) == 2


def test_groups_draw_from_all_of_files_sorted_by_the_target(client, folder):
    expected = clone(CLASSIFIER).fit(folder, "label")
    with distributed.get_task_stream(client) as stream:
        model = fastforest.dask.fit(clone(CLASSIFIER).set_params(max_memory="50kB"), folder, "label")
    assert_same_model(model, expected)
    assert any("grow_on_drawn" in task["key"] for task in stream.data)
    assert not any("Matrix" in task["key"] for task in stream.data)


def test_calibration_equals_the_local_one(client, folder):
    model = clone(CLASSIFIER).set_params(calibrate=True, oob_score=False)
    expected = clone(model).fit(folder, "label").predict_proba(folder)
    answers = fastforest.dask.predict(fastforest.dask.fit(model, folder, "label"), folder, probabilities=True)
    assert np.array_equal(answers.compute().iloc[:, 1:], expected)


@pytest.mark.parametrize("max_memory", [None, "50kB"])
def test_forests_whose_leaves_are_filled_afterwards_equal_the_local_ones(client, folder, max_memory):
    rng, options = np.random.default_rng(0), {"n_estimators": 8, "random_state": 0}
    flags, times = rng.random(len(TABLE)) < 0.6, rng.integers(0, 50, len(TABLE))

    def both(model, y, **roles):
        spread = fastforest.dask.fit(clone(model).set_params(max_memory=max_memory), folder, y, **roles)
        return spread, model.fit(folder, y, **roles)

    pair = both(fastforest.RandomSurvivalForest(max_samples=400, **options), np.column_stack([flags, times]))
    assert np.array_equal(*(model.predict_survival_function(folder, [9, 30]) for model in pair))
    pair = both(RandomForestQuantileRegressor(max_samples=400, **options), times)
    assert np.array_equal(*(model.predict(folder, 0.9) for model in pair))
    if max_memory is None:  # a causal tree always draws from half of the rows
        pair = both(fastforest.CausalForest(**options), times, treatment=flags)
        assert np.array_equal(*(model.predict_interval(folder) for model in pair))
        effects = fastforest.dask.predict(pair[0], folder).compute()["prediction"]
        assert np.array_equal(effects, pair[1].predict(folder))


def test_columns_with_more_values_than_bins_get_the_local_bins(client, tmp_path):
    """So many columns and rows are binned in two runs, and in float64 only beside the last column."""
    rng = np.random.default_rng(0)
    columns = {f"c{k}": np.zeros(140_000, np.float32) for k in range(256)}
    columns |= {
        "c0": np.sinh(9 * rng.normal(size=140_000)).astype(np.float32),
        "last": rng.normal(size=140_000),
    }
    pq.write_table(pa.table(columns), tmp_path / "wide.parquet")
    model, y = RandomForestRegressor(1, max_samples=50, random_state=0), columns["last"]
    assert_same_model(fastforest.dask.fit(clone(model), tmp_path, y), model.fit(tmp_path, y))


def test_a_dataframe_equals_its_pandas_frame(client):
    frame = TABLE.drop_columns(["amount", "weight", "shop"]).to_pandas()
    expected = clone(CLASSIFIER).fit(frame[2500:], "label")
    data = dd.from_pandas(frame, npartitions=5)
    data = data[data["x"] >= frame["x"][2500]]  # the first partitions are empty
    assert_same_model(fastforest.dask.fit(clone(CLASSIFIER), data, "label"), expected)
    model = fastforest.dask.fit(clone(CLASSIFIER), data.drop(columns="label"), data["label"])
    assert_same_model(model, expected)

    answers = fastforest.dask.predict(model, data, keep="x", probabilities=True)
    computed = answers.compute()
    assert answers.npartitions == 5
    assert list(computed) == ["x", "prediction", "probability_high", "probability_middle"]
    assert computed.index.equals(frame.index[2500:])
    assert computed["prediction"].tolist() == model.predict(frame[2500:]).tolist()
    assert np.array_equal(computed.iloc[:, 2:], model.predict_proba(frame[2500:]))


def test_files_are_predicted_in_order_by_the_model_as_it_was(client, folder):
    model = clone(REGRESSOR).fit(folder, "amount")
    answers, expected = fastforest.dask.predict(model, folder, keep=["town", "shop"]), model.predict(folder)
    model.fit(folder, "weight")
    computed = answers.compute()
    assert answers.npartitions == 3
    assert np.array_equal(computed["prediction"], expected)
    assert computed[["town", "shop"]].to_dict("list") == TABLE.select(["town", "shop"]).to_pydict()


def test_folder_names_are_a_column(client, tmp_path):
    zones = np.array(["007", "7", "east"])[TABLE["code"].to_numpy() % 3]
    pq.write_to_dataset(pa.table({"x": TABLE["x"], "y": TABLE["weight"], "zone": zones}), tmp_path, ["zone"])
    model = RandomForestRegressor(3, random_state=0)
    assert_same_model(fastforest.dask.fit(clone(model), tmp_path, "y"), model.fit(tmp_path, "y"))
    computed = fastforest.dask.predict(model, tmp_path, keep="zone").compute()
    assert np.array_equal(computed["prediction"], model.predict(tmp_path))
    assert computed["zone"].tolist() == sorted(zones)


def test_tasks_that_hold_every_thread_can_fit(client, folder):
    tasks = [
        client.submit(fastforest.dask.fit, clone(CLASSIFIER), folder, "label", workers=worker, pure=False)
        for worker in client.nthreads()
    ]
    expected = clone(CLASSIFIER).fit(folder, "label")
    for task in tasks:
        assert_same_model(task.result(timeout=600), expected)


def test_an_adaptive_cluster_without_workers_is_woken():
    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "protocol": "tcp://"}
    with distributed.LocalCluster(n_workers=0, threads_per_worker=1, processes=False, **options) as cluster:
        cluster.adapt(minimum=0, maximum=1, interval="50ms", wait_count=10_000)
        with distributed.Client(cluster, set_as_default=False) as client:
            assert len(ranks.capacity_of(client, "1GB").threads) == 1


def test_a_partition_that_comes_back_different_is_refused():
    frame = pd.DataFrame({"a": [1, 2, 3]})
    with pytest.raises(ValueError, match="computed again and differs"):
        inputs._select(frame[::-1], inputs._describe(frame)[1], ["a"])


@pytest.mark.parametrize(
    ("model", "y", "error", "message"),
    [
        (REGRESSOR, "amuont", ValueError, "Did you mean 'amount'"),
        (RandomForestRegressor(), "amount", ValueError, "missing in 62 rows"),
        (RandomForestClassifier(max_memory="50kB"), "label", MemoryError, "max_samples"),
        (fastforest.IsolationForest(), "weight", TypeError, "not IsolationForest"),
        (fastforest.CausalForest(), "weight", TypeError, "needs a treatment"),
    ],
)
def test_a_bad_fit_is_refused(client, folder, model, y, error, message):
    with pytest.raises(error, match=message):
        fastforest.dask.fit(model, folder, y)
    assert not hasattr(model, "fit_")


def test_bad_data_is_refused_before_anything_is_computed(client, folder):
    model = clone(CLASSIFIER).fit(folder, "label")
    with pytest.raises(TypeError, match="not a DataFrame"):
        fastforest.dask.fit(model, TABLE.to_pandas(), "label")
    with pytest.raises(ValueError, match=r"lacks columns.*'town'"):
        fastforest.dask.predict(model, dd.from_pandas(TABLE.drop_columns("town").to_pandas()))


@pytest.mark.parametrize(("max_memory", "killed_at"), [(None, "grow_on_all"), ("50kB", "mean_out_of_bag")])
def test_killing_a_worker_mid_fit_changes_nothing(client, folder, monkeypatch, max_memory, killed_at):
    client.wait_for_workers(2)
    process_ids, submit, killed = client.run(os.getpid), ranks.ClusterRanks._submit, []

    def submit_and_kill(self, function, *arguments, **options):
        future = submit(self, function, *arguments, **options)
        if killed_at in future.key and not killed:
            distributed.wait(future)
            killed.append(process_ids[client.who_has([future])[future.key][0]])
            os.kill(killed[0], signal.SIGKILL)
        return future

    monkeypatch.setattr(ranks.ClusterRanks, "_submit", submit_and_kill)
    model = fastforest.dask.fit(clone(CLASSIFIER).set_params(max_memory=max_memory), folder, "label")
    assert killed
    assert_same_model(model, clone(CLASSIFIER).fit(folder, "label"))


def test_intervals_quantiles_and_reasons_equal_those_of_batches():
    frame = pd.DataFrame(np.random.default_rng(0).random((200, 2)), columns=["a", "b"])
    model = RandomForestQuantileRegressor(20, oob_score=True, random_state=0).fit(frame, frame["a"])
    options = {"level": 0.8, "quantiles": [0.1, 0.9], "reasons": 1}
    found = fastforest.dask.predict(model, dd.from_pandas(frame, npartitions=2), **options).compute(
        scheduler="sync"
    )
    assert found.to_dict("list") == next(model.predict_batches(frame, **options)).to_pydict()
