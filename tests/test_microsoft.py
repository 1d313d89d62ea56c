"""onnxruntime's own operators, against onnxruntime. The export is standard ONNX."""

import re

import numpy as np
import onnx
import pytest
from harness import (
    assert_same,
    check_model,
    convert,
    infer_outputs,
    kiln,
    normal,
    run_bundle,
    run_onnxruntime,
)
from onnxruntime.capi.onnxruntime_pybind11_state import get_all_operator_schema

ANGLES = normal(20, 8)
WEIGHTS = {
    "g": normal(32), "b": normal(32, scale=2), "w": normal(32, 96, scale=0.2), "b3": normal(96), "cos": np.cos(ANGLES),
    "sin": np.sin(ANGLES), "words": normal(9, 32), "places": normal(20, 32), "sinks": normal(2), "gain": normal(16),
    "step": np.float32(0.1), "middle": np.uint8(128), "codes": np.arange(192, dtype=np.uint8).reshape(12, 2, 8) * 7,
    "steps": normal(24), "blocks": np.int32([1, 0] * 16),
}  # fmt: skip
INPUTS = {
    "x": ("float[n,s,32]", normal(2, 5, 32)),
    "z": ("float[n,s,32]", normal(2, 5, 32, scale=2)),
    "kv": ("float[n,s,16]", normal(2, 5, 16)),
    "memory": ("float[n,m,32]", normal(2, 7, 32)),
    "lengths": ("int32[n]", np.int32([5, 3])),
    "mask": ("int32[n,s]", np.int32([[1, 1, 1, 1, 1], [1, 1, 0, 0, 0]])),
    "scores": ("float[1,2,s,s]", normal(1, 2, 5, 5)),
    "past": ("float[n,2,p,16]", normal(2, 2, 3, 16)),
    "both": ("float[2,n,2,p,16]", normal(2, 2, 2, 3, 16)),
    "ids": ("int32[n,s]", np.int32([[1, 8, 0, 3, 3], [2, 2, 7, 0, 0]])),
    "positions": ("int64[n,s]", np.int64([[0, 1, 2, 3, 4], [7, 8, 9, 10, 11]])),
    "token": ("float[n,1,32]", normal(2, 1, 32)),
    "token_kv": ("float[n,1,16]", normal(2, 1, 16)),
    "cache": ("float[n,1,p,16]", normal(2, 1, 3, 16)),
    "prompt_ends": ("int32[n]", np.int32([4, 4])),
    "five": ("int32", np.int32(5)),
    "ends": ("int32[n]", np.int32([3, 3])),
    "four": ("int32", np.int32(4)),
    "bounds": ("int32[k]", np.int32([5, 4, 1, 2])),
    "ragged": ("int32[n]", np.int32([3, 1])),
    "roomy": ("float[n,1,p,16]", normal(2, 1, 8, 16)),
    "late": ("int32[n]", np.int32([6, 6])),
    "seven": ("int32", np.int32(7)),
    "picture": ("uint8[n,5,5,3]", np.uint8(abs(normal(2, 5, 5, 3, scale=60)))),
}
CASES = [
    "y = @Gelu(x)  y1 = @FastGelu(x, b)  y2 = @BiasGelu(x, b)  y3 = @QuickGelu<alpha=1.3>(x)",
    "y, , , y1 = @SkipLayerNormalization<epsilon=0.01>(x, z, g, b, g)",
    "y, , , y1 = @SkipSimplifiedLayerNormalization<epsilon=0.01>(x, z, g)",
    "y = SimplifiedLayerNormalization<epsilon=0.01>(x, g)",
    "y, y1 = @EmbedLayerNormalization(ids, , words, places, , g, b, mask)",
    "y = @FusedMatMul<alpha=0.5, transB=1>(x, memory)",
    "y = @Attention<num_heads=2>(x, w, b3, lengths)",
    "y = @Attention<num_heads=2>(x, w, b3, mask, , scores)",
    "y, y1 = @Attention<num_heads=2, unidirectional=1>(x, w, b3, , both)",
    "y = @MultiHeadAttention<num_heads=2, scale=0.3>(x, memory, memory, b3)",
    "y = @MultiHeadAttention<num_heads=2>(x, z, z, , mask, scores)",
    "y, y1, y2 = @MultiHeadAttention<num_heads=2, unidirectional=1>(x, z, x, , , , past, past)",
    "y = @RotaryEmbedding<num_heads=2>(x, positions, cos, sin)  y1 = @RotaryEmbedding<interleaved=1>(x, positions, cos, sin)",
    "y, y1, y2 = @GroupQueryAttention<num_heads=2, kv_num_heads=1>(x, kv, kv, , , prompt_ends, five)",
    "y, y1, y2 = @GroupQueryAttention<num_heads=2, kv_num_heads=1, do_rotary=1>(token, token_kv, token_kv, cache, cache, ends, four, cos, sin)",
    "y, y1, y2 = @SkipLayerNormalization<epsilon=0.01>(x, z, g, b)",
    "y, y1 = SimplifiedLayerNormalization<epsilon=0.01>(x, g)",
    "y = @FusedMatMul<transBatchA=1, transBatchB=1, transB=1>(x, z)",
    "y = @Attention<num_heads=2, mask_filter_value=-2.0>(x, w, b3, bounds)",
    "y = @MultiHeadAttention<num_heads=2, unidirectional=1>(x, memory, memory)",
    "y = @MatMulNBits<K=32, N=12, bits=4, block_size=16>(x, codes, steps, , blocks)",
    "y = @QLinearGlobalAveragePool<channels_last=1>(picture, step, middle, step, middle)",
    "y = @QLinearAveragePool<channels_last=1, kernel_shape=[3,3]>(picture, step, middle, step, middle)",
]
PROMPT = "(x, kv, kv, , , prompt_ends, five"
TOKEN = "(token, token_kv, token_kv, cache, cache"
CASES += [
    f"y, y1, y2 = @GroupQueryAttention<num_heads=2, kv_num_heads=1, {rest})"
    for rest in [
        f"causal=0>{PROMPT}",
        f"local_window_size=2, softcap=1.5, scale=0.4>{PROMPT}",
        f"smooth_softmax=1>{PROMPT}",
        f"causal=1>{PROMPT}, , , , scores, sinks",
        f"do_rotary=1, rotary_interleaved=1>{PROMPT}, cos, sin, positions",
        f"causal=0>{TOKEN}, ends, four",
        # These leave the cache full, since onnxruntime does not initialise the rows that it leaves unused.
        f"local_window_size=2, sliding_window_cache=1>{TOKEN}, late, seven",
        f"local_window_size=3, sliding_window_cache=1, do_rotary=1>{TOKEN}, late, seven, cos, sin",
    ]
]


