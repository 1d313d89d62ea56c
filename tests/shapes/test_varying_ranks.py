"""A Squeeze that names no axes drops the dimensions that are 1 in each run, as bundle and as export."""

import json
import zipfile

import numpy as np
import onnx
import pytest
from harness import check_model, convert, infer_outputs, inspect, kiln, normal, operator_types, save_inputs

WEIGHTS = {
    "w": normal(4, 3),
    "first": [0],
    "last": [-1],
    "rows": [-1, 4],
    "none": np.int64([]),
    "zero": np.float32(0),
}
SIZES = [(1, 1), (1, 5), (2, 1), (2, 5), (0, 1)]


def model_of(body, opset=18):
    return infer_outputs("float[n,t,1,4] x", body, opset, **{k: v for k, v in WEIGHTS.items() if k in body})


@pytest.mark.parametrize(
    "body",
    [
        "y = Squeeze(x)",
        "s = Squeeze(x, none)  y = Softmax<axis=0>(s)  y1 = Shape(s)",
        "s = Squeeze(x)  m = MatMul(s, w)  y = Relu(m)  y1 = Exp(x)",
        "s = Squeeze(x)  r = ReduceSum<keepdims=0>(s, first)  f = Reshape(r, last)  y = Exp(f)",
        "a = ReduceSum(x, first)  s = Squeeze(a)  e = Exp(x)  u = Squeeze(e)  y = Add(s, u)",
        "s = Squeeze(x)  u = Unsqueeze(s, last)  v = Squeeze(u)  y = Neg(v)",
        "f = Reshape(x, last)  top = ReduceMax(f)  c = Equal(f, top)  i = NonZero(c)  y = Squeeze(i)",
    ],
)
def test_the_rank_follows_the_sizes(body, tmp_path):
    feeds = [{"x": normal(n, t, 1, 4)} for n, t in SIZES if n > 0 or "Reduce" not in body]
    check_model(model_of(body), tmp_path, *feeds, targets=["cpu", "desktop"])


def test_ranks_that_agree_again_leave_an_ordinary_output(tmp_path):
    model = model_of("s = Squeeze(x)  r = Reshape(s, rows)  y = MatMul(r, w)", 13)
    export, bundle = check_model(model, tmp_path, *({"x": normal(n, t, 1, 4)} for n, t in SIZES[:4]))
    assert operator_types(export)[-2:] == ["If", "MatMul"]
    assert json.loads(zipfile.ZipFile(bundle).read("manifest.json"))["format_version"] < 4


def test_an_output_keeps_the_names_of_its_dimensions(tmp_path):
    bundle = convert(infer_outputs("float[n,1,4] x", "y = Squeeze(x)"), tmp_path)[1]
    assert inspect(bundle)["outputs"][0]["shape"] == ["n", 4]


def test_sizes_that_break_the_model_are_an_error(tmp_path):
    model = infer_outputs("float[n,1,4] x", "s = Squeeze(x)  y = Gemm(s, w)", w=WEIGHTS["w"])
    export, bundle = check_model(model, tmp_path, {"x": normal(2, 1, 4)})
    assert "If" not in operator_types(export)
    folder = save_inputs(tmp_path / "data", {"x": normal(1, 1, 4)})
    assert "n is not 1" in kiln("run", bundle, "--input_dir", folder, code=3).err


@pytest.mark.parametrize("flags", [[], ["--precision", "fp16"], ["--convert_version", 11]], ids=str)
def test_the_check_follows_the_rank(flags, tmp_path):
    onnx.save(model_of("s = Squeeze(x)  y = MatMul(s, w)"), tmp_path / "m.onnx")
    folders = [save_inputs(tmp_path / f"{n}{t}", {"x": normal(n, t, 1, 4)}) for n, t in SIZES[:4]]
    said = kiln(
        "-i", tmp_path / "m.onnx", "--output_dir", tmp_path, "--check", "--input_dir", *folders, *flags
    )
    assert said.out.startswith("y: ok")
    assert "on the device" not in said.err
