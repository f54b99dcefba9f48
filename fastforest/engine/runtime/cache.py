"""A compile cache that cannot go stale.

Numba's own cache watches only the file that defines a function, and shares one index between
processes. This one keeps a file per compiled variant, named by everything that the machine code
depends on, with a checksum inside. A missing, damaged or unwritable file only costs a compilation.
"""

import contextlib
import functools
import hashlib
import os
import pickle
import re
import sys
import uuid
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numba
from numba.core import caching, config, serialize

_INSTALL_FOLDER = Path(__file__).parents[3]
_IMPORT = re.compile(rb"^from (fastforest[\w.]*) import", re.MULTILINE)
_CHECKSUM_BYTES = hashlib.sha256().digest_size


@functools.cache
def _source(module: str) -> bytes:
    path = _INSTALL_FOLDER.joinpath(*module.split("."))
    return (path / "__init__.py" if path.is_dir() else path.with_suffix(".py")).read_bytes()


def source_digest(path: Path) -> str:
    """Hash a file together with every module of this package that it imports, at any remove."""
    sources = {"": path.read_bytes()}
    unread = [""]
    while unread:
        for module in map(bytes.decode, _IMPORT.findall(sources[unread.pop()])):
            if module not in sources:
                sources[module] = _source(module)
                unread.append(module)
    return hashlib.sha256(b"".join(sources[name] for name in sorted(sources))).hexdigest()[:16]


class KernelCache(caching.NullCache):
    """The compiled variants of one kernel."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self._function = function
        self._name = f"{function.__module__}.{function.__name__}"
        # Read now: an upgrade while this process runs must not file old code under the new digest.
        self._digest = source_digest(Path(function.__code__.co_filename))

    @functools.cached_property
    def _store(self) -> Any:
        return caching.CompileResultCacheImpl(self._function)

    def _path(self, signature: Any, codegen: Any) -> Path:
        tools = numba.__version__, sys.implementation.cache_tag, codegen.magic_tuple()
        variant = repr((signature, tools, bool(config.BOUNDSCHECK), int(config.OPT)))
        digest = hashlib.sha256(variant.encode()).hexdigest()[:16]
        return Path(self._store.locator.get_cache_path(), f"{self._name}.{self._digest}.{digest}.nbc")

    def load_overload(self, signature: Any, context: Any) -> Any:
        """Return the stored variant, or None to have it compiled."""
        context.refresh()
        with contextlib.suppress(OSError, RuntimeError):  # RuntimeError: no folder is writable
            stored = self._path(signature, context.codegen()).read_bytes()
            checksum, payload = stored[:_CHECKSUM_BYTES], stored[_CHECKSUM_BYTES:]
            if hashlib.sha256(payload).digest() == checksum:
                return self._store.rebuild(context, pickle.loads(payload))
        _announce_compilation()
        return None

    def save_overload(self, signature: Any, compiled: Any) -> None:
        """Store a variant atomically, and drop those that were built from other source."""
        with contextlib.suppress(OSError, RuntimeError):
            path = self._path(tuple(compiled.signature.args), compiled.codegen)
            payload = serialize.dumps(self._store.reduce(compiled))
            draft = path.with_suffix(f".{uuid.uuid4().hex}")
            draft.write_bytes(hashlib.sha256(payload).digest() + payload)
            os.replace(draft, path)
            for other in path.parent.glob(f"{self._name}.*.nbc"):
                if self._digest not in other.name:
                    other.unlink(missing_ok=True)


@functools.cache
def _announce_compilation() -> None:
    if sys.stderr is not None and sys.stderr.isatty():
        print("fastforest: compiling kernels for this machine; later runs reuse them.", file=sys.stderr)
