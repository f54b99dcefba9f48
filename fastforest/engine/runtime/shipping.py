"""Where a wheel keeps its compiled kernels, and which CPUs may run them."""

import functools
import sys
from pathlib import Path
from typing import NamedTuple

from llvmlite import binding
from numba.core import config

FOLDER = Path(__file__).with_name("shipped")
"""Filled by the build, in the wheel alone."""


class Level(NamedTuple):
    """A family of CPUs: LLVM's name for it, the extensions that it needs, and hints that need none."""

    name: str
    extensions: tuple[str, ...] = ()
    tuning: tuple[str, ...] = ()

    @property
    def features(self) -> str:
        """The value for NUMBA_CPU_FEATURES. The name implies the extensions, but `has_avx2` reads this."""
        return ",".join([*(f"+{extension}" for extension in self.extensions), *self.tuning])


_X86_64_V2 = "crc32", "cx16", "popcnt", "sahf", "sse3", "sse4.1", "sse4.2", "ssse3"
_X86_64_V3 = Level(
    "x86-64-v3",
    (*_X86_64_V2, "avx", "avx2", "bmi", "bmi2", "f16c", "fma", "lzcnt", "movbe", "xsave"),
    # LLVM tunes this level for Haswell, with detours that later CPUs do not need.
    ("-slow-3ops-lea", "-false-deps-popcnt", "-false-deps-lzcnt-tzcnt"),
)
_LEVELS = {"x86_64": _X86_64_V3, "aarch64": Level("generic"), "arm64": Level("generic")}

ARCHITECTURE = binding.get_process_triple().partition("-")[0]
"""That of this process. The rest of LLVM's triple may hold the version of the operating system."""


@functools.cache
def _host_extensions() -> set[str]:
    """Return the extensions that both the CPU and the operating system support."""
    try:
        return {name for name, is_present in binding.get_host_cpu_features().items() if is_present}
    except RuntimeError:  # LLVM cannot tell on this platform
        return set()


def usable_level() -> Level | None:
    """Return the level that wheels are built for, unless the CPU lacks it or Numba is told to avoid it."""
    level = _LEVELS.get(ARCHITECTURE) if sys.maxsize > 2**32 else None
    if level is None or config.CPU_NAME not in (None, level.name):
        return None
    switched_off = (config.CPU_FEATURES or "").split(",") + ([] if config.ENABLE_AVX else ["-avx"])
    fits = all(name in _host_extensions() and f"-{name}" not in switched_off for name in level.extensions)
    return level if fits else None
