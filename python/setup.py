"""Puts libkiln_runtime.so into the wheel: from $KILN_RUNTIME_LIBRARY, or the checkout or archive around this."""

import os
import shutil
from pathlib import Path

from setuptools import Distribution, setup
from setuptools.command.build_py import build_py

HERE = Path(__file__).resolve().parent
NAME = "libkiln_runtime.so"


def find_library() -> Path:
    named = os.environ.get("KILN_RUNTIME_LIBRARY")
    for path in [Path(named)] if named else [HERE / "../build/lib" / NAME, HERE / "../../../lib" / NAME]:
        if path.is_file():
            return path.resolve()
    raise SystemExit(f"{named or NAME} was not found; run scripts/build, or set KILN_RUNTIME_LIBRARY")


class BuildWithLibrary(build_py):
    def run(self) -> None:
        super().run()
        library, package = find_library(), Path(self.build_lib) / "kiln"
        shutil.copy(library, package)
        (package / "origin.txt").write_bytes(os.fsencode(library))


class BinaryDistribution(Distribution):
    def has_ext_modules(self) -> bool:
        return True


setup(cmdclass={"build_py": BuildWithLibrary}, distclass=BinaryDistribution)
