"""Errors speak of the user's tensors, and their advice works."""

import re

import numpy as np
import onnx
import pytest
from harness import (
    assert_same,
    check_model,
    convert,
    infer_outputs,
    kiln,
    normal,
    refusal,
    run_bundle,
    run_onnxruntime,
    save_inputs,
)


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


# Each has its inputs, its body, the flags that it needs, and the shapes that its error asks for.
PINNED = {
    "broadcast_gradient": (
        "float[n] x, float[m] z",
        "s = Mul(x, z)  y = ReduceSum(s)",
        "--loss y --wrt x",
        "x=3 z=3",
    ),
    "pool_gradient": (
        "float[1,2,n] x",
        "p = MaxPool<kernel_shape=[2]>(x)  y = ReduceSum(p)",
        "--loss y --wrt x",
        "x=1,2,5",
    ),
    "padding_gradient": (
        "float[1,2,n] x, float[2,2,3] z",
        'p = Conv<auto_pad="SAME_UPPER", strides=[2]>(x, z)  y = ReduceSum(p)',
        "--loss y --wrt x",
        "x=1,2,6 z=2,2,3",
    ),
    "head_width": (
        "float[1,3,n] x",
        "y = com.microsoft.MultiHeadAttention<num_heads=2>(x, x, x)",
        "",
        "x=1,3,8",
    ),
    "no_shape": ("float[] x", "y = Neg(x)", "", "x=2,3"),
    "no_sample": ("float[n] x", "y = Reshape(x, rows)", "--export_bundle --check", "x=33"),
}


@pytest.mark.parametrize(("inputs", "body", "flags", "shapes"), PINNED.values(), ids=PINNED)
def test_pinning_works_where_it_is_advised(inputs, body, flags, shapes, tmp_path):
    model = infer_outputs(inputs, body, rows=[11, 3])
    assert "--input_shape" in refusal(model, tmp_path, *flags.split(), code=None)
    _, bundle = convert(model, tmp_path, *flags.split(), "--input_shape", *shapes.split())
    feed = {pin.split("=")[0]: normal(*map(int, pin.split("=")[1].split(","))) for pin in shapes.split()}
    assert_same(run_bundle(bundle, feed)[:1], run_onnxruntime(model, feed))


def test_a_state_whose_size_no_input_gives_runs_once_it_is_pinned(tmp_path):
    model = infer_outputs("float[n] past, float x", "y = Add(past, x)  y1 = Neg(y)")
    _, bundle = convert(model, tmp_path, "--state", "past=y")
    feed = {"x": np.float32(2)}
    assert (
        "--input_shape" in kiln("run", bundle, "--input_dir", save_inputs(tmp_path / "in", feed), code=3).err
    )
    _, bundle = convert(model, tmp_path, "--state", "past=y", "--input_shape", "past=2")
    assert run_bundle(bundle, feed, after=[feed])[0].tolist() == [-4, -4]


def test_the_target_that_is_advised_takes_the_model(tmp_path):
    model = infer_outputs("double[3] x", "y = Exp(x)")
    (target,) = re.findall(
        r"use --target (\w+)", refusal(model, tmp_path, "--export_bundle", "--target", "portable")
    )
    check_model(model, tmp_path, {"x": np.float64([0, 1, -2])}, targets=[target])
