"""The private parts of Numba that the engine builds on. If these fail, adapt `engine/runtime/`."""

import inspect
import pkgutil
import re
from pathlib import Path

import numba
import pytest

import fastforest

PACKAGE = Path(fastforest.__file__).parent

# An override of a method that Numba has renamed raises nothing: it is just never called.
PARAMETERS = {
    "core.codegen:JITCodeLibrary.__init__": "self codegen name",
    "core.codegen:JITCodeLibrary.add_ir_module": "self ir_module",
    "core.codegen:JITCodeLibrary._optimize_functions": "self ll_module",
    "core.codegen:JITCodeLibrary._optimize_final_module": "self",
    "core.codegen:JITCodeLibrary._finalize_final_module": "self",
    "core.codegen:JITCodeLibrary.enable_object_caching": "self",
    "core.codegen:JITCPUCodegen.magic_tuple": "self",
    "core.compiler:Compiler.__init__": "self typingctx targetctx library",
    "core.compiler:Compiler.compile_extra": "self func",
    "core.compiler:CompileResult._reduce": "self",
    "core.compiler:CompileResult._rebuild": "target_context",
    "core.caching:NullCache.load_overload": "self sig target_context",
    "core.caching:NullCache.save_overload": "self sig cres",
    "core.base:BaseContext.call_internal_no_propagate": "self builder fndesc sig args",
    "core.base:BaseContext.add_linking_libs": "self libs",
    "core.runtime:rtsys.initialize": "ctx",
    "core.serialize:dumps": "obj",
    "core.compiler_lock:global_compiler_lock.acquire": "",
    "misc.appdirs:user_cache_dir": "appname appauthor",
    "np.ufunc.parallel:_check_tbb_version_compatible": "",
}


@pytest.mark.parametrize(("name", "parameters"), PARAMETERS.items())
def test_a_private_function_still_begins_with_these_parameters(name, parameters):
    found, expected = (
        list(inspect.signature(pkgutil.resolve_name(f"numba.{name}")).parameters),
        parameters.split(),
    )
    assert found[: len(expected)] == expected, f"Numba {numba.__version__} has changed {name}."


def test_private_state_is_still_there():
    changed = f"Numba {numba.__version__} has moved state that engine/runtime/ uses."
    assert hasattr(numba.njit(lambda: None), "_cache"), changed
    assert hasattr(pkgutil.resolve_name("numba.np.ufunc.parallel"), "_is_initialized"), changed


def test_only_the_runtime_imports_numbas_insides():
    inside = re.compile(
        r"^\s*(from|import) (numba\.|llvmlite|numba import .*\b(core|np|misc|_\w+)\b)", re.MULTILINE
    )
    users = [path for path in PACKAGE.rglob("*.py") if inside.search(path.read_text("utf-8"))]
    assert users
    assert [path for path in users if not path.is_relative_to(PACKAGE / "engine/runtime")] == []
