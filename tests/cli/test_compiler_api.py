"""<kiln/compiler.h>, called from a C program that is built as a user would build it."""

import json
import re
import tempfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnx
import pytest
from harness import (
    DIGITS,
    ROOT,
    build_plugin,
    compile_with_kiln,
    contents,
    execute,
    infer_outputs,
    inspect,
    kiln,
    normal,
)
from test_import_export import save_with_external_data

MODEL = DIGITS / "model.onnx"
pytestmark = pytest.mark.xdist_group("compiler_api")


@dataclass
class Outcome:
    status: int
    text: str
    bundle: bytes | None
    export: bytes | None


def call(model=MODEL, options=None, way="path", folder=""):
    return way, model, folder, json.dumps(options) if isinstance(options, dict) else options or ""


@pytest.fixture(scope="module")
def program(tmp_path_factory):
    output = tmp_path_factory.mktemp("program") / "compile_models"
    return compile_with_kiln(ROOT / "tests/cli/compile_models.c", output, "-std=c99", "-pedantic", "-pthread")


@pytest.fixture
def work(tmp_path):
    """The program's current folder, which also holds its default kernel cache."""
    (tmp_path / "work").mkdir()
    return tmp_path / "work"


@pytest.fixture
def compile_all(program, work):
    def run(*calls):
        with tempfile.TemporaryDirectory() as name:
            words = [word for i, given in enumerate(calls) for word in (*given, f"{name}/{i}")]
            said = execute(*words, program=program, cwd=work, env={"KILN_CACHE_DIR": str(work / "cache")})
            files = contents(Path(name))
        assert said.out + said.err == ""
        texts = [files[f"{i}.txt"].decode().split("\n", 1) for i in range(len(calls))]
        return [
            Outcome(int(status), text, files.get(f"{i}.kiln"), files.get(f"{i}.onnx"))
            for i, (status, text) in enumerate(texts)
        ]

    return run


def from_command_line(model, folder, *flags):
    kiln("-i", model, "--output_dir", folder, "--output_model", "out.onnx", "--export_bundle", *flags)
    return Outcome(0, "", (folder / "executable.kiln").read_bytes(), (folder / "out.onnx").read_bytes())


@pytest.mark.parametrize(
    ("options", "flags"),
    [
        (None, ""),
        (
            {"target": "cpu", "precision": "fp16", "input_shape": {"image": [2, 1, 8, 8]}, "loss": None},
            "--target cpu --precision fp16 --input_shape image=2,1,8,8",
        ),
        (
            {"target": "native", "compiler_options": {"keep_glsl": True, "opaque_blobs": {"a": "é😀"}}},
            "--target native --compiler_options keep_glsl=1 opaque_blobs={a:é😀}",
        ),
    ],
    ids=range(3),
)
def test_a_path_and_memory_give_the_command_lines_bytes(options, flags, compile_all, work, tmp_path):
    expected = from_command_line(MODEL, tmp_path, *flags.split())
    assert compile_all(call(MODEL, options), call(MODEL, options, "memory")) == [expected] * 2
    assert list(work.iterdir()) == []


def test_external_data(compile_all, work, tmp_path):
    model = work / "m.onnx"
    save_with_external_data(model)
    by_path, with_folder, without, elsewhere = compile_all(
        call(model),
        call(model, way="memory", folder=work),
        call(model, way="memory"),
        call(model, way="memory", folder=tmp_path),
    )
    assert by_path == with_folder == from_command_line(model, tmp_path)
    # The data is in the current folder, which must not stand in for the missing one.
    assert (without.status, elsewhere.status) == (2, 3)
    assert "'weights.bin'; set data_folder" in without.text
    assert "weights.bin' is missing" in elsewhere.text


def test_errors(compile_all, work, tmp_path):
    (tmp_path / "cut.onnx").write_bytes(MODEL.read_bytes()[:9000])
    cases = [
        (call(options='{"target": "cpu"'), 2, "the options of kiln_compile"),
        (call(options="target: cpu"), 2, "the options of kiln_compile"),
        (call(options="[]"), 2, "expected options"),
        (call(options={"tagret": "cpu"}), 2, "Did you mean 'target'?"),
        (call(options={"target": "desktp"}), 2, "Did you mean 'desktop'?"),
        (call(options={"eightbitsio": True}), 2, "is not supported"),
        (call(options={"config_yaml": "c.yaml"}), 2, "config_yaml works only as a flag"),
        (call(options={"input_model": str(MODEL)}), 2, "give the model either"),
        (call(way="none"), 2, "give the model either"),
        (call(folder=tmp_path), 2, "a path alone"),
        (call(tmp_path / "none.onnx"), 3, "cannot read"),
        (call(tmp_path / "cut.onnx"), 3, "cut.onnx': it is not an ONNX model"),
        (call(tmp_path / "cut.onnx", way="memory"), 3, "in memory>': it is not an ONNX model"),
        (call(options={"check": True, "device": 99}), 2, "99"),
    ]
    for (_, status, message), outcome in zip(cases, compile_all(*(case[0] for case in cases)), strict=True):
        assert message in outcome.text
        assert outcome.status == status, outcome.text
    assert list(work.iterdir()) == []


