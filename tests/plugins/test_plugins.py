"""Plugins, built outside the tree. Each runs in a process of its own, since plugins are never unloaded."""

import functools
import json
import shutil

import numpy as np
import onnx
import pytest
from harness import (
    DIGITS,
    ENVIRONMENT,
    ROOT,
    build_plugin,
    execute,
    normal,
    operator_types,
    parse,
    run_bundle,
    run_onnxruntime,
)

CHECKPOINTS = ["Fwd0", "Fwd1", "Bwd0", "Prealias", "MainLoops", "Final"]


@pytest.fixture(scope="module")
def plugin(tmp_path_factory):
    folder = tmp_path_factory.mktemp("plugins")
    return functools.cache(lambda name: build_plugin(next(ROOT.glob(f"[et]*/plugins/{name}.cpp")), folder))


@pytest.fixture
def transform(tmp_path):
    model = parse(
        "(float[2,3] x) => (float[2,3] y) { s = Mul(x, k)  i = Identity(s)  y = Relu(i) }", k=np.float32(9)
    )
    onnx.save(model, tmp_path / "m.onnx")

    def run(libraries, settings, *more, code=0, model=tmp_path / "m.onnx"):
        flags = [
            "-i",
            model,
            "--output_model",
            "out.onnx",
            "--export_bundle",
            "--custom_library_so_paths",
            *libraries,
        ]
        options = ["--compiler_options", f"custom_transform_applier_settings={settings}"]
        return execute(*flags, *options, *more, code=code, cwd=tmp_path)

    return run


def save_model(folder, body):
    onnx.save(parse(f"(float[n,3] x) => (float[n,3] y) {{ {body} }}", 20), folder / "m.onnx")


def assert_both_compute(folder, function, rtol=1e-7):
    x = normal(2, 3)
    for result in (
        run_bundle(folder / "executable.kiln", {"x": x}),
        run_onnxruntime(folder / "out.onnx", {"x": x}),
    ):
        np.testing.assert_allclose(result[0], function(x), rtol=rtol)


def test_every_checkpoint_fires_in_order(plugin, transform):
    settings = dict(
        reversed(list(zip(CHECKPOINTS, [["B", "A", "B"], ["C"], ["D"], ["E"], ["F"], ["A"]], strict=True)))
    )
    assert transform([plugin("probes")], settings).out.split() == [
        "B3",
        "A3",
        "B3",
        "C2",
        "D2",
        "E2",
        "F2",
        "A2",
    ]


@pytest.mark.parametrize("checkpoint", CHECKPOINTS)
def test_a_change_reaches_the_export_and_the_bundle(checkpoint, plugin, transform, tmp_path):
    transform([plugin("cap_activations"), plugin("probes")], {checkpoint: ["CapActivations", "Negates"]})
    assert_both_compute(tmp_path, lambda x: -np.clip(x * 9, 0, 6))


def test_arguments_reach_a_transform(plugin, transform, tmp_path):
    libraries = [plugin("cap_activations")]
    transform(libraries, {"Fwd0": [{"CapActivations": {"limit": 2}}]})
    assert_both_compute(tmp_path, lambda x: np.clip(x * 9, 0, 2))
    assert (
        "Did you mean 'limit'?"
        in transform(libraries, {"Fwd0": [{"CapActivations": {"limt": 2}}]}, code=2).err
    )


def test_a_pattern_is_on_until_it_is_turned_off(plugin, transform, tmp_path):
    save_model(tmp_path, "y = Gelu(x)")
    transform([plugin("fast_gelu")], {})
    assert_both_compute(tmp_path, lambda x: x / (1 + np.exp(-1.702 * x)), rtol=1e-5)
    transform([plugin("fast_gelu")], {}, "custom_patterns=FastGelu:0")
    assert operator_types(tmp_path / "out.onnx") == ["Gelu"]


def test_an_operator_with_a_decomposition(plugin, transform, tmp_path):
    save_model(tmp_path, "y = com.example.Snake<frequency=2.0>(x)")
    transform([plugin("decomposed_operator")], {})
    assert_both_compute(tmp_path, lambda x: x + np.sin(2 * x) ** 2 / 2, rtol=1e-5)


@pytest.mark.parametrize("target", ["cpu", "desktop"])
def test_an_operator_with_a_kernel(target, plugin, transform, tmp_path):
    save_model(tmp_path, "a = Abs(x)  m = com.example.Median3(a)  y = Neg(m)")
    transform([plugin("glsl_operator")], {}, "--target", target)
    x = normal(50, 3)
    padded = np.pad(abs(x), [(0, 0), (1, 1)], "edge")
    expected = -np.median([padded[:, i : i + 3] for i in range(3)], axis=0)
    np.testing.assert_array_equal(run_bundle(tmp_path / "executable.kiln", {"x": x})[0], expected)
    assert operator_types(tmp_path / "out.onnx") == ["Abs", "Median3", "Neg"]


def test_an_operator_with_a_kernel_is_refused_for_webgpu(plugin, transform, tmp_path):
    save_model(tmp_path, "y = com.example.Median3(x)")
    said = transform([plugin("glsl_operator")], {}, "--target", "webgpu", code=3).err
    assert "Median3 y': the GLSL of its custom operator runs only on Vulkan" in said


def test_a_popart_pattern(plugin, transform, tmp_path):
    transform([plugin("popart_pattern")], {})
    assert operator_types(tmp_path / "out.onnx") == ["Mul", "Abs", "Add", "Mul"]
    assert_both_compute(tmp_path, lambda x: np.maximum(x * 9, 0))


