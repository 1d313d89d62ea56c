"""Debian 12's Mesa 22, which silently ends a shader's loops after 65,535 iterations."""

import json

import numpy as np
import pytest
from harness import DIGITS, ROOT, WGPU_FAULTS, convert, execute, infer_outputs, save_inputs

LIBRARIES = ROOT / ".cache/debian/amd64/usr/lib/x86_64-linux-gnu"


@pytest.fixture
def mesa22(tmp_path):
    driver = {"library_path": str(LIBRARIES / "libvulkan_lvp.so"), "api_version": "1.3.230"}
    (tmp_path / "driver.json").write_text(json.dumps({"file_format_version": "1.0.0", "ICD": driver}))
    return WGPU_FAULTS | {"VK_DRIVER_FILES": str(tmp_path / "driver.json"), "LD_LIBRARY_PATH": str(LIBRARIES)}


def test_the_target_cpu_is_refused(mesa22, tmp_path):
    (device,) = json.loads(execute("devices", "--json", env=mesa22).out)
    assert "Mesa 22" in device["driver"]
    assert device["targets"][0] == "desktop"
    bundle = convert(DIGITS / "model.onnx", tmp_path, target="cpu")[1]
    assert "--target desktop" in execute("run", bundle, env=mesa22, code=4).err


@pytest.mark.parametrize("target", ["desktop", "portable", "webgpu"])
def test_a_sum_is_right_or_refused(target, mesa22, tmp_path):
    """A scatter adds the updates of one place in one loop."""
    body = 'y = ScatterElements<reduction="add">(zero, places, x)'
    model = infer_outputs("int32[n] places, float[n] x", body, zero=np.zeros(1, np.float32))
    bundle = convert(model, tmp_path, target=target)[1]

    def run(length, code):
        inputs = {"places": np.zeros(length, np.int32), "x": np.ones(length, np.float32)}
        return execute(
            "run", bundle, "--input_dir", save_inputs(tmp_path / "data", inputs), env=mesa22, code=code
        )

    assert run(50_001, 0).out.endswith(" 50001\n")
    assert "65,535 loop iterations" in run(600_000, 4).err
