"""Each pattern does its work, keeps the results, and gives way where it must."""

import json
import re

import numpy as np
import onnx
import pytest
from harness import check_model, infer_outputs, kiln, normal, operator_types

F = np.float32
WEIGHTS = {
    "zero": F(0), "one": F(1), "two": F(2), "three": F(3), "half": F(0.5), "root": F(2**0.5), "small": F(1e-5),
    "c1": F(0.044715), "c2": F(0.7978845608), "w": normal(8, 8), "w2": normal(8, 8, scale=2), "w3": normal(8, 8, scale=3),
    "b": normal(8), "g": abs(normal(8, scale=2)), "k": normal(8, 2, 3, 3), "kt": normal(2, 8, 2, 2), "channel": normal(8, 1, 1),
    "flat": [-1], "rows": [-1, 8], "same": [0, 0, 0, 0], "i0": [0], "i1": [1], "i3": [3], "i4": [4], "i8": [8],
    "pads": [0, 0, 1, 2, 0, 0, 1, 0], "nopads": [0] * 8, "cos": np.tile(normal(6, 4), 2), "sin": np.tile(normal(6, 4, scale=2), 2),
    "mask": normal(6, 6), "merged": [2, 6, 8], "split": [1, 2, 8, 6], "i2": [2], "i6": [6], "ones": [1] * 4, "twice": [2, 1, 1, 1],
    "back": [-9], "far": [9], "crop": [0, 0, 1, 0, 0, 0, -1, 0], "yes": True,
    "unscaled": np.ones(4, F), "doubled": F([1, 1, 1, 2]), "b2": normal(8, scale=2), "tiny": F(1e-8), "near": F(1.0000005),
    "empty": np.zeros((1, 2, 6, 0), F), "flags": [0, 1], "depth": 3,
    "bumps": normal(6, 8), "large": F(12582912),
}  # fmt: skip
CENTRED = "m = ReduceMean(x, flat)  d = Sub(x, m)"
NORMED = "p = Pow(d, two)  v = ReduceMean(p, flat)  e = Add(v, small)  s = Sqrt(e)  n = Div(d, s)"
GELU = "a = Div(x, root)  e = Erf(a)  p = Add(e, one)  m = Mul(x, p)  y = Mul(m, half)"
ROTATED = "l = Slice(x, i0, i4, i3)  h = Slice(x, i4, i8, i3)  n = Neg(h)  r = Concat<axis=3>(n, l)"
TANH_GELU = "c = Pow(x, three)  d = Mul(c, c1)  e = Add(x, d)  f = Mul(e, c2)  t = Tanh(f)  p = Add(t, one)  h = Mul(x, half)  y = Mul(h, p)"
SCORES = "t = Transpose<perm=[0,1,3,2]>(x)  s = MatMul(x, t)  d = Div(s, two)  m = Add(d, mask)"
GEMM = "r = Reshape(x, rows)  c = Gemm(r, w, b)"
SIZES = "s = Shape(z)  n = Gather(s, i0)  l = Gather(s, i1)"
POSITIVE = "t = ReduceSum<keepdims=0>(x)  c = Less(t, one)"
LOG_SOFTMAX = (
    "m = ReduceMax(x, i2)  d = Sub(x, m)  e = Exp(d)  s = ReduceSum(e, i2)  l = Log(s)  n = Sub(d, l)"
)
CHOSEN = "i = ArgMax<axis=3>(x)  h = OneHot(i, depth, flags)"


def branch(result, condition, operand="x"):
    return f"""{result} = If({condition}) <then_branch = a () => (float[] {result}u) {{ {result}u = Exp({operand}) }},
        else_branch = b () => (float[] {result}v) {{ {result}v = Neg({operand}) }}>"""


