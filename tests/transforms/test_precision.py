"""--precision: what becomes narrow, and what must not."""

import re

import numpy as np
import onnx
import pytest
from harness import (
    DIGITS,
    NO_MATRICES,
    TARGETS,
    assert_same,
    check_model,
    convert,
    infer_outputs,
    inspect,
    kiln,
    normal,
    operator_types,
    parse,
    run_bundle,
    run_onnxruntime,
)
from onnx import TensorProto, numpy_helper
from onnx.reference import ReferenceEvaluator

FP16 = ["--precision", "fp16"]
W = normal(48, 48, scale=48**-0.5)
X = {"x": normal(5, 48)}


def typed_nodes(path):
    """Each node with the type of its first output."""
    graph = onnx.shape_inference.infer_shapes(onnx.load(path), strict_mode=True).graph
    types = {value.name: value.type.tensor_type.elem_type for value in [*graph.value_info, *graph.output]}
    return [(node, types[node.output[0]]) for node in graph.node]


def in_half(path):
    return [
        node.op_type
        for node, kind in typed_nodes(path)
        if kind == TensorProto.FLOAT16 and node.op_type != "Cast"
    ]


def check_half(model, folder, inputs, *flags, tolerance=5e-3, **options):
    """onnxruntime widens most of an fp16 graph, so the export also runs in ONNX's evaluator, which does not."""
    expected = run_onnxruntime(model, inputs)
    atol = tolerance * max(abs(wanted).max() for wanted in expected)
    export, bundle = check_model(model, folder, inputs, flags=[*FP16, *flags], rtol=0, atol=atol, **options)
    assert_same(ReferenceEvaluator(str(export)).run(None, inputs), expected, 0, atol)
    return export, bundle


# Each follows h, a product that is in half.
HAZARDS = {
    "squares of outliers": "b = Mul(h, f60)  c = Mul(b, f60)  q = Mul(c, c)  m = ReduceSum(q, last)  r = Sqrt(m)  y = Div(c, r)",
    "a layer norm": "b = Mul(h, f60)  c = Mul(b, f60)  y = LayerNormalization(c, ones)",
    "a spelled RMS norm": "b = Mul(h, f60)  c = Mul(b, f60)  q = Pow(c, two)  m = ReduceMean(q, last)  e = Add(m, tiny)  r = Sqrt(e)  y = Div(c, r)",
    "an epsilon": "z = Sub(h, h)  a = Abs(z)  e = Add(a, tiny)  y = Log(e)",
    "a probability near 1": "b = Mul(h, f4)  s = Sigmoid(b)  d = Sub(one, s)  y = Log(d)",
    "a probability near 0": "b = Mul(h, eight)  s = Softmax(b)  t = Transpose(s)  y = Log(t)",
    "a bound near 1": "b = Mul(h, eight)  c = Min(b, nearly)  d = Sub(one, c)  r = Min(d, thousandth)  y = Mul(r, f60)",
    "a mask of the lowest float": "m = Where(never, zero, lowest)  s = Add(h, m)  y = Softmax(s)",
    "a mask of -10000": "s = Add(h, minus)  y = Softmax(s)",
    "scores": "b = Mul(h, f60)  t = Transpose(b)  s = MatMul(b, t)  e = Mul(s, tiny)  y = Softmax(e)",
    "an exponential": "b = Mul(h, eight)  e = Exp(b)  m = ReduceSum(e, last)  y = Log(m)",
    "a gated product": "b = Mul(h, f60)  c = Mul(b, eight)  g = Mul(c, c)  y = MatMul(g, w)",
    "positions": "p = Cast<to=1>(positions)  a = MatMul(p, frequencies)  s = Sin(a)  y = Mul(h, s)",
    "learnt angles": "a = MatMul(x, large)  s = Sin(a)  y = Mul(h, s)",
    "weights past 65504": "a = MatMul(h, huge)  y = Tanh(a)",
    "weights under the least half": "a = MatMul(h, minute)  y = Div(a, tiny)",
}
CONSTANTS = {
    **{
        name: np.float32(value)
        for name, value in {"f60": 60, "two": 2, "eight": 8, "tiny": 1e-12, "zero": 0, "minus": -1e4}.items()
    },
    **{
        name: np.float32(value)
        for name, value in {"one": 1, "f4": 4, "nearly": 0.9999, "thousandth": 1e-3}.items()
    },
    "lowest": np.finfo(np.float32).min,
    "last": [-1],
    "ones": np.ones(48, np.float32),
    "frequencies": abs(normal(1, 48)),
    "w": W,
    "large": np.float32(np.float16(W * 100)),
    "huge": np.float32(np.sign(W) * 1e5),
    "minute": W * np.float32(1e-9),
}


