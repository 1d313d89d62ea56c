"""Gradients against finite differences in onnxruntime. The slow suite compares whole networks with PyTorch."""

import re
import sys

import numpy as np
import onnx
import pytest
from harness import (
    KILN,
    ROOT,
    assert_same,
    convert,
    execute,
    infer_outputs,
    kiln,
    normal,
    run_bundle,
    run_onnxruntime,
)

SHAPES = {"x": (2, 4, 5, 6), "v": (6,), "c": (4,), "m": (6, 3), "k": (6, 2, 3, 2), "g": (3, 6)}
CONSTANTS = {
    "ids": [[1, 3], [-1, 1]], "i1": [1], "i2": [2], "i5": [5], "rows": [-1, 6], "pads": [0, 0, 1, 0, 0, 1, 0, 2],
    "two": np.float32(2), "labels": np.arange(40) % 6, "wide": [3, 6], "zero": np.float32(0), "flat": [-1], "scales": np.float32([1, 1, 2, 2]),
}  # fmt: skip
CASES = [
    "a = Mul(x, v)  b = Sub(v, a)  e = Exp(x)  y = Div(b, e)",
    "a = Sigmoid(x)  b = Tanh(a)  s = Sqrt(b)  l = Log(s)  y = Pow(l, two)",
    "a = Gelu(x)  b = Softplus(a)  h = HardSwish(b)  y = Erf(h)",
    "a = Relu(x)  b = LeakyRelu(v)  y = Add(a, b)",
    "y = MatMul(x, m)",
    "r = Reshape(x, rows)  y = Gemm<transB=1, alpha=0.5>(r, g)",
    "y = Conv<group=2, strides=[2,1], dilations=[1,2], pads=[1,0,0,1]>(x, k, v)",
    "y = MaxPool<kernel_shape=[2,3], strides=[2,2]>(x)",
    "a = AveragePool<kernel_shape=[3,3], pads=[1,1,1,1], strides=[2,1]>(x)  b = GlobalAveragePool(x)  y = Mul(a, b)",
    "e = Exp(c)  y = BatchNormalization(x, c, c, c, e)",
    "a = LayerNormalization(x, v, v)  y = InstanceNormalization(a, c, c)",
    "a = Softmax<axis=1>(x)  y = LogSoftmax(a)",
    "a = ReduceMean(x, i1)  b = ReduceSum(x, i2)  y = Mul(a, b)",
    "t = Transpose<perm=[2,0,3,1]>(x)  s = Slice(t, i1, i5, i2, i2)  f = Flatten(s)  y = Concat<axis=0>(f, f)",
    "p = Pad(x, pads)  a, b = Split<axis=3, num_outputs=2>(p)  y = Mul(a, b)",
    "e = Expand(v, wide)  a = Gather<axis=1>(e, ids)  y = Sin(a)",
    "r = Reshape(x, rows)  y = SoftmaxCrossEntropyLoss(r, labels)",
]


def loss_model(body):
    words = set(re.findall(r"\w+(?=[,)])", body))
    inputs = {name: normal(*shape) for name, shape in SHAPES.items() if name in words}
    declarations = ", ".join(f"float{list(value.shape)} {name}" for name, value in inputs.items())
    constants = {name: value for name, value in CONSTANTS.items() if name in words}
    return infer_outputs(
        declarations, f"{body.replace('y =', 'out =')}  y = Sin(out)", 20, **constants
    ), inputs


@pytest.mark.parametrize("body", CASES, ids=range(len(CASES)))
def test_gradient(body, tmp_path):
    model, inputs = loss_model(body)
    export, bundle = convert(model, tmp_path, "--loss", "y", "--wrt", ",".join(inputs))
    assert [port.name for port in onnx.load(export).graph.output] == [
        "y",
        *(f"Gradient___{name}" for name in inputs),
    ]
    for results in (run_bundle(bundle, inputs), run_onnxruntime(export, inputs)):
        for (name, value), gradient in zip(inputs.items(), results[1:], strict=True):
            assert gradient.shape == value.shape
            step = normal(*value.shape, scale=2e-4)
            high, low = (run_onnxruntime(model, inputs | {name: value + s})[0] for s in (step, -step))
            noise = 5e-3 * np.linalg.norm(gradient * step) + 1e-7 * high.size**0.5
            assert (gradient * step).sum() == pytest.approx((high - low).sum() / 2, abs=2 * float(noise))


