"""Operators against onnxruntime, on seeded awkward shapes: primes, ones, zeros, and sizes just off a tile.

Each runs with static shapes, and from one bundle with dynamic ones. Set KILN_SEED to draw other shapes.
"""

import os
import re
import zlib

import numpy as np
import pytest
from harness import TARGETS, assert_same, check_model, convert, infer_outputs, normal, run_bundle

EXTENTS = [1, 2, 3, 5, 7, 9, 13, 15, 17, 31, 33, 65]
TYPES = {"float": np.float32, "double": np.float64, "bool": np.bool_}
AB, ABC, IMAGE = "float[a,b] x", "float[a,b,c] x", "float[2,3,a,b] x"
WHOLE = "r = Mul(x, two)  w = Round(r)"
BOXES = "p = Abs(boxes)  s = CumSum(p, one)  r = Mul(s, nine)"
# Without VNNI, onnxruntime saturates each pair of uint8 by int8 products at 16 bits, so q3 keeps to 7 bits.
WEIGHTS = {
    "zero": 0, "one": 1, "first": [0], "second": [1], "last": [-1], "two": np.float32(2), "nine": np.float32(9),
    "half": np.float32(0.5), "tenth": np.float32(0.1), "w3": normal(4, 3, 3, 3), "w3t": normal(3, 2, 3, 3),
    "u128": np.uint8(128), "q3": (normal(4, 3, 3, 3) * 30).clip(-63, 63).astype(np.int8), "i3": np.int8(3),
    "channels": abs(normal(4)) / 50 + 0.01, "zeros4": np.zeros(4, np.int8), "bias": np.int32([5, -300, 70, 0]),
    "pads": [0, 0, 2, 1, 0, 0, 0, 3], "scales": np.float32([1, 1, 1.5, 2]), "end": [-(2**63) + 1], "back": [-2],
    "images": [1, 0, 1], "seven": [7], "hop": 2, "window": normal(8), "eight": 8, "block": [2, 3], "image": [5, 7],
}  # fmt: skip


def recurrent(kind, gates, attributes, directions=1):
    weights = f"float[{directions},{gates * 5},c] w, float[{directions},{gates * 5},5] r, float[{directions},{gates * 10}] bias0"
    peepholes = f", float[{directions},15] p" if kind == "LSTM" else ""
    return (
        f"{ABC}, {weights}, int32[b] lengths, float[{directions},b,5] h{peepholes}",
        f"small = Mul(r, tenth)  y, y1{', y2' if peepholes else ''} = {kind}<hidden_size=5, {attributes}>"
        f"(x, w, small, bias0, lengths, h{', h, p' if peepholes else ''})",
    )


