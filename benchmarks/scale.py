"""Large fits from Parquet, on one machine and on Dask: ``python -m benchmarks.scale CASE``.

Files are written to a temporary folder and deleted. Each measurement runs in a fresh process, after a
small fit that loads the kernels, so its peak memory is its own and includes the interpreter.
"""

import argparse
import multiprocessing
import os
import resource
import signal
import sys
import tempfile
import threading
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from benchmarks import synthetic
from fastforest import RandomForestClassifier

MILLION = 10**6


def write_folder(folder: Path, n_rows: int, file_rows: int = MILLION) -> Path:
    """Write the `binary` workload, with other rows in each file."""
    folder.mkdir()
    for part, start in enumerate(range(0, n_rows, file_rows)):
        X, y = synthetic.regression(min(file_rows, n_rows - start), seed=part)
        table = pa.table({f"x{k}": column for k, column in enumerate(X.T)} | {"y": y > 0})
        pq.write_table(table, folder / f"part-{part}.parquet", use_dictionary=False)
    return folder


def in_fresh_process(function: Callable[..., Any], *arguments: Any) -> Any:
    """Call a function in a process whose memory owes nothing to this one's."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("forkserver")) as pool:
        return pool.submit(function, *arguments).result()


def load_kernels() -> None:
    """Fit and predict on a few rows."""
    X, y = synthetic.binary(5000)
    RandomForestClassifier(4).fit(X, y).predict(X)


def measured(label: str, call: Callable[[], Any]) -> Any:
    """Print the time of a call, and the process's peak memory so far."""
    started, cpu = time.perf_counter(), time.process_time()
    result = call()
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    seconds = f"{time.perf_counter() - started:.2f} s, {time.process_time() - cpu:.2f} s of CPU"
    print(f"{label}: {seconds}, peak {peak / 1e9:.2f} GB", flush=True)
    return result


def _fit(folder: Path, options: dict[str, Any], scores: bool = False) -> None:
    load_kernels()
    model = RandomForestClassifier(random_state=0, **options)
    measured(f"fit {folder.name}", lambda: model.fit(folder, "y"))
    print(f"model: {model.nbytes_ / 1e6:.0f} MB", flush=True)
    if scores:
        batches = model.predict_batches(folder, keep=["y"])
        counts = ((np.sum(np.equal(batch["y"], batch["prediction"])), len(batch)) for batch in batches)
        right, n_rows = measured(f"score {folder.name}", lambda: np.sum(list(counts), axis=0))
        print(f"accuracy on {n_rows:,} rows: {right / n_rows:.4f}")


def ten_million(root: Path) -> None:
    """Fit 20 trees on one million rows, and on ten million."""
    for millions in 1, 10:
        folder = write_folder(root / f"{millions}M", millions * MILLION)
        in_fresh_process(_fit, folder, {"n_estimators": 20, "min_samples_leaf": 50})


def fifty_million(root: Path) -> None:
    """Fit and score 5.7 GB of files, whose ranks would take 2.8 GB."""
    options = {"n_estimators": 100, "max_samples": 0.02, "min_samples_leaf": 20}
    in_fresh_process(_fit, write_folder(root / "50M", 50 * MILLION), options, True)


def two_workers(root: Path) -> None:
    """Fit 100 trees on a million rows with two threads, and with two Dask workers of one thread."""
    from distributed import Client

    import fastforest.dask

    folder, model = write_folder(root / "1M", MILLION), RandomForestClassifier(n_jobs=2, random_state=0)
    load_kernels()
    with Client(n_workers=2, threads_per_worker=1, dashboard_address=None) as client:
        client.run(load_kernels)
        fastforest.dask.fit(RandomForestClassifier(4), write_folder(root / "few", 5000), "y")
        for _ in range(2):
            measured("local", lambda: model.fit(folder, "y"))
            measured("Dask (CPU and peak are the client's)", lambda: fastforest.dask.fit(model, folder, "y"))


def ctrl_c(_: Path) -> None:
    """Time the wait after Ctrl-C, at several moments of a fit and of a prediction on a million rows."""
    signal.signal(signal.SIGINT, signal.default_int_handler)
    load_kernels()
    X, y = synthetic.binary(MILLION)
    model = RandomForestClassifier(1000, max_samples=5000).fit(X, y)
    calls = {"fit": lambda: RandomForestClassifier().fit(X, y), "predict": lambda: model.predict(X)}
    for name, call in calls.items():
        for delay in 0.1, 0.6, 1.3:
            due = time.perf_counter() + delay
            threading.Timer(delay, os.kill, (os.getpid(), signal.SIGINT)).start()
            try:
                call()
            except KeyboardInterrupt:
                print(f"{name}, interrupted at {delay} s: stopped {time.perf_counter() - due:.2f} s later")


def main() -> None:
    """Run one case."""
    cases = {
        case.__name__.replace("_", "-"): case for case in (ten_million, fifty_million, two_workers, ctrl_c)
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("case", choices=cases)
    with tempfile.TemporaryDirectory() as root:
        cases[parser.parse_args().case](Path(root))


if __name__ == "__main__":
    main()
