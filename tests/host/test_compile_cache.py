"""The compile cache, on a tiny kernel in a folder of its own."""

import gc
import importlib.util
import io
import os
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path
from types import SimpleNamespace

import numba
import numpy as np
import pytest
from numba.core.codegen import JITCPUCodegen
from numba.core.registry import cpu_target

from fastforest.engine.criteria.moments import SquaredError
from fastforest.engine.runtime import cache, shipping

SOURCE = """
from fastforest.engine.runtime.compiling import compile_entry
from fastforest.engine import ordering


def _add(number, option):
    return number + {}


add = compile_entry(_add, _add)
"""


@pytest.fixture
def install(tmp_path, monkeypatch):
    monkeypatch.setattr(numba.config, "CACHE_DIR", "")
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    monkeypatch.delenv("XDG_CACHE_HOME", raising=False)
    (tmp_path / "tiny.py").write_text(SOURCE.format(1))
    (tmp_path / "tiny.py").chmod(0o644)
    return tmp_path


def run(install, option=None):
    """Import the kernel afresh; return its answer, and whether it had to be compiled."""
    spec = importlib.util.spec_from_file_location("tiny", install / "tiny.py")
    module = sys.modules["tiny"] = importlib.util.module_from_spec(spec)
    try:
        spec.loader.exec_module(module)
        return module.add(1, option), bool(module.add.stats.cache_misses)
    finally:
        del sys.modules["tiny"]


def stored(install):
    return list(install.rglob("*.nbc"))


def forbid_writing(monkeypatch, folder):
    """Stand in for permissions, which do not bind root."""
    touch = Path.touch

    def refuse(path, *args, **options):
        if path.is_relative_to(folder):
            raise PermissionError(path)
        touch(path, *args, **options)

    monkeypatch.setattr(Path, "touch", refuse)


@pytest.fixture
def shipped(install, monkeypatch):
    """Ship the kernel, as if this process's target were a level that needs one extension."""
    monkeypatch.setattr(shipping, "_host_extensions", lambda: {"avx"})
    monkeypatch.setattr(shipping, "FOLDER", install / "shipped")
    for setting, value in (
        ("CPU_NAME", None),
        ("CPU_FEATURES", None),
        ("ENABLE_AVX", 1),
        ("BOUNDSCHECK", None),
    ):
        monkeypatch.setattr(numba.config, setting, value)
    name, features = cpu_target.target_context.codegen().magic_tuple()[1:]
    level = SimpleNamespace(name=name, features=features, extensions=("avx",))
    monkeypatch.setattr(shipping, "_LEVELS", {shipping.ARCHITECTURE: level})
    run(install)
    shutil.move(install / "__pycache__", shipping.FOLDER)
    return install


@pytest.mark.parametrize("cache_folder", ["", "elsewhere"])
def test_a_shipped_kernel_loads_on_another_cpu_model_with_another_numpy(shipped, monkeypatch, cache_folder):
    monkeypatch.setattr(numba.config, "CACHE_DIR", cache_folder and str(shipped / cache_folder))
    monkeypatch.setattr(JITCPUCodegen, "magic_tuple", lambda _: ("triple", "another model", "+more"))
    monkeypatch.setattr(np, "__version__", "2.99.0")
    forbid_writing(monkeypatch, shipped)
    assert run(shipped) == (2, False)


@pytest.mark.parametrize(
    ("owner", "name", "value"),
    [
        (shipping, "_host_extensions", set),
        (shipping, "_LEVELS", {}),
        (numba.config, "CPU_NAME", "another"),
        (numba.config, "CPU_FEATURES", "+sse2,-avx"),
        (numba.config, "ENABLE_AVX", 0),
        (numba.config, "BOUNDSCHECK", 1),
        (cache, "_TOOLS", ("another Numba", *cache._TOOLS[1:])),
        (cache.KernelCache, "uses_shipped", False),
    ],
)
def test_a_shipped_kernel_that_does_not_fit_is_passed_over(shipped, monkeypatch, owner, name, value):
    monkeypatch.setattr(owner, name, value)
    assert [run(shipped), run(shipped)] == [(2, True), (2, False)]
    assert len(stored(shipping.FOLDER)) == 1


def test_a_damaged_shipped_kernel_is_compiled_again(shipped):
    stored(shipped)[0].write_bytes(b"?")
    assert [run(shipped), run(shipped)] == [(2, True), (2, False)]


