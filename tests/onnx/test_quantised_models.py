"""What onnxruntime's quantisers make gives what onnxruntime gives, and stays small."""

import numpy as np
import onnx
import pytest
from harness import (
    TARGETS,
    check_model,
    convert,
    infer_outputs,
    inspect,
    kiln,
    normal,
    operator_types,
    run_bundle,
    run_onnxruntime,
)
from onnxruntime import quantization
from onnxruntime.quantization import QuantFormat, QuantType, matmul_nbits_quantizer

SHAPES = {"c": (64, 16, 3, 3), "d": (64, 64, 1, 1), "v": (128, 256), "u": (96, 256)}
NETWORK = """a = Conv<pads=[1,1,1,1]>(x, c, bias)  r = LeakyRelu(a)  e = Conv(r, d)  s = Sigmoid(e)  m = Mul(s, r)  t = Add(m, a)
    k = Concat<axis=1>(t, r)  o = AveragePool<kernel_shape=[2,2]>(k)  p = GlobalAveragePool(o)  f = Flatten(p)
    h = MatMul(f, v)  y = Gemm<transB=1>(h, u, last)  y1 = Softmax(y)"""
IMAGES = [{"x": normal(2, 16, 6, 6, scale=1 + i / 10)} for i in range(4)]


class Images(quantization.CalibrationDataReader):
    def __init__(self):
        self.rest = iter(IMAGES)

    def get_next(self):
        return next(self.rest, None)


def saved(model, path):
    onnx.save(onnx.shape_inference.infer_shapes(model), path)
    return path


@pytest.fixture
def network(tmp_path):
    weights = {name: normal(*shape, scale=0.1) for name, shape in SHAPES.items()}
    return saved(
        infer_outputs("float[2,16,6,6] x", NETWORK, bias=normal(64), last=normal(96), **weights),
        tmp_path / "float.onnx",
    )


def check_quantised(path, folder, inputs, steps):
    """A sum that lands between two codes may round either way, so an output may be off by `steps` of its scale."""
    expected, graph = run_onnxruntime(path, inputs), onnx.load(path).graph
    weights = {weight.name: onnx.numpy_helper.to_array(weight) for weight in graph.initializer}
    scales = {
        node.output[0]: weights[node.input[1]] for node in graph.node if node.op_type == "DequantizeLinear"
    }
    for target in TARGETS:
        export, bundle = convert(path, folder, target=target)
        for outputs in (run_bundle(bundle, inputs), run_onnxruntime(export, inputs)):
            for port, actual, wanted in zip(graph.output, outputs, expected, strict=True):
                assert abs(actual - wanted).max() <= 1.001 * steps * scales.get(
                    port.name, np.ptp(wanted) / 255
                )
                assert np.median(abs(actual - wanted)) < 1e-5
        assert inspect(bundle)["weight_bytes"] < 1.5 * sum(np.prod(shape) for shape in SHAPES.values())


# Unsigned weights go with unsigned activations, since onnxruntime saturates mixed products without VNNI. Its
# quantiser makes a QLinearConv's weights signed all the same if they have a scale for each channel, so those get 7 bits.
@pytest.mark.parametrize("per_channel", [False, True])
@pytest.mark.parametrize(
    ("form", "kind"), [(QuantFormat.QDQ, QuantType.QInt8), (QuantFormat.QOperator, QuantType.QUInt8)]
)
def test_static(form, kind, per_channel, network, tmp_path):
    path = tmp_path / "quantised.onnx"
    quantization.quantize_static(
        network,
        path,
        Images(),
        form,
        per_channel=per_channel,
        reduce_range=per_channel and form == QuantFormat.QOperator,
        activation_type=kind,
        weight_type=kind,
    )
    assert ("QLinearAdd" if form == QuantFormat.QOperator else "DequantizeLinear") in operator_types(path)
    check_quantised(path, tmp_path, IMAGES[0], steps=2)


