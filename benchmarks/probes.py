"""Awkward operators and graphs for cliffs.py, each at a usual size and at a large one."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import numpy as np
import onnx
import onnx.parser
from onnx import numpy_helper
from workloads import Array, Inputs

Probe = tuple[onnx.ModelProto, Inputs]

F = np.float32
RANDOM = np.random.default_rng(0)
PROBES: dict[str, tuple[tuple[int, ...], Callable[[int], Probe]]] = {}


def normal(*shape: int, scale: float = 1.0) -> Array:
    return RANDOM.standard_normal(shape, F) * F(scale)


def model(
    body: str,
    feed: Inputs,
    weights: Mapping[str, Any] | None = None,
    result: str = "float",
    dynamic: bool = False,
) -> Probe:
    """`body` makes y. With `dynamic`, the longest axis of each input is named after its extent."""

    def declared(name: str, array: Array) -> onnx.ValueInfoProto:
        dims = [f"n{d}" if dynamic and d == max(array.shape) else d for d in array.shape]
        return onnx.helper.make_tensor_value_info(
            name, onnx.helper.np_dtype_to_tensor_dtype(array.dtype), dims
        )

    made = onnx.parser.parse_model(
        f'<ir_version: 10, opset_import: ["" : 21]> g () => ({result}[] y) {{ {body} }}'
    )
    made.graph.input.extend(declared(name, array) for name, array in feed.items())
    made.graph.initializer.extend(
        numpy_helper.from_array(np.asarray(a), name) for name, a in (weights or {}).items()
    )
    return made, feed


def probe(name: str, sizes: tuple[int, ...], make: Callable[[int], Probe]) -> None:
    PROBES[name] = sizes, make


def boxes(n: int, classes: int, most: int, threshold: float) -> Probe:
    corner = RANDOM.uniform(0, 600, (1, n, 2))
    feed = {"b": np.concatenate([corner, corner + RANDOM.uniform(10, 80, (1, n, 2))], 2).astype(F)}
    feed["s"] = RANDOM.random((1, classes, n), F) ** (1 if classes == 1 else 200)
    return model(
        "y = NonMaxSuppression(b, s, m, i, t)",
        feed,
        {"m": [most], "i": np.array([0.5], F), "t": np.array([threshold], F)},
        "int64",
    )


def attention(n: int, dynamic: bool = False, width: int = 64) -> Probe:
    body = "t = Transpose<perm=[0,1,3,2]>(k) a = MatMul(q, t) b = Mul(a, c) s = Softmax(b) y = MatMul(s, v)"
    return model(body, {name: normal(1, 2, n, width) for name in "qkv"}, {"c": F(0.125)}, dynamic=dynamic)


def loop(n: int, carried: str = "w = Tanh(v)", condition: str = "k2 = Identity(k)") -> Probe:
    body = f"b (int64 i, bool k, float[] v) => (bool k2, float[] w) {{ {carried} {condition} }}"
    return model(f"y = Loop(n, t, x) <body = {body}>", {"x": normal(1, 64)}, {"n": n, "t": True, "big": F(9)})


def chain(n: int, step: str, weights: Mapping[str, Any]) -> Probe:
    body = " ".join(step.format(a=f"t{i}", b=f"t{i + 1}", i=i) for i in range(n))
    return model(f"t0 = Identity(x) {body} y = Identity(t{n})", {"x": normal(4, 16)}, weights)


def wide(n: int, join: str) -> Probe:
    body = (
        " ".join(f"t{i} = Mul(x, w{i})" for i in range(n))
        + f" y = {join}({','.join(f't{i}' for i in range(n))})"
    )
    return model(body, {"x": normal(4, 16)}, {f"w{i}": normal(16) for i in range(n)})


def unbind(n: int) -> Probe:
    body = " ".join(f"g{i} = Gather(x, i{i}) t{i + 1} = Max(t{i}, g{i})" for i in range(n))
    return model(
        f"t0 = ReduceMin(x) {body} y = Identity(t{n})", {"x": normal(n, 16)}, {f"i{i}": i for i in range(n)}
    )


def cropped_residuals(n: int) -> Probe:
    body = " ".join(
        f"c{i} = Conv(t{i}, w) s{i} = Slice(t{i}, b, e, a) t{i + 1} = Add(s{i}, c{i})" for i in range(n)
    )
    weights = {"w": normal(4, 4, 3, scale=0.2), "b": [1], "e": [-1], "a": [2]}
    return model(f"{body} y = Identity(t{n})", {"t0": normal(1, 4, 1000)}, weights, dynamic=True)


def slice_updates(n: int) -> Probe:
    """x[i] += 1, n times over, as PyTorch exports it."""
    step = "g{i} = GatherND({a}, i{i}) s{i} = Add(g{i}, c) {b} = ScatterND({a}, i{i}, s{i})"
    body = " ".join(step.format(a=f"t{i}", b=f"t{i + 1}", i=i) for i in range(n))
    return model(
        f"{body} y = Identity(t{n})", {"t0": normal(n, 256)}, {f"i{i}": [[i]] for i in range(n)} | {"c": F(1)}
    )


def ragged_concat(n: int) -> Probe:
    feed = {f"x{i}": normal(i + 9, 8) for i in range(n)}
    return model(f"c = Concat<axis=0>({','.join(feed)}) y = Tanh(c)", feed, dynamic=True)


def broadcast_chain(n: int) -> Probe:
    """Exporters often give each input's batch a name of its own."""
    made, feed = model(
        f"s = Sum({','.join(f'x{i}' for i in range(n))}) y = Tanh(s)",
        {f"x{i}": normal(64, 8) for i in range(n)},
    )
    for i, value in enumerate(made.graph.input):
        value.type.tensor_type.shape.dim[0].dim_param = f"batch{i}"
    return made, feed