INF = np.inf
# The model, x, and the gradient that PyTorch gives. The slope of Sqrt at 0 is the usual source of an infinity.
CORNERS = [
    ("y = ReduceL2(x, i1)", [[0, 0], [3, 4]], [[0, 0], [0.6, 0.8]]),
    ("y = Pow(x, zero)", [[0, 2]], [[0, 0]]),
    ("y = Pow(zero, x)", [[0, 2]], [[0, 0]]),
    ("m = Max(x, zero)  y = Sqrt(m)", [[-1, 4]], [[0, 0.25]]),
    ("m = ReduceMax(x, i1)  y = Sqrt(m)", [[-1, 0], [4, 4]], [[0, INF], [0.125, 0.125]]),
    ("h = HardSigmoid(x)  y = Sqrt(h)", [[-9, 9]], [[0, 0]]),
    ("s = Slice(x, i1, i5, i1)  y = Sqrt(s)", [[1, 0, 4]], [[0, INF, 0.25]]),
    ("g = Gather<axis=1>(x, ids)  y = Sqrt(g)", [[1, 4, 1, 0]], [[0, 0.5, 0, INF]]),
    ("l = Log(x)  y = Mul(l, zero)", [[1e-30, 1]], [[0, 0]]),
    ("t = Transpose(x)  r = Reshape(t, flat)  y = Exp(r)", np.zeros((2, 0)), np.zeros((2, 0))),
    ("g = Gather<axis=1>(x, ids)  y = ReduceMean(g, i1)", np.zeros((0, 4)), np.zeros((0, 4))),
    ("h = Cast<to=10>(x)  m = ReduceMean(h, i1)  y = Cast<to=1>(m)", np.ones((1, 2**16)), np.full((1, 2**16), 2**-16)),
]  # fmt: skip


@pytest.mark.parametrize(("body", "x", "expected"), CORNERS, ids=range(len(CORNERS)))
def test_gradient_where_a_formula_fails(body, x, expected, tmp_path):
    constants = {name: value for name, value in CONSTANTS.items() if name in re.findall(r"\w+(?=[,)])", body)}
    model = infer_outputs("float[rows, columns] x", body, 20, **constants)
    export, bundle = convert(model, tmp_path, "--loss", "y", "--wrt", "x", target="desktop")
    for run, program in ((run_bundle, bundle), (run_onnxruntime, export)):
        assert_same(run(program, {"x": np.float32(x)})[1:], [np.float32(expected)], atol=0)


def test_the_gradient_of_a_gather_exists_before_scatters_could_add(tmp_path):
    model = infer_outputs("float[4] x", "y = Gather(x, ids)", 13, ids=CONSTANTS["ids"])
    export, _ = convert(model, tmp_path, "--loss", "y", "--wrt", "x", "--convert_version", 13)
    assert run_onnxruntime(export, {"x": normal(4)})[1].tolist() == [0, 2, 0, 2]


def test_an_operator_with_no_gradient_is_named(tmp_path):
    onnx.save(loss_model("y = LRN<size=3>(x)")[0], tmp_path / "m.onnx")
    message = kiln(
        "-i", tmp_path / "m.onnx", "--output_dir", tmp_path, "--loss", "y", "--wrt", "x", code=3
    ).err
    assert "LRN node that makes 'out': it has no gradient" in message


def test_the_training_example_lowers_its_loss():
    report = execute(ROOT / "examples" / "lower_a_loss.py", KILN, program=sys.executable).out
    losses = [float(line.split()[-1]) for line in report.splitlines()]
    assert losses[-1] < losses[0] / 4
