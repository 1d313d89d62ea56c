"""--convert_version gives that opset and the same results, or says which opset would do."""

import re

import numpy as np
import onnx
import pytest
from harness import assert_same, infer_outputs, kiln, normal, read_tensors, run_onnxruntime
from onnx import numpy_helper
from test_onnx_nodes import CASES

X = normal(2, 5, 4, 6)
WEIGHTS = {
    "one": np.int64([1]),
    "parts": np.int64([2, 3]),
    "scales": np.float32([1, 1, 2, 2]),
    "g": normal(6),
}


def export(model, version, folder, code=0):
    onnx.save(model, folder / "m.onnx")
    result = kiln(
        "-i",
        folder / "m.onnx",
        "--output_model",
        folder / "out.onnx",
        "--convert_version",
        version,
        code=code,
    )
    if result.code == 0:
        onnx.checker.check_model(folder / "out.onnx", full_check=True)
        assert onnx.load(folder / "out.onnx").opset_import[0].version == version
    return result


def model_of(body, opset):
    return infer_outputs(
        "float[n,5,4,6] x",
        body,
        opset,
        **{name: value for name, value in WEIGHTS.items() if re.search(rf"\b{name}\b", body)},
    )


@pytest.mark.parametrize("version", [11, 12, 14, 21])
@pytest.mark.parametrize(
    ("opset", "body"),
    [
        (13, "y = Softmax<axis=1>(x)  y1 = LogSoftmax(x)  y2 = Hardmax<axis=-2>(x)"),
        (11, "y = Softmax<axis=2>(x)  y1 = ReduceMean<axes=[1]>(x)"),
        (
            18,
            "y = Unsqueeze(x, one)  r = ReduceSum(x, one)  y1 = Squeeze(r, one)  y2, y3 = Split<axis=1>(x, parts)",
        ),
        (18, "y, y1 = Split<axis=1, num_outputs=2>(x)  y2, y3 = Split<axis=2, num_outputs=2>(x)"),
        (
            19,
            'y = Resize<mode="linear", antialias=0>(x, , scales)  y1 = AveragePool<kernel_shape=[2,2], dilations=[1,1]>(x)',
        ),
        (20, "y = Gelu(x)  y1 = LayerNormalization(x, g)  y2 = HardSwish(x)  y3 = GreaterOrEqual(x, g)"),
        (
            18,
            "s = Shape<start=0, end=2>(x)  t = Constant<value_ints=[24]>()  c = Concat<axis=0>(s, t)  y = Reshape<allowzero=1>(x, c)  y1 = Identity(s)",
        ),
    ],
)
def test_the_results_stay(opset, body, version, tmp_path):
    model = model_of(body, opset)
    export(model, version, tmp_path)
    assert_same(run_onnxruntime(tmp_path / "out.onnx", {"x": X}), run_onnxruntime(model, {"x": X}))


@pytest.mark.parametrize(
    ("body", "lowest"),
    [
        ("y = Trilu(x)", 14),
        ("i = Cast<to=6>(x)  y = Relu(i)", 14),
        ('p = Constant<value_ints=[0,0,0,1,0,0,0,1]>()  y = Pad<mode="wrap">(x, p)', 19),
        ("y = AveragePool<kernel_shape=[2,2], dilations=[2,2]>(x)", 19),
    ],
)
def test_an_opset_that_cannot_say_it_is_refused(body, lowest, tmp_path):
    assert f"use {lowest} or later" in export(model_of(body, 19), 11, tmp_path, code=2).err
    export(model_of(body, 19), lowest, tmp_path)


def as_results(tensors):
    return [numpy_helper.to_array(tensor) for tensor in tensors]


@pytest.mark.parametrize("part", range(4))
def test_onnxs_operator_tests_at_opset_11(part, tmp_path):
    """Wherever onnxruntime gives ONNX's results for the source, and has the operators of the export."""
    compared, wrong = 0, []
    for case in [case for case in CASES if "expanded" not in case.name][part::4]:
        model = onnx.load(case / "model.onnx")
        expected = as_results(read_tensors(case / "test_data_set_0", "output"))
        inputs = dict(
            zip(
                [port.name for port in model.graph.input],
                as_results(read_tensors(case / "test_data_set_0", "input")),
                strict=False,
            )
        )
        for port in list(model.graph.input)[1:]:
            if port.name in inputs and inputs[port.name].size <= 8:
                model.graph.initializer.append(numpy_helper.from_array(inputs.pop(port.name), port.name))
                model.graph.input.remove(port)
        try:
            assert_same(run_onnxruntime(model, inputs), expected, 1e-3)
        except Exception:  # onnxruntime's errors have no common base
            continue
        code = export(model, 11, tmp_path, code=None).code
        assert code in (0, 2, 3), case.name
        try:
            if code == 0:
                assert_same(run_onnxruntime(tmp_path / "out.onnx", inputs), expected, 1e-3)
                compared += 1
        except Exception as error:
            wrong += [] if "NOT_IMPLEMENTED" in str(error) else [f"{case.name}: {error}"]
    assert wrong == []
    assert compared > 120
