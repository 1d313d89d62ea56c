"""Every schedule on awkward sizes (ones, primes, just off a tile), both static and dynamic."""

import numpy as np
import pytest
from harness import TARGETS, check_model, convert, count_dispatches, normal, parse, run_bundle


def dims(shape):
    return ",".join(map(str, shape))


def free(rank):
    return ",".join("?" * rank)


@pytest.mark.parametrize(
    ("rows", "depth", "columns"),
    [
        (1, 1, 1),
        (1, 257, 1),
        (1, 130, 1000),
        (7, 3, 5),
        (13, 67, 23),
        (65, 129, 63),
        (64, 64, 64),
        (97, 16, 9),
    ],
)
def test_matrix_product_with_packed_weights_and_an_epilogue(rows, depth, columns, tmp_path):
    model = parse(
        f"""(float[{rows},{depth}] x, float[{rows},{columns}] r) => (float[?,?] y) {{
            p = MatMul(x, w)  b = Add(p, bias)  s = Add(b, r)  y = Relu(s) }}""",
        w=normal(depth, columns),
        bias=normal(columns),
    )
    _, bundle = check_model(
        model, tmp_path, {"x": normal(rows, depth), "r": normal(rows, columns)}, atol=1e-4
    )
    assert count_dispatches(bundle) == 1


@pytest.mark.parametrize("transposes", ["", "transA=1", "transB=1", "transA=1, transB=1"])
def test_matrix_product_of_inputs_with_every_size_dynamic(transposes, tmp_path):
    flip = [slice(None, None, -1 if name in transposes else 1) for name in ("transA", "transB")]
    attributes = f"<{transposes}>" if transposes else ""
    model = parse(
        f"""(float[{dims("mk"[flip[0]])}] a, float[{dims("kn"[flip[1]])}] b) => (float[m,n] y)
            {{ y = Gemm{attributes}(a, b) }}"""
    )
    sizes = [(1, 1, 1), (5, 33, 7), (67, 16, 65), (2, 100, 17), (0, 3, 4)]
    feeds = [{"a": normal(*(m, k)[flip[0]]), "b": normal(*(k, n)[flip[1]], scale=0.5)} for m, k, n in sizes]
    check_model(model, tmp_path, *feeds, atol=1e-4)


def test_a_nan_beside_an_overhanging_tile_stays_where_it_is(tmp_path):
    model = parse("(float[19,21] a, float[21,13] b) => (float[19,13] y) { y = MatMul(a, b) }")
    a, b = normal(19, 21), normal(21, 13)
    a[18, 20], b[20, 12] = np.nan, np.inf
    check_model(model, tmp_path, {"a": a, "b": b})


CONVOLUTIONS = {
    "stem": ((1, 3, 37, 29), (16, 3, 7, 7), "pads=[3,3,3,3], strides=[2,2]"),
    "pointwise": ((2, 24, 7, 7), (40, 24, 1, 1), "group=1"),
    "primes": ((1, 13, 11, 17), (19, 13, 3, 3), "pads=[1,1,1,1]"),
    "deep": ((1, 1100, 3, 3), (17, 1100, 3, 3), "pads=[1,1,1,1]"),
    "lopsided": ((2, 8, 9, 10), (8, 8, 2, 3), "pads=[0,2,1,0], strides=[1,3], dilations=[2,1]"),
    "same": ((1, 4, 9, 8), (5, 4, 4, 2), 'auto_pad="SAME_LOWER", strides=[2,3]'),
    "depthwise": ((1, 32, 14, 14), (32, 1, 3, 3), "group=32, pads=[1,1,1,1]"),
    "depthwise_odd": ((2, 11, 13, 17), (11, 1, 5, 5), "group=11, pads=[2,2,2,2], strides=[2,2]"),
    "multiplier": ((1, 6, 8, 8), (18, 1, 3, 3), "group=6"),
    "grouped": ((1, 64, 6, 6), (32, 32, 3, 3), "group=2, pads=[1,1,1,1]"),
    "small_groups": ((1, 16, 6, 6), (16, 4, 3, 3), "group=4, pads=[1,1,1,1]"),
    "one_feature": ((1, 20, 6, 6), (1, 20, 3, 3), "pads=[1,1,1,1]"),
    "line": ((2, 9, 41), (33, 9, 5), "pads=[2,2]"),
    "volume": ((1, 5, 4, 6, 7), (12, 5, 3, 2, 3), "pads=[1,0,1,1,1,1]"),
}


@pytest.mark.parametrize("dynamic", [False, True], ids=["static", "dynamic"])
@pytest.mark.parametrize("name", CONVOLUTIONS)
def test_convolution_between_others(name, dynamic, tmp_path):
    """The neighbours make its operands channels-last, as they are inside a network."""
    shape, kernel, attributes = CONVOLUTIONS[name]
    declared = ["n", shape[1], *"hwd"[: len(shape) - 2]] if dynamic else shape
    ones = [1] * (len(shape) - 2)
    model = parse(
        f"""(float[{dims(declared)}] x) => (float[{free(len(shape))}] y, float[{free(len(shape))}] z) {{
            a = Conv(x, before)  b = Conv<{attributes}>(a, w, bias)  c = Relu(b)  y = Conv(c, after)
            z = Conv<{attributes}>(x, w) }}""",
        before=normal(shape[1], shape[1], *ones, scale=shape[1] ** -0.5),
        w=normal(*kernel, scale=np.prod(kernel[1:]) ** -0.5),
        bias=normal(kernel[0]),
        after=normal(3, kernel[0], *ones, scale=0.2),
    )
    shapes = [shape, (3, shape[1], *(extent + 3 for extent in shape[2:]))] if dynamic else [shape]
    check_model(model, tmp_path, *({"x": normal(*each)} for each in shapes), atol=1e-4)


