"""A dim_param is a hint. Axes that share one may differ unless the model ties them together."""

import json

import onnx
import pytest
from harness import check_model, convert, infer_outputs, kiln, normal, save_inputs

PAIR = "float[n,3] a, float[n,3] b"


def feed(first, second):
    return {"a": normal(first, 3), "b": normal(second, 3, scale=2)}


@pytest.mark.parametrize(
    ("body", "sizes"),
    [
        ("y = Concat<axis=0>(a, b)", [(2, 5), (3, 0)]),
        ("y = Exp(a)  y1 = Shape(b)  y2 = Shape(a)", [(2, 5)]),
        ("y = Add(a, b)", [(4, 4), (1, 4), (4, 1)]),
        ("t = Transpose(b)  y = MatMul(a, t)", [(2, 5)]),
    ],
)
def test_axes_of_one_name_differ(body, sizes, tmp_path):
    export, _ = check_model(infer_outputs(PAIR, body), tmp_path, *(feed(*pair) for pair in sizes))
    assert [port.type.tensor_type.shape.dim[0].dim_param for port in onnx.load(export).graph.input] == [
        "n",
        "n",
    ]


def test_two_axes_of_one_input_differ(tmp_path):
    check_model(infer_outputs("float[n,n] x", "y = Transpose(x)"), tmp_path, {"x": normal(2, 5)})


@pytest.mark.parametrize("body", ["y = Concat<axis=1>(a, b)", "y = Add(a, b)"])
def test_axes_that_an_operator_ties_together_are_checked(body, tmp_path):
    _, bundle = convert(infer_outputs(PAIR, body), tmp_path)
    error = kiln("run", bundle, "--input_dir", save_inputs(tmp_path / "in", feed(2, 5)), code=3).err
    assert "'a'" in error
    assert "'b'" in error


def test_pinning_one_axis_pins_those_of_its_name(tmp_path):
    export, _ = convert(infer_outputs(PAIR, "y = Concat<axis=0>(a, b)"), tmp_path, "--input_shape", "a=4,3")
    assert onnx.load(export).graph.output[0].type.tensor_type.shape.dim[0].dim_value == 8


def test_tools_that_take_a_size_by_name_set_every_axis_of_it(tmp_path):
    _, bundle = convert(infer_outputs(PAIR, "y = Concat<axis=0>(a, b)"), tmp_path, "--check")
    description = json.loads(kiln("inspect", bundle, "--size", "n=1000", "--json").out)
    assert '"n@2"' not in json.dumps(description)
    assert "taking" not in kiln("bench", bundle, "--input_shape", "a=4,3").err


def test_attention_takes_the_hint_and_a_new_name_parts_the_axes(tmp_path):
    model = infer_outputs("float[n,2,4] s, float[n,1,4] mask", "t = Add(s, mask)  y = Softmax(t)")
    inputs = {"s": normal(3, 2, 4), "mask": normal(1, 1, 4)}
    _, bundle = convert(model, tmp_path)
    assert "'mask'" in kiln("run", bundle, "--input_dir", save_inputs(tmp_path / "in", inputs), code=3).err
    check_model(model, tmp_path, inputs, flags=["--input_shape", "s=n,2,4", "mask=m,1,4"])