def test_options_that_only_print_are_refused(compile_all):
    switches = "run show show_io_stat list_all_passes list_transforms list_operators"
    options = {name: {name: True} for name in [*switches.split(), "disable_compilation_progress_bar"]}
    options["logging_level"] = {"logging_level": "DEBUG"}
    options["show_compilation_progress_bar"] = {"compiler_options": {"show_compilation_progress_bar": True}}
    for name, outcome in zip(
        options, compile_all(*(call(MODEL, given) for given in options.values())), strict=True
    ):
        assert outcome.status == 2
        assert re.search(f"{name}'? is only for the executable", outcome.text)


def test_warnings_checks_and_tuning(compile_all, work, tmp_path):
    onnx.save(infer_outputs("float[32,64] x", "y = MatMul(x, w)", w=normal(64, 64)), tmp_path / "m.onnx")
    warned, checked, failed, tuned = compile_all(
        call(options={"ipu_version": "ipu2"}),
        call(options={"check": True, "target": "cpu"}, way="memory"),
        call(tmp_path / "m.onnx", {"check": True, "precision": "int8_weight", "tolerance": 1e-3}),
        call(tmp_path / "m.onnx", {"tune": True, "target": "cpu", "tune_seconds": 5}),
    )
    assert (warned.status, warned.text) == (0, "warning: --ipu_version has no effect in kiln\n")
    assert re.fullmatch("digit: ok.*\nprobabilities: ok.*\n", checked.text)
    assert failed.status == 1
    assert re.search("y: MISMATCH.*\nculprit: the conversion to int8_weight", failed.text)
    assert list(work.iterdir()) == []
    (tmp_path / "tuned.kiln").write_bytes(tuned.bundle)
    np.save(tmp_path / "input_0.npy", normal(32, 64))
    np.save(tmp_path / "output_0.npy", normal(32, 64) @ normal(64, 64))
    kiln("run", tmp_path / "tuned.kiln", "--input_dir", tmp_path, "--expect_dir", tmp_path)


def test_files_are_written_where_options_ask(compile_all, work):
    options = {"output_dir": "out", "export_bundle": True, "report": "r.json"}
    (outcome,) = compile_all(call(MODEL, options | {"compiler_options": {"cache_path": "kept"}}, "memory"))
    assert contents(work / "out") == {
        "executable.kiln": outcome.bundle,
        "model.onnx.optimized.onnx": outcome.export,
    }
    assert json.loads((work / "r.json").read_text())["inputs"][0]["bytes"] == MODEL.stat().st_size
    assert sorted(path.name for path in work.iterdir()) == ["kept", "out", "r.json"]


def test_the_options_may_name_the_models(compile_all, work):
    plain, named, fused = compile_all(
        call(),
        call(options={"input_model": str(MODEL)}, way="none"),
        call(options={"model_fusion": [{"input_model": str(MODEL)}] * 2}, way="none"),
    )
    assert named == plain
    (work / "fused.kiln").write_bytes(fused.bundle)
    assert [function["name"] for function in inspect(work / "fused.kiln")["functions"]] == [
        "graph0",
        "graph1",
    ]


def test_threads_get_the_bytes_that_they_get_alone(compile_all, tmp_path):
    other = tmp_path / "m.onnx"
    onnx.save(infer_outputs("float[n,64] x", "p = MatMul(x, w)  y = Softmax(p)", w=normal(64, 64)), other)
    plugin = build_plugin(ROOT / "examples/plugins/cap_activations.cpp", tmp_path)
    settings = {"custom_transform_applier_settings": {"Fwd0": ["CapActivations"]}}
    calls = [
        call(MODEL, {"target": "cpu", "batch_size": 3}),
        call(other, {"target": "portable", "precision": "int8_weight"}, "memory"),
        call(other, {"loss": "y"}),
        call(MODEL, {"custom_library_so_paths": [str(plugin)], "compiler_options": settings}),
    ]
    alone = [compile_all(given)[0] for given in calls]
    assert len({outcome.bundle for outcome in alone} - {None}) == len(calls)
    for _ in range(3):
        assert compile_all(*calls, *calls) == alone * 2


def test_a_refused_plugin_is_refused_every_time(compile_all, tmp_path):
    given = call(
        options={"custom_library_so_paths": str(build_plugin(ROOT / "tests/plugins/stale.cpp", tmp_path))}
    )
    for outcome in compile_all(given, given):
        assert outcome.status == 5
        assert "built for plugin ABI" in outcome.text


def test_the_example_of_the_manual(tmp_path):
    source = tmp_path / "example.c"
    source.write_text(re.search(r"```c\n(.*?)```", (ROOT / "docs/compiler.md").read_text(), re.DOTALL)[1])
    example = compile_with_kiln(source, tmp_path / "example", "-std=c99", "-pedantic")
    assert execute(program=example, cwd=DIGITS).out == "The model has 2 outputs.\n"
    assert "cannot read 'model.onnx'" in execute(program=example, cwd=tmp_path, code=3).err
