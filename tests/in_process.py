"""kiln's Python package on this build's runtime, in the test's own process and under the validation layer."""

import functools
import os
import textwrap
from pathlib import Path

import kiln as aot
import pytest
from harness import ROOT, VALIDATION, check_kernels, kiln

os.environ["KILN_RUNTIME_LIBRARY"] = str(ROOT / "build/lib/libkiln_runtime.so")


@functools.cache
def validated_device():
    with pytest.MonkeyPatch.context() as patch:
        for name, value in VALIDATION.items():
            patch.setenv(name, value)
        opened = aot.Device()
    assert "khronos_validation" in Path("/proc/self/maps").read_text()
    return opened


def package(folder, *inputs, target="desktop", code=0):
    """An input that is a string is the text of a description. Returns the bundle, or else the error."""
    paths = []
    for index, given in enumerate(inputs):
        paths.append(folder / f"module{index}.yaml" if isinstance(given, str) else given)
        if isinstance(given, str):
            paths[-1].write_text(textwrap.dedent(given))
    result = kiln("module", *paths, "--output_dir", folder, "--target", target, code=code)
    if code != 0:
        return result.err
    check_kernels(folder / "executable.kiln")
    return folder / "executable.kiln"
