"""Options as people type them, on the command line and in files; and help, logs and progress."""

import json
import os
import pty
import re
import shlex
import subprocess

import onnx
import pytest
from harness import DIGITS, KILN, ROOT, contents, execute, inspect, kiln, parse

MODEL = DIGITS / "model.onnx"


@pytest.fixture
def shapes_after(tmp_path):
    model = parse("(float[a,b] x, float[c] z) => (float[a,b] y, float[c] w) { y = Neg(x)  w = Neg(z) }")
    for node, port, name in zip(model.graph.node, model.graph.input, ("ids:0", "/in/mask"), strict=True):
        node.input[0] = port.name = name
    onnx.save(model, tmp_path / "m.onnx")

    def run(*words):
        kiln("-i", tmp_path / "m.onnx", f"--output_model={tmp_path}/out.onnx", *words)
        return [port["shape"] for port in inspect(tmp_path / "out.onnx")["inputs"]]

    return run


@pytest.mark.parametrize(
    "line",
    [
        "--input_shape ids:0=2,3 /in/mask=4",
        "--input_shape=ids:0=9,9 --input_shape /in/mask=4, --input_shape ids:0=2,3",
        "--input_shape 'ids:0=2,3 /in/mask=4'",
        "--input_shape '/in/mask=4 ids:0 = 2, 3'",
        "--input_shape ids:0=2,3,/in/mask=4",
        "--input_shape ids:0 = 2, 3 /in/mask= 4",
        "--input_shape ids:0 = [2,3] /in/mask= [4]",
        "--input_shape [ids:0=2,3] --input_shape /in/mask=4",
        "--input_shape ids:0=[2, 3] '/in/mask=(4,)'",
        """--input_shape '{"ids:0": [2, 3], "/in/mask": [4],}'""",
        """--input_shape "['ids:0=2,3', '/in/mask=4']" """,
        "--show FALSE --precision= --checkpoints= --input_shape ids:0=2,3 /in/mask=4",
        "--target nonsense --input_shape ids:0=2,3 /in/mask=4 --target=cpu --show=False",
    ],
)
def test_shapes_on_the_command_line(line, shapes_after):
    assert shapes_after(*shlex.split(line)) == [[2, 3], [4]]


@pytest.mark.parametrize(
    "text",
    [
        "input_shape: ['ids:0=2,3', '/in/mask=4']\nshow: FALSE\nprecision:\neightbitsio: False",
        "\ufeff# shapes\r\ninput_shape:\r\n  - ids:0=2,3  # ids\r\n  - /in/mask=4\r\n",
        "input_shape: ids:0=2,3 /in/mask=4",
        "input-shape: {'ids:0': [2, 3], /in/mask: 4}",
        "input_shape: [/in/mask=4, ids:0=2,3]",
        "input_shape: ['ids:0=2,3 /in/mask=4']",
        "input_shape:\n  - ids:0: [2, 3]\n  - /in/mask: [4]",
        '\ufeff// shapes\r\n{\r\n\t"input_shape": {"ids:0": [2, 3], /* and */ "/in/mask": [4]}, // done\r\n}',
    ],
)
def test_shapes_in_a_file_which_flags_override(text, shapes_after, tmp_path):
    (tmp_path / "c.yaml").write_bytes(text.encode())
    assert shapes_after("--config_yaml", tmp_path / "c.yaml") == [[2, 3], [4]]
    assert shapes_after("--input_shape", "/in/mask=7", "--config_yaml", tmp_path / "c.yaml") == [[2, 3], [7]]


def test_null_leaves_a_dimension_dynamic(shapes_after, tmp_path):
    (tmp_path / "c.json").write_text('{"input_shape": {"ids:0": [null, 3]}}')
    assert shapes_after("--config_yaml", tmp_path / "c.json", "--input_shape=/in/mask=(None,)") == [
        ["a", 3],
        ["c"],
    ]


def test_compiler_options_and_switches_in_a_file(tmp_path):
    (tmp_path / "c.yaml").write_text(f"""
input_model: {MODEL}
output_dir: {tmp_path}/it's a, (place)
export_bundle: yes
target: portable
skip_passes: [constant_folding, trace_folding]
compiler_options:
  serialize_ir: True
  custom_transform_applier_settings:
    Fwd0: [Prune, {{MainLoops: {{batches_per_step: 2}}}}]
""")
    out = tmp_path / "it's a, (place)"
    kiln("--config_yaml", tmp_path / "c.yaml", "--target", "cpu")
    assert inspect(out / "executable.kiln")["target"] == "cpu"
    assert "Loop" in (out / "ir.json").read_text()
    options = f"custom_transform_applier_settings={{}}, serialized_ir_dest={tmp_path}/it's b/ir.json"
    kiln(
        "--config_yaml",
        tmp_path / "c.yaml",
        "--export_bundle=false",
        "--output_dir",
        tmp_path / "b",
        "--compiler_options",
        options,
    )
    assert list(contents(tmp_path / "b")) == ["model.onnx.optimized.onnx"]
    assert "Loop" not in json.dumps(json.loads((tmp_path / "it's b/ir.json").read_text()))


