"""Errors speak of the user's tensors, and their advice works."""

import re

import numpy as np
import onnx
from harness import convert, infer_outputs, kiln, normal, refusal, run_bundle, save_inputs


def test_an_operand_inside_a_branch_is_bound_by_the_input_behind_it(tmp_path):
    body = """axes = Abs(chosen)
        y = If(c) <then_branch = a() => (float[] p) { p = ReduceSum(x, axes) }, else_branch = b() => (float[] q) { q = Neg(x) }>"""
    model = infer_outputs("float[2,3] x, int64[1] chosen, bool c", body)
    error = refusal(model, tmp_path)
    assert "its input 'axes'" in error
    (name,) = re.findall(r"--bind (\S+)=FILE", error)
    np.save(tmp_path / "value.npy", np.int64([-1]))
    _, bundle = convert(model, tmp_path, "--bind", f"{name}={tmp_path / 'value.npy'}")
    x = normal(2, 3)
    np.testing.assert_allclose(run_bundle(bundle, {"x": x, "c": True})[0], x.sum(1, keepdims=True), 1e-5)


def test_an_operand_that_a_loop_changes_is_not_said_to_be_bindable(tmp_path):
    body = """y = Loop(trips, , x) <body = b(int64 i, bool c, float[2,2] s) => (bool d, float[2,2] t) {
        d = Identity(c)  t = CumSum(s, i) }>"""
    error = refusal(infer_outputs("float[2,2] x, int64 trips", body), tmp_path)
    assert "its input 'i'" in error
    assert "--bind" not in error


def test_sizes_from_data_are_not_shown_by_their_inner_names(tmp_path):
    found = "where = NonZero(x)  picked = Cast<to=1>(where)"
    assert "[1, ?]" in refusal(
        infer_outputs("float[4] x", f"{found}  y = DepthToSpace<blocksize=2>(picked)"), tmp_path
    )
    _, bundle = convert(infer_outputs("float[4] x", f"{found}  y = Add(picked, x)"), tmp_path)
    folder = save_inputs(tmp_path / "in", {"x": np.float32([1, 0, 1, 0])})
    assert (
        "this data: Add node that makes 'y': the shapes [1, ?] and [4]"
        in kiln("run", bundle, "--input_dir", folder, code=3).err
    )


def test_a_wrong_state_is_reported_before_compiling(tmp_path):
    model = infer_outputs("float[2] past", "y = Neg(past)")
    error = refusal(model, tmp_path, "--export_bundle", "--state", "pest=y", code=2)
    assert "'past'" in error
    assert "compiling" not in error


def test_one_error_lists_what_lies_behind_another_fault(tmp_path):
    many = "  ".join(f"r{i} = ReduceSum(x, axes)" for i in range(30))
    body = f"""{many}  a = com.example.Unknown(x)  b = Relu<future=1>(a)  c = com.microsoft.Gelu<later=1>(b)
        y = com.example.Local(c)  y1 = SequenceConstruct(x)"""
    model = infer_outputs("float[2,3] x, int64[1] axes", body)
    function = '<domain: "com.example", opset_import: ["com.example": 1]> Local (p) => (q) { q = com.example.Inner(p) }'
    model.functions.append(onnx.parser.parse_function(function))
    error = refusal(model, tmp_path)
    for reason in (
        "--bind axes",
        "25 more",
        "Unknown",
        "'future'",
        "'later'",
        "Inner",
        "'y1': it is a sequence",
    ):
        assert reason in error
