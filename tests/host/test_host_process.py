"""The library inside another program. One subprocess for each threading layer runs every scenario."""

import json
import os
import subprocess
import sys
import threading
from pathlib import Path

import joblib
import numpy as np
import pytest

from fastforest import RandomForestClassifier, RandomForestRegressor
from fastforest.data.ranks import ranking
from fastforest.engine.growth import builder
from fastforest.engine.runtime.threads import map_in_threads
from fastforest.model import workers
from fastforest.model.workers import count_workers

X = np.random.default_rng(0).normal(size=(3000, 6))


@pytest.fixture(scope="module", params=["omp", "workqueue"])
def seen(request):
    if sys.platform != "linux":
        pytest.skip("The scenarios fork.")
    pytest.importorskip("numba.np.ufunc.omppool", exc_type=ImportError)
    RandomForestRegressor(6, n_jobs=2).fit(X, X[:, 0]).predict(X)  # so that the subprocesses need not compile
    variables = {
        "NUMBA_THREADING_LAYER": request.param,
        "NUMBA_NUM_THREADS": "2",
        "OMP_WAIT_POLICY": "passive",
        "PYTHONPATH": str(Path(__file__).parents[2]),
    }
    program = [sys.executable, str(Path(__file__).with_name("host_program.py"))]
    done = subprocess.run(program, env=os.environ | variables, capture_output=True, text=True, timeout=600)
    assert done.returncode == 0, done.stderr
    assert done.stdout, done.stderr
    seen = json.loads(done.stdout)
    assert seen["layer"] == request.param
    return seen


def test_an_ordinary_process_takes_the_prange_path(seen):
    assert seen["helpers"] == {"omp": 0, "workqueue": 1}[seen["layer"]]


def test_a_tiny_job_wakes_no_threads(seen):
    assert not seen["tiny jobs start threads"]


def test_no_setting_of_the_host_changes(seen):
    assert seen["after"] == seen["before"]
    assert seen["after"]["start method"] is None
    assert seen["host's thread count"] == 1


def test_eight_threads_get_the_serial_answers(seen):
    assert seen["eight threads"] == [[True] * 8] * 3


def test_children_get_the_serial_answers_on_all_their_cores(seen):
    assert seen["children"] == dict.fromkeys(["parent", "late import", "fork", "spawn"], True)
    assert seen["helpers in a child"] == 1


def test_the_host_can_use_prange_in_a_child_forked_after_a_fit(seen):
    assert seen["host's prange in a child"] == 45


def test_a_child_forked_while_a_kernel_loads_can_compile(seen):
    assert seen["fork while loading"] == 7


def test_ctrl_c_stops_long_calls_and_keeps_the_model(seen):
    assert seen["interrupts"] == {"fit": True, "predict": True, "model is kept": True}


def test_many_fits_and_predictions_leak_nothing(seen):
    assert seen["growth"]["bytes"] < 4 * 2**20
    assert seen["growth"]["objects"] < 200
    assert seen["growth"]["files"] == 0


def test_threads_can_work_after_the_main_thread_has_ended(seen):
    assert seen["after main"] == [True, [1, 2]]


def test_a_memory_error_keeps_the_earlier_model(monkeypatch):
    model = RandomForestRegressor(3).fit(X, X[:, 0])
    before = model.predict(X)
    monkeypatch.setattr(builder, "new_buffers", lambda *_: np.empty(2**60, np.uint8))
    with pytest.raises(MemoryError):
        model.fit(X[:, :2], X[:, 1])
    assert np.array_equal(model.predict(X), before)


@pytest.mark.parametrize(
    ("kind", "call"),
    [
        (RandomForestRegressor, lambda model: model.predict(X)),
        (RandomForestRegressor, lambda model: model.apply(X)),
        (RandomForestClassifier, lambda model: model.predict(X)),
        (RandomForestClassifier, lambda model: model.predict_proba(X)),
        (RandomForestClassifier, lambda model: next(model.predict_batches(X))["prediction"]),
    ],
)
def test_a_refit_during_a_prediction_leaves_it_the_earlier_model(monkeypatch, kind, call):
    model = kind(3).fit(X, 1 * (X[:, 0] > 0))
    expected, earlier, bounded = call(model), model.model_.forest, ranking._bounded

    def rank_and_refit(blocks):
        monkeypatch.undo()
        model.fit(X[:500] + 1, 5 + (X[:500, 1] > 0))
        return bounded(blocks)

    monkeypatch.setattr(ranking, "_bounded", rank_and_refit)
    assert np.array_equal(call(model), expected)
    assert model.model_.forest is not earlier


def test_work_goes_on_where_no_thread_can_be_started(monkeypatch):
    model = RandomForestRegressor(6, n_jobs=1).fit(X, X[:, 0])
    serial = model.predict(X)

    def refuse(_):
        raise RuntimeError("can't start new thread")

    monkeypatch.setattr(threading.Thread, "start", refuse)
    assert np.array_equal(model.set_params(n_jobs=os.cpu_count() + 1).predict(X), serial)


def test_an_error_in_a_helper_thread_reaches_the_caller():
    with pytest.raises(ZeroDivisionError):
        map_in_threads(lambda number: 1 / number, range(-20, 20), 3)


@pytest.fixture
def sixteen_cores(monkeypatch):
    monkeypatch.setattr(workers, "_usable_cores", workers._usable_cores.__wrapped__)
    monkeypatch.setattr(workers.numba.config, "NUMBA_NUM_THREADS", 16)
    monkeypatch.setattr(joblib, "cpu_count", lambda: 16)
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)


@pytest.mark.usefixtures("sixteen_cores")
def test_limits_on_cores_are_respected(monkeypatch):
    assert [count_workers(n_jobs) for n_jobs in (None, -1, -2, -99, 3)] == [16, 16, 15, 1, 3]
    with joblib.parallel_config(n_jobs=5):
        assert [count_workers(None), count_workers(-1)] == [5, 16]
    monkeypatch.setattr(joblib, "cpu_count", lambda: 4)  # where joblib reports a container's quota
    assert count_workers(None) == 4
    monkeypatch.setenv("OMP_NUM_THREADS", "2,1")
    assert [count_workers(None), count_workers(-1)] == [2, 2]


def test_a_joblib_worker_keeps_to_its_share():
    with joblib.parallel_config("loky", inner_max_num_threads=1):
        assert joblib.Parallel(2)([joblib.delayed(count_workers)(-1)]) == [1]
