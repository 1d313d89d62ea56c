"""onnxruntime's operators for linear attention and its gates, against onnxruntime."""

import re

import pytest
from harness import check_model, infer_outputs, normal

# In these shapes n is the batch, s the length, and t their product.
SHAPES = {
    "q": "n,s,16", "k": "n,s,16", "wide_q": "n,s,32", "lone_k": "n,s,8", "v": "n,s,24", "narrow_v": "n,s,12",
    "decay": "n,s,4", "beta": "n,s,4", "key_decay": "n,s,16", "state": "n,4,8,6", "turned": "n,4,6,8",
    "q4": "n,s,2,8", "k4": "n,s,2,8", "v4": "n,s,4,6", "decay4": "n,s,4,8", "qkv": "n,s,56",
    "q3": "t,2,8", "k3": "t,2,8", "v3": "t,4,6", "decay2": "t,4", "beta2": "t,4", "qkv2": "t,56",
    "signal": "n,4,s", "history": "n,4,2", "long_history": "n,4,4", "gate": "n,s,1",
}  # fmt: skip
WEIGHTS = {"taps": normal(4, 1, 3), "b4": normal(4), "g4": normal(4, scale=0.5), "b32": normal(32)}
FUSED = 'qk_l2_norm=1, beta_activation="sigmoid"'
CASES = [
    "y, y1 = @LinearAttention<q_num_heads=2, kv_num_heads=4, scale=1.0>(q, k, v, state, decay, beta)",
    "y, y1 = @LinearAttention<q_num_heads=4, kv_num_heads=4>(wide_q, lone_k, v, state, decay, beta)",
    'y, y1 = @LinearAttention<q_num_heads=4, kv_num_heads=2, update_rule="gated">(wide_q, k, narrow_v, , key_decay)',
    "y, y1 = @GatedDeltaNet(q4, k4, v4, , decay, beta, turned)",
    'y, y1 = @GatedDeltaNet<update_rule="linear", scale=0.7>(q3, k3, v3, , , , turned)',
    f'y, y1 = @GatedDeltaNet<{FUSED}, gate_activation="softplus">(qkv, , , , decay, beta, turned, g4, b4)',
    f'y, y1 = @GatedDeltaNet<{FUSED}, gate_activation="qwen">(qkv2, , , , decay2, beta2, turned, g4, b4)',
    f'y, y1 = @GatedDeltaNet<{FUSED}, gate_activation="kda">(q4, k4, v4, , decay4, beta, turned, g4, b32)',
    'y, y1 = @CausalConvWithState<activation="silu", ndim=1>(signal, taps, b4, history)',
    "y, y1 = @CausalConvWithState(signal, taps)",
    "y, y1 = @CausalConvWithState<channels_last=1, dilation=2>(decay, taps, , long_history)",
    "y, y1 = @LinearAttentionGate(decay, b4, g4, beta)  y2 = @LinearAttentionGate(beta, g4, b4)",
    'y = @GatedRMSNorm(q, b4, k)  y1 = @GatedRMSNorm<activation="sigmoid", epsilon=0.1>(q, b4, k)',
    "y = @GatedAdd(q, k, gate)",
]


@pytest.mark.parametrize("body", CASES, ids=range(len(CASES)))
def test_operator(body, tmp_path):
    words = set(re.findall(r"\w+", body))
    shapes = {name: shape for name, shape in SHAPES.items() if name in words}
    model = infer_outputs(
        ", ".join(f"float[{shape}] {name}" for name, shape in shapes.items()),
        body.replace("@", "com.microsoft."),
        **{name: value for name, value in WEIGHTS.items() if name in words},
    )

    def feed(batch, length):
        sizes = {"n": batch, "s": length, "t": batch * length}
        return {
            name: normal(*(int(sizes.get(size, size)) for size in shape.split(",")), scale=0.3 + index / 100)
            for index, (name, shape) in enumerate(shapes.items())
        }

    check_model(model, tmp_path, feed(2, 5), feed(1, 1))
