"""PopRT's command lines, and what each of its flags does here."""

import json
import re
import shlex
import shutil
import zipfile

import numpy as np
import onnx
import pytest
from harness import (
    DIGITS,
    assert_same,
    check_model,
    contents,
    convert,
    infer_outputs,
    inspect,
    kiln,
    normal,
    operator_types,
    parse,
    run_bundle,
    run_onnxruntime,
)

MODEL = DIGITS / "model.onnx"


def save(model, path):
    onnx.save(model, path)
    return path


def with_integer_inputs(path, **shapes):
    ports = [
        onnx.helper.make_tensor_value_info(name, onnx.TensorProto.INT64, shape)
        for name, shape in shapes.items()
    ]
    model = parse("() => (float[?,?] y) { f = Cast<to=1>(ids)  y = Softmax(f) }", 12)
    model.graph.input.extend(ports)
    model.graph.node[0].input[0] = ports[-1].name
    return save(model, path)


@pytest.fixture
def bert(tmp_path):
    shapes = {
        "unique_ids_raw_output___9:0": ["a"],
        "segment_ids:0": ["b", 256],
        "input_mask:0": ["c", 256],
        "input_ids:0": ["d", 256],
    }
    return with_integer_inputs(tmp_path / "bert.onnx", **shapes)


def test_show(bert, tmp_path):
    lines = kiln("--input_model", bert, "--show", "--output_dir", tmp_path).out.splitlines()
    assert "Input segment_ids:0: dtype - int64, shape - [0, 256]" in lines
    assert lines[-1] == "Output y: dtype - float32, shape - [0, 0]"
    assert (
        "Total output bytes: 3072"
        in kiln("-i", tmp_path, "--show_io_stat", "--batch_size", 3, "--output_dir", tmp_path).out
    )
    assert list(contents(tmp_path)) == ["bert.onnx"]


def test_run(bert, tmp_path):
    line = """--input_shape unique_ids_raw_output___9:0=2 segment_ids:0=2,256 input_mask:0=2,256 input_ids:0=2,256
        --output_model fp16_bs2.onnx --precision fp16 --run"""
    said = kiln("--input_model", bert, *line.split(), "--output_dir", tmp_path).out
    latency, throughput = map(float, re.fullmatch(r"Bs: 2\nLatency: (.*)ms\nTput: (.*)\n", said).groups())
    assert 2000 / throughput == pytest.approx(latency, abs=0.011)
    assert sorted(contents(tmp_path)) == ["bert.onnx", "fp16_bs2.onnx"]


def test_what_is_for_the_ipu_gets_one_notice_and_changes_nothing(tmp_path):
    model = with_integer_inputs(tmp_path / "m.onnx", attention_mask=["b", "s"], input_ids=["b", "s"])
    plain = [
        "--precision",
        "fp16",
        "--input_shape",
        "input_ids=8,128",
        "attention_mask=8,128",
        "--export_popef",
    ]
    ipu = """--disable_fast_norm --enable_insert_remap --remap_mode after_matmul,before_add --max_tensor_size 6291456
        --ipu_version ipu21 --enable_erf_gelu --serialize_matmul a=2/none --popart_options enableStochasticRounding=1
        --compiler_options custom_patterns=PadConvChannel,InPlace:0 num_ipus=2 --passes overlap_io --framework onnx"""
    assert "notice" not in kiln("-i", model, *plain, "--output_dir", tmp_path / "plain").err
    (notice,) = re.findall(
        "notice.*", kiln("-i", model, *plain, *ipu.split(), "--output_dir", tmp_path / "ipu").err
    )
    for name in ("--ipu_version", "--remap_mode", "PadConvChannel", "num_ipus", "overlap_io", "no effect"):
        assert notice.count(name) == 1
    assert "erf" not in notice
    assert contents(tmp_path / "ipu") == contents(tmp_path / "plain")