@pytest.mark.parametrize("name", HAZARDS)
def test_a_hazard_needs_no_flag(name, tmp_path):
    body = HAZARDS[name]
    weights = {
        key: value for key, value in CONSTANTS.items() if key == "w" or re.search(rf"[( ]{key}[,)]", body)
    }
    model = infer_outputs(
        "float[5,48] x, int64[5,1] positions, bool[5,1] never", f"h = MatMul(x, w)  {body}", **weights
    )
    inputs = X | {"positions": np.arange(3001, 3006).reshape(5, 1), "never": np.zeros((5, 1), bool)}
    if name == "weights past 65504":
        inputs["x"] = inputs["x"] * 0 + np.eye(5, 48, dtype=np.float32)
    assert "MatMul" in in_half(check_half(model, tmp_path, inputs, tolerance=1e-2)[0])


@pytest.mark.parametrize("opset", [13, 18])
@pytest.mark.parametrize(
    "centring", ["d = Identity(x)", "m = ReduceMean<axes=[-1]>(x)  d = Sub(x, m)"], ids=["rms", "layer"]
)
def test_an_exported_norm_does_not_square_in_half(centring, opset, tmp_path):
    body = f"{centring}  q = Mul(d, d)  v = ReduceMean<axes=[-1]>(q)  e = Add(v, small)  r = Sqrt(e)  y = Div(d, r)"
    model = infer_outputs("float16[5,48] x", body, 13, small=np.float16(1e-4))
    x = np.float16(normal(5, 48, scale=1000))
    export, bundle = convert(model, tmp_path, "--convert_version", opset)
    centred = np.float32(x) - ("Sub" in centring) * np.float32(x).mean(-1, keepdims=True)
    expected = [np.float16(centred / np.sqrt((centred**2).mean(-1, keepdims=True)))]
    assert_same(run_bundle(bundle, {"x": x}), expected, 0, 5e-3)
    assert_same(ReferenceEvaluator(str(export)).run(None, {"x": x}), expected, 0, 5e-3)


def test_a_network_is_half_between_its_ports(tmp_path):
    inputs = {"image": np.load(DIGITS / "sample/input_0.npy")}
    export, bundle = check_half(
        onnx.load(DIGITS / "model.onnx"), tmp_path, inputs, tolerance=5e-4, targets=[*TARGETS, "mobile"]
    )
    assert in_half(export) == ["Conv", "Relu", "MaxPool", "Conv", "Relu", "MaxPool", "Flatten", "Gemm"]
    assert {weight.data_type for weight in onnx.load(export).graph.initializer} == {TensorProto.FLOAT16}
    assert inspect(bundle)["outputs"] == inspect(DIGITS / "model.onnx")["outputs"]
    assert (
        inspect(bundle)["weight_bytes"]
        < 0.6 * inspect(convert(DIGITS / "model.onnx", tmp_path, target="mobile")[1])["weight_bytes"]
    )


def test_resize_keeps_its_scales_and_a_loop_its_ports(tmp_path):
    model = parse(
        """(float[1,8,10,10] x) => (float[1,8,17,20] y, float[1,8,17,20] again) {
            c = Conv(x, w)  y = Resize<mode="linear">(c, , scales)
            again = Loop(three, , y) <body = g (int64 i, bool go, float[1,8,17,20] v) => (bool on, float[1,8,17,20] u) {
                on = Identity(go)  u = Conv(v, w) }> }""",
        w=normal(8, 8, 1, 1, scale=0.3),
        scales=np.float32([1, 1, 1.7001, 2]),
        three=np.int64(3),
    )
    export, _ = check_model(model, tmp_path, {"x": normal(1, 8, 10, 10)}, flags=FP16, rtol=0, atol=1e-2)
    assert in_half(export) == ["Conv", "Resize"]
    assert [
        weight.data_type for weight in onnx.load(export).graph.initializer if weight.dims == [8, 8, 1, 1]
    ] == [10]


