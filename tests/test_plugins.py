"""Plugins, built outside the tree. Each runs in a process of its own, since plugins are never unloaded."""

import functools
import json
import shutil

import numpy as np
import onnx
import pytest
from harness import DIGITS, ROOT, build_plugin, execute, normal, parse, run_bundle, run_onnxruntime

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

    def run(libraries, settings, code=0, model=tmp_path / "m.onnx"):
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
        return execute(*flags, *options, code=code, cwd=tmp_path)

    return run


def assert_both_compute(folder, function):
    x = normal(2, 3)
    for result in (
        run_bundle(folder / "executable.kiln", {"x": x}),
        run_onnxruntime(folder / "out.onnx", {"x": x}),
    ):
        np.testing.assert_allclose(result[0], function(x))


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
