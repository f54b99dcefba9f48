import re
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import fastforest
from fastforest.engine.walking.walk import mean_predictions
from tests.engine.harness import mixed_fit

PACKAGE = Path(fastforest.__file__).parent
_INDEX = r"(?:\[(?:[^\[\]]|\[[^\[\]]*\])*\])*"
DECODING = re.compile(
    rf"\b(?:feature_code|codes?){_INDEX}\)? *(?:>> *1|& *1|// *2|% *2)\b"
    rf"|\.feature_code{_INDEX} *[*|]"
    r"|~[\w.]*\bchild\b"
    rf"|\.child{_INDEX} *[<>]=? *0"
    r"|\+=? [\w.]*\.child\[|2 \* [\w.]*feature \+"
)


@pytest.mark.parametrize(
    "line", ["t.feature_code[a[i]] >> 1", "code & 1", "~routes.child[node]", "t.child < 0", "n + t.child[n]"]
)
def test_decoding_is_recognised(line):
    assert DECODING.search(line)


def test_no_other_module_decodes_nodes():
    found = [
        f"{path.relative_to(PACKAGE)}: {line.strip()}"
        for path in PACKAGE.rglob("*.py")
        for line in path.read_text("utf-8").splitlines()
        if DECODING.search(line) and path != PACKAGE / "engine/trees/nodes.py"
    ]
    assert not found, "Use the accessors of engine/trees/nodes.py, or the properties of Forest."


def test_the_accessors_describe_the_walk():
    fit = mixed_fit(n_levels=0)
    forest, totals = fit.forest, np.zeros(len(fit.ranks))
    for root in forest.node_start[:-1]:
        nodes = np.full(len(fit.ranks), root)
        while not (done := forest.is_leaf[nodes]).all():
            ranks = fit.ranks[np.arange(len(nodes)), forest.features[nodes]]
            left = np.where(
                ranks == 65535, forest.missing_left[nodes], ranks <= forest.last_left_ranks[nodes]
            )
            nodes = np.where(done, nodes, forest.left_children[nodes] + ~left)
        totals += forest.value[forest.leaf_start[forest.tree_of_nodes[nodes]] + forest.leaf_numbers[nodes]]
    assert_array_equal(totals / forest.n_trees, fit.predict(fit.X)[:, 0])


def test_trees_predict_the_same_on_only_the_features_that_they_use():
    fit = mixed_fit(max_depth=1)
    used = np.unique(fit.forest.features[~fit.forest.is_leaf])
    assert len(used) < fit.forest.n_features
    narrowed = fit.forest.on_features(used)
    assert_array_equal(mean_predictions(narrowed, fit.ranks[:, used], 1), fit.predict(fit.X))