def named_network():
    model = infer_outputs(
        "float[1,8,6,6] x",
        "c = Conv(x, w)  n = BatchNormalization(c, s, s, s, s)  r = Relu(n)  f = Flatten(r)  m = MatMul(f, v)  y = Add(m, b)",
        w=normal(8, 8, 3, 3, scale=0.1),
        s=np.linspace(1, 2, 8, dtype=np.float32),
        v=normal(128, 9, scale=0.1),
        b=normal(9),
    )
    for node in model.graph.node:
        node.name = f"my {node.op_type}:0"
    return model


@pytest.mark.parametrize(
    ("flags", "narrow"),
    [
        ([], ["Conv", "Relu", "Flatten", "Gemm"]),
        (["--fp16_skip_op_types", "MatMul"], ["Conv", "Relu", "Flatten"]),
        (["--fp16_skip_op_types", "Gemm, Relu,"], ["Conv"]),
        (["--fp16_skip_op_names", "my MatMul:0"], ["Conv", "Relu", "Flatten"]),
        (["--fp16_skip_op_names", "c"], ["Gemm"]),
    ],
)
def test_a_skipped_node_stays_wide_through_fusion(flags, narrow, tmp_path):
    export, _ = check_half(named_network(), tmp_path, {"x": normal(1, 8, 6, 6)}, *flags, targets=["cpu"])
    assert in_half(export) == narrow


@pytest.mark.parametrize(
    ("flags", "complaint"),
    [
        (["--precision", "int8"], "Choose from fp32, fp16, fp8_weight"),
        (["--precision", "fp8"], "use fp8_weight"),
        ([*FP16, "--fp16_skip_op_types", "Matmul"], "Did you mean 'MatMul'?"),
        ([*FP16, "--fp16_skip_op_names", "my Ad:0"], "no node 'my Ad:0'"),
        (["--compiler_options", "partials_type=double"], "expected half or float"),
        (["--compiler_options", "int4_block_size=24"], "a power of two"),
    ],
)
def test_wrong_flags(flags, complaint, tmp_path):
    onnx.save(named_network(), tmp_path / "m.onnx")
    assert complaint in kiln("-i", tmp_path / "m.onnx", "--output_dir", tmp_path, *flags, code=2).err


@pytest.mark.parametrize("target", ["cpu", "desktop", "mobile", "portable"])
def test_sums_are_in_float32_unless_partials_are_half(target, tmp_path):
    """The terms cancel in the end, but a float16 sum overflows first, however they are shared out."""
    w = np.repeat(np.float32([[60000] * 16, [-60000] * 16]), 2048, axis=0)
    model = infer_outputs("float[16,4096] x", "y = MatMul(x, w)", w=w)
    for partials in ("float", "half"):
        bundle = convert(
            model, tmp_path, *FP16, "--compiler_options", f"partials_type={partials}", target=target
        )[1]
        inputs = {"x": np.ones((16, 4096), np.float32)}
        (sums,) = run_bundle(bundle, inputs, env=NO_MATRICES)
        overflows = partials == "half" and target != "portable"
        assert not (np.isfinite(sums) if overflows else sums).any()
        assert overflows or not run_bundle(bundle, inputs)[0].any()


@pytest.mark.parametrize("name", ["float16", "double"])
def test_fp32_converts_the_inside_of_a_model(name, tmp_path):
    dtype = np.dtype(name)
    model = infer_outputs(
        f"{name}[5,48] x", "h = MatMul(x, w)  q = Mul(h, h)  y = Sqrt(q)", w=dtype.type(W * 300)
    )
    x = dtype.type(X["x"])
    export, bundle = convert(model, tmp_path, "--precision", "FP32")
    assert {kind for node, kind in typed_nodes(export)[:-1]} == {TensorProto.FLOAT}
    expected = dtype.type(abs(np.float64(x) @ np.float64(dtype.type(W * 300))))
    assert_same(
        [*run_bundle(bundle, {"x": x}), *run_onnxruntime(export, {"x": x})], [expected] * 2, 1e-3, 1e-3
    )