# The pass, the model, and the operators that are left.
CASES = [
    ("eliminate_duplicate_nodes", "a = Exp(x)  c = Exp(x)  y = Sub(a, c)", "Exp Sub"),
    ("eliminate_nop_arithmetic", "a = Mul(one, x)  c = Div(a, one)  y = Exp(c)", "Exp"),
    ("eliminate_nop_pad", "a = Pad(x, nopads)  y = Exp(a)", "Exp"),
    ("eliminate_nop_reshape", "a = Reshape(x, same)  y = Exp(a)", "Exp"),
    ("eliminate_nop_slice", "a = Slice(x, i0, i8, i3)  y = Exp(a)", "Exp"),
    ("fuse_consecutive_cast", "a = Cast<to=11>(x)  c = Cast<to=1>(a)  y = Exp(c)", "Exp"),
    ("fuse_consecutive_concat", "a = Concat<axis=1>(x, x)  y = Concat<axis=1>(a, x)", "Concat"),
    ("fuse_consecutive_reshape", "a = Reshape(x, flat)  y = Reshape(a, rows)", "Reshape"),
    (
        "fuse_consecutive_transpose",
        "a = Transpose<perm=[1,2,3,0]>(x)  y = Transpose<perm=[0,3,1,2]>(a)",
        "Transpose",
    ),
    (
        "fuse_consecutive_transpose",
        "a = Reshape(x, merged)  t = Transpose<perm=[0,2,1]>(a)  y = Reshape(t, split)",
        "Transpose",
    ),
    (
        "fuse_matmul_add_into_gemm",
        "r = Reshape(x, merged)  c = MatMul(r, w)  a = Add(c, b)  y = Reshape(a, split)",
        "Reshape Gemm Reshape",
    ),
    ("merge_multi_slice", "a = Slice(x, i1, i4, i3)  y = Slice(a, i0, i1, i1)", "Slice"),
    ("fuse_affine_into_conv", "c = Conv(x, k)  m = Mul(c, channel)  y = Add(m, channel)", "Conv"),
    ("fuse_bn_into_conv", "c = ConvTranspose(x, kt)  y = BatchNormalization(c, g, b, b, g)", "ConvTranspose"),
    (
        "fuse_bn_into_gemm",
        "r = Reshape(x, rows)  c = Gemm(r, w, b)  y = BatchNormalization(c, g, b, b, g)",
        "Reshape Gemm",
    ),
    ("fuse_matmul_add_into_gemm", "r = Reshape(x, rows)  c = MatMul(r, w)  y = Add(c, b)", "Reshape Gemm"),
    ("fuse_pad_into_conv", "p = Pad(x, pads)  y = Conv(p, k)", "Conv"),
    ("fused_attention", "y = MatMul(x, w)  y1 = MatMul(x, w2)  y2 = MatMul(x, w3)", "MatMul Split"),
    ("erf_gelu_pattern", GELU, "Gelu"),
    ("gelu_pattern", TANH_GELU, "Gelu"),
    ("log_softmax_pattern", f"{LOG_SOFTMAX}  y = Neg(n)", "LogSoftmax Neg"),
    ("silu_pattern", "s = Sigmoid(x)  y = Mul(x, s)", "Swish"),
    ("layer_norm_pattern", f"{CENTRED}  {NORMED}  t = Mul(n, g)  y = Add(t, b)", "LayerNormalization"),
    ("rms_norm_pattern", f"d = Exp(x)  {NORMED}  y = Mul(g, n)", "Exp RMSNormalization"),
    ("attention_pattern", f"{SCORES}  p = Softmax(m)  y = MatMul(p, x)", "Attention"),
    (
        "rotary_embedding_pattern",
        f"{ROTATED}  s = Mul(r, sin)  c = Mul(x, cos)  y = Add(c, s)",
        "RotaryEmbedding",
    ),
    ("eliminate_identity", "a = Identity(x)  y = Exp(a)", "Exp"),
    ("eliminate_nop_cast", "a = Cast<to=1>(x)  y = Exp(a)", "Exp"),
    ("eliminate_nop_expand", "a = Tile(x, ones)  y = Exp(a)", "Exp"),
    ("eliminate_nop_flatten", "a = Flatten(m)  y = Exp(a)", "Exp"),
    # The importer takes a known branch itself, so this condition is known only once the Where is gone.
    (
        "eliminate_nop_if",
        f"t = ReduceSum<keepdims=0>(x)  a = Where(yes, one, t)  e = Exp(a)  c = Less(zero, e)  {branch('y', 'c')}",
        "Exp",
    ),
    ("eliminate_nop_resize", 'a = Resize(x, "", unscaled)  y = Exp(a)', "Exp"),
    ("eliminate_nop_split", "a = Split<axis=3>(x, i8)  y = Exp(a)", "Exp"),
    ("eliminate_nop_transpose", "a = Transpose<perm=[0,1,2,3]>(x)  y = Exp(a)", "Exp"),
    (
        "fold_reshape_target",
        f"{SIZES}  t = Concat<axis=0>(n, l, i1, i3)  y = Reshape<allowzero=1>(z, t)",
        "Reshape",
    ),
    ("fuse_affine_into_gemm", f"{GEMM}  y = Sub(c, b2)", "Reshape Gemm"),
    ("fuse_cast_into_onehot", f"{CHOSEN}  y = Cast<to=1>(h)", "ArgMax OneHot"),
    ("fuse_consecutive_arithmetic", "a = Mul(x, two)  y = Mul(a, three)", "Mul"),
    ("fuse_consecutive_arithmetic", "i = ArgMax(m)  a = Add(i, i1)  y = Add(a, i3)", "ArgMax Add"),
    (
        "fuse_consecutive_squeeze",
        "r = ReduceSum(x, i1)  a = Squeeze(r, i0)  y = Squeeze(a, i0)",
        "ReduceSum Squeeze",
    ),
    ("fuse_consecutive_unsqueeze", "a = Unsqueeze(x, i0)  y = Unsqueeze(a, i3)", "Unsqueeze"),
    ("fuse_mul_into_matmul", "c = MatMul(x, w)  y = Div(c, three)", "MatMul"),
    ("fuse_unsqueeze_into_reduce", "a = ReduceMax<keepdims=0>(x, i1)  y = Unsqueeze(a, i1)", "ReduceMax"),
    (
        "merge_if_with_same_cond",
        f"{POSITIVE}  {branch('e', 'c')}  {branch('y', 'c', 'e')}",
        "ReduceSum Less If",
    ),
    ("remove_empty_concat_inputs", "a = Concat<axis=3>(x, empty)  y = Exp(a)", "Exp"),
    ("replace_castlike", "a = Greater(x, zero)  y = CastLike(a, x)", "Greater Cast"),
]
# The pass, and a model that looks like its work, but that it must leave as it is.
NEAR_MISSES = [
    ("attention_pattern", f"{SCORES}  p = Softmax<axis=2>(m)  y = MatMul(p, x)"),
    ("eliminate_duplicate_nodes", "a = LeakyRelu<alpha=0.1>(x)  c = LeakyRelu<alpha=0.1000001>(x)  y = Sub(a, c)"),
    ("eliminate_identity", "y = Identity(x)"),
    ("eliminate_nop_arithmetic", "a = Sub(zero, x)  y = Div(one, a)"),
    ("eliminate_nop_arithmetic", "n = Sub(x, x)  s = Neg(n)  a = Add(s, zero)  y = Div(one, a)"),
    ("eliminate_nop_cast", "a = Cast<to=10>(x)  y = Abs(a)"),
    ("eliminate_nop_expand", "a = Tile(x, twice)  y = Exp(a)"),
    ("eliminate_nop_flatten", "a = Flatten<axis=0>(m)  y = Exp(a)"),
    ("eliminate_nop_if", f"{POSITIVE}  {branch('y', 'c')}"),
    ("eliminate_nop_pad", "a = Pad(x, crop)  y = Exp(a)"),
    ("eliminate_nop_reshape", "a = Reshape(x, split)  y = Exp(a)"),
    ("eliminate_nop_resize", 'a = Resize(x, "", doubled)  y = Exp(a)'),
    ("eliminate_nop_slice", "a = Slice(x, far, back, i3, flat)  y = Exp(a)"),
    ("eliminate_nop_split", "a, c = Split<axis=3, num_outputs=2>(x)  y = Sub(a, c)"),
    ("eliminate_nop_transpose", "a = Transpose(m)  y = Exp(a)"),
    ("erf_gelu_pattern", GELU.replace("one", "near")),
    ("fold_reshape_target", f"{SIZES}  t = Concat<axis=0>(n, i3, l)  y = Reshape<allowzero=1>(z, t)"),
    ("fuse_affine_into_conv", "c = Conv(x, k, b)  y = Add(c, tiny)"),
    ("fuse_affine_into_conv", "c = Conv(x, k)  d = Div(c, three)  y = Floor(d)"),
    ("fuse_affine_into_gemm", f"{GEMM}  y = Add(c, tiny)"),
    ("fuse_affine_into_gemm", f"{GEMM}  a = Add(c, large)  y = Sub(a, large)"),
    ("fuse_bn_into_conv", "y1 = Conv(x, k)  y = BatchNormalization(y1, g, b, b, g)"),
    ("fuse_bn_into_gemm", "y1 = Gemm(m, w, b)  y = BatchNormalization(y1, g, b, b, g)"),
    ("fuse_cast_into_onehot", f"{CHOSEN}  y = Cast<to=9>(h)"),
    ("fuse_consecutive_arithmetic", "a = Add(x, one)  y = Add(a, tiny)"),
    ("fuse_consecutive_arithmetic", "a = Mul(x, root)  y = Mul(a, three)"),
    ("fuse_consecutive_arithmetic", "a = Mul(x, half)  y = Mul(a, three)"),
    ("fuse_consecutive_cast", "a = Cast<to=6>(x)  y = Cast<to=1>(a)"),
    ("fuse_consecutive_concat", "a = Concat<axis=1>(x, x)  y = Concat<axis=2>(a, a)"),
    ("fuse_consecutive_reshape", "t = Transpose<perm=[0,2,1]>(z)  a = Unsqueeze(t, i0)  y = Flatten<axis=2>(a)"),
    ("fuse_consecutive_squeeze", "r = ReduceSum(x, i1)  a = Squeeze(r, i0)  y = Squeeze(a)"),
    ("fuse_consecutive_transpose", "a = Reshape(x, merged)  t = Transpose<perm=[1,0,2]>(a)  y = Reshape(t, split)"),
    ("fuse_consecutive_unsqueeze", "a = Unsqueeze(x, i0)  e = Exp(a)  y = Unsqueeze(e, i3)"),
    ("fuse_matmul_add_into_gemm", "c = MatMul(m, w)  y = Add(c, tiny)"),
    ("fuse_mul_into_matmul", "c = MatMul(x, w)  d = Div(c, three)  a = Add(d, half)  y = Cast<to=7>(a)"),
    ("fuse_mul_into_matmul", "c = MatMul(x, w)  y = Div(c, zero)"),
    ("fuse_pad_into_conv", "p = Pad(x, pads, one)  y = Conv(p, k)"),
    ("fuse_unsqueeze_into_reduce", "a = ReduceMax<keepdims=0>(x, i1)  y = Unsqueeze(a, i2)"),
    ("fused_attention", "y = MatMul(m, w)  y1 = MatMul(m, w2)  y2 = MatMul(w3, m)"),
    ("gelu_pattern", TANH_GELU.replace("c1", "half")),
    ("layer_norm_pattern", f"r = ReduceMean(x, i2)  d = Sub(x, r)  {NORMED}  y = Mul(n, g)"),
    ("merge_if_with_same_cond", f"{POSITIVE}  {branch('e', 'c')}  r = Tanh(e)  {branch('y', 'c', 'r')}"),
    ("log_softmax_pattern", f"{LOG_SOFTMAX.replace('i2', 'i3', 1)}  y = Neg(n)"),
    ("log_softmax_pattern", f"{LOG_SOFTMAX}  y = Floor(n)"),
    ("merge_multi_slice", "a = Slice(x, i6, i1, i3, flat)  y = Slice(a, i1, i3, i3)"),
    ("remove_empty_concat_inputs", "a = Concat<axis=0>(z, z)  y = Exp(a)"),
    ("replace_castlike", "a = Greater(x, zero)  y = Cast<to=1>(a)"),
    ("rms_norm_pattern", f"d = Exp(x)  {NORMED}  y = Round(n)"),
    ("rms_norm_pattern", f"d = Exp(x)  {NORMED.replace('flat', 'i2')}  y = Mul(g, n)"),
    ("rotary_embedding_pattern", f"{ROTATED}  s = Mul(r, bumps)  c = Mul(x, cos)  y = Add(c, s)"),
    ("silu_pattern", "a = Add(x, one)  s = Sigmoid(a)  y = Mul(x, s)"),
]  # fmt: skip
# These work on the whole graph or on its weights, and are tested with the flags and transforms that run them.
NOT_PATTERNS = {
    "constant_folding", "eliminate_deadend", "eliminate_duplicate_initializer", "eliminate_unused_initializer",
    "fold_periodic_initializer", "remove_duplicated_initializer", "remove_initializer_from_input", "trace_folding",
}  # fmt: skip
INPUTS = {"x": "float[1,2,6,8] x", "m": "float[8,8] m", "z": "float[n,l,3] z"}


