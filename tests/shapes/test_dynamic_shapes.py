"""One bundle serves every size that the model allows, and refuses the others by name."""

import numpy as np
import pytest
from harness import check_model, convert, inspect, kiln, normal, parse


def transformer():
    """One encoder layer, with the shape arithmetic that exporters write around it."""
    return parse(
        """(int64[batch,length] ids, int64[batch,length] mask) => (float[batch,length,24] y) {
            shape = Shape(ids)  batch = Slice(shape, zero, one)  length = Slice(shape, one, two)
            words = Gather(table, ids)  places = Slice(positions, zero, length, one)  x = Add(words, places)
            split = Concat<axis=0>(batch, length, heads)
            q0 = MatMul(x, wq)  q1 = Reshape(q0, split)  q = Transpose<perm=[0,2,1,3]>(q1)
            k0 = MatMul(x, wk)  k1 = Reshape(k0, split)  k = Transpose<perm=[0,2,3,1]>(k1)
            v0 = MatMul(x, wv)  v1 = Reshape(v0, split)  v = Transpose<perm=[0,2,1,3]>(v1)
            m0 = Unsqueeze(mask, middle)  m1 = Cast<to=9>(m0)
            s0 = MatMul(q, k)  s1 = Where(m1, s0, lowest)  s = Softmax(s1)
            c0 = MatMul(s, v)  c1 = Transpose<perm=[0,2,1,3]>(c0)
            merge = Concat<axis=0>(batch, length, rest)  c = Reshape(c1, merge)
            r = Add(c, x)  y = LayerNormalization(r, gain, gain) }""",
        table=normal(50, 24),
        positions=normal(1, 70, 24),
        **{name: normal(24, 24, scale=0.1 + i / 50) for i, name in enumerate(["wq", "wk", "wv"])},
        gain=normal(24),
        zero=[0],
        one=[1],
        two=[2],
        heads=[3, 8],
        middle=[1, 2],
        rest=[-1],
        lowest=np.finfo(np.float32).min,
    )


def tokens(batch, length):
    random = np.random.default_rng(length)
    return {"ids": random.integers(0, 50, (batch, length)), "mask": random.integers(0, 2, (batch, length))}


def run_failing(bundle, folder, inputs):
    for name, value in inputs.items():
        np.save(folder / f"{name}.npy", value)
    return kiln("run", bundle, *(f"--input={name}={folder / name}.npy" for name in inputs), code=3).err


def test_a_transformer_takes_any_batch_and_length(tmp_path):
    export, bundle = check_model(
        transformer(), tmp_path, tokens(1, 1), tokens(3, 13), tokens(2, 64), tokens(1, 70)
    )
    for path in (export, bundle):
        assert inspect(path)["outputs"][0]["shape"] == ["batch", "length", 24]


def test_sizes_that_break_the_model_name_the_input(tmp_path):
    _, bundle = convert(transformer(), tmp_path)
    message = run_failing(bundle, tmp_path, tokens(1, 71))
    assert "length = 71 (from 'ids', 'mask')" in message
    assert "Add node" in message
    message = run_failing(bundle, tmp_path, {**tokens(1, 5), "mask": tokens(1, 6)["mask"]})
    assert "'mask' is int64[1, 6]" in message
    assert "'ids' has made length 5" in message


@pytest.mark.parametrize(
    ("words", "shape"),
    [
        (["ids=2,13", "mask=2,13"], [2, 13]),
        (["ids=2,13"], [2, 13]),
        (["ids=2,-1"], [2, "length"]),
        (["ids=[n,", "13]"], ["n", 13]),
    ],
)
def test_input_shape_pins_what_it_names_and_leaves_the_rest(words, shape, tmp_path):
    for path in check_model(
        transformer(), tmp_path, tokens(2, 13), flags=["--input_shape", *words], targets=["cpu"]
    ):
        assert [port["shape"] for port in inspect(path)["inputs"]] == [shape, shape]


