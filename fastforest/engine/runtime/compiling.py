"""The compile policy, and the only use of Numba's private options.

A *step* is a function that only compiled code calls. A *variant* is a step whose body is chosen at
compile time by the class of its first argument, so that an option costs nothing until it is used.
Kernels, the functions that Python launches, are in `threads`.
"""

import gc
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any, NoReturn

from numba import njit, types
from numba.core import codegen, compiler, config
from numba.extending import intrinsic, overload

from fastforest.engine.runtime.cache import HAS_SOURCES, KernelCache
from fastforest.engine.runtime.interrupts import shielded, stop_if_abandoned


def _keep_loops_rolled(module: Any) -> None:
    """Forbid unrolling loops of unknown length: most are short, and a second exit is mispredicted too."""
    option = module.add_metadata(["llvm.loop.unroll.runtime.disable"])
    loop = module.add_metadata([option])
    loop.operands = loop, option  # LLVM wants a loop's options to begin with themselves
    for function in module.functions:
        for block in function.blocks:
            if block.terminator.opname == "br":
                block.terminator.set_metadata("llvm.loop", loop)


class _StepLibrary(codegen.JITCodeLibrary):
    """Leaves a step as LLVM IR for its kernel to optimise, where Numba would compile it at every level."""

    codegen = SimpleNamespace(set_env=lambda name, environment: None)  # only Python callers need one

    def add_ir_module(self, module: Any) -> None:
        _keep_loops_rolled(module)
        super().add_ir_module(module)

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True


class _StepCompiler(compiler.Compiler):
    def __init__(self, typing: Any, target: Any, _: Any, *rest: Any) -> None:
        stop_if_abandoned()
        super().__init__(typing, target, _StepLibrary(target.codegen(), "step"), *rest)


class _EntryLibrary(codegen.JITCodeLibrary):
    """Optimises an entry and its long wrapper only once they are linked, where Numba would do it twice."""

    def _optimize_functions(self, module: Any) -> None:
        module.data_layout = self._codegen._data_layout


class _EntryCompiler(compiler.Compiler):
    def __init__(self, typing: Any, target: Any, _: Any, *rest: Any) -> None:
        library = _EntryLibrary(target.codegen(), "entry")
        library.enable_object_caching()
        super().__init__(typing, target, library, *rest)

    def compile_extra(self, function: Callable[..., Any]) -> Any:
        # The compiler keeps most of its many objects, so looking for garbage would waste a tenth of the time.
        was_collecting = gc.isenabled()
        gc.disable()
        try:
            return super().compile_extra(function)
        finally:
            if was_collecting:
                gc.enable()


# No fast-math: it would grow different trees on different CPUs. No reference counts: kernels
# allocate nothing, and Python holds their arrays while they run. No debug information, even under
# NUMBA_DEBUGINFO: Numba would attach it to machine code that steps do not have.
_OPTIONS = {"error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True, "debug": False}
_STEP_OPTIONS = {
    **_OPTIONS,
    "no_cpython_wrapper": True,
    "no_rewrites": True,
    "forceinline": True,
    "pipeline_class": _StepCompiler,
}


def step(function: Callable[..., Any]) -> Any:
    """Make a function callable from compiled code, where it is inlined."""
    overload(function, jit_options=_STEP_OPTIONS, strict=False)(lambda *args: function)
    return function


@intrinsic
def keep_apart(_: Any) -> Any:
    """Stop the calling step from being inlined, so that its loops have the registers to themselves."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        builder.function.attributes.discard("alwaysinline")
        builder.function.attributes.add("noinline")

    return types.void(), emit


class Variants:
    """The bodies of one step, by the named tuple class (or None) of its first argument."""

    def __init__(self, default: Callable[..., Any]) -> None:
        self._bodies: dict[type | None, Callable[..., Any]] = {}

        def choose(*args: Any) -> Callable[..., Any]:
            kind = None if args[0] is types.none else getattr(args[0], "instance_class", object)
            return self._bodies.get(kind, default)

        overload(default, jit_options=_STEP_OPTIONS, strict=False)(choose)

    def register(self, *kinds: type | None) -> Callable[[Callable[..., Any]], Any]:
        """Use the decorated function where the first argument is one of `kinds`."""

        def add(body: Callable[..., Any]) -> Any:
            self._bodies.update(dict.fromkeys(kinds, body))
            return body

        return add


def variant(default: Callable[..., Any]) -> Any:
    """Make a step whose body other classes replace with ``@name.register(Class)``."""
    default.register = Variants(default).register  # type: ignore[attr-defined]
    return default


def compile_entry(function: Callable[..., Any], source: Callable[..., Any], **options: Any) -> Any:
    """Make `function` callable from Python, cached under the name and the imports of `source`."""
    if config.DISABLE_JIT:
        return _refuse_to_interpret
    # Machine code is linked by name, so closures of one function need names of their own.
    function.__qualname__ = f"{source.__name__}_entry"
    dispatcher = njit(**{**_OPTIONS, "nogil": True, "pipeline_class": _EntryCompiler, **options})(function)
    if HAS_SOURCES:
        dispatcher._cache = KernelCache(source)
    compile_or_load = dispatcher.compile
    dispatcher.compile = lambda signature: shielded(lambda: compile_or_load(signature))
    return dispatcher


def _refuse_to_interpret(*_: Any) -> NoReturn:
    raise RuntimeError("fastforest's kernels run only as machine code. Unset NUMBA_DISABLE_JIT.")


def compile_body(function: Callable[..., Any], source: Callable[..., Any]) -> Any:
    """Make `function` a dispatcher that an entry compiles and links for itself."""
    function.__qualname__ = f"{source.__name__}_body"
    return njit(**_STEP_OPTIONS)(function)
