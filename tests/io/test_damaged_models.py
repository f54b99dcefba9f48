"""A damaged model must raise ModelFileError, or else be a model that every kernel can safely use."""

import json
import pickle
import random
import tracemalloc
import zipfile
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pytest

from fastforest import (
    BoostedForestClassifier,
    RandomForestClassifier,
    RandomForestQuantileRegressor,
    RandomForestRegressor,
    load,
)
from fastforest.io.archive import read_archive, write_archive
from fastforest.io.checks import ModelFileError

RNG = np.random.default_rng(0)
TABLE = pa.table(
    {"x": RNG.normal(size=60), "shop": RNG.choice(list("abcd"), 60), "at": np.arange(60).astype("M8[D]")}
)
ODD_VALUES = [None, True, -1, 0, 1, 2, 7, 2**31, 10**30, -0.5, 1e308, "", "x", [], {}, [[]], {"array": 0}]


@pytest.fixture(scope="module", params=["numbers", "classes", "boosted"])
def model(request):
    y, weights = np.arange(60) % 3, np.arange(60) % 4
    if request.param == "numbers":
        return RandomForestRegressor(3, random_state=0).fit(TABLE, y, weights)
    if request.param == "boosted":
        return BoostedForestClassifier(n_bags=2, max_stages=2, random_state=0).fit(TABLE, y)
    return RandomForestClassifier(3, equal_class_draws=True, random_state=0).fit(TABLE, y.astype(str))


@pytest.fixture
def path(model, tmp_path):
    model.save(tmp_path / "model.forest", keep_rows=True)
    return tmp_path / "model.forest"


def loaded_or_none(path):
    try:
        return load(path)
    except ModelFileError:
        return None


def assert_safe(model):
    """Walk every tree by indexing NumPy arrays, which checks bounds, and then use the kernels."""
    forest, n_bins = model.model_.forest, np.diff(model.model_.bins.edge_start)
    for tree in range(forest.n_trees):
        nodes, leaves = [int(forest.node_start[tree])], []
        for node in nodes:
            assert node < forest.node_start[tree + 1]
            feature, child = forest.feature_code[node] >> 1, int(forest.child[node])
            assert forest.level_start[feature] < 0 or (
                forest.level_start[feature] + n_bins[feature] <= forest.level_order.shape[1]
            )
            assert child != 0
            nodes += [node + child, node + child + 1] if child > 0 else []
            leaves += [~child] if child < 0 else []
        assert sorted(leaves) == list(range(len(forest.leaf_values(tree))))
    assert len(model.predict(TABLE)) == len(TABLE)


def alter(estimator, **parts):
    estimator.fit_ = replace(estimator.fit_, model=replace(estimator.model_, **parts))


def with_header(path, change):
    with zipfile.ZipFile(path) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    header = json.loads(members["model.json"])
    change(header)
    with zipfile.ZipFile(path.with_suffix(".changed"), "w") as archive:
        for name, content in (members | {"model.json": json.dumps(header)}).items():
            archive.writestr(name, content)
    return path.with_suffix(".changed")


def places(node):
    for key in node if isinstance(node, dict) else range(len(node)):
        yield node, key
        if isinstance(node[key], dict | list):
            yield from places(node[key])


def test_a_cut_file_is_refused(path):
    content = path.read_bytes()
    for length in [0, len(content) - 1, *random.Random(0).sample(range(len(content)), 50)]:
        path.write_bytes(content[:length])
        with pytest.raises(ModelFileError, match="Cannot load"):
            load(path)


def test_an_altered_byte_never_alters_a_prediction(model, path):
    content, rng, expected = path.read_bytes(), random.Random(0), model.predict(TABLE)
    for _ in range(150):
        altered = bytearray(content)
        altered[rng.randrange(len(content))] ^= rng.randrange(1, 256)
        path.write_bytes(altered)
        if (loaded := loaded_or_none(path)) is not None:
            np.testing.assert_array_equal(loaded.predict(TABLE), expected)


def test_altered_arrays_with_right_checksums(path):
    with path.open("rb") as file:
        _, document, arrays = read_archive(file)
    rng = random.Random(0)
    for _ in range(150):
        altered, number = list(arrays), rng.randrange(len(arrays))
        array = altered[number] = arrays[number].copy()
        if rng.random() < 0.2 or not array.size or array.dtype.kind == "U":
            altered[number] = rng.choice(
                [array[1:], array[None], np.zeros_like(array, "i2"), array.repeat(2)]
            )
        else:
            value = rng.choice([-1, 0, 1, 2, 65_535, 2**31 - 1, -(2**63), 2**63 - 1, rng.randrange(-40, 40)])
            array.flat[rng.randrange(array.size)] = np.array(value).astype(array.dtype)
        with path.open("wb") as file:
            write_archive(file, document, altered)
        if (loaded := loaded_or_none(path)) is not None:
            assert_safe(loaded)


def test_altered_headers_with_right_checksums(path):
    def change(header):
        node, key = rng.choice(list(places(header)))
        if rng.random() < 0.2:
            del node[key]
        else:
            node[key] = rng.choice(ODD_VALUES)

    rng = random.Random(0)
    for _ in range(300):
        if (loaded := loaded_or_none(with_header(path, change))) is not None:
            assert isinstance(loaded.summary(), str)
            if loaded.schema_.names == TABLE.column_names and loaded.schema_.columns[1].is_text:
                assert_safe(loaded)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda header: header.update(version=3), "version 3.*Upgrade"),
        (lambda header: header["model"]["estimator"].update({"class": "load"}), "no estimator 'load'"),
        (lambda header: header["arrays"][0].update(shape=[10**9]), "an array's size"),
        (lambda header: header["arrays"][0].update(dtype="|O8"), "the type of an array"),
        (lambda header: header["model"]["estimator"]["fitted"].update(predict=1), "name of an attribute"),
    ],
)
def test_refusals_name_the_cause_and_take_little_memory(path, change, message):
    changed = with_header(path, change)
    tracemalloc.start()
    with pytest.raises(ModelFileError, match=message):
        load(changed)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2**22


def test_a_pickle_is_no_model_file(model, path):
    path.write_bytes(pickle.dumps(model))
    with pytest.raises(ModelFileError, match="not a fastforest model"):
        load(path)


def test_pickles_are_checked_too(model):
    with pytest.raises(ModelFileError, match="version 3"):
        type(model)().__setstate__(model.__getstate__() | {"version": 3})
    broken = pickle.loads(pickle.dumps(model))
    alter(broken, forest=replace(model.model_.forest, child=model.model_.forest.child * 1000))
    with pytest.raises(ModelFileError, match="structure of a tree"):
        pickle.loads(pickle.dumps(broken))


def test_class_counts_must_agree_with_the_classes():
    model = RandomForestClassifier(3).fit(TABLE, np.arange(60) % 3)
    alter(model, task=replace(model.model_.task, classes=[np.arange(2)]))
    with pytest.raises(ModelFileError, match="the task"):
        pickle.loads(pickle.dumps(model))


def test_quantile_runs_must_agree_with_the_leaves():
    model = RandomForestQuantileRegressor(3).fit(TABLE, np.arange(60))
    alter(model, forest=replace(model.model_.forest, leaf_rows=np.zeros_like(model.model_.forest.leaf_rows)))
    with pytest.raises(ModelFileError, match="starts"):
        pickle.loads(pickle.dumps(model))
