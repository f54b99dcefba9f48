"""The build backend: setuptools', but a wheel also gets the kernels' machine code.

Editable installs and source archives are setuptools' own, and compile nothing.
"""

import os
import re
import shutil
import subprocess
import sys
import tempfile
import tomllib
from pathlib import Path
from typing import Any

from setuptools import build_meta
from setuptools.build_meta import (  # noqa: F401  (the hooks that stay as they are)
    build_editable,
    build_sdist,
    get_requires_for_build_editable,
    get_requires_for_build_sdist,
    prepare_metadata_for_build_editable,
    prepare_metadata_for_build_wheel,
)

_PRECOMPILE = Path(__file__).with_name("precompile.py").absolute()


def get_requires_for_build_wheel(config_settings: dict[str, Any] | None = None) -> list[str]:
    """Ask for the package's own dependencies: the build runs it, with the Numba that an install will get."""
    project = tomllib.loads(Path("pyproject.toml").read_text("utf-8"))["project"]
    tools = "packaging>=24.2", "wheel>=0.45"
    return [*build_meta.get_requires_for_build_wheel(config_settings), *tools, *project["dependencies"]]


def build_wheel(
    wheel_directory: str, config_settings: dict[str, Any] | None = None, metadata_directory: str | None = None
) -> str:
    """Build a wheel with kernels or, where they cannot be compiled, a pure one; return its name."""
    with tempfile.TemporaryDirectory() as folder:
        wheel = Path(folder, build_meta.build_wheel(folder, config_settings, metadata_directory))
        try:
            wheel = _with_kernels(wheel)
        except (subprocess.CalledProcessError, OSError, ImportError) as error:
            print(
                f"warning: this wheel has no kernels, so they compile at first use. {error}", file=sys.stderr
            )
        Path(wheel_directory).mkdir(parents=True, exist_ok=True)
        shutil.copy(wheel, wheel_directory)
    return wheel.name


def _with_kernels(pure: Path) -> Path:
    """Compile from the wheel's own files, since a kernel loads only beside the very source that it is of."""
    unpacked, packed = pure.with_name("unpacked"), pure.with_name("packed")
    _run_python("-m", "wheel", "unpack", pure, "--dest", unpacked)
    [root] = unpacked.iterdir()
    # An isolated build finds its libraries through PYTHONPATH.
    search_path = os.pathsep.join(filter(None, [str(root), os.environ.get("PYTHONPATH")]))
    _run_python(_PRECOMPILE, PYTHONPATH=search_path, PYTHONDONTWRITEBYTECODE="1")
    _tag_for_this_python(root)
    packed.mkdir()
    _run_python("-m", "wheel", "pack", root, "--dest-dir", packed)
    return next(packed.iterdir())


def _tag_for_this_python(root: Path) -> None:
    from packaging.tags import sys_tags

    [path] = root.glob("*.dist-info/WHEEL")
    text = path.read_text("utf-8").replace("Root-Is-Purelib: true", "Root-Is-Purelib: false")
    # Only an audit may promise that a wheel suits many kinds of Linux.
    tag = next(tag for tag in sys_tags() if not tag.platform.startswith(("manylinux", "musllinux")))
    path.write_text(re.sub(r"(?m)^Tag: .*", f"Tag: {tag}", text), "utf-8")


def _run_python(*arguments: str | Path, **variables: str) -> None:
    # The builder's settings for Numba must not shape code that others will run.
    inherited = {name: value for name, value in os.environ.items() if not name.startswith("NUMBA_")}
    subprocess.run([sys.executable, *arguments], env=inherited | variables, check=True)
