"""What a wheel ships, and how it is built. `make test-wheel` tries a real one."""

import importlib
import os
import runpy
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace
from unittest import mock

import numba
import pytest

from fastforest.engine.runtime.compiling import compile_entry

ROOT = Path(__file__).parents[2]
PURE_WHEEL = "package-1-py3-none-any.whl"
# Reports the kernels that are compiled or loaded only after the common calls. This process has loaded others.
UNLISTED_KERNELS = """
import default_paths
from fastforest.cli.common_calls import common_calls
from fastforest.engine.runtime.cache import KernelCache

for call in common_calls():
    call()
load = KernelCache.load_overload
KernelCache.load_overload = lambda cache, *rest: print("unlisted:", cache.name, rest[0]) or load(cache, *rest)
default_paths.use_everything()
print("done")
"""


def test_the_common_calls_need_every_kernel_that_a_default_path_does(tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", os.pathsep.join([str(ROOT), str(Path(__file__).parent)]))
    printed = subprocess.check_output([sys.executable, "-c", UNLISTED_KERNELS], cwd=tmp_path, text=True)
    assert [line for line in printed.splitlines() if line.startswith(("unlisted:", "done"))] == ["done"]


def test_a_call_waits_its_turn_while_another_process_has_claimed_its_kernel(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "build_support")
    precompile = importlib.import_module("precompile")
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path / "cache"))
    (claims := tmp_path / "claims").mkdir()

    def double(number):
        return 2 * number

    # The first stands for another process, which has claimed the kernel and has yet to store it.
    theirs, ours, answers = compile_entry(double, double), compile_entry(double, double), []
    precompile.make_calls([lambda: theirs(1)], claims)
    (tmp_path / "cache").rename(tmp_path / "unfinished")

    def finish():
        (tmp_path / "unfinished").rename(tmp_path / "cache")
        answers.append("next call")

    precompile.make_calls([lambda: answers.append(ours(2)), finish], claims)
    assert answers == ["next call", 4]
    assert ours.stats.cache_hits


@pytest.fixture
def backend(monkeypatch):
    """The build backend, over a setuptools that writes an empty file for a wheel."""

    def build_wheel(folder, *_):
        Path(folder, PURE_WHEEL).touch()
        return PURE_WHEEL

    build_meta = mock.Mock(build_wheel=build_wheel, get_requires_for_build_wheel=lambda _: [])
    monkeypatch.setitem(sys.modules, "setuptools", mock.Mock(build_meta=build_meta))
    monkeypatch.setitem(sys.modules, "setuptools.build_meta", build_meta)
    monkeypatch.chdir(ROOT)
    return SimpleNamespace(**runpy.run_path("build_support/backend.py"))


def test_a_build_that_cannot_add_kernels_gives_a_pure_wheel(backend, tmp_path, capsys):
    assert backend.build_wheel(str(tmp_path)) == PURE_WHEEL
    assert (tmp_path / PURE_WHEEL).exists()
    assert "no kernels" in capsys.readouterr().err


def test_a_build_asks_for_exact_versions_of_the_compiler(backend):
    pinned = {name.partition("==")[0] for name in backend.get_requires_for_build_wheel()}
    assert {"numba", "llvmlite"} <= pinned
