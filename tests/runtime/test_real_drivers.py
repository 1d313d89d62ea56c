"""What real drivers do and lavapipe does not. forwarding_loader/loader.cpp makes it play each part."""

import json
import os
import sys

import numpy as np
import pytest
from harness import (
    ENVIRONMENT,
    KILN,
    LAVAPIPE,
    ROOT,
    convert,
    execute,
    infer_outputs,
    normal,
    run_onnxruntime,
    save_inputs,
)
from onnx import numpy_helper, save_tensor


def playing(parts):
    return {
        "LD_PRELOAD": str(ROOT / "build/tests/forwarding_loader/libvulkan.so.1"),
        "REAL_LOADER": str(ENVIRONMENT / "lib/libvulkan.so.1"),
        "VK_DRIVER_FILES": str(LAVAPIPE),
        "PLAY": parts,
    }


def calls_in(result):
    return [line.removeprefix("vulkan: ") for line in result.err.splitlines() if line.startswith("vulkan: ")]


@pytest.fixture
def run_layers(tmp_path):
    """Runs two float16 layers, which must give onnxruntime's answer, and returns the calls that were made."""
    model = infer_outputs(
        "float16[40,64] x",
        "h = MatMul(x, v)  y = MatMul(h, w)",
        v=normal(64, 48, scale=0.1).astype(np.float16),
        w=normal(48, 32, scale=0.1).astype(np.float16),
    )
    inputs = {"x": normal(40, 64).astype(np.float16)}
    folder = save_inputs(tmp_path / "data", inputs)
    save_tensor(numpy_helper.from_array(run_onnxruntime(model, inputs)[0], "y"), folder / "output_0.pb")
    _, bundle = convert(model, tmp_path, target="mobile")

    def run(parts, code=0, **env):
        words = ["run", bundle, "--input_dir", folder, "--expect_dir", folder, "--atol=3e-3"]
        return execute(*words, env=playing(parts) | env, code=code)

    return run


@pytest.mark.parametrize(
    ("parts", "uses_matrices"),
    [
        ("", True),
        ("qualcomm", False),
        ("amd", False),
        ("amd rdna3", True),
        ("amd radv", True),
        ("intel", False),
        ("intel xe2", True),
    ],
)
def test_matrices_are_used_only_where_they_are_good(parts, uses_matrices, run_layers):
    compiled = [call for call in calls_in(run_layers(parts)) if call.startswith("compile")]
    assert compiled == ["compile matrices" if uses_matrices else "compile scalars"] * 2


def test_a_matrix_kernel_that_fails_to_compile_falls_back(run_layers):
    calls = calls_in(run_layers("failing_matrices"))
    assert calls.count("compile matrices") == calls.count("compile scalars") == 2


@pytest.mark.skipif(os.cpu_count() < 2, reason="there is only one core")
def test_kernels_compile_in_parallel(run_layers):
    calls = [call for call in calls_in(run_layers("slow_compiler")) if call in ("start", "stop")]
    assert calls == ["start", "start", "stop", "stop"]


def test_a_phone_with_vulkan_1_1_gets_float16(run_layers):
    device = json.loads(execute("devices", "--json", env=playing("1.1 integrated")).out)[0]
    assert device["targets"] == ["desktop", "mobile", "portable"]
    run_layers("1.1 integrated")


def test_a_portability_driver_is_found_and_opened(run_layers, tmp_path):
    manifest = json.loads(LAVAPIPE.read_text())
    manifest["file_format_version"] = "1.0.1"
    manifest["ICD"] |= {
        "library_path": str(ENVIRONMENT / "lib/libvulkan_lvp.so"),
        "is_portability_driver": True,
    }
    (tmp_path / "icd.json").write_text(json.dumps(manifest))
    run_layers("portability", VK_DRIVER_FILES=str(tmp_path / "icd.json"))


def test_a_lost_device_is_a_clear_error(run_layers):
    error = run_layers("lost", code=4).err
    assert "the device was lost" in error
    assert "open it again" in error


def test_the_hosts_memory_is_used_when_the_devices_is_full(run_layers):
    run_layers("discrete full")
    assert "the device is out of memory" in run_layers("integrated full", code=4).err


def test_shared_memory_needs_no_staging(run_layers):
    """Only the output is copied. A discrete GPU also needs copies of the two weights and of the input."""
    assert calls_in(run_layers("integrated")).count("copy") == 1
    assert calls_in(run_layers("discrete")).count("copy") == 4


def test_a_short_clock_may_wrap_around(tmp_path):
    _, bundle = convert(infer_outputs("float[4] x", "y = Exp(x)"), tmp_path, target="desktop")
    report = execute("bench", bundle, "--profile", "--json", "--iterations=1", env=playing("short_clock")).out
    assert [step["ms"] for step in json.loads(report)["profile"]] == [1]


def test_long_work_is_cut_into_submissions_and_still_replayed(tmp_path):
    """Each step may read the whole table, so together they are more than an integrated GPU is given at once."""
    steps = "  ".join(f"i{n + 1} = Gather(table, i{n})  y{n} = Neg(i{n + 1})" for n in range(24))
    table = np.roll(np.arange(16 << 20, dtype=np.int32), -1)
    model = infer_outputs(f"int32[3] i0, int32[{len(table)}] table", steps)
    _, bundle = convert(model, tmp_path, target="desktop")
    folder = save_inputs(tmp_path / "data", {"i0": np.int32([0, 5, 9]), "table": table})
    for n in range(24):
        save_tensor(numpy_helper.from_array(-np.int32([1, 6, 10]) - n, f"y{n}"), folder / f"output_{n}.pb")
    words = ["run", bundle, "--after", folder, "--input_dir", folder, "--expect_dir", folder]
    submissions = [
        calls_in(execute(*words, env=playing(parts))).count("submit") for parts in ("", "integrated")
    ]
    assert submissions == [2, 4]


def test_ten_thousand_ndarrays_take_a_few_allocations_and_keep_their_data():
    script = """
import kiln, numpy
device = kiln.Device()
arrays = [device.zeros(1 + i % 300) for i in range(10000)]
for i in range(0, 10000, 2):
    arrays[i] = None
for i in range(0, 10000, 2):
    arrays[i] = device.zeros(1 + i % 170)
for i in range(0, 10000, 37):
    assert not arrays[i].numpy().any()
    arrays[i].write(numpy.full(arrays[i].shape, i, numpy.float32))
assert all((arrays[i].numpy() == (0 if i % 37 else i)).all() for i in range(0, 10000, 7))
"""
    paths = {
        "PYTHONPATH": str(ROOT / "python"),
        "KILN_RUNTIME_LIBRARY": str(KILN.parent.parent / "lib/libkiln_runtime.so"),
        "VK_INSTANCE_LAYERS": "",
    }
    calls = calls_in(execute("-c", script, program=sys.executable, env=playing("integrated") | paths))
    assert calls.count("allocate") <= 2