@pytest.mark.parametrize(
    ("line", "messages"),
    [
        (
            "--precision fp8 --fp8_params F143,F143,-3,-3 --convert_version 11",
            ["--precision fp8", "--fp8_params", "fp8_weight"],
        ),
        ("--custom_pass_config a.py,b.py", ["--custom_pass_config", "C++ plugin"]),
        ("--quantize", ["--quantize", "--error_budget"]),
        ("--pack_args max_valid_num=4 a=b --eightbitsio", ["--pack_args", "--eightbitsio"]),
        ("--framework tensorflow", ["--framework tensorflow", "tf2onnx"]),
        ("--framework tensorflow tf2onnx --saved_model m", ["tf2onnx is not supported"]),
        ("--passes float_to_int8", ["float_to_int8", "int8_weight"]),
        ("--compiler_options enable_model_fusion=True", ["enable_model_fusion", "--config_yaml"]),
        (
            "--passes float_to_half --precision fp32",
            ["'float_to_half' means --precision fp16", "fp32; remove"],
        ),
        ("--passes double_to_float --precision int8_weight", ["'double_to_float'", "int8_weight"]),
        ("--passes", ["--passes needs a value"]),
        ("--batch_axis 0", ["needs --batch_size"]),
        ("--batch_size 0", ["--batch_size", "from 1 up", "'0'"]),
        ("--batch_size 4 --batch_axis 2", ["no input is dynamic", "[batch, 1, 8, 8]"]),
        ("--batch_size 4 --input_shape image=2,1,8,8", ["disagrees"]),
        ("--checkpoints probabilites", ["Did you mean 'probabilities'?"]),
        ("--remove_outputs digit,probabilities", ["leaves no output"]),
        ("--remove_outputs digits", ["Did you mean 'digit'?"]),
        ("--convert_version 9", ["from 11 to 29"]),
        ("--max_tensor_size 1MB", ["--max_tensor_size", "'1MB'"]),
        ("--logging_level loud", ["Choose from DEBUG"]),
        ("--print_completion fish", ["bash or zsh"]),
        ("--report out.txt", [".json or .html"]),
        ("--compiler_options 'opaque_blobs={../a: b}'", ["'../a'"]),
    ],
)
def test_what_is_refused(line, messages, tmp_path):
    error = kiln("-i", MODEL, "--output_dir", tmp_path, *shlex.split(line), code=2).err
    assert [message for message in messages if message not in error] == []
    assert not contents(tmp_path)


@pytest.mark.parametrize(
    "line",
    [
        "--passes float_to_half",
        "--passes float_to_half --precision FP16",
        "--passes double_to_float,float_to_half",
    ],
)
def test_passes_that_stand_for_a_precision(line, tmp_path):
    kiln("-i", MODEL, "--output_dir", tmp_path / "flag", "--precision", "fp16")
    kiln("-i", MODEL, "--output_dir", tmp_path / "pass", *line.split())
    assert contents(tmp_path / "pass") == contents(tmp_path / "flag")


def test_batch_size_on_another_axis(tmp_path):
    model = infer_outputs("float[t,b,4] x, float[1,c,4] m, float[4] bias", "s = Add(x, m)  y = Add(s, bias)")
    export, _ = convert(model, tmp_path, "--batch_size", 5, "--batch_axis", 1)
    assert [port["shape"] for port in inspect(export)["inputs"]] == [["t", 5, 4], [1, 5, 4], [4]]


def test_outputs_are_added_and_removed(tmp_path):
    text = "(float[3] x) => (float[3] y, float[3] z) { a = Neg(x)  b = Relu(a)  y = Exp(b)  z = com.example.Unknown(a) }"
    export, bundle = convert(parse(text), tmp_path, "--checkpoints", "b, a", "--remove_outputs=z")
    x = normal(3)
    for results in (run_onnxruntime(export, {"x": x}), run_bundle(bundle, {"x": x})):
        assert_same(results, [np.exp(np.maximum(-x, 0)), np.maximum(-x, 0), -x])


@pytest.mark.parametrize(
    ("rows", "limit", "folds"),
    [(4, -1, True), (4, 4095, False), (4, 4096, True), (300, -1, False), (300, 1 << 20, True)],
)
def test_max_tensor_size(rows, limit, folds, tmp_path):
    model = infer_outputs("float x", "c = Add(a, b)  y = Mul(x, c)", a=normal(rows, 1), b=normal(256))
    export, _ = check_model(
        model, tmp_path, {"x": np.float32(2)}, flags=["--max_tensor_size", limit], targets=["cpu"]
    )
    assert ("Add" not in operator_types(export)) == folds


def test_ifs_on_one_condition_merge(tmp_path):
    def branch(name, then, otherwise):
        return f"{name} = If(c) <then_branch = t() => (float[3] r) {{ r = {then} }}, else_branch = e() => (float[3] r) {{ r = {otherwise} }}>"

    body = [
        branch("y", "Neg(x)", "Exp(x)"),
        branch("y1", "Add(y, x)", "Mul(y, y)"),
        "s = Sin(y1)",
        branch("y2", "Abs(s)", "Cos(s)"),
    ]
    model = infer_outputs("bool c, float[3] x", "  ".join(body))
    feeds = [{"c": np.array(c), "x": normal(3)} for c in (True, False)]
    export, _ = check_model(model, tmp_path, *feeds, flags=["--merge_if_with_same_cond"], targets=["cpu"])
    assert operator_types(export) == ["If", "Sin", "If"]