@pytest.mark.parametrize("per_channel", [False, True])
def test_dynamic(per_channel, network, tmp_path):
    path = tmp_path / "quantised.onnx"
    quantization.quantize_dynamic(network, path, per_channel=per_channel, weight_type=QuantType.QUInt8)
    assert {"DynamicQuantizeLinear", "ConvInteger", "MatMulInteger"} <= set(operator_types(path))
    check_quantised(path, tmp_path, IMAGES[0], steps=1)


@pytest.mark.parametrize("symmetric", [False, True])
@pytest.mark.parametrize(
    ("bits", "form"), [(4, QuantFormat.QOperator), (8, QuantFormat.QOperator), (4, QuantFormat.QDQ)]
)
def test_weights_in_bits(bits, form, symmetric, tmp_path):
    weights = {"table": normal(300, 128), "w": normal(128, 200, scale=0.1), "v": normal(200, 96, scale=0.1)}
    model = infer_outputs(
        "int64[n] i", "e = Gather(table, i)  h = MatMul(e, w)  y = MatMul(h, v)", 21, **weights
    )
    types = ("MatMul", "Gather") if (bits, form) == (4, QuantFormat.QOperator) else ("MatMul",)
    settings = matmul_nbits_quantizer.DefaultWeightOnlyQuantConfig(
        32, symmetric, None, form, types, bits=bits
    )
    quantiser = matmul_nbits_quantizer.MatMulNBitsQuantizer(
        onnx.load(saved(model, tmp_path / "m.onnx")), bits, algo_config=settings
    )
    quantiser.process()
    quantised = quantiser.model.model
    assert ("MatMulNBits" in [node.op_type for node in quantised.graph.node]) == (
        form == QuantFormat.QOperator
    )
    _, bundle = check_model(
        quantised, tmp_path, {"i": np.array([5])}, {"i": np.arange(0, 300, 17)}, atol=1e-4
    )
    assert inspect(bundle)["weight_bytes"] < 1.2 * quantised.ByteSize()


def product_in_bits(bits, inputs="w, s", **weights):
    body = f"y = com.microsoft.MatMulNBits<K=64, N=24, bits={bits}, block_size=16>(x, {inputs})"
    codes = np.random.default_rng(1).integers(0, 256, (24, 4, 2 * bits), np.uint8)
    return infer_outputs("float[3,64] x", body, **{"w": codes, "s": normal(24, 4, scale=0.1)} | weights)


@pytest.mark.parametrize(
    "model", [product_in_bits(2), product_in_bits(4, "w, s, z, , b", z=normal(24, 4) + 8, b=normal(24))]
)
def test_two_bits_and_real_zero_points(model, tmp_path):
    check_model(model, tmp_path, {"x": normal(3, 64)}, atol=1e-4)


@pytest.mark.parametrize(
    ("model", "complaint"),
    [
        (product_in_bits(3), "it has 3 bits"),
        (product_in_bits(4, w=np.zeros((24, 3, 8), np.uint8)), "is not 24 rows of 64 codes"),
    ],
)
def test_products_in_bits_that_are_refused(model, complaint, tmp_path):
    onnx.save(model, tmp_path / "m.onnx")
    assert complaint in kiln("-i", tmp_path / "m.onnx", "--output_dir", tmp_path, code=3).err


def test_the_fused_forms_of_dynamic_quantisation(tmp_path):
    body = """y = com.microsoft.DynamicQuantizeMatMul(x, w, s, z, b)
        q, k, c = DynamicQuantizeLinear(x)  y1 = com.microsoft.MatMulIntegerToFloat(q, w, k, s, c, z, b)"""
    codes = np.random.default_rng(2).integers(0, 256, (65, 24), np.uint8)
    model = infer_outputs(
        "float[3,64] x", body, w=codes[1:], z=codes[0], s=abs(normal(24, scale=0.01)), b=normal(24)
    )
    check_model(model, tmp_path, {"x": normal(3, 64)}, atol=1e-4)
