"""The private parts of scikit-learn that the package builds on. If these fail, adapt `sklearn_private.py`.

Only the last test imports that module, so the others still name the change once it cannot be imported.
"""

import ast
import importlib
import importlib.util
import inspect
import pkgutil
from numbers import Integral
from pathlib import Path

import numpy as np
import pytest
import sklearn
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeRegressor

PACKAGE = Path(importlib.util.find_spec("fastforest").origin).parent
MODULE = PACKAGE / "sklearn_private.py"
CHANGED = f"scikit-learn {sklearn.__version__} has changed {{}}: adapt fastforest/sklearn_private.py."

PARAMETERS = {
    "utils._param_validation:Hidden": "constraint",
    "utils._param_validation:Interval": "type left right closed",
    "utils._param_validation:StrOptions": "options",
    "utils._param_validation:validate_parameter_constraints": "parameter_constraints params caller_name",
    "utils._set_output:_get_output_config": "method estimator",
    # An override of a method that scikit-learn has renamed raises nothing: it is just never called.
    "base:BaseEstimator._get_param_names": "",
    "tree:DecisionTreeRegressor._compute_partial_dependence_recursion": "self grid target_features",
}


def private_imports(path):
    """Return the dotted names that a file imports from scikit-learn, if any part of them is private."""
    names = set()
    for node in ast.walk(ast.parse(path.read_text("utf-8"))):
        if isinstance(node, ast.Import):
            names |= {alias.name for alias in node.names}
        elif isinstance(node, ast.ImportFrom):
            names |= {f"{node.module}.{alias.name}" for alias in node.names}
    return sorted(name for name in names if name.startswith("sklearn.") and "._" in name)


def find(name):
    try:
        return pkgutil.resolve_name(name)
    except (ImportError, AttributeError) as error:
        pytest.fail(f"{CHANGED.format(name)} ({error})", pytrace=False)


def test_only_one_module_imports_private_names():
    assert [path for path in PACKAGE.rglob("*.py") if private_imports(path)] == [MODULE]


@pytest.mark.parametrize("name", private_imports(MODULE))
def test_an_imported_name_is_still_there(name):
    find(name)


@pytest.mark.parametrize(("name", "parameters"), PARAMETERS.items())
def test_a_private_function_still_begins_with_these_parameters(name, parameters):
    found, expected = list(inspect.signature(find(f"sklearn.{name}")).parameters), parameters.split()
    assert found[: len(expected)] == expected, CHANGED.format(name)


def test_the_helpers_still_mean_what_they_did():
    from fastforest import sklearn_private as private

    constraints = {"n": [private.Interval(Integral, 1, None, closed="left")]}
    private.validate_parameter_constraints(constraints, {"n": 1}, "Forest")
    with pytest.raises(ValueError, match="'n' parameter of Forest"):
        private.validate_parameter_constraints(constraints, {"n": 0}, "Forest")
    assert [isinstance(n, private.RealNotInt) for n in (1.0, 1)] == [True, False], CHANGED.format(
        "RealNotInt"
    )
    scaler = StandardScaler().set_output(transform="pandas")
    assert private.output_container(scaler) == "pandas", CHANGED.format("_get_output_config")

    # A field that scikit-learn adds to its nodes would be left at zero here, and so differ.
    X = np.arange(4, dtype=np.float32)[:, None]
    grown = DecisionTreeRegressor().fit(X, [0, 0, 1, 3]).tree_
    nodes = grown.__getstate__()["nodes"]
    names = "left_child right_child feature threshold missing_go_to_left impurity n_node_samples"
    fields = {name: nodes[name] for name in [*names.split(), "weighted_n_node_samples"]}
    built = private.new_tree(fields, nodes["left_child"] < 0, grown.value, np.ones(1, np.intp), 1, 2)
    for name in nodes.dtype.names:
        same = np.array_equal(built.__getstate__()["nodes"][name], nodes[name])
        assert same, CHANGED.format(f"the field {name} of a Tree's nodes")
    assert built.predict(X).ravel().tolist() == [0, 0, 1, 3], CHANGED.format("Tree")
