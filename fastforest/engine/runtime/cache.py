"""A compile cache that cannot go stale.

Numba's own cache watches only the file that defines a function, and shares one index between
processes. This one keeps a file per compiled variant, named by everything that the machine code
depends on, with a checksum inside. A missing, damaged or unwritable file only costs a compilation.
The kernels that come with a wheel are such files too, named for a level of CPU instead of a model.
"""

import contextlib
import functools
import hashlib
import os
import re
import sys
import uuid
from collections.abc import Callable, Iterable, Iterator
from importlib.machinery import EXTENSION_SUFFIXES
from pathlib import Path
from typing import Any

import llvmlite
import numba
from numba.core import caching, config, types
from numba.misc.appdirs import user_cache_dir

from fastforest.engine.runtime import machine_code, shipping

_ENGINE = Path(__file__).parents[1]
_IMPORT = re.compile(r"^from (fastforest[\w.]*) import (\([^)]*|.*)", re.MULTILINE)
_CHECKSUM_BYTES = hashlib.sha256().digest_size
_WRITABLE_BY_OTHERS = 0o022
# Not NumPy: kernels reach arrays only through Numba. The suffix names Python's version, ABI and platform.
_TOOLS = numba.__version__, llvmlite.__version__, sys.implementation.cache_tag, EXTENSION_SUFFIXES[0]


def _module_name(path: Path) -> str:
    return ".".join(path.relative_to(_ENGINE.parents[1]).with_suffix("").parts).removesuffix(".__init__")


# Read at import: an upgrade while this process runs must not file old code under the new digest.
_SOURCES = {_module_name(path): path.read_text("utf-8") for path in _ENGINE.rglob("[a-z_]*.py")}
HAS_SOURCES = __name__ in _SOURCES
"""False if the package is zipped or only bytecode, where nothing tells that a stored kernel is current."""


@functools.cache
def _imports(source: str) -> list[str]:
    """Return the engine's modules that a source imports, or imports from."""
    names = [
        name
        for module, members in _IMPORT.findall(source)
        for name in (module, *(f"{module}.{member}" for member in re.findall(r"\w+", members)))
    ]
    return [name for name in names if name in _SOURCES]


def source_digest(sources: Iterable[str]) -> str:
    """Hash sources together with every module of the engine that they import, at any remove."""
    found = set(sources)
    unread = list(found)
    while unread:
        imported = {_SOURCES[module] for module in _imports(unread.pop())} - found
        found |= imported
        unread += imported
    return _short_hash("".join(sorted(found)))


def _short_hash(text: str) -> str:
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()[:16]


def _class_sources(kinds: Iterable[Any]) -> Iterator[str]:
    """Yield the sources of the named tuples among types, whose classes choose the bodies of variants."""
    for kind in kinds:
        if isinstance(kind, types.BaseNamedTuple):
            yield _SOURCES.get(kind.instance_class.__module__, "")
            yield from _class_sources(kind.types)


class KernelCache(caching.NullCache):
    """The compiled variants of one kernel."""

    uses_shipped = True
    """Set this to False to have kernels compiled for this very CPU. Later processes prefer those."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self._file = Path(function.__code__.co_filename).absolute()
        self.name = f"{function.__module__}.{function.__name__}"
        self._source = _SOURCES.get(function.__module__) or self._file.read_text("utf-8")

    def _folders(self) -> list[Path]:
        """Return where Numba would cache, best first. A folder need not be writable to be read."""
        own = f"{self._file.parent.name}_{_short_hash(str(self._file.parent))}"
        if config.CACHE_DIR:
            return [Path(config.CACHE_DIR, own)]
        of_user = Path(user_cache_dir("numba", appauthor=False), own)  # starts with "~" if there is no home
        return [self._file.with_name("__pycache__"), *([of_user] if of_user.is_absolute() else [])]

    @functools.cached_property
    def _prefix(self) -> str:
        return f"{self.name}.{source_digest([self._source])}."

    def _file_name(self, signature: Any, cpu_name: str, cpu_features: str) -> str:
        cpu = shipping.ARCHITECTURE, cpu_name, cpu_features
        options = bool(config.BOUNDSCHECK), int(config.OPT), config.DEBUGINFO_DEFAULT
        variant = tuple(signature), source_digest(_class_sources(signature)), _TOOLS, cpu, options
        return f"{self._prefix}{_short_hash(repr(variant))}.nbc"

    def _own_paths(self, signature: Any, codegen: Any) -> list[Path]:
        """Return where a variant that is compiled in this process belongs, best first."""
        name = self._file_name(signature, *codegen.magic_tuple()[1:])
        return [folder / name for folder in self._folders()]

    def _shipped_paths(self, signature: Any) -> list[Path]:
        level = shipping.usable_level()
        if level is None or not self.uses_shipped:
            return []
        return [shipping.FOLDER / self._file_name(signature, level.name, level.features)]

    def _read(self, path: Path) -> bytes | None:
        """Return a file's payload, unless it is damaged or was easier to tamper with than the source."""
        with contextlib.suppress(OSError), path.open("rb") as file:
            stored, source = os.fstat(file.fileno()), self._file.stat()
            owners = 0, source.st_uid, os.geteuid() if hasattr(os, "geteuid") else 0
            if stored.st_uid in owners and not stored.st_mode & ~source.st_mode & _WRITABLE_BY_OTHERS:
                checksum, payload = file.read(_CHECKSUM_BYTES), file.read()
                return payload if checksum == _checksum(path, payload) else None
        return None

    def _write(self, path: Path, payload: bytes) -> None:
        """Store a payload atomically, and drop the variants that were built from other source."""
        path.parent.mkdir(parents=True, exist_ok=True)
        draft = path.with_suffix(f".{uuid.uuid4().hex}")
        try:
            draft.touch(0o644, exist_ok=False)
            draft.write_bytes(_checksum(path, payload) + payload)
            os.replace(draft, path)
        finally:
            draft.unlink(missing_ok=True)
        for other in path.parent.glob(f"{self.name}.*.nbc"):
            if not other.name.startswith(self._prefix):
                other.unlink(missing_ok=True)

    def load_overload(self, signature: Any, context: Any) -> Any:
        """Return the stored variant, or None to have it compiled."""
        for path in self._own_paths(signature, context.codegen()) + self._shipped_paths(signature):
            if payload := self._read(path):
                return machine_code.load(payload, context)
        _announce_compilation()
        return None

    def save_overload(self, signature: Any, compiled: Any) -> None:
        """Store a variant in the first folder that takes it."""
        payload = machine_code.dump(compiled)
        for path in self._own_paths(compiled.signature.args, compiled.codegen):
            with contextlib.suppress(OSError):
                return self._write(path, payload)
        return None


def _checksum(path: Path, payload: bytes) -> bytes:
    return hashlib.sha256(path.name.encode() + payload).digest()


@functools.cache
def _announce_compilation() -> None:
    with contextlib.suppress(AttributeError, OSError, ValueError):  # the host removed or closed the stream
        if sys.stderr.isatty():
            print("fastforest: compiling kernels for this machine; later runs reuse them.", file=sys.stderr)
