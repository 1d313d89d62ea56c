"""The target webgpu over OpenGL, on Debian's llvmpipe with no display.

conda-forge's lacks the ES contexts that wgpu asks for.
"""

import json

import pytest
from harness import convert, execute, run_bundle, run_onnxruntime
from platform_tools import DEBIAN, FEEDS, assert_close, libraries_in, zoo_model

OPENGL = {
    "KILN_WEBGPU_BACKEND": "opengl",
    "EGL_PLATFORM": "surfaceless",
    "LD_LIBRARY_PATH": libraries_in("amd64-opengl"),
    "LIBGL_DRIVERS_PATH": str(DEBIAN / "amd64-opengl/usr/lib/x86_64-linux-gnu/dri"),
    "__EGL_VENDOR_LIBRARY_DIRS": str(DEBIAN / "amd64-opengl/usr/share/glvnd/egl_vendor.d"),
}


def test_the_device_is_over_opengl():
    device = json.loads(execute("devices", "--json", env=OPENGL).out)[0]
    assert "over OpenGL" in device["driver"]
    assert device["targets"] == ["webgpu"]


@pytest.mark.parametrize("name", FEEDS)
def test_model(name, tmp_path):
    bundle = convert(zoo_model(name), tmp_path, target="webgpu")[1]
    assert_close(run_bundle(bundle, FEEDS[name], env=OPENGL), run_onnxruntime(zoo_model(name), FEEDS[name]))


def test_the_selftest():
    report = json.loads(execute("selftest", "--json", env=OPENGL, code=None).out)
    assert [test for test in report["tests"] if test["failure"]] == []
    assert {test["target"] for test in report["tests"]} == {"webgpu"}