# Integer inputs are positions along the first extent, `a`, and lengths are one more.
NEVER_EMPTY = {
    "argmax": (ABC, f"{WHOLE}  y = ArgMax<axis=1, select_last_index=1>(w)  y1 = ArgMin<axis=2>(w)"),
    "average_pool": (IMAGE, "y = AveragePool<kernel_shape=[3,3], pads=[1,1,1,1], strides=[2,1]>(x)"),
    "col2im": ("float[a,12,9] x", "y = Col2Im<strides=[2,2], pads=[1,0,0,0]>(x, image, block)"),
    "conv": (IMAGE, "y = Conv<pads=[2,1,2,1], dilations=[2,1], strides=[1,2]>(x, w3)"),
    "conv_integer": ("uint8[2,3,a,b] q", "y = ConvInteger<pads=[1,1,1,1]>(q, q3, u128, i3)"),
    "conv_transpose": (IMAGE, "y = ConvTranspose<strides=[2,3], pads=[1,0,0,1]>(x, w3t)"),
    "det": ("float[b,4,4] x, float[a,a] m", "y = Det(x)  s = Mul(m, tenth)  e = EyeLike(m)  n = Add(s, e)  y1 = Det(n)"),
    "dft": ("float[a,b,2] x, float[2,c,1] r", "y = DFT(x)  y1 = DFT<inverse=1>(x, eight)  y2 = DFT<onesided=1>(r)"),
    "dynamic_quantise": (AB, "y, y1, y2 = DynamicQuantizeLinear(x)"),
    "float64": ("double[a,b] x", "y = Exp(x)  y1 = Log(y)  y2 = Tanh(x)  y3 = Sin(x)  y4 = Softmax(x)  y5 = Pow(y, x)"),
    "gathers": (f"{AB}, int64[c,b] i", "y = Gather(x, i)  y1 = GatherElements(x, i)"),
    "grid_cubic": (f"{IMAGE}, float[2,c,3,2] g", 'y = GridSample<mode="cubic", padding_mode="reflection">(x, g)'),
    "grid_linear": (f"{IMAGE}, float[2,c,3,2] g", 'y = GridSample(x, g)  y1 = GridSample<padding_mode="border", align_corners=1>(x, g)'),
    "grid_volume": ("float[1,2,a,3,b] x, float[1,2,c,2,3] g", 'y = GridSample(x, g)  y1 = GridSample<mode="nearest", padding_mode="reflection">(x, g)'),
    "gru": recurrent("GRU", 3, 'direction="reverse"'),
    "gru_reset_last": recurrent("GRU", 3, 'direction="bidirectional", linear_before_reset=1', 2),
    "layer_norm": (f"{ABC}, float[c] g", "y = LayerNormalization(x, g, g)  y1 = LogSoftmax<axis=1>(x)"),
    "lstm": recurrent("LSTM", 4, 'direction="bidirectional"', 2),
    "lstm_clipped": recurrent("LSTM", 4, "clip=0.7, input_forget=1"),
    "matmul_integer": ("uint8[a,b] q, uint8[b,c] p, uint8[c] z", "y = MatMulInteger(q, p, u128, z)"),
    "max_pool": (IMAGE, "y, y1 = MaxPool<kernel_shape=[3,2], pads=[1,1,1,1], strides=[2,2], ceil_mode=1>(x)"),
    "max_roi_pool": (f"{IMAGE}, float[c,4] boxes", f"{BOXES}  t = Constant<value_ints=[0,1,0,0]>()  o = Pad(r, t)  y = MaxRoiPool<pooled_shape=[2,3]>(x, o)"),
    "non_max_suppression": ("float[2,a,4] x, float[2,b,a] s", "y = NonMaxSuppression(x, s, seven, tenth, half)  e = Exp(x)  y1 = NonMaxSuppression<center_point_box=1>(e, s, seven, half)"),
    "pad": (IMAGE, 'y = Pad<mode="edge">(x, pads)  y1 = Pad(x, pads, two)'),
    "qlinear_conv": ("uint8[2,3,a,b] q", "y = QLinearConv<pads=[1,1,1,1]>(q, tenth, u128, q3, channels, zeros4, half, u128, bias)"),
    "quantise": (f"{AB}, int8[b] z, float[b] s", "e = Exp(s)  y = QuantizeLinear(x, e, z)  y1 = DequantizeLinear(y, e, z)"),
    "resize": (IMAGE, 'y = Resize<mode="linear">(x, , scales)  y1 = Resize<mode="cubic">(x, , scales)'),
    "reverse_sequence": (f"{ABC}, int64[b] lengths", "y = ReverseSequence(x, lengths)"),
    "rnn": recurrent("RNN", 1, 'direction="bidirectional", activations=["LeakyRelu", "Softsign"], activation_alpha=[0.2, 0.0]', 2),
    "roi_align": (f"{IMAGE}, float[3,4] boxes", f'{BOXES}  y = RoiAlign<output_height=2, output_width=3>(x, r, images)  y1 = RoiAlign<mode="max", sampling_ratio=2, coordinate_transformation_mode="output_half_pixel">(x, r, images)'),
    "scatter_elements": (f"{AB}, int64[c,b] i, float[c,b] u", 'y = ScatterElements<reduction="add">(x, i, u)  y1 = ScatterElements<reduction="max">(x, i, u)'),
    "scatter_tuples": (f"{AB}, int64[c,1] i, float[c,b] u", 'y = ScatterND<reduction="mul">(x, i, u)'),
    "stft": ("float[a,b,1] x", "n = Constant<value_ints=[1,8,1]>()  t = Tile(x, n)  y = STFT(t, hop, window)"),
    "top_k": (ABC, f"{WHOLE}  k = Shape<start=1, end=2>(x)  y, y1 = TopK<axis=1>(w, k)  y2, y3 = TopK<largest=0>(w, second)"),
    "unique": (AB, f"{WHOLE}  y, y1, y2, y3 = Unique(w)  y4, y5, y6, y7 = Unique<sorted=0>(w)"),
    "unique_rows": ("bool[a,3] t", "x = Cast<to=7>(t)  y, y1, y2, y3 = Unique<axis=0>(x)  y4, y5, y6 = Unique<axis=1, sorted=0>(x)"),
}  # fmt: skip
MAYBE_EMPTY = {
    "broadcast": ("float[a,1,c] x, float[b,1] z", "s = Sub(x, z)  t = Less(x, z)  y = Where(t, s, z)"),
    "compress": (f"{AB}, bool[b] t", "y = Compress<axis=1>(x, t)"),
    "concat": (f"{AB}, float[a,c] z", "y = Concat<axis=1>(x, z, x)"),
    "cumsum": (ABC, "y = CumSum(x, one)  y1 = CumSum<reverse=1, exclusive=1>(x, zero)"),
    "matmul": (f"{AB}, float[b,c] z", "y = MatMul(x, z)"),
    "non_zero": (ABC, "p = Relu(x)  y = NonZero(p)  t = Transpose(y)  y1 = GatherND(x, t)"),
    "reduce": (ABC, "y = ReduceSum(x, second)  y1 = ReduceL2<keepdims=0>(x, first)"),
    "slice": (ABC, "t = Transpose<perm=[2,0,1]>(x)  y = Slice(t, last, end, second, back)"),
    "trilu": (ABC, "y = Trilu<upper=0>(x, one)"),
}
CASES = NEVER_EMPTY | MAYBE_EMPTY