def build(body, opset):
    """Returns the model and its feeds, one of which has a batch of 0."""
    used = set(re.findall(r"\w+(?=[,)])", body)) - set(re.findall(r"\w+(?= =)", body))
    weights = {name: value for name, value in WEIGHTS.items() if name in used}
    model = infer_outputs(
        ", ".join(text for name, text in INPUTS.items() if name in used), body, opset, **weights
    )
    if "z" in used:
        return model, [{"z": normal(batch, 5, 3)} for batch in (2, 0)]
    return model, [{"x": normal(1, 2, 6, 8)} if "x" in used else {"m": normal(8, 8, scale=0.5)}]


def operators_in(folder):
    return " ".join(op["type"] for op in json.loads((folder / "ir.json").read_text())["main"])


def transformed(body, folder, *flags, opset=18):
    """The operators of the final IR, whose results are checked."""
    model, feeds = build(body, opset)
    flags = [*flags, "--compiler_options", "serialize_ir=True"]
    check_model(model, folder, *feeds, flags=flags, targets=["cpu"], atol=1e-4)
    return operators_in(folder / "cpu")


def without(name, folder):
    """The operators that are left of the same model with the pass off."""
    flags = ["--skip_passes", name, "--compiler_options", "serialize_ir=True"]
    kiln("-i", folder / "source.onnx", "--output_dir", folder / "without", *flags)
    return operators_in(folder / "without")


