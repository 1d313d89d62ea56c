"""The built-in transforms do their work, and leave alone what they must."""

import numpy as np
import onnx
from harness import check_model, infer_outputs, normal, operator_types, parse

NORM = {"g": normal(8), "b": normal(8, scale=2), "m": normal(8, scale=3), "v": abs(normal(8, scale=4))}


def simplified(model, folder, inputs):
    return check_model(model, folder, inputs, targets=["cpu"], atol=1e-4)[0]


def test_constants_fold_and_what_is_unused_goes(tmp_path):
    model = parse(
        """(float[2,40] x) => (float[2,50] y) {
            t = Transpose(w)  e = Exp(t)  y = MatMul(x, e)  dead = Mul(x, spare) }""",
        w=normal(50, 40),
        spare=normal(40),
    )
    export = simplified(model, tmp_path, {"x": normal(2, 40)})
    assert operator_types(export) == ["MatMul"]
    assert [weight.name for weight in onnx.load(export).graph.initializer] == ["e"]


def test_what_would_grow_is_not_folded(tmp_path):
    model = parse(
        "(float[300,300] x) => (float[300,300] y) { e = Expand(row, size)  y = Add(x, e) }",
        row=normal(300),
        size=[300, 300],
    )
    assert operator_types(simplified(model, tmp_path, {"x": normal(300, 300)})) == ["Expand", "Add"]


def test_a_low_rank_update_folds_into_its_weight(tmp_path):
    weights = {
        "a": normal(600, 16, scale=0.1),
        "b": normal(16, 500, scale=0.1),
        "w": normal(600, 500, scale=0.1),
    }
    body = "d = MatMul(a, b)  e = Mul(d, two)  v = Add(w, e)  y = MatMul(x, v)"
    model = infer_outputs("float[1,600] x", body, two=np.float32(2), **weights)
    assert operator_types(simplified(model, tmp_path, {"x": normal(1, 600)})) == ["MatMul"]


def test_the_static_part_of_a_dynamic_shape_folds(tmp_path):
    model = parse(
        """(float[n,4,6] x) => (float[?,?] y) {
            s = Shape(x)  a = Gather(s, one)  b = Gather(s, two)  p = Mul(a, b)
            shape = Concat<axis=0>(rest, p)  y = Reshape(x, shape) }""",
        one=[1],
        two=[2],
        rest=[-1],
    )
    assert operator_types(simplified(model, tmp_path, {"x": normal(5, 4, 6)})) == ["Reshape"]


def test_identities_go_and_the_output_keeps_its_name(tmp_path):
    model = parse(
        """(float[5] x) => (float[5] y) {
            a = Identity(x)  b = Relu(a)  c = Dropout(b)  d = Cast<to=1>(c)  y = Identity(d) }"""
    )
    nodes = onnx.load(simplified(model, tmp_path, {"x": normal(5)})).graph.node
    assert [(node.op_type, *node.input, *node.output) for node in nodes] == [("Relu", "x", "y")]


def test_batch_norm_moves_into_the_convolution(tmp_path):
    model = parse(
        """(float[1,4,5,5] x) => (float[?,?,?,?] y) {
            c = Conv<group=2>(x, w)  normed = BatchNormalization<epsilon=0.1>(c, g, b, m, v)  y = Relu(normed) }""",
        w=normal(8, 2, 3, 3),
        **NORM,
    )
    nodes = onnx.load(simplified(model, tmp_path, {"x": normal(1, 4, 5, 5)})).graph.node
    assert [(node.op_type, *node.output) for node in nodes] == [("Conv", "normed"), ("Relu", "y")]


def test_batch_norm_stays_when_a_parameter_can_be_overridden(tmp_path):
    model = parse(
        """(float[1,4,5,5] x, float[8] g) => (float[?,?,?,?] y) {
            c = Conv(x, w)  y = BatchNormalization(c, g, b, m, v) }""",
        w=normal(8, 4, 3, 3),
        **NORM,
    )
    export = simplified(model, tmp_path, {"x": normal(1, 4, 5, 5), "g": np.ones(8, np.float32)})
    assert operator_types(export) == ["Conv", "BatchNormalization"]