LAYERS = {
    "product": ("float[n,70] x", "y = MatMul(x, w)", (70, 45), 1),
    "batched": ("float[2,n,70] x", "y = MatMul(x, w)", (2, 70, 45), 2),
    "on the left": ("float[70,n] x", "y = MatMul(w, x)", (45, 70), 0),
    "transposed": ("float[n,70] x", "y = Gemm<transB=1>(x, w)", (45, 70), 0),
    "convolution": ("float[1,40,n,n] x", "y = Conv<pads=[1,1,1,1]>(x, w)", (20, 40, 3, 3), 0),
    "grouped": ("float[1,40,n,n] x", "y = Conv<group=2>(x, w)", (24, 20, 3, 3), 0),
    "depthwise": ("float[1,200,n,n] x", "y = Conv<group=200>(x, w)", (200, 1, 5, 5), 0),
    "deconvolution": ("float[1,40,n,n] x", "y = ConvTranspose<strides=[2,2]>(x, w)", (40, 12, 3, 3), 1),
    "embedding": ("int64[n] x", "y = Gather(w, x)", (2000, 33), 0),
}
# The codes' type, the most bits for an element with its share of the scales, and the largest relative RMS error.
FORMATS = {"int8_weight": (3, 10, 0.01), "fp8_weight": (17, 10, 0.03), "int4_weight": (21, 7, 0.09)}


def feed_for(declaration, size):
    shape = [size if extent == "n" else int(extent) for extent in declaration.split("[")[1][:-3].split(",")]
    return {"x": np.arange(size) * 97 - 3 if "int64" in declaration else normal(*shape)}


@pytest.mark.parametrize("precision", FORMATS)
@pytest.mark.parametrize("name", LAYERS)
def test_a_weight_stays_small(name, precision, tmp_path):
    declaration, body, shape, channels = LAYERS[name]
    # Channels of very different sizes, so that a scale along the wrong axis shows.
    sizes = np.expand_dims(
        np.float32(np.logspace(-3, 0, shape[channels])), [i for i in range(len(shape)) if i != channels]
    )
    weight = normal(*shape) * sizes
    model = infer_outputs(declaration, body, w=weight)
    code, bits, error = FORMATS[
        "int8_weight" if (name, precision) == ("depthwise", "int4_weight") else precision
    ]
    for target in TARGETS:
        export, bundle = convert(model, tmp_path, "--precision", precision, target=target)
        for inputs in (feed_for(declaration, 6), feed_for(declaration, 19)):
            assert_same(run_bundle(bundle, inputs), run_onnxruntime(export, inputs), atol=1e-4)
        # Panels of up to 32 columns are padded, and there is a page of zeros.
        assert inspect(bundle)["weight_bytes"] <= 1.7 * weight.size * bits / 8 + 8192
        assert len(inspect(bundle)["kernels"]) == len(
            inspect(convert(model, tmp_path, "--compiler_options", "use_winograd=false", target=target)[1])[
                "kernels"
            ]
        )

    exported = onnx.load(convert(model, tmp_path, "--precision", precision)[0])
    assert exported.graph.node[0].op_type == "DequantizeLinear"
    assert max(exported.graph.initializer, key=lambda tensor: np.prod(tensor.dims)).data_type == code
    exported.graph.output[0].CopyFrom(onnx.ValueInfoProto(name=exported.graph.node[0].output[0]))
    restored = run_onnxruntime(exported, inputs)[0]
    assert np.sqrt(np.mean(((restored - weight) / sizes) ** 2)) < error


def test_a_shared_weight_is_never_widened_on_the_device(tmp_path):
    model = infer_outputs(
        "float[1,512] x", "a = MatMul(x, w)  b = Tanh(a)  y = MatMul(b, w)", w=normal(512, 512, scale=0.05)
    )
    for precision, most in [("fp16", 2.1), ("int8_weight", 1.1), ("int4_weight", 0.7)]:
        described = inspect(convert(model, tmp_path, "--precision", precision)[1])
        assert described["weight_bytes"] + described["activation_bytes"] < most * 512 * 512


def test_zeros_masks_and_half_models(tmp_path):
    table = np.where(np.tri(2000, 16), 0, -np.inf).astype(np.float16)
    weight = np.float16(normal(32, 16, scale=1e-4) * (np.arange(16) > 2))
    model = infer_outputs(
        "float16[3,32] x, int64[3] i",
        "p = MatMul(x, w)  m = Gather(table, i)  y = Add(p, m)",
        w=weight,
        table=table,
    )
    inputs = {"x": np.float16(normal(3, 32)), "i": np.array([0, 7, 1999])}
    for precision in FORMATS:
        export, _ = check_model(
            model, tmp_path, inputs, flags=["--precision", precision], rtol=0, atol=2e-4, targets=["cpu"]
        )
        assert operator_types(export).count("DequantizeLinear") == 1
        assert any(
            np.isinf(numpy_helper.to_array(tensor)).any()
            for tensor in onnx.load(export).graph.initializer
            if tensor.data_type == 10
        )