@pytest.mark.parametrize("opset", [18, 23])
@pytest.mark.parametrize(("name", "body", "left"), CASES, ids=[case[0] for case in CASES])
def test_pattern_fires(name, body, left, opset, tmp_path):
    assert transformed(body, tmp_path, "--passes", name, opset=opset) == left
    assert without(name, tmp_path) != left


@pytest.mark.parametrize(("name", "body"), NEAR_MISSES, ids=[case[0] for case in NEAR_MISSES])
def test_pattern_declines(name, body, tmp_path):
    assert transformed(body, tmp_path, "--passes", name) == without(name, tmp_path)


def test_every_pattern_has_both_tests():
    names = set(re.findall(r"(\w+) +(?:on|off)\b", kiln("--list_all_passes").out)) - NOT_PATTERNS
    assert {case[0] for case in CASES} == {case[0] for case in NEAR_MISSES} == names


@pytest.mark.parametrize(
    "use",
    [
        "y1 = Neg(e)",
        "y1 = Identity(e)",
        """t = ReduceSum<keepdims=0>(x)  c = Less(t, one)
        y1 = If(c) <then_branch = a () => (float[] u) { u = Neg(e) }, else_branch = b () => (float[] v) { v = Neg(x) }>""",
    ],
    ids=["consumer", "output", "capture"],
)
def test_a_result_that_is_used_elsewhere_stops_a_match(use, tmp_path):
    assert "Gelu" not in transformed(f"{GELU}  {use}", tmp_path)