def test_a_periodic_weight_shrinks(tmp_path):
    model = infer_outputs(
        "float[64,48] x", "s = Add(x, w)  y = Mul(s, v)", w=np.tile(normal(2, 3), (32, 16)), v=normal(48)
    )
    export, _ = check_model(
        model, tmp_path, {"x": normal(64, 48)}, flags=["--fold_periodic_initializer"], targets=["cpu"]
    )
    assert sorted(list(weight.dims) for weight in onnx.load(export).graph.initializer) == [[2], [2, 3], [48]]


def test_a_periodic_weight_that_decides_a_shape_stays_whole(tmp_path):
    model = infer_outputs(
        "float[1] x, int64[1] i", "n = Gather(sizes, i)  y = Expand(x, n)", sizes=np.tile([2, 3], 32)
    )
    feed = {"x": normal(1), "i": np.array([5])}
    export, _ = check_model(model, tmp_path, feed, flags=["--fold_periodic_initializer"], targets=["cpu"])
    assert [list(weight.dims) for weight in onnx.load(export).graph.initializer] == [[64]]


def test_weights_that_a_run_may_replace_and_blobs(tmp_path):
    (tmp_path / "labels").write_bytes(b"cat\0dog")
    options = ["constant_weights=False", f"opaque_blobs={{note: 'a, b', labels: @{tmp_path}/labels}}"]
    _, bundle = convert(
        infer_outputs("float[2,4] x", "y = MatMul(x, w)", w=normal(4, 3)),
        tmp_path,
        "--compiler_options",
        *options,
    )
    x, other = normal(2, 4), normal(4, 3, scale=2)
    assert_same(run_bundle(bundle, {"x": x}), [x @ normal(4, 3)])
    assert_same(run_bundle(bundle, {"x": x, "w": other}), [x @ other])
    with zipfile.ZipFile(bundle) as archive:
        assert (archive.read("blobs/note"), archive.read("blobs/labels")) == (b"a, b", b"cat\0dog")
    assert inspect(bundle)["blobs"] == {"labels": 7, "note": 4}


def test_model_fusion(tmp_path):
    other = save(
        infer_outputs("float[batch,2] image", "y = MatMul(image, w)", 13, w=normal(2, 3)), tmp_path / "b.onnx"
    )
    shutil.copy(MODEL, tmp_path / "a.onnx")
    (tmp_path / "config.yaml").write_text(f"""
output_dir: {tmp_path}/out
output_model: fused.onnx
export_popef: True
max_tensor_size: -1
ipu_version: ipu21
report: {tmp_path}/report.json
model_fusion:
  - input_model: {tmp_path}/a.onnx
  - input_model: {other}
    output_model: b.onnx
    precision: fp32
""")
    assert kiln("--config_yaml", tmp_path / "config.yaml", "--run").out.count("Latency") == 2
    assert sorted(contents(tmp_path / "out")) == ["b.onnx", "executable.popef", "fused.onnx"]
    bundle = tmp_path / "out/executable.popef"
    kiln(
        "run",
        bundle,
        "--model",
        "graph0",
        "--input_dir",
        DIGITS / "sample",
        "--expect_dir",
        DIGITS / "sample",
    )
    images, x = np.load(DIGITS / "sample/input_0.npy"), normal(5, 2)
    np.save(tmp_path / "input_0.npy", x)
    np.save(tmp_path / "output_0.npy", x @ normal(2, 3))
    kiln("run", bundle, "--model", "graph1", "--input_dir", tmp_path, "--expect_dir", tmp_path)
    onnx.checker.check_model(tmp_path / "out/fused.onnx", full_check=True)
    assert_same(
        run_onnxruntime(tmp_path / "out/fused.onnx", {"graph0/image": images, "graph1/image": x}),
        [*run_onnxruntime(MODEL, {"image": images}), x @ normal(2, 3)],
    )
    assert [plan["model"] for plan in json.loads((tmp_path / "report.json").read_text())["memory"]] == [0, 1]


def test_convert_version_inside_model_fusion(tmp_path):
    def fuse(*entries, code=0, **outer):
        models = [{"input_model": str(MODEL), **entry} for entry in entries]
        (tmp_path / "c.json").write_text(json.dumps({"model_fusion": models, **outer}))
        return kiln("--config_yaml", tmp_path / "c.json", "--output_dir", tmp_path, code=code).err

    def opset(name="model_fusion.optimized.onnx"):
        return onnx.load(tmp_path / name).opset_import[0].version

    assert "notice" not in fuse({"convert_version": 12}, {"convert_version": 12})
    assert opset() == 12
    assert "set it outside model_fusion" in fuse({"convert_version": 12}, {}, code=2)
    assert "convert_version 12" in fuse({"convert_version": 12}, {}, convert_version=19, code=2)
    said = fuse({"convert_version": 12, "output_model": "own.onnx"}, {}, convert_version=19)
    assert "does not apply to the joint export" in said
    assert (opset(), opset("own.onnx")) == (19, 12)
