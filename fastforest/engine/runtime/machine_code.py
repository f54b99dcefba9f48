"""A compiled kernel as bytes: what Numba would store, less all that only slows loading down."""

import functools
import pickle
from typing import Any

from llvmlite import binding, ir
from numba.core import compiler, serialize
from numba.core.runtime import _nrt_python


def dump(compiled: Any) -> bytes:
    """Return the bytes from which `load` makes a kernel that Python, but no other kernel, can call."""
    (name, kind, (object_code, _)), description, *rest = compiled._reduce()
    library = name, kind, (object_code, _naming_only(description.llvm_cpython_wrapper_name))
    return serialize.dumps((library, description, *rest))


def load(payload: bytes, context: Any) -> Any:
    """Link a stored kernel into this process."""
    _name_runtime_helpers()
    return compiler.CompileResult._rebuild(context, *pickle.loads(payload))


def _naming_only(symbol: str) -> bytes:
    """Return bitcode that stands in for a kernel's own, which Numba parses just to learn what it defines."""
    module = ir.Module()
    ir.GlobalVariable(module, ir.IntType(8), symbol).initializer = ir.IntType(8)(0)
    return binding.parse_assembly(str(module)).as_bitcode()


@functools.cache
def _name_runtime_helpers() -> None:
    """Tell the linker where the C half of Numba's runtime is; a kernel carries what it uses of the rest.

    Numba would compile that rest again, and load all that its compiler knows, in 0.3 s.
    """
    for name, address in _nrt_python.c_helpers.items():
        binding.add_symbol(name if name.startswith("_") else f"NRT_{name}", address)
