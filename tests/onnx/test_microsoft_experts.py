"""onnxruntime's mixtures of experts, against onnxruntime."""

import numpy as np
import pytest
from harness import (
    TARGETS,
    assert_same,
    check_model,
    convert,
    infer_outputs,
    normal,
    refusal,
    run_bundle,
    run_onnxruntime,
)
from onnx import numpy_helper

EXPERTS, HIDDEN = 4, 64
SWIGLU = 'activation_type="swiglu", swiglu_fusion=1'
CLAMPED = f"{SWIGLU}, activation_alpha=1.7, activation_beta=0.5, swiglu_limit=1.0"
INPUTS = f"float[n,s,{HIDDEN}] x, float[t,{EXPERTS}] logits, float[t,{EXPERTS}] shares"


def feeds():
    """The logits are rounded, so that many are tied."""
    return [
        {
            "x": normal(batch, length, HIDDEN),
            "logits": np.round(normal(batch * length, EXPERTS)),
            "shares": abs(normal(batch * length, EXPERTS, scale=0.5)),
        }
        for batch, length in [(2, 5), (1, 1)]
    ]


def shapes(attributes, inner=96):
    """The outputs and the inputs of an expert's two matmuls."""
    return {"1": (inner * (2 if "swiglu" in attributes else 1), HIDDEN), "2": (HIDDEN, inner)}


def float_model(attributes, weights):
    return infer_outputs(INPUTS, f"y = com.microsoft.MoE<{attributes}>(x, logits, w1, b1, w2, b2)", **weights)


@pytest.mark.parametrize(
    "attributes",
    [
        "k=1",
        'k=2, activation_type="gelu", normalize_routing_weights=1',
        'k=3, activation_type="silu", activation_alpha=2.0',
        'k=4, activation_type="identity"',
        f"k=2, {SWIGLU}",
        f"k=2, {CLAMPED}, normalize_routing_weights=1",
    ],
)
def test_float_experts(attributes, tmp_path):
    weights = {}
    for name, (width, depth) in shapes(attributes).items():
        weights |= {f"w{name}": normal(EXPERTS, width, depth, scale=0.1), f"b{name}": normal(EXPERTS, width)}
    check_model(float_model(attributes, weights), tmp_path, *feeds())


def quantised_model(attributes, bits, block=0, rest="", inner=96):
    random = np.random.default_rng(bits)
    weights = {}
    for name, (width, depth) in shapes(attributes, inner).items():
        blocks = (width, depth // block) if block else (width,)
        zero_bytes = (*blocks[:-1], -(-blocks[-1] * bits // 8))
        weights |= {
            f"w{name}": random.integers(0, 256, (EXPERTS, width, depth * bits // 8), np.uint8),
            f"s{name}": normal(EXPERTS, *blocks, scale=0.2 / 2**bits),
            f"z{name}": random.integers(0, 256, (EXPERTS, *zero_bytes), np.uint8),
            f"b{name}": normal(EXPERTS, width),
        }
    attributes += f", k=2, expert_weight_bits={bits}" + (f", block_size={block}" if block else "")
    body = f"y = com.microsoft.QMoE<{attributes}>(x, logits, w1, s1, b1, w2, s2, b2{rest})"
    return infer_outputs(INPUTS, body, **{name: value for name, value in weights.items() if name in body})


@pytest.mark.parametrize("zeros", ["", ", , , , z1, z2"], ids=["symmetric", "zero_points"])
@pytest.mark.parametrize(("bits", "block"), [(2, 0), (2, 32), (4, 0), (4, 32), (8, 0)])
def test_quantised_experts(bits, block, zeros, tmp_path):
    check_model(quantised_model(CLAMPED, bits, block, zeros), tmp_path, *feeds())


def test_blocks_of_bytes(tmp_path):
    """onnxruntime rounds the activations of these to int8, so it is given the same experts in float."""
    model = quantised_model(CLAMPED, 8, 32, ", , , , z1, z2")
    weights = {tensor.name: numpy_helper.to_array(tensor) for tensor in model.graph.initializer}
    for name in "12":
        zeros, scales = (weights.pop(kind + name).repeat(32, 2).astype(np.float32) for kind in "zs")
        weights[f"w{name}"] = (weights[f"w{name}"] - zeros) * scales
    plain = float_model(f"k=2, {CLAMPED}, normalize_routing_weights=1", weights)
    export, bundle = convert(model, tmp_path)
    for feed in feeds():
        assert_same(run_bundle(bundle, feed), run_onnxruntime(plain, feed))
        assert_same(run_onnxruntime(export, feed), run_onnxruntime(plain, feed))


@pytest.mark.parametrize("normalises", [0, 1])
def test_shares_apart_from_the_choice_of_experts(normalises, tmp_path):
    model = quantised_model(f"normalize_routing_weights={normalises}", 4, rest=", , , , , , , shares")
    check_model(model, tmp_path, *feeds())


@pytest.mark.parametrize("target", TARGETS)
def test_quantised_experts_stay_packed(target, tmp_path):
    model = quantised_model(SWIGLU, 4, 32, inner=4096)
    assert convert(model, tmp_path, target=target)[1].stat().st_size < 1.3 * model.ByteSize()


@pytest.mark.parametrize(
    ("attributes", "rest", "message"),
    [
        ("weights_prepacked=1", "", "prepacked for CUDA"),
        ("fc2_expert_weight_bits=3", "", "it has 3 bits"),
        ('activation_type="swiglu", swiglu_fusion=2', "", "swiglu_fusion of 1"),
        ('activation_type="geglu"', "", "geglu"),
        ('activation_type="silu"', ", w1, s1", "its input 8"),
    ],
)
def test_refusal(attributes, rest, message, tmp_path):
    assert message in refusal(quantised_model(attributes, 4, rest=rest), tmp_path)