def draw_inputs(declarations, sizes, random):
    inputs = {}
    for kind, extents, name in re.findall(r"(\w+)\[(.*?)\] (\w+)", declarations):
        shape = [sizes.get(extent) if extent in sizes else int(extent) for extent in extents.split(",")]
        if kind in ("int32", "int64"):
            inputs[name] = random.integers(0, sizes["a"], shape).astype(kind) + (name == "lengths")
        elif kind in ("int8", "uint8"):
            inputs[name] = random.integers(0, 256, shape).astype(kind)
        else:
            values = random.standard_normal(shape)
            inputs[name] = (values > 0 if kind == "bool" else values).astype(TYPES[kind])
    return inputs


@pytest.mark.parametrize("dynamic", [False, True], ids=["static", "dynamic"])
@pytest.mark.parametrize("name", CASES)
def test_operator(name, dynamic, tmp_path):
    random = np.random.default_rng([zlib.crc32(name.encode()), dynamic, int(os.environ.get("KILN_SEED", 0))])
    declarations, body = CASES[name]
    draws = [
        dict(zip("abc", random.choice(EXTENTS, 3).tolist(), strict=True)) for _ in range(3 if dynamic else 1)
    ]
    if dynamic:
        draws.append(dict.fromkeys("abc", 1))
    if name in MAYBE_EMPTY and dynamic:
        draws += [{**draws[0], size: 0} for size in "abc"]
    if not dynamic:
        declarations = re.sub(r"\b[abc](?=[],])", lambda match: str(draws[0][match[0]]), declarations)
    weights = {key: value for key, value in WEIGHTS.items() if re.search(rf"\b{key}\b", body)}
    feeds = [draw_inputs(declarations, sizes, random) for sizes in draws]
    check_model(infer_outputs(declarations, body, 21, **weights), tmp_path, *feeds, atol=1e-4)


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("right", ["uint8", "int8"])
@pytest.mark.parametrize("left", ["uint8", "int8"])
def test_integer_products_are_exact_over_the_whole_range(left, right, target, tmp_path):
    """NumPy is the oracle, because onnxruntime's answer for mixed signs depends on the processor."""
    declarations = f"{left}[a,b] q, {right}[b,c] p, {left}[1] w, {right}[c] z"
    inputs = draw_inputs(declarations, {"a": 17, "b": 65, "c": 9}, np.random.default_rng(0))
    q, p, w, z = (value.astype(np.int32) for value in inputs.values())
    _, bundle = convert(infer_outputs(declarations, "y = MatMulInteger(q, p, w, z)"), tmp_path, target=target)
    assert_same(run_bundle(bundle, inputs), [(q - w) @ (p - z)])


def test_long_axes(tmp_path):
    body = "y = CumSum(n, zero)  k = Shape(x)  y1, y2 = TopK(x, k)  y3 = NonZero(n)"
    x = normal(70001)
    check_model(
        infer_outputs("float[a] x, int64[a] n", body, zero=0), tmp_path, {"x": x, "n": x.astype(np.int64)}
    )