def image(n: int, channels: int = 32) -> Inputs:
    return {"x": normal(1, channels, n, n)}


def affine(channels: int = 32) -> Inputs:
    return {"s": normal(channels), "b": normal(channels)}


def recurrent(n: int) -> Probe:
    weights = {"w": normal(1, 512, 64, scale=0.1), "r": normal(1, 512, 128, scale=0.1)}
    return model("y = LSTM<hidden_size=128>(x, w, r)", {"x": normal(n, 1, 64)}, weights)


def scatter_rows(n: int) -> Probe:
    feed = {"x": normal(n // 10, 32), "i": RANDOM.integers(0, n // 10, (n, 1)), "u": normal(n, 32)}
    return model('y = ScatterND<reduction="add">(x, i, u)', feed)


def histogram(n: int) -> Probe:
    feed = {"x": normal(1000), "i": RANDOM.integers(0, 1000, n), "u": normal(n)}
    return model('y = ScatterElements<reduction="add">(x, i, u)', feed)


def doubling(mode: str, n: int) -> Probe:
    return model(f'y = Resize<mode="{mode}">(x, "", s)', image(n, 3), {"s": np.array([1, 1, 2, 2], F)})


probe(
    "stft",
    (512, 4096),
    lambda n: model("y = STFT(x, h, w)", {"x": normal(1, 160_000, 1)}, {"h": n // 4, "w": normal(n)}),
)
probe("dft", (1024, 16_384), lambda n: model("y = DFT(x)", {"x": normal(1, n, 1)}))
probe("topk", (15_000, 150_000), lambda n: model("y, i = TopK(x, k)", {"x": normal(1, n)}, {"k": [50]}))
probe("topk_rows", (200, 2000), lambda n: model("y, i = TopK(x, k)", {"x": normal(n, 1024)}, {"k": [2]}))
probe("nms_80_classes", (8400, 25_200), lambda n: boxes(n, 80, 100, 0.25))
probe("nms_unlimited", (840, 8400), lambda n: boxes(n, 1, 2**63 - 1, 0))
probe(
    "cumsum", (200_000, 2_000_000), lambda n: model("y = CumSum(x, a)", {"x": RANDOM.random(n, F)}, {"a": 0})
)
probe("scatter_rows", (20_000, 200_000), scatter_rows)
probe("histogram", (100_000, 1_000_000), histogram)
probe(
    "unique",
    (20_000, 200_000),
    lambda n: model("y = Unique(x)", {"x": RANDOM.integers(0, 5000, n)}, result="int64"),
)
probe("unique_rows", (32, 320), lambda n: model("y = Unique<axis=0>(x)", {"x": normal(1000, n)}))
probe(
    "nonzero", (200_000, 2_000_000), lambda n: model("y = NonZero(x)", {"x": normal(n) > 0}, result="int64")
)
probe("lstm", (200, 2000), recurrent)
probe("loop", (1000, 10_000), loop)
probe("while", (1000, 10_000), lambda n: loop(n, condition="m = ReduceMax<keepdims=0>(w) k2 = Less(m, big)"))
probe("growing_loop", (300, 3000), lambda n: loop(n, carried="w = Concat<axis=0>(v, x)"))
probe("attention", (512, 4096), attention)
probe("attention_dynamic", (4096,), lambda n: attention(n, True))
probe("concat", (100, 1000), lambda n: wide(n, "Concat<axis=0>"))
probe("sum", (100, 1000), lambda n: wide(n, "Sum"))
probe("unbind", (100, 1000), unbind)
probe("deep", (1000, 10_000), lambda n: chain(n, "{b} = Tanh({a})", {}))
probe(
    "deep_layers",
    (200, 2000),
    lambda n: chain(
        n, "m{i} = MatMul({a}, w) s{i} = Tanh(m{i}) {b} = Add({a}, s{i})", {"w": normal(16, 16, scale=0.001)}
    ),
)
probe(
    "deep_rolls",
    (10, 100),
    lambda n: chain(n, "p{i}, q{i} = Split<axis=1>({a}, s) {b} = Concat<axis=1>(q{i}, p{i})", {"s": [5, 11]}),
)
probe(
    "deep_shuffles",
    (10, 100),
    lambda n: chain(
        n,
        "p{i} = Reshape({a}, s) q{i} = Transpose(p{i}) {b} = Reshape(q{i}, t)",
        {"s": [2, 32], "t": [4, 16]},
    ),
)
probe("cropped_residuals", (4, 8, 12), cropped_residuals)
probe("slice_updates", (30, 300), slice_updates)
probe("ragged_concat", (10, 100), ragged_concat)
probe("broadcast_chain", (10, 100), broadcast_chain)
probe(
    "deep_pads",
    (10, 100),
    lambda n: chain(
        n,
        'p{i} = Pad<mode="reflect">({a}, s) {b} = Slice(p{i}, o, e, x1)',
        {"s": [0, 3, 0, 0], "o": [0], "e": [16], "x1": [1]},
    ),
)
probe(
    "deep_diamonds",
    (10, 100),
    lambda n: chain(
        n,
        "p{i} = Gather<axis=1>({a}, s) q{i} = Max({a}, p{i}) {b} = Tanh(q{i})",
        {"s": RANDOM.permutation(16)},
    ),
)
probe(
    "long_conv",
    (101, 1001),
    lambda n: model("y = Conv(x, w)", {"x": normal(1, 1, 48_000)}, {"w": normal(1, 1, n)}),
)
probe(
    "large_depthwise",
    (7, 31),
    lambda n: model(f"y = Conv<group=32, pads={[n // 2] * 4}>(x, w)", image(56), {"w": normal(32, 1, n, n)}),
)
probe(
    "conv3d",
    (16, 40),
    lambda n: model(
        "y = Conv<pads=[1,1,1,1,1,1]>(x, w)", {"x": normal(1, 16, n, n, n)}, {"w": normal(16, 16, 3, 3, 3)}
    ),
)
probe(
    "column_mean",
    (20_000, 200_000),
    lambda n: model("y = ReduceMean(x, a)", {"x": normal(n, 16)}, {"a": [0]}),
)
probe(
    "tiny_products",
    (10_000, 100_000),
    lambda n: model("y = MatMul(a, b)", {"a": normal(n, 3, 3), "b": normal(n, 3, 1)}),
)
probe(
    "determinant",
    (30, 300),
    lambda n: model("y = Det(x)", {"x": np.eye(n, dtype=F) + normal(n, n, scale=0.01)}),
)
probe(
    "roi_align",
    (100, 1000),
    lambda n: model(
        "y = RoiAlign<output_height=7, output_width=7>(x, r, b)",
        image(100) | {"r": np.sort(RANDOM.random((n, 4), F) * 99), "b": np.zeros(n, np.int64)},
    ),
)
probe(
    "integer_product",
    (64, 512),
    lambda n: model(
        "y = MatMulInteger(x, w)",
        {"x": RANDOM.integers(0, 99, (n, 768)).astype(np.uint8)},
        {"w": RANDOM.integers(0, 99, (768, 768)).astype(np.int8)},
        "int32",
    ),
)
for mode in "nearest", "linear", "cubic":
    probe(
        f"resize_{mode}",
        (512,),
        partial(doubling, mode),
    )
probe(
    "resize_antialias",
    (640, 2048),
    lambda n: model(
        'y = Resize<mode="cubic", antialias=1>(x, "", "", s)', image(n, 3), {"s": [1, 3, 224, 224]}
    ),
)
probe(
    "deconv",
    (64, 200),
    lambda n: model(
        "y = ConvTranspose<strides=[2,2], pads=[1,1,1,1]>(x, w)", image(n), {"w": normal(32, 32, 4, 4)}
    ),
)
probe(
    "deconv_audio",
    (2000,),
    lambda n: model(
        "y = ConvTranspose<strides=[8], pads=[4,4]>(x, w)",
        {"x": normal(1, 128, n)},
        {"w": normal(128, 64, 16)},
        dynamic=True,
    ),
)
probe(
    "istft_deconv",
    (200,),
    lambda n: model(
        "y = ConvTranspose<strides=[256]>(x, w)", {"x": normal(1, 1026, n)}, {"w": normal(1026, 1, 1024)}
    ),
)
probe(
    "group_norm",
    (160, 512),
    lambda n: model("y = GroupNormalization<num_groups=8>(x, s, b)", image(n), affine()),
)
probe("instance_norm", (160, 512), lambda n: model("y = InstanceNormalization(x, s, b)", image(n), affine()))
probe("big_pool", (9, 65), lambda n: model(f"y = AveragePool<kernel_shape=[{n},{n}]>(x)", image(160, 4)))
probe(
    "einsum_chain",
    (64, 256),
    lambda n: model('y = Einsum<equation="ij,jk,kl->il">(a, b, c)', {v: normal(n, n) for v in "abc"}),
)
probe(
    "einsum_bilinear",
    (32, 128),
    lambda n: model(
        'y = Einsum<equation="bxi,oij,byj->boxy">(a, w, c)',
        {v: normal(1, n, 200) for v in "ac"},
        {"w": normal(8, 200, 200)},
    ),
)
probe(
    "fold_product",
    (200, 1000),
    lambda n: model(
        "w = MatMul(a, b) y = MatMul(x, w)", {"x": normal(1, n)}, {v: normal(n, n) for v in "ab"}
    ),
)
probe(
    "fold_transpose",
    (1300, 4096),
    lambda n: model(
        "t = Transpose(a) w = Tanh(t) y = MatMul(x, w)", {"x": normal(1, n)}, {"a": normal(n, n)}
    ),
)
probe(
    "fold_lora",
    (1024, 4096),
    lambda n: model(
        "d = MatMul(a, b) v = Add(w, d) y = MatMul(x, v)",
        {"x": normal(1, n)},
        {"a": normal(n, 16), "b": normal(16, n), "w": normal(n, n)},
    ),
)
probe("softmax_vocabulary", (15_000, 150_000), lambda n: model("y = Softmax(x)", {"x": normal(16, n)}))
probe("argmax_channels", (160, 512), lambda n: model("y = ArgMax<axis=1>(x)", image(n), result="int64"))
probe(
    "grid_sample",
    (256,),
    lambda n: model("y = GridSample(x, g)", image(n) | {"g": normal(1, n, n, 2, scale=0.5)}),
)