def test_popart_transforms_edit_the_graph(plugin, transform, tmp_path):
    libraries = [plugin("popart_edits")]
    transform(libraries, {"Fwd1": ["NegateAfter", "Halve"]})
    assert_both_compute(tmp_path, lambda x: -np.maximum(x * 4.5, 0))
    transform(libraries, {"Final": ["Bypass"]})
    assert_both_compute(tmp_path, lambda x: np.maximum(x, 0))
    assert "'y' is dangling" in transform(libraries, {"Fwd0": ["Erase"]}, code=5).err


def test_every_example_builds_by_find_package(transform, tmp_path):
    cmake, build = ENVIRONMENT / "bin" / "cmake", tmp_path / "build"
    settings = {
        "PREFIX_PATH": ROOT / "build",
        "MAKE_PROGRAM": ENVIRONMENT / "bin" / "ninja",
        "CXX_COMPILER": shutil.which("g++") or ENVIRONMENT / "bin" / "g++",
    }
    flags = [f"-DCMAKE_{key}={value}" for key, value in settings.items()]
    execute("-S", ROOT / "examples" / "plugins", "-B", build, "-G", "Ninja", *flags, program=cmake)
    execute("--build", build, program=cmake)
    libraries = list(build.glob("*.so"))
    assert len(libraries) == len(list(ROOT.glob("examples/plugins/*.cpp")))
    transform(libraries, {"Fwd0": ["CapActivations", "Census"]})
    assert_both_compute(tmp_path, lambda x: np.clip(x * 9, 0, 6))


@pytest.mark.parametrize(
    ("name", "complaint"), [("Endless", "never converge"), ("Objects", "on purpose"), ("Knots", "cycle")]
)
def test_a_faulty_pattern_is_named(name, complaint, plugin, transform):
    message = transform([plugin("probes")], {}, f"custom_patterns={name}", code=5).err
    assert all(part in message for part in (name, "checkpoint Fwd1", complaint)), message


def test_a_popart_transform_walks_and_serialises_the_graph(plugin, transform):
    lines = transform(
        [plugin("popart_census")], "{'Fwd0': ['Census']}", model=DIGITS / "model.onnx"
    ).out.splitlines()
    assert {"Conv 2", "BatchNormalization 2", "image feeds 1"} <= set(lines)
    first = json.loads(lines[-1])["main_graph"][0]
    assert list(first) == ["type", "name", "inputs", "outputs", "attributes"]
    assert first["inputs"][0] == {"name": "image", "shape": "[batch 1 8 8]", "type": "FLOAT", "index": "0"}
    assert list(first["outputs"][0]) == ["name", "index"]


@pytest.mark.parametrize(
    ("name", "complaint"),
    [
        ("Throws", "on purpose"),
        ("ThrowsNumber", "not a std::exception"),
        ("Cycle", "cycle"),
        ("Dangles", "'s' is dangling"),
        ("Misshapes", "float32 and int64"),
    ],
)
def test_a_faulty_transform_is_named_and_writes_nothing(name, complaint, plugin, transform, tmp_path):
    message = transform([plugin("probes")], {"Bwd0": [name]}, code=5).err
    assert f"'{name}' at the checkpoint Bwd0" in message
    assert complaint in message
    assert [path.name for path in tmp_path.iterdir()] == ["m.onnx"]


def test_a_misspelt_transform_of_a_plugin(plugin, transform):
    assert "Did you mean 'Negates'?" in transform([plugin("probes")], {"Fwd0": ["Negate"]}, code=2).err


def test_a_bare_file_name_is_in_the_current_folder_and_may_be_repeated(plugin, transform, tmp_path):
    shutil.copy(plugin("probes"), tmp_path / "mine.so")
    assert transform(["mine.so", "./mine.so"], {"Final": ["A"]}).out == "A2 "


def test_each_fault_in_loading_has_its_own_message(plugin, transform, tmp_path):
    assert "'absent.so' does not exist" in transform(["absent.so"], {}, code=3).err
    assert "'m.onnx' cannot be loaded" in transform(["m.onnx"], {}, code=3).err
    assert "built for plugin ABI 2" in transform([plugin("stale")], {}, code=5).err
    assert "registers nothing" in transform([ROOT / "build/lib/libkiln_runtime.so"], {}, code=5).err
    shutil.copy(plugin("cap_activations"), tmp_path / "copy.so")
    assert (
        "'CapActivations' is already registered"
        in transform([plugin("cap_activations"), "copy.so"], {}, code=5).err
    )


def test_a_plugin_of_the_first_release_still_works(transform, tmp_path):
    library = build_plugin(ROOT / "tests/compatibility/plugin_1.cpp", tmp_path)
    transform([library], "{Fwd0: [{Rescale: {factor: 2}}]}")
    assert_both_compute(tmp_path, lambda x: np.abs(18 * x), rtol=1e-6)


def test_poprts_example_of_a_pattern(plugin, tmp_path):
    save_model(tmp_path, "y = Relu(x)")
    flags = [
        "--output_model",
        tmp_path / "out.onnx",
        "--export_popef",
        "--output_dir",
        "model",
        "--ipu_version",
        "ipu21",
    ]
    options = [
        "custom_patterns=SpellOutRelu",
        "serialize_ir=True",
        f"serialized_ir_dest={tmp_path}/ir/ir.json",
    ]
    libraries = ["--custom_library_so_paths", plugin("popart_pattern")]
    execute(
        "--input_model", tmp_path / "m.onnx", *flags, *libraries, "--compiler_options", *options, cwd=tmp_path
    )
    assert [op["type"] for op in json.loads((tmp_path / "ir/ir.json").read_text())["main"]] == [
        "Abs",
        "Add",
        "Mul",
    ]
    assert run_bundle(tmp_path / "model/executable.popef", {"x": np.float32([[-1, 0, 2]])})[0].tolist() == [
        [0, 0, 2]
    ]
