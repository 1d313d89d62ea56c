"""What ONNX's node tests leave out of the opsets that the linked libonnx lags behind."""

import numpy as np
import onnx
import pytest
from harness import TARGETS, assert_same, convert, infer_outputs, kiln, normal, run_bundle, run_onnxruntime
from onnx.reference import ReferenceEvaluator

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

HIDDEN = np.tril(np.ones((3, 5), bool), 1) & np.array([[True], [False], [True]])
INPUTS = {
    "x": ("float[n,s,8]", normal(2, 5, 8)),
    "z": ("float[n,s,8]", normal(2, 5, 8, scale=2)),
    "small": ("float[n]", np.float32([1e-20, -1e-7, 0.4, -0.6, 20, 0])),
    "steep": ("float[n]", np.float32([-200, -300, 0, 200, -np.inf, 201])),
    "decay": ("float[n,s,2]", -abs(normal(2, 5, 2))),
    "beta": ("float[n,s,2]", abs(normal(2, 5, 2, scale=0.3))),
    "rows": ("float[n,8]", normal(3, 8)),
    "groups": ("int64[n,2]", np.int64([[0, 2], [1, 1], [2, 0]])),
    "channels": ("float[n,3,s]", normal(2, 3, 6)),
    "q": ("float[n,4,s,8]", normal(2, 4, 3, 8)),
    "k": ("float[n,2,t,8]", normal(2, 2, 5, 8)),
    "own": ("float[n,4,t,8]", normal(2, 4, 5, 8)),
    "visible": ("bool[s,t]", HIDDEN),
    "bias": ("float[s,t]", np.where(HIDDEN, normal(3, 5), -np.inf).astype(np.float32)),
    "filled": ("int64[n]", np.int64([4, 2])),
}
WEIGHTS = {"w": normal(8, 3), "b": normal(3), "experts": normal(3, 8, 4), "taps": normal(3, 1, 3)}
# These have a form for older opsets too.
SPELLED_OUT = [
    "y = SwiGLU<alpha=1.5>(x, z)  y1 = GeGLU(x, z)",
    "y = Expm1(small)  y1 = Log1p(small)",
    "y = Gemm(x, w, b)",
    "y = GroupedMatMul(rows, experts, groups)",
    'y, y1 = CausalConvWithState<activation="silu", dilation=2>(channels, taps, b)',
    "y = Attention(q, own, own, visible)",
    "y = Attention(q, own, own, bias)",
]
WHOLE = [
    "y = LogCumSumExp(steep)",
    "y, y1 = LinearAttention<q_num_heads=2, kv_num_heads=2>(x, z, x, , decay, beta)",
    "y = Attention<is_causal=1>(q, k, k, , , , filled)",
    "y = Attention<left_window_size=1, right_window_size=1>(q, k, k, visible)",
    "y = Attention<is_causal=1, left_window_size=1>(q, k, k, , , , filled)",
    *(
        f"y, , , y1 = Attention<softcap=2.0, qk_matmul_output_mode={mode}>(q, k, k, bias)"
        for mode in (1, 2, 3)
    ),
]


def build(body):
    words = set(body.replace("(", " ").replace(")", " ").replace(",", " ").split())
    inputs = {name: entry for name, entry in INPUTS.items() if name in words}
    declarations = ", ".join(f"{kind} {name}" for name, (kind, _) in inputs.items())
    model = infer_outputs(declarations, body, 29, **{name: WEIGHTS[name] for name in words & set(WEIGHTS)})
    feed = {name: value for name, (_, value) in inputs.items()}
    return model, feed, ReferenceEvaluator(model).run(None, feed)


@pytest.mark.parametrize("body", SPELLED_OUT + WHOLE)
def test_with_dynamic_sizes(body, tmp_path):
    model, feed, expected = build(body)
    for target in TARGETS:
        export, bundle = convert(model, tmp_path, target=target)
        assert_same(run_bundle(bundle, feed), expected, atol=0 if "small" in body else 1e-5)
    assert_same(ReferenceEvaluator(str(export)).run(None, feed), expected)


@pytest.mark.parametrize("body", SPELLED_OUT)
def test_at_an_older_opset(body, tmp_path):
    model, feed, expected = build(body)
    assert_same(run_onnxruntime(convert(model, tmp_path, "--convert_version", 18)[0], feed), expected)


@pytest.mark.parametrize("opset", [18, 23])
def test_spelled_out_attention_keeps_the_nan_of_an_empty_row(opset, tmp_path):
    body = "t = Transpose<perm=[0,1,3,2]>(own)  s = MatMul(q, t)  m = Add(s, bias)  p = Softmax(m)  y = MatMul(p, own)"
    model = infer_outputs(
        ", ".join(f"{INPUTS[name][0]} {name}" for name in ("q", "own", "bias")), body, opset
    )
    feed = {name: INPUTS[name][1] for name in ("q", "own", "bias")}
    expected = ReferenceEvaluator(model).run(None, feed)
    assert np.isnan(expected[0][:, :, 1]).all()
    export, bundle = convert(model, tmp_path)
    assert_same(run_bundle(bundle, feed), expected)
    assert_same(ReferenceEvaluator(str(export)).run(None, feed), expected)


def test_a_newer_opset_is_read_only_at_the_users_risk(tmp_path):
    onnx.save(infer_outputs("float[2] x", "y = Neg(x)", 30), tmp_path / "m.onnx")
    message = kiln("-i", tmp_path / "m.onnx", code=3).err
    assert "opset 30, which is newer than kiln knows" in message
    assert "--allow_newer_opset" in message
    bundle = convert(tmp_path / "m.onnx", tmp_path, "--allow_newer_opset")[1]
    assert run_bundle(bundle, {"x": np.float32([1, -2])})[0].tolist() == [-1, 2]

    onnx.save(infer_outputs("float[2] x", "y = Neg<twice=1>(x)", 30), tmp_path / "m.onnx")
    assert "'twice'" in kiln("-i", tmp_path / "m.onnx", "--allow_newer_opset", code=3).err


def test_raw_scores_come_before_the_softcap(tmp_path):
    """So say the standard's text and onnxruntime. The reference evaluator caps them, so it gets no softcap."""
    model, feed, (result, _) = build("y, , , y1 = Attention<softcap=2.0>(q, k, k, bias)")
    scores = build("y, , , y1 = Attention(q, k, k, bias)")[2][1]
    assert_same(run_bundle(convert(model, tmp_path)[1], feed), [result, scores])
