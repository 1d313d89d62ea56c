"""An If whose branches differ in rank, or one of whose branches does not fit the model's shapes."""

import numpy as np
import onnx
import pytest
from harness import check_model, infer_outputs, kiln, normal, run_onnxruntime, save_inputs

WEIGHTS = {"last": [-1], "one": [1], "w": normal(4, 2), "wide": normal(8, 2)}
BY_SIZE = "s = Shape<start=-1>(x)  c = Equal(s, one)"


def branches(then, otherwise, name="t"):
    return f"{name} = If(c) <then_branch = a() => (float[] p) {{ p = {then} }}, else_branch = b() => (float[] q) {{ q = {otherwise} }}>"


@pytest.mark.parametrize(
    "after", ["y = ReduceMax<keepdims=0>(t)  y1 = Flatten(t)", "y = Tanh(t)"], ids=["rejoins", "output"]
)
def test_ranks_that_depend_on_a_size(after, tmp_path):
    model = infer_outputs(
        "float[n,4,k] x", f"{BY_SIZE}  {branches('Squeeze(x, last)', 'Neg(x)')}  {after}", **WEIGHTS
    )
    check_model(model, tmp_path, {"x": normal(2, 4, 1)}, {"x": normal(2, 4, 3)})


def test_ranks_that_depend_on_data(tmp_path):
    first = branches("ReduceSum<keepdims=0>(x, last)", "Exp(x)")
    second = branches("Unsqueeze(t, last)", "Neg(t)", "y")
    model = infer_outputs("float[n,4] x, bool c", f"{first}  {second}", **WEIGHTS)
    check_model(model, tmp_path, *({"x": normal(3, 4), "c": holds} for holds in (True, False)))


@pytest.mark.parametrize(
    ("body", "message"),
    [
        (f"{branches('Identity(x)', 'Unsqueeze(x, last)')}  y = Gemm(t, w)", "do not accept the rank"),
        (branches("MatMul(x, w)", "MatMul(x, wide)", "y"), "must be equal"),
    ],
    ids=["rank", "size"],
)
def test_a_branch_that_cannot_run_is_an_error_only_when_it_is_taken(body, message, tmp_path):
    model = infer_outputs("float[n,k] x, bool c", body, **WEIGHTS)
    flags = ["--input_shape", "x=3,4"]
    export, bundle = check_model(model, tmp_path, {"x": normal(3, 4), "c": True}, flags=flags)
    other = {"x": normal(3, 4), "c": np.array(False)}
    error = kiln("run", bundle, "--input_dir", save_inputs(tmp_path / "other", other), code=3).err
    assert "the If on 'c' cannot take its else_branch" in error
    assert message in error
    with pytest.raises(Exception, match="Squeeze"):
        run_onnxruntime(export, other)


def test_what_kiln_lacks_is_reported_in_either_branch(tmp_path):
    model = infer_outputs("float[n,4] x, bool c", branches("Exp(x)", "com.example.Unknown(x)", "y"))
    onnx.save(model, tmp_path / "m.onnx")
    assert "com.example.Unknown" in kiln("-i", tmp_path / "m.onnx", "--output_dir", tmp_path, code=3).err
