"""Puts kiln's binaries into the wheel.

With $KILN_PREFIX, which scripts/package sets, that is a whole installation. Otherwise it is the runtime alone: from
$KILN_RUNTIME_LIBRARY, or the checkout or archive around this file.
"""

import os
import platform
import shutil
from pathlib import Path

from setuptools import Distribution, setup
from setuptools.command.bdist_wheel import bdist_wheel
from setuptools.command.build_py import build_py

HERE = Path(__file__).resolve().parent
NAME = "libkiln_runtime.so"
PREFIX = os.environ.get("KILN_PREFIX")


def find_library() -> Path:
    named = os.environ.get("KILN_RUNTIME_LIBRARY")
    for path in [Path(named)] if named else [HERE / "../build/lib" / NAME, HERE / "../../../lib" / NAME]:
        if path.is_file():
            return path.resolve()
    raise SystemExit(f"{named or NAME} was not found; run scripts/build, or set KILN_RUNTIME_LIBRARY")


class BuildWithBinaries(build_py):
    def run(self) -> None:
        super().run()
        package = Path(self.build_lib) / "kiln"
        if PREFIX:
            shutil.copytree(PREFIX, package / "prefix")
        else:
            library = find_library()
            shutil.copy(library, package)
            (package / "origin.txt").write_bytes(os.fsencode(library))


class WheelForAnyPython(bdist_wheel):
    """The libraries are reached through ctypes, so they depend on the system and not on Python's version."""

    def get_tag(self) -> tuple[str, str, str]:
        return "py3", "none", f"{'manylinux_2_28' if PREFIX else 'linux'}_{platform.machine()}"


class BinaryDistribution(Distribution):
    def has_ext_modules(self) -> bool:
        return True


setup(
    cmdclass={"build_py": BuildWithBinaries, "bdist_wheel": WheelForAnyPython},
    distclass=BinaryDistribution,
    entry_points={"console_scripts": ["kiln = kiln.__main__:main"] if PREFIX else []},
)