def test_an_outdated_kernel_is_replaced(install):
    assert [run(install), run(install)] == [(2, True), (2, False)]
    (install / "tiny.py").write_text(SOURCE.format(2))
    assert run(install) == (3, True)
    assert len(stored(install)) == 1


@pytest.mark.parametrize("module", ["runtime.compiling", "runtime.cache", "ordering", "criteria.moments"])
def test_a_change_to_any_source_of_a_kernel_compiles_it_again(install, monkeypatch, module):
    option, name = SquaredError(1.0), f"fastforest.engine.{module}"
    assert [run(install, option), run(install, option)] == [(2, True), (2, False)]
    monkeypatch.setitem(cache._SOURCES, name, cache._SOURCES[name] + "# changed")
    assert run(install, option) == (2, True)


@pytest.mark.parametrize("damage", [lambda _: b"", lambda data: data[:-9], lambda data: data[:-1] + b"?"])
def test_a_damaged_file_is_rebuilt(install, damage):
    run(install)
    [path] = stored(install)
    path.write_bytes(damage(path.read_bytes()))
    assert [run(install), run(install)] == [(2, True), (2, False)]


def test_a_file_that_others_could_have_written_is_not_loaded(install):
    run(install)
    stored(install)[0].chmod(0o666)
    assert [run(install), run(install)] == [(2, True), (2, False)]


def test_a_read_only_install_uses_the_cache_that_it_came_with(install, monkeypatch):
    run(install)
    forbid_writing(monkeypatch, install)
    assert run(install) == (2, False)


def test_a_read_only_install_caches_in_the_home_folder(install, monkeypatch):
    forbid_writing(monkeypatch, install / "__pycache__")
    assert [run(install), run(install)] == [(2, True), (2, False)]
    assert stored(install)[0].is_relative_to(install / "home")


def test_a_read_only_install_works_without_a_home_folder(install, monkeypatch):
    forbid_writing(monkeypatch, install / "__pycache__")
    monkeypatch.setattr(os.path, "expanduser", lambda path: path)
    monkeypatch.chdir(install)
    assert run(install) == (2, True)
    assert not stored(install)


@pytest.mark.parametrize("is_terminal", [True, False])
def test_a_first_compile_says_so_once_on_a_terminal(install, monkeypatch, is_terminal):
    monkeypatch.setattr(sys, "stderr", io.StringIO())
    sys.stderr.isatty = lambda: is_terminal
    cache._announce_compilation.cache_clear()
    run(install)
    run(install, np.float64(0))
    assert sys.stderr.getvalue().count("compiling") == is_terminal


@pytest.mark.skipif(sys.platform != "linux", reason="The processes are forked.")
def test_several_processes_start_cold_at_once(install):
    program = (
        "import multiprocessing, tiny\n"
        "def work(_): return tiny.add(1, None)\n"
        "with multiprocessing.get_context('fork').Pool(3) as pool: print(pool.map(work, range(3), 1))"
    )
    variables = {"PYTHONPATH": f"{install}:{Path(__file__).parents[2]}", "NUMBA_CACHE_DIR": ""}
    printed = subprocess.check_output([sys.executable, "-c", program], env=os.environ | variables, text=True)
    assert printed == "[2, 2, 2]\n"
    assert run(install) == (2, False)


@pytest.mark.parametrize("is_collecting", [False, True])
def test_compiling_leaves_the_garbage_collector_as_it_was(install, is_collecting):
    (gc.enable if is_collecting else gc.disable)()
    try:
        assert run(install) == (2, True)
        assert gc.isenabled() == is_collecting
    finally:
        gc.enable()


def test_disabled_compilation_is_named(install, monkeypatch):
    monkeypatch.setattr(numba.config, "DISABLE_JIT", True)
    with pytest.raises(RuntimeError, match="NUMBA_DISABLE_JIT"):
        run(install)


def test_a_zipped_package_compiles_without_a_cache_or_slow_imports(install):
    root = Path(__file__).parents[2]
    with zipfile.ZipFile(install / "package.zip", "w") as archive:
        for path in root.glob("fastforest/**/*.py"):
            archive.write(path, path.relative_to(root))
    program = (
        "import sys, tiny, fastforest\n"
        "print(tiny.add(1, None), 'sklearn.tree' in sys.modules, '.zip' in fastforest.__file__)"
    )
    variables = os.environ | {"PYTHONPATH": "package.zip", "NUMBA_CACHE_DIR": ""}
    printed = subprocess.check_output([sys.executable, "-c", program], env=variables, cwd=install, text=True)
    assert printed == "2 False True\n"
    assert not stored(install)