def build(body):
    words = set(body.replace("(", " ").replace(")", " ").replace(",", " ").split())
    inputs = {name: entry for name, entry in INPUTS.items() if name in words}
    declarations = ", ".join(f"{kind} {name}" for name, (kind, _) in inputs.items())
    weights = {name: value for name, value in WEIGHTS.items() if name in words}
    model = infer_outputs(declarations, body.replace("@", "com.microsoft."), 17, **weights)
    return model, {name: value for name, (_, value) in inputs.items()}


@pytest.mark.parametrize("body", CASES, ids=range(len(CASES)))
def test_operator(body, tmp_path):
    model, feed = build(body)
    export, _ = check_model(model, tmp_path, feed, atol=1e-4)
    assert [entry.domain for entry in onnx.load(export).opset_import] == [""]


def test_grouped_attention_normalises_queries_and_keys(tmp_path):
    """onnxruntime has these norms only on GPUs, so it is given heads that are already normalised."""
    node = "y, y1, y2 = @GroupQueryAttention<num_heads=2, kv_num_heads=1"
    model, feed = build(f"{node}, qk_norm_epsilon=0.1>{PROMPT}, , , , , , , , gain, gain)")

    def normalised(x):
        heads = x.reshape(-1, 16)
        return (heads / np.sqrt((heads**2).mean(-1, keepdims=True) + 0.1) * WEIGHTS["gain"]).reshape(x.shape)

    plain, _ = build(f"{node}>(x, z, kv, , , prompt_ends, five)")
    plain.graph.input[1].type.tensor_type.shape.dim[2].dim_value = 16
    expected = run_onnxruntime(plain, feed | {"x": normalised(feed["x"]), "z": normalised(feed["kv"])})
    assert_same(run_bundle(convert(model, tmp_path)[1], feed), expected, atol=1e-4)


def refusal(node, folder):
    """What kiln says of a model of one node, whose inputs are all x."""
    model = infer_outputs("float[2,5,32] x", "y = com.microsoft.Gelu(x)", 17)
    model.graph.node[0].CopyFrom(node)
    onnx.save(model, folder / "m.onnx")
    return kiln("-i", folder / "m.onnx", "--output_dir", folder, code=None).err


def schemas():
    known = set(re.findall(r"com\.microsoft\.(\w+)", kiln("--list_operators").out))
    found = [
        each for each in get_all_operator_schema() if each.domain == "com.microsoft" and each.name in known
    ]
    assert len(found) == len(known) > 20
    return found


def test_every_attribute_of_onnxruntimes_schemas_is_known(tmp_path):
    for schema in schemas():
        for name in [*schema.attributes, "from_the_future"]:
            node = onnx.helper.make_node(schema.name, ["x"], ["y"], domain=schema.domain, **{name: 1})
            is_unknown = f"'{name}' is not one that kiln knows" in refusal(node, tmp_path)
            assert is_unknown == (name == "from_the_future"), (schema.name, name)


def test_an_input_beyond_the_schema_is_an_error(tmp_path):
    for schema in [schema for schema in schemas() if schema.name != "QLinearConcat"]:
        node = onnx.helper.make_node(
            schema.name, ["x"] + [""] * (len(schema.inputs) - 1) + ["x"], ["y"], domain=schema.domain
        )
        assert f"its input {len(schema.inputs)}, 'x', is not supported" in refusal(node, tmp_path)


@pytest.mark.parametrize(
    ("kind", "attributes"),
    [
        ("MatMulNBits", {"weight_prepacked": 1}),
        ("GroupQueryAttention", {"k_quant_type": "PER_TENSOR"}),
        ("Attention", {"do_rotary": 1}),
    ],
)
def test_a_setting_that_kiln_does_not_follow_is_an_error(kind, attributes, tmp_path):
    node = onnx.helper.make_node(kind, ["x"], ["y"], domain="com.microsoft", **attributes)
    assert f"its attribute '{next(iter(attributes))}' is" in refusal(node, tmp_path)
