"""Bounds checks cover only what runs, so `make test-bounds` must launch every kernel. This runs last."""

import importlib
import pkgutil

import pytest

from fastforest import engine
from fastforest.engine.runtime.threads import Kernel


def test_every_kernel_was_launched(launched_kernels):
    if launched_kernels is None:
        pytest.skip("needs --every-kernel, as in make test-bounds")
    kernels = {
        value: f"{module.name}.{name}"
        for module in pkgutil.walk_packages(engine.__path__, f"{engine.__name__}.")
        for name, value in vars(importlib.import_module(module.name)).items()
        if isinstance(value, Kernel)
    }
    assert kernels
    missed = sorted(name for kernel, name in kernels.items() if kernel not in launched_kernels)
    assert not missed, f"No test in tests/engine launches {missed}."