@pytest.mark.parametrize(
    "attributes",
    [
        "strides=[2,2]",
        "strides=[3,2], pads=[1,0,2,1], output_padding=[2,1]",
        "dilations=[2,3], strides=[2,2], group=2",
    ],
)
def test_transposed_convolution(attributes, tmp_path):
    model = parse(
        f"(float[n,6,h,w] x) => (float[?,?,?,?] y) {{ y = ConvTranspose<{attributes}>(x, weights) }}",
        weights=normal(6, 17, 3, 4),
    )
    check_model(model, tmp_path, {"x": normal(1, 6, 5, 7)}, {"x": normal(2, 6, 2, 1)})


@pytest.mark.parametrize("operator", ["ReduceSum", "ReduceMax", "ReduceMean"])
@pytest.mark.parametrize(
    ("shape", "axes"),
    [
        ((3, 1), [1]),
        ((5, 67), [1]),
        ((67, 33), [0]),
        ((2, 1031), [1]),
        ((4, 9, 5, 13), [1, 3]),
        ((3, 40009), [0, 1]),
    ],
)
def test_reduction(operator, shape, axes, tmp_path):
    for declared in (shape, "abcd"[: len(shape)]):
        model = parse(
            f"(float[{dims(declared)}] x) => (float[{free(len(shape))}] y) {{ y = {operator}(x, axes) }}",
            axes=axes,
        )
        check_model(model, tmp_path, {"x": normal(*shape) + 1})


def test_a_long_sum_does_not_stall(tmp_path):
    """Added one by one in float32, these would drift by about a tenth."""
    model = parse(
        "(float[1] x) => (float y) { e = Expand(x, size)  y = ReduceMean<keepdims=0>(e) }", size=[2**24]
    )
    for target in TARGETS:
        _, bundle = convert(model, tmp_path, target=target)
        assert run_bundle(bundle, {"x": np.float32([0.1])})[0] == pytest.approx(0.1, rel=1e-4)


def test_a_concatenation_of_more_parts_than_a_kernel_has_buffers(tmp_path):
    widths = [1 + index % 11 for index in range(40)]
    inputs = {f"x{index}": normal(3, width, scale=index + 1) for index, width in enumerate(widths)}
    declared = ", ".join(f"float[{dims(value.shape)}] {name}" for name, value in inputs.items())
    model = parse(f"({declared}) => (float[?,?] y) {{ y = Concat<axis=1>({', '.join(inputs)}) }}")
    check_model(model, tmp_path, inputs)


def test_a_chain_longer_than_one_kernel(tmp_path):
    steps = " ".join(f"s{i} = Sin(t{i})  t{i + 1} = Add(s{i}, x)" for i in range(600))
    model = parse(f"(float[37] x) => (float[37] t600) {{ t0 = Neg(x)  {steps} }}")
    check_model(model, tmp_path, {"x": normal(37)})


def test_views_cost_no_kernel(tmp_path):
    model = parse(
        """(float[2,6,20] x) => (float[?,?,?] y) {
            a = Reshape(x, split)  b = Transpose<perm=[0,2,1,3]>(a)  c = Slice(b, one, end, one)
            d = Reshape(c, merge)  e = Pad(d, pads)  y = Tanh(e) }""",
        split=[2, 6, 4, 5],
        merge=[6, -1, 5],
        one=[1],
        end=[99],
        pads=[0, 1, 2, 0, 0, 3],
    )
    _, bundle = check_model(model, tmp_path, {"x": normal(2, 6, 20)})
    assert count_dispatches(bundle) == 1


def test_tensors_over_the_range_of_one_binding(tmp_path):
    """A weight that is gathered, one that is packed, and an activation: each over 128 MiB."""
    rows = 2**17 + 9
    table = normal(rows, 256)
    model = parse(
        """(int64[n] ids, float[1] k) => (float[n,256] found, float[n,?] scores, float[?,1] spread) {
            found = Gather(table, ids)
            scores = Gemm<transB=1>(found, table)
            scaled = Mul(table, k)  most = ReduceMax(scaled, last)  least = ReduceMin(scaled, last)
            spread = Sub(most, least) }""",
        table=table,
        last=[1],
    )
    feed = {"ids": np.array([0, 2**17 - 1, 2**17, -1]), "k": np.float32([2])}
    check_model(model, tmp_path, feed, targets=["cpu", "desktop"], atol=1e-3)
    # Two halves in, two halves out and k.
    with pytest.raises(AssertionError, match="'Mul scaled': its kernel needs 5 bindings"):
        check_model(model, tmp_path, feed, targets=["portable"])


def test_division_by_sizes_is_exact_at_every_size(tmp_path):
    model = parse("(int32[a,b,c] x) => (int32[c,a,b] y) { y = Transpose<perm=[2,0,1]>(x) }")
    shapes = [(1, 1, 1), (3, 7, 1), (2, 1, 65537), (641, 3, 127), (5, 4096, 3)]
    check_model(model, tmp_path, *({"x": np.arange(np.prod(s), dtype=np.int32).reshape(s)} for s in shapes))
