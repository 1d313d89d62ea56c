"""Sizes that pass through many layers, or through floats, stay small and need no wait for the device."""

import json
import zipfile

import numpy as np
import pytest
from harness import TARGETS, check_model, convert, infer_outputs, inspect, kiln, normal, save_inputs

SAME_PADDING = """s{i} = Shape<start=2>(t{i})  f{i} = Cast<to=1>(s{i})  d{i} = Div(f{i}, three)  c{i} = Ceil(d{i})
    n{i} = Cast<to=7>(c{i})  m{i} = Mul(n{i}, stride)  u{i} = Sub(m{i}, s{i})  a{i} = Div(u{i}, two)
    b{i} = Sub(u{i}, a{i})  e{i} = Add(b{i}, two)  p{i} = Concat<axis=0>(zeros, a{i}, zeros, e{i})
    q{i} = Pad(t{i}, p{i})  v{i} = Conv(q{i}, w)  t{j} = Tanh(v{i})"""
CROPPED_RESIDUAL = """v{i} = Conv(t{i}, w)  h{i} = Tanh(v{i})  s{i} = Shape<start=2>(h{i})  n{i} = Neg(s{i})
    c{i} = Slice(t{i}, n{i}, far, two)  t{j} = Add(c{i}, h{i})"""
CONSTANTS = {
    "w": normal(2, 2, 3, scale=0.3), "three": np.float32(3), "stride": [3], "two": [2], "zeros": [0, 0], "far": [2**63 - 1],
}  # fmt: skip


def layers(layer, count):
    body = "  ".join(layer.format(i=i, j=i + 1) for i in range(count))
    return infer_outputs("float[1,2,n] t0", f"{body}  y = Identity(t{count})", **CONSTANTS)


def manifest_of(bundle):
    with zipfile.ZipFile(bundle) as archive:
        return json.loads(archive.read("manifest.json"))


def bytes_in(bundle, suffix):
    with zipfile.ZipFile(bundle) as archive:
        return [entry.file_size for entry in archive.infolist() if suffix in entry.filename]


@pytest.mark.parametrize("layer", [SAME_PADDING, CROPPED_RESIDUAL], ids=["padding", "residual"])
def test_a_hundred_layers_cost_ten_times_what_ten_do(layer, tmp_path):
    _, shallow = convert(layers(layer, 10), tmp_path, target="desktop")
    budgets = {suffix: 13 * sum(bytes_in(shallow, suffix)) for suffix in (".spv", ".json")}
    feeds = [{"t0": normal(1, 2, length)} for length in (211, 240)]
    _, deep = check_model(layers(layer, 100), tmp_path, *feeds, targets=["desktop"], atol=1e-3)
    for suffix, budget in budgets.items():
        assert sum(bytes_in(deep, suffix)) <= budget
    assert manifest_of(deep)["format_version"] == 4
    assert inspect(deep)["waits"] == 0


def test_a_size_that_is_too_small_for_a_deep_layer_is_an_error_that_names_the_input(tmp_path):
    _, bundle = convert(layers(CROPPED_RESIDUAL, 20), tmp_path)
    folder = save_inputs(tmp_path / "short", {"t0": normal(1, 2, 30)})
    assert "n = 30 (from 't0')" in kiln("run", bundle, "--input_dir", folder, code=3).err


@pytest.mark.parametrize(
    "arithmetic",
    [
        "r = Mul(f, tenths)",
        "a = Div(f, tenths)  r = Ceil(a)",
        "a = Sqrt(f)  r = Round(a)",
        "a = Sub(tenths, f)  b = Abs(a)  r = Floor(b)",
        "a = Neg(f)  b = Mul(a, tenths)  c = Floor(b)  r = Neg(c)",
        "a = Less(f, twelve)  b = Add(f, tenths)  r = Where(a, twelve, b)",
        "a = Max(f, twelve)  b = Equal(a, f)  c = Cast<to=1>(b)  d = Min(f, twelve)  r = Add(c, d)",
    ],
)
def test_float_arithmetic_on_a_size_rounds_as_the_model_does(arithmetic, tmp_path):
    body = f"s = Shape(x)  f = Cast<to=1>(s)  {arithmetic}  k = Cast<to=7>(r)  m = ReduceSum(x)  y = Expand(m, k)"
    model = infer_outputs("float[n] x", body, tenths=np.float32([0.7]), twelve=np.float32([12]))
    _, bundle = check_model(model, tmp_path, *({"x": normal(n)} for n in (1, 7, 10, 30)), targets=TARGETS[:1])
    assert inspect(bundle)["waits"] == 0


def test_more_dynamic_sizes_than_one_kernel_can_take(tmp_path):
    names = [f"x{i}" for i in range(70)]
    inputs = ", ".join(f"float[2,n{i}] {name}" for i, name in enumerate(names))
    model = infer_outputs(inputs, f"c = Concat<axis=1>({', '.join(names)})  y = Tanh(c)")
    check_model(model, tmp_path, {name: normal(2, i % 4) + i / 70 for i, name in enumerate(names)})


def test_pads_from_data_leave_the_kernels_small(tmp_path):
    model = infer_outputs("float[2,3,4,5,8] x, int64[10] p, float[8,6] z", "q = Pad(x, p)  y = MatMul(q, z)")
    feed = {"x": normal(2, 3, 4, 5, 8), "p": np.int64([1, 0, -1, 2, 0, 0, 1, 1, 0, 0]), "z": normal(8, 6)}
    for target in TARGETS:
        _, bundle = check_model(model, tmp_path, feed, targets=[target])
        assert max(bytes_in(bundle, ".spv")) < 300_000


def test_a_kernel_that_would_be_over_the_limit_is_unrolled_less(tmp_path):
    body = "r = Reshape(x, s)  t = Transpose<perm=[0,2,1,3]>(r)  u = Reshape(t, rows)  y = MatMul(u, w)"
    model = infer_outputs("float[a,b,c,d] x, int64[4] s, int64[3] rows", body, w=normal(256, 24, scale=0.1))
    feed = {"x": normal(3, 4, 10, 32), "s": [2, 3, 5, 128], "rows": [3, 5, 256]}
    _, bundle = check_model(model, tmp_path, feed, targets=["cpu"])
    assert max(bytes_in(bundle, ".spv")) <= 2**20


@pytest.mark.parametrize("operator", ["Slice(x, p, q)", "Pad(x, r)", 'Pad<mode="reflect">(x, r)'])
def test_seven_dynamic_axes_are_cut_by_amounts_from_data(operator, tmp_path):
    body = f"r = Concat<axis=0>(p, q)  y = {operator}"
    model = infer_outputs("float[a,b,c,d,e,f,g] x, int64[7] p, int64[7] q", body)
    feed = {"x": normal(3, 4, 3, 3, 4, 3, 3), "p": [0, 1, 0, 0, 1, 0, 0], "q": [1, 2, 2, 1, 2, 1, 2]}
    check_model(model, tmp_path, feed)
