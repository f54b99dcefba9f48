"""A Parquet folder: fits that hold all ranks or grow groups of trees, alone and on two Dask workers."""

import tempfile
from functools import cache
from pathlib import Path

from benchmarks.scale import load_kernels, write_folder
from benchmarks.suite.harness import SIZES, Timed
from fastforest import RandomForestClassifier

ROWS = {"small": 10_000, "large": 4_000_000}


@cache
def folder_of(size):
    root = tempfile.TemporaryDirectory()  # deleted at exit
    return root, write_folder(Path(root.name, size), ROWS[size], ROWS[size] // 20)


def forest_for(size, ranks):
    # All ranks take 56 bytes a row.
    max_memory = ROWS[size] * {"held": 56, "in groups": 16}[ranks]
    return RandomForestClassifier(40, max_samples=0.02, min_samples_leaf=20, max_memory=max_memory)


class FromFiles(Timed):
    params = (SIZES, ["held", "in groups"])
    param_names = ("size", "ranks")

    def setup(self, size, ranks):
        self.folder, self.forest = folder_of(size)[1], forest_for(size, ranks)
        load_kernels()

    def time_fit(self, *_):
        self.forest.fit(self.folder, "y")

    def peakmem_fit(self, *_):
        self.forest.fit(self.folder, "y")


class OnDask(Timed):
    params = FromFiles.params
    param_names = FromFiles.param_names

    def setup(self, size, ranks):
        from distributed import Client

        from fastforest.dask import fit, predict

        self.fit, self.predict = fit, predict
        self.folder, self.forest = folder_of(size)[1], forest_for(size, ranks)
        self.client = Client(n_workers=2, threads_per_worker=1, dashboard_address=None)
        self.time_fit()  # the workers load their kernels

    def teardown(self, *_):
        self.client.close()

    def time_fit(self, *_):
        self.fit(self.forest, self.folder, "y", client=self.client)

    def time_predict(self, *_):
        self.predict(self.forest, self.folder).compute()
