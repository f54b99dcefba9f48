"""Files in and out: a fit from Parquet or CSV, and the model file beside scikit-learn's pickle."""

import pickle
import tempfile
from pathlib import Path

import pyarrow as pa
from pyarrow import csv, parquet

import fastforest
from benchmarks import libraries
from benchmarks.suite import forests
from benchmarks.suite.harness import LIBRARIES, SIZES, Timed, load
from benchmarks.workloads import WORKLOADS

MILLION_ROWS = ["binary", "regression", "flights_3m"]
FORMATS = {"parquet": (parquet.write_table, parquet.read_table), "csv": (csv.write_csv, csv.read_csv)}


class InFolder(Timed):
    folder = None  # asv also tears down a case that was skipped before it had one

    def new_path(self):
        self.folder = tempfile.TemporaryDirectory()
        return Path(self.folder.name, "file")

    def teardown(self, *_):
        if self.folder:
            self.folder.cleanup()


class ModelFile(InFolder):
    params = (MILLION_ROWS, SIZES, LIBRARIES)
    param_names = ("workload", "size", "library")

    def setup(self, name, size, library):
        self.forest, self.path = forests.fitted_forest(name, size, library), self.new_path()
        self.time_save(name, size, library)

    def time_save(self, name, size, library):
        if library == libraries.OURS:
            self.forest.save(self.path)
        else:
            with self.path.open("wb") as file:
                pickle.dump(self.forest, file, pickle.HIGHEST_PROTOCOL)

    def time_load(self, name, size, library):
        if library == libraries.OURS:
            fastforest.load(self.path)
        else:
            with self.path.open("rb") as file:
                pickle.load(file)

    def track_file_size(self, *_):
        return self.path.stat().st_size

    track_file_size.unit = "bytes"


class FitFromFile(InFolder):
    params = (["binary", "flights_3m", "adult"], SIZES, list(FORMATS))
    param_names = ("workload", "size", "format")

    def setup(self, name, size, file_format):
        split, (write, self.read) = load(name, size).table, FORMATS[file_format]
        self.table, self.path = (
            split.X_train.append_column("target", pa.array(split.y_train)),
            self.new_path(),
        )
        write(self.table, self.path)
        self.forest = libraries.make_forest(libraries.OURS, WORKLOADS[name])
        libraries.warm_up(libraries.OURS, WORKLOADS[name], split)

    def time_fit_from_file(self, *_):
        self.forest.fit(self.path, "target")

    def time_fit_in_memory(self, *_):
        self.forest.fit(self.table, "target")

    def time_read_by_pyarrow(self, *_):
        self.read(self.path)