def test_patterns_run_in_subgraphs(tmp_path):
    inner = GELU.replace("y =", "u =")
    body = f"""t = ReduceSum<keepdims=0>(x)  c = Less(t, one)
        y = If(c) <then_branch = a () => (float[] u) {{ {inner} }}, else_branch = b () => (float[] v) {{ v = Neg(x) }}>"""
    transformed(body, tmp_path)
    assert '"Gelu"' in (tmp_path / "cpu" / "ir.json").read_text()


def test_the_export_keeps_whole_only_what_its_opset_has(tmp_path):
    for opset, is_whole in [(18, False), (20, True)]:
        transformed(GELU, tmp_path, opset=opset)
        assert (operator_types(tmp_path / "cpu" / "model.onnx") == ["Gelu"]) == is_whole


def test_seeing_what_happened(tmp_path):
    onnx.save(infer_outputs("float[4] x", "a = Identity(x)  y = Relu(a)"), tmp_path / "m.onnx")
    log = kiln("-i", tmp_path / "m.onnx", "--output_dir", tmp_path, "--dump_ir", tmp_path / "dump").err
    assert re.search(r"2 operators imported, 1 after the transforms\s+Identity +1 -> 0", log)
    dumps = sorted((tmp_path / "dump").glob("*.onnx"))
    assert [path.stem for path in dumps] == [
        "0_Fwd0",
        "1_Fwd1",
        "2_Bwd0",
        "3_Prealias",
        "4_MainLoops",
        "5_Final",
    ]
    for path, count in zip(dumps, [2, 1, 1, 1, 1, 1], strict=True):
        onnx.checker.check_model(path, full_check=True)
        assert len(json.loads(path.with_suffix(".json").read_text())["main"]) == count
    assert "SubgraphOutline" in kiln("--list_transforms").out
    assert (
        "Did you mean 'gelu_pattern'?"
        in kiln("-i", tmp_path / "m.onnx", "--skip_passes", "gelu_patern", code=2).err
    )