@pytest.mark.parametrize(
    ("text", "code", "message"),
    [
        ("run: true\nouput_dir: x", 2, "line 2: there is no option 'ouput_dir'. Did you mean 'output_dir'?"),
        ("run: perhaps", 2, "line 1: --run: expected True or False"),
        ("precision: [a, b]", 2, "'precision' cannot be"),
        ("- a", 2, "expected options"),
        ("model_fusion:\n  - {input_model: a, target: cpu}", 2, "holds for all the models"),
        ("run: true\npasses: [a, b}", 3, "line 2, column 14"),
        ('{"run": true},', 3, "stray comma"),
        ("a: " + "[" * 5000, 3, "nested"),
    ],
    ids=range(8),
)
def test_a_slip_in_a_file(text, code, message, tmp_path):
    (tmp_path / "c.yaml").write_text(text)
    error = kiln("--config_yaml", tmp_path / "c.yaml", code=code).err
    assert message in error
    assert "c.yaml" in error


def test_the_help_is_short_and_the_manual_is_the_table():
    brief, whole = kiln("-h").out, kiln("--help_all").out
    assert len(brief.splitlines()) < 45
    assert "Examples:" in brief
    page = (ROOT / "docs/options.md").read_text()
    assert page == kiln("--help_markdown").out
    assert [flag for flag in re.findall(r"`(--\w+)", page) if flag not in whole] == []
    assert "--iterations" in kiln("bench", "--help").out


@pytest.mark.parametrize(
    ("typed", "offered"),
    [
        ("--output_", "--output_dir --output_model"),
        ("--target m", "mobile"),
        ("bench --it", "--iterations"),
        ("in", "inspect"),
    ],
)
def test_completion_in_bash(typed, offered):
    ask = f'COMP_WORDS=(kiln {typed}); COMP_CWORD={len(typed.split())}; _kiln; echo "${{COMPREPLY[@]}}"'
    assert execute("-c", kiln("--print_completion", "bash").out + ask, program="bash").out == offered + "\n"


def test_logging_levels(tmp_path):
    def logs(level):
        return kiln(
            "-i", MODEL, "--output_dir", tmp_path, "--ipu_version", "ipu2", "--logging_level", level
        ).err

    assert "operators after the import" in logs("DEBUG")
    assert "kiln: importing\n" in logs("info")
    assert logs("WARNING") == "kiln: notice: --ipu_version has no effect in kiln\n"
    assert logs("ERROR") == ""
    assert "cannot read" in kiln("-i", tmp_path / "none", "--logging_level", "CRITICAL", code=3).err


def test_progress_on_a_terminal(tmp_path):
    def seen(*flags, **variables):
        ours, theirs = pty.openpty()
        command = [KILN, "-i", MODEL, "--output_dir", tmp_path, *flags]
        subprocess.run(command, stderr=theirs, env={"TERM": "xterm", **variables}, check=True)
        os.write(theirs, b"\0")
        text = b""
        while not text.endswith(b"\0"):
            text += os.read(ours, 4096)
        os.close(ours)
        os.close(theirs)
        return text.decode()

    assert re.search(r"\x1b\[32m#+.*% exporting", seen())
    plain = seen(NO_COLOR="1")
    assert "% exporting" in plain
    assert "\x1b" not in plain
    assert "exporting" not in seen("--disable_compilation_progress_bar")
    assert "kiln: exporting" in seen(TERM="dumb")


def test_a_whole_number_may_be_written_as_a_float(tmp_path):
    flags = ["-i", DIGITS / "model.onnx", "--output_dir", tmp_path, "--no_export_model"]
    kiln(*flags, "--input_shape", "image=4.0,-1.0,8,8e0", "--batch_size", "4.0")
    assert [path.name for path in tmp_path.iterdir()] == ["executable.kiln"]
    assert inspect(tmp_path / "executable.kiln")["inputs"][0]["shape"] == [4, 1, 8, 8]
    assert "'4.5' in" in kiln(*flags, "--input_shape", "image=4.5,1,8,8", code=2).err
    assert "contradicts --output_model" in kiln(*flags, "--output_model", "m.onnx", code=2).err


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("input_shape:\n\timage: [1, 1, 8, 8]\n", "line 2 is '\\timage: [1, 1, 8, 8]'"),
        ("check:\u00a0true\ntarget: cpu\n", "line 1 is 'check:\\u00a0true'"),
        ("input_shape:\n\u00a0\u00a0image: [1, 1, 8, 8]\n", "'\\u00a0\\u00a0image'"),
    ],
    ids=["tab", "after a colon", "as indentation"],
)
def test_a_space_that_is_not_one_shows_in_the_error(text, shown, tmp_path):
    (tmp_path / "options.yaml").write_text(text)
    result = kiln("-i", DIGITS / "model.onnx", "--config_yaml", tmp_path / "options.yaml", code=None)
    assert result.code in (2, 3)
    assert shown in result.err
