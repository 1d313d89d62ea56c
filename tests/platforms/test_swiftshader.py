"""A second driver, which has no int64, no fp16 and no narrow storage."""

import json

import numpy as np
import pytest
from harness import DIGITS, ROOT, convert, execute, run_bundle, run_onnxruntime
from platform_tools import FEEDS, assert_close, zoo_model

SWIFTSHADER = {"VK_DRIVER_FILES": str(ROOT / ".cache/debian/amd64/usr/lib/chromium/vk_swiftshader_icd.json")}


def test_its_native_target_is_portable():
    (device,) = json.loads(execute("devices", "--json", env=SWIFTSHADER).out)
    assert "SwiftShader" in device["name"]
    assert not {"shaderInt64", "shaderFloat16", "storageBuffer8BitAccess"} & set(device["features"])
    assert device["targets"] == ["portable"]


@pytest.mark.parametrize("name", FEEDS)
def test_model(name, tmp_path):
    bundle = convert(zoo_model(name), tmp_path, target="portable")[1]
    assert_close(
        run_bundle(bundle, FEEDS[name], env=SWIFTSHADER), run_onnxruntime(zoo_model(name), FEEDS[name])
    )


@pytest.mark.parametrize("target", ["cpu", "desktop"])
def test_a_bundle_that_needs_more_is_refused(target, tmp_path):
    said = execute(
        "run", convert(DIGITS / "model.onnx", tmp_path, target=target)[1], env=SWIFTSHADER, code=4
    ).err
    assert "shaderInt64" in said
    assert "--target portable" in said


def test_a_bundle_for_several_targets_loads_the_one_that_it_can_run(tmp_path):
    bundle = convert(DIGITS / "model.onnx", tmp_path, target="cpu,desktop,mobile,portable")[1]
    assert (
        json.loads(execute("bench", bundle, "--iterations", 1, "--json", env=SWIFTSHADER).out)["target"]
        == "portable"
    )
    assert (
        "0 1 2 3 4 5 6 7 8 9" in execute("run", bundle, "--input_dir", DIGITS / "sample", env=SWIFTSHADER).out
    )


def test_the_demo(tmp_path):
    for name, variables in [("swiftshader", SWIFTSHADER), ("lavapipe", {})]:
        flags = ["--frames", 16, "--output_dir", tmp_path / name, "--save_meshes"]
        execute(*flags, program=ROOT / "build/bin/kiln_fem_demo", env=variables)
    positions = (np.loadtxt(path, skiprows=5, max_rows=900) for path in tmp_path.glob("*/frame_0015.vtk"))
    np.testing.assert_allclose(*positions, rtol=0, atol=1e-4)


def test_every_candidate_of_every_schedule():
    words = ["selftest", "--all_candidates", "--json"]
    report = json.loads(execute(*words, env=SWIFTSHADER, code=None).out)
    assert [test for test in report["tests"] if test["failure"]] == []
    assert len(report["tests"]) > 300
