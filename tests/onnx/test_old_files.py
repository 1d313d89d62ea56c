"""Withdrawn operators, sparse weights and other things that real files have, against onnxruntime."""

import numpy as np
import onnx
import pytest
from harness import check_model, infer_outputs, kiln, normal
from onnx import helper, numpy_helper

WEIGHTS = {"starts": [1, -3], "ends": [3, 9], "axes": [2, 3], "each": abs(normal(3, 4, 5)), "row": normal(5)}


@pytest.mark.parametrize(
    "body",
    [
        "y = Affine<alpha=2.0, beta=0.5>(x)  y1 = Scale<scale=3.0>(x)",
        "y = Crop<border=[1,0,2,1]>(x)  y1 = Crop<border=[1,2,0,0], scale=[2,3]>(x)",
        "y = DynamicSlice(x, starts, ends, axes)",
        "y = ImageScaler<scale=0.5, bias=[1.0,2.0,3.0]>(x)",
        "y = ParametricSoftplus<alpha=2.0, beta=0.5>(x)  y1 = ScaledTanh<alpha=2.0, beta=0.5>(x)",
        "y = ThresholdedRelu<alpha=0.5>(x)",
        "y = MeanVarianceNormalization(x)  y1 = MeanVarianceNormalization<across_channels=1, normalize_variance=0>(x)",
        "y = BatchNormalization<spatial=0>(x, each, each, each, each)",
        "y = LayerNormalization<epsilon=0.1>(x, row, row)",
    ],
    ids=lambda body: body[4:].split("<")[0].split("(")[0],
)
def test_operator_at_opset_7(body, tmp_path):
    used = {name: value for name, value in WEIGHTS.items() if name in body}
    check_model(infer_outputs("float[n,3,4,5] x", body, 7, **used), tmp_path, {"x": normal(2, 3, 4, 5)})


def test_a_signal_without_its_last_axis_is_exported_with_it(tmp_path):
    model = infer_outputs(
        "float[1,n] x", "y = STFT(x, step, , length)", 17, step=np.int64(4), length=np.int64(8)
    )
    check_model(model, tmp_path, {"x": normal(1, 24)})


def with_sparse_weight(indices, in_constant=False):
    model = infer_outputs("float[n,3] x", "y = MatMul(x, w)")
    values = numpy_helper.from_array(np.float32([2, -3, 5]), "w")
    sparse = helper.make_sparse_tensor(values, numpy_helper.from_array(np.int64(indices)), [3, 2])
    if in_constant:
        model.graph.node.insert(0, helper.make_node("Constant", [], ["w"], sparse_value=sparse))
    else:
        model.graph.sparse_initializer.append(sparse)
    return model


@pytest.mark.parametrize("in_constant", [False, True])
@pytest.mark.parametrize("indices", [[0, 3, 4], [[0, 1], [1, 0], [2, 1]]], ids=["offsets", "coordinates"])
def test_sparse_weight(indices, in_constant, tmp_path):
    check_model(with_sparse_weight(indices, in_constant), tmp_path, {"x": normal(4, 3)})


def test_a_sparse_index_outside_the_weight_is_an_error(tmp_path):
    onnx.save(with_sparse_weight([[0, 1], [1, 2], [2, 1]]), tmp_path / "m.onnx")
    assert (
        "weight 'w': its index 2 is outside"
        in kiln("-i", tmp_path / "m.onnx", "--output_dir", tmp_path, code=3).err
    )


@pytest.mark.parametrize(("shape", "axis"), [((2, 3, 0), 1), ((2, 0, 4), 2), ((2, 0, 4, 3), 2)], ids=str)
def test_a_softmax_before_opset_13_keeps_an_empty_shape(shape, axis, tmp_path):
    model = infer_outputs(f"float{list(shape)} x", f"y = Softmax<axis={axis}>(x)", opset=11)
    check_model(model, tmp_path, {"x": normal(*shape)})
