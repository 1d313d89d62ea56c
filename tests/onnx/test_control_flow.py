"""If, Loop, Scan and sequences, against onnxruntime."""

import numpy as np
import pytest
from harness import check_model, convert, infer_outputs, inspect, kiln, normal, operator_types, save_inputs

ONE = {"one": np.float32(1)}


def test_branches_capture_and_differ_in_shape(tmp_path):
    body = """r = Relu(x)  y = If(c) <
        then_branch = a () => (float[?,3] p) { p = Concat<axis=0>(r, x) },
        else_branch = b () => (float[?,3] q) { q = If(d) <
            then_branch = e () => (float[?,3] s) { s = MatMul(r, w) },
            else_branch = f () => (float[?,3] t) { t = Identity(x) }> }>
        y1 = ReduceSum(y)"""
    feeds = [
        {"x": normal(n, 3), "c": c, "d": d}
        for n, c, d in [(2, True, True), (5, False, True), (1, False, False)]
    ]
    check_model(infer_outputs("float[n,3] x, bool c, bool d", body, w=normal(3, 3)), tmp_path, *feeds)


def test_a_known_condition_leaves_one_branch(tmp_path):
    body = """n = Size(x)  c = Greater(n, two)  y = If(c) <
        then_branch = a () => (float[3] p) { p = Neg(x) }, else_branch = b () => (float[3] q) { q = Abs(x) }>"""
    export, _ = check_model(infer_outputs("float[3] x", body, two=2), tmp_path, {"x": normal(3)})
    assert operator_types(export) == ["Neg"]


def test_a_loop_ends_by_its_data_and_its_values_grow(tmp_path):
    body = """y, y1, y2 = Loop(most, yes, x, x) <body = b (int64 i, bool c, float[2] v, float[?] all) => (bool d, float[2] w, float[?] more, float t) {
        w = Add(v, one)  t = ReduceMax<keepdims=0>(w)  d = Less(t, limit)  more = Concat<axis=0>(all, w) }>"""
    model = infer_outputs("float[2] x, int64 most, float limit", body, yes=True, **ONE)
    feeds = [
        {"x": normal(2), "most": most, "limit": np.float32(limit)}
        for most, limit in [(100, 40), (3, 40), (5, -9)]
    ]
    check_model(model, tmp_path, *feeds)


def test_nested_counted_loops_never_wait(tmp_path):
    body = """n = Shape<end=1>(x)  y, y1 = Loop(n, , v) <body = outer (int64 i, bool c, float[3] a) => (bool d, float[3] b, float[3] row) {
        d = Identity(c)  row = Gather(x, i)
        b = Loop(i, , a) <body = inner (int64 j, bool e, float[3] p) => (bool f, float[3] q) { f = Identity(e)  q = Sub(row, p) }> }>"""
    model = infer_outputs("float[n,3] x, float[3] v", body)
    _, bundle = check_model(model, tmp_path, *({"x": normal(n, 3), "v": normal(3)} for n in (1, 6)))
    assert inspect(bundle)["waits"] == 0


def test_scan_along_any_axis_in_either_direction(tmp_path):
    body = """y, y1 = Scan(v, x, x) <num_scan_inputs=2, scan_input_axes=[1,1], scan_input_directions=[0,1], scan_output_axes=[1], scan_output_directions=[1],
        body = b (float[3] s, float[3] p, float[3] q) => (float[3] t, float[3] u) { m = Mul(s, p)  t = Tanh(m)  u = Add(t, q) }>"""
    check_model(
        infer_outputs("float[3,n] x, float[3] v", body),
        tmp_path,
        *({"x": normal(3, n), "v": normal(3)} for n in (1, 7)),
    )


def test_sequences_as_pytorch_exports_them(tmp_path):
    body = """parts = SplitToSequence<axis=1, keepdims=0>(x)  n = SequenceLength(parts)  empty = SequenceEmpty()
        made = Loop(n, yes, empty) <body = b (int64 i, bool c, seq(float[?]) s) => (bool d, seq(float[?]) t) {
            d = Identity(c)  p = SequenceAt(parts, i)  e = Exp(p)  t = SequenceInsert(s, e) }>
        y = ConcatFromSequence<axis=0, new_axis=1>(made)"""
    check_model(infer_outputs("float[n,3] x", body, yes=True), tmp_path, {"x": normal(5, 3)})


def test_shapes_from_data_flow_on(tmp_path):
    body = """p = Greater(x, one)  i = NonZero(p)  n = Shape<start=1>(i)  z = ConstantOfShape(n)  k = Compress(x, p)
        s = Add(k, z)  y = Softmax(s)  m = Squeeze(n)  y1 = Range(zero, m, step)"""
    check_model(
        infer_outputs("float[n] x", body, zero=0, step=2, **ONE),
        tmp_path,
        {"x": normal(99)},
        {"x": np.zeros(4, np.float32)},
    )


@pytest.mark.parametrize(
    ("body", "complaint"),
    [
        ("y = Reshape(x, n)", "Reshape node that makes 'y'"),
        (
            """y = Loop(n, yes) <body = b (int64 i, bool c) => (bool d, float[?] s) {
                d = Identity(c)  end = Unsqueeze(i, first)  s = Slice(x, first, end) }>""",
            "must be the same in every iteration",
        ),
    ],
)
def test_data_that_breaks_the_model_is_an_error(body, complaint, tmp_path):
    _, bundle = convert(infer_outputs("float[6] x, int64[1] n", body, first=[0], yes=True), tmp_path)
    assert (
        complaint
        in kiln("run", bundle, "--input_dir", save_inputs(tmp_path, {"x": normal(6), "n": [4]}), code=3).err
    )


def test_scanned_inputs_need_one_length_but_not_one_name(tmp_path):
    body = "y = Scan<num_scan_inputs=2, body = b(float[2] p, float[2] q) => (float[2] r) { r = Add(p, q) }>(x, z)"
    model = infer_outputs("float[n,2] x, float[m,2] z", body)
    _, bundle = check_model(model, tmp_path, {"x": normal(3, 2), "z": normal(3, 2, scale=2)})
    folder = save_inputs(tmp_path / "in", {"x": normal(3, 2), "z": normal(4, 2)})
    assert "must have one length" in kiln("run", bundle, "--input_dir", folder, code=3).err
