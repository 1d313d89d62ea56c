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
    "mask": normal(6, 6), "merged": [2, 6, 8], "split": [1, 2, 8, 6],
}  # fmt: skip
CENTRED = "m = ReduceMean(x, flat)  d = Sub(x, m)"
NORMED = "p = Pow(d, two)  v = ReduceMean(p, flat)  e = Add(v, small)  s = Sqrt(e)  n = Div(d, s)"
GELU = "a = Div(x, root)  e = Erf(a)  p = Add(e, one)  m = Mul(x, p)  y = Mul(m, half)"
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
    ("fuse_consecutive_transpose", "a = Transpose<perm=[1,2,3,0]>(x)  y = Transpose<perm=[0,3,1,2]>(a)", "Transpose"),
    ("fuse_consecutive_transpose", "a = Reshape(x, merged)  t = Transpose<perm=[0,2,1]>(a)  y = Reshape(t, split)", "Transpose"),
    ("fuse_matmul_add_into_gemm", "r = Reshape(x, merged)  c = MatMul(r, w)  a = Add(c, b)  y = Reshape(a, split)", "Reshape Gemm Reshape"),
    ("merge_multi_slice", "a = Slice(x, i1, i4, i3)  y = Slice(a, i0, i1, i1)", "Slice"),
    ("fuse_affine_into_conv", "c = Conv(x, k)  m = Mul(c, channel)  y = Add(m, channel)", "Conv"),
    ("fuse_bn_into_conv", "c = ConvTranspose(x, kt)  y = BatchNormalization(c, g, b, b, g)", "ConvTranspose"),
    ("fuse_bn_into_gemm", "r = Reshape(x, rows)  c = Gemm(r, w, b)  y = BatchNormalization(c, g, b, b, g)", "Reshape Gemm"),
    ("fuse_matmul_add_into_gemm", "r = Reshape(x, rows)  c = MatMul(r, w)  y = Add(c, b)", "Reshape Gemm"),
    ("fuse_pad_into_conv", "p = Pad(x, pads)  y = Conv(p, k)", "Conv"),
    ("fused_attention", "y = MatMul(x, w)  y1 = MatMul(x, w2)  y2 = MatMul(x, w3)", "MatMul Split"),
    ("erf_gelu_pattern", GELU, "Gelu"),
    ("gelu_pattern", "c = Pow(x, three)  d = Mul(c, c1)  e = Add(x, d)  f = Mul(e, c2)  t = Tanh(f)  p = Add(t, one)  h = Mul(x, half)  y = Mul(h, p)", "Gelu"),
    ("silu_pattern", "s = Sigmoid(x)  y = Mul(x, s)", "Swish"),
    ("layer_norm_pattern", f"{CENTRED}  {NORMED}  t = Mul(n, g)  y = Add(t, b)", "LayerNormalization"),
    ("rms_norm_pattern", f"d = Exp(x)  {NORMED}  y = Mul(g, n)", "Exp RMSNormalization"),
    ("attention_pattern", "t = Transpose<perm=[0,1,3,2]>(x)  s = MatMul(x, t)  d = Div(s, two)  m = Add(d, mask)  p = Softmax(m)  y = MatMul(p, x)", "Attention"),
    ("rotary_embedding_pattern", "l = Slice(x, i0, i4, i3)  h = Slice(x, i4, i8, i3)  n = Neg(h)  r = Concat<axis=3>(n, l)  s = Mul(r, sin)  c = Mul(x, cos)  y = Add(c, s)", "RotaryEmbedding"),
]  # fmt: skip


def transformed(body, folder, *flags, opset=18):
    """The operators of the final IR."""
    weights = {name: value for name, value in WEIGHTS.items() if name in re.findall(r"\w+(?=[,)])", body)}
    model = infer_outputs("float[1,2,6,8] x", body, opset, **weights)
    flags = [*flags, "--compiler_options", "serialize_ir=True"]
    check_model(model, folder, {"x": normal(1, 2, 6, 8)}, flags=flags, targets=["cpu"], atol=1e-4)
    return " ".join(op["type"] for op in json.loads((folder / "cpu" / "ir.json").read_text())["main"])


@pytest.mark.parametrize("opset", [18, 23])
@pytest.mark.parametrize(("name", "body", "left"), CASES, ids=[case[0] for case in CASES])
def test_pattern(name, body, left, opset, tmp_path):
    assert transformed(body, tmp_path, opset=opset) == left
    assert transformed(body, tmp_path, "--skip_passes", name, opset=opset) != left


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