def test_a_cache_grows_by_concatenation(tmp_path):
    model = parse(
        """(float[2,past,8] cache, float[2,new,8] x) => (float[?,?,?] grown, float[?,?] y, float[?] steps) {
            grown = Concat<axis=1>(cache, x)  y = Reshape(grown, rows)
            p = Shape<start=1, end=2>(cache)  t = Shape<start=1, end=2>(grown)
            first = Squeeze(p)  last = Squeeze(t)  range = Range(first, last, one)  steps = Cast<to=1>(range) }""",
        rows=[-1, 4],
        one=1,
    )
    feeds = [
        {"cache": normal(2, past, 8), "x": normal(2, new, 8, scale=2)}
        for past, new in [(0, 5), (5, 1), (30, 9)]
    ]
    _, bundle = check_model(model, tmp_path, *feeds)
    assert [port["shape"] for port in inspect(bundle)["outputs"]] == [
        [2, "new+past", 8],
        ["4*new+4*past", 4],
        ["new"],
    ]


def test_either_of_two_sizes_may_turn_out_to_broadcast(tmp_path):
    model = parse("(float[a,b] x, float[c,9] y) => (float[?,?] z) { z = Sub(x, y) }")
    shapes = [((4, 9), (4, 9)), ((1, 9), (4, 9)), ((4, 1), (1, 9)), ((0, 9), (1, 9))]
    _, bundle = check_model(
        model, tmp_path, *({"x": normal(*x), "y": normal(*y, scale=2)} for x, y in shapes)
    )
    assert "must broadcast" in run_failing(bundle, tmp_path, {"x": normal(2, 9), "y": normal(3, 9)})


def test_expand_as_transformers_exports_it(tmp_path):
    """A -1 in the shape is replaced by way of Equal and Where, which must not hide the sizes."""
    model = parse(
        """(float[n,5] x, float[1,1,5] token) => (float[?,?,?] y) {
            n = Shape<end=1>(x)  wanted = Concat<axis=0>(n, keep)
            kept = Equal(wanted, minus)  shape = Where(kept, one, wanted)  y = Expand(token, shape) }""",
        keep=[-1, -1],
        minus=[-1],
        one=[1],
    )
    _, bundle = check_model(model, tmp_path, {"x": normal(7, 5), "token": normal(1, 1, 5)})
    assert inspect(bundle)["outputs"][0]["shape"] == ["n", 1, 5]


@pytest.mark.parametrize(
    ("body", "weights"),
    [
        (
            "y = Slice(x, a, b, axes, steps)",
            {"a": [-1, 1], "b": [-(2**63), -2], "axes": [2, 3], "steps": [-2, 3]},
        ),
        ('y = Pad<mode="reflect">(x, pads)', {"pads": [0, 0, 2, 1, 0, 0, 0, 3]}),
        ("y = MaxPool<kernel_shape=[3,3], strides=[2,2], pads=[1,1,1,1], ceil_mode=1>(x)", {}),
        ("y = AveragePool<kernel_shape=[3,2], strides=[2,1], pads=[1,1,1,0]>(x)", {}),
        ('y = Resize<mode="linear">(x, , scales)', {"scales": np.float32([1, 1, 2, 1.5])}),
        ("y = Resize(x, , , sizes)", {"sizes": [2, 4, 7, 16]}),
        ("y = InstanceNormalization(x, g, g)", {"g": normal(4)}),
        ("y = GlobalAveragePool(x)", {}),
        ("y = Tile(x, repeats)", {"repeats": [1, 2, 3, 2]}),
        ("y = DepthToSpace<blocksize=2>(x)", {}),
        ("y, z = Split<axis=3, num_outputs=2>(x)", {}),
    ],
    ids=lambda value: value.split("= ")[1].split("(")[0] if isinstance(value, str) else "",
)
def test_operators_on_images_of_any_size(body, weights, tmp_path):
    model = parse(f"(float[2,4,h,w] x) => (float[?,?,?,?] y) {{ {body} }}", opset=22, **weights)
    check_model(model, tmp_path, {"x": normal(2, 4, 5, 8)}, {"x": normal(2, 4, 18, 11)})
