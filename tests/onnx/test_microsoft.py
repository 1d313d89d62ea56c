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
    "filters": normal(4, 4, 3, 3, scale=0.3), "b4": normal(4), "g4": normal(4, scale=2), "half": np.float32(0.5),
    "bytes": np.uint8(abs(normal(32, 96, scale=70))), "rows": np.uint8(abs(normal(9, 32, scale=70))),
    "taps": np.uint8(abs(normal(4, 3, 3, 3, scale=70))), "row_steps": normal(9, 2), "row_zeros": np.uint8(abs(normal(9, 1, scale=70))),
    "byte_zeros": np.uint8(abs(normal(9, 2, scale=70))), "nibbles": np.arange(192, dtype=np.uint8) * 7, "maxima": abs(normal(12)),
    "tiny": np.float32(0.002), "one": np.int64(1), "g8": np.uint8(abs(normal(32, scale=70))),
    "axis": np.int32(-2), "margins": np.int64([[0, 1, 2, 0, 2, -1]]), "cropping": np.int64([1, 0, 2, 1]),
    "crop": np.int32([3, 4]), "line": np.int32([1, 7]),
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
    "image": ("float[n,4,h,w_]", normal(2, 4, 5, 5)),
    "grid": ("float[n,3,3,2]", normal(2, 3, 3, 2)),
    "matrix": ("float[n,32]", normal(3, 32)),
    "squares": ("float[n,k,k]", normal(3, 4, 4) * (1 - np.eye(4, dtype="f"))),
    "chosen": ("bool[n,5,5,1]", normal(2, 5, 5, 1) > 0),
    "x8": ("uint8[n,s,32]", np.uint8(abs(normal(2, 5, 32, scale=70)))),
    "picture": ("uint8[n,5,5,3]", np.uint8(abs(normal(2, 5, 5, 3, scale=60)))),
    "streams": ("int64[3,n,s]", np.int64(abs(normal(3, 2, 5, scale=5))) % 20),
    "heads": ("float[n,2,s,16]", normal(2, 2, 5, 16)),
    "pairs": ("int32[k,2]", np.int32([[1, 4], [0, 2], [1, 0]])),
    "shorts": ("int16[k,k]", np.int16(normal(4, 4, scale=5000))),
    "repeats": ("float[k]", np.float32([2, 1, 1, 3, 4, 3])),
    "boxes": ("float[k,4]", np.float32([[0, 0, 1, 1], [0.1, 0.7, 0.83, 0.2], [-0.3, 0.4, 0.6, 1.3]])),
    "owners": ("int32[k]", np.int32([1, 0, 1])),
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
    'y = @FusedConv<activation="Relu", pads=[1,1,1,1]>(image, filters, b4, image)',
    'y = @FusedConv<activation="Clip", activation_params=[-0.5,0.7]>(image, filters, b4)',
    'y = @FusedConv<activation="HardSigmoid", activation_params=[0.3,0.4], strides=[2,2]>(image, filters)',
    'y = @FusedGemm<activation="LeakyRelu", activation_alpha=0.2, alpha=0.5>(matrix, w, b3)',
    'y = @FusedGemm<activation="ScaledTanh", activation_alpha=2.0, activation_beta=0.3, transB=1>(matrix, words)',
    'y = @GridSample<mode="bicubic", padding_mode="border">(image, grid)  y1 = @GridSample(image, grid)',
    "y = @NhwcMaxPool<kernel_shape=[2,2], strides=[2,2], ceil_mode=1>(picture)",
    "y = @QLinearConv<channels_last=1>(picture, step, middle, taps, tiny, middle, half, middle)",
    "y = @QLinearWhere(chosen, picture, step, middle, picture, half, middle, step, middle)",
    "y = @Inverse(squares)",
    "y = @Trilu<upper=0>(x, one)  y1 = @TransposeMatMul<transB=1, alpha=0.5>(x, z)",
    'y = @CDist<metric="euclidean">(matrix, words)  y1 = @CDist<metric="sqeuclidean">(matrix, words)',
    "y = @QAttention<num_heads=2>(x8, bytes, b3, tiny, step, lengths, middle, middle)",
    "y, y1 = @QAttention<num_heads=2, unidirectional=1>(x8, bytes, b3, tiny, step, , middle, middle, both)",
    "y, y1 = @QEmbedLayerNormalization(ids, , rows, rows, , g8, g8, mask, step, half, , tiny, tiny, middle, middle, , middle, middle)",
    "y = @GatherBlockQuantized<bits=4, block_size=32>(rows, ids, row_steps)",
    "y = @GatherBlockQuantized<bits=4, block_size=32>(rows, ids, row_steps, row_zeros)",
    "y = @GatherBlockQuantized<bits=2, block_size=64>(rows, ids, row_steps, row_zeros)",
    "y = @GatherBlockQuantized<bits=8, block_size=16>(rows, ids, row_steps, byte_zeros)",
    "y = @MatMulBnb4<K=32, N=12, block_size=32, quant_type=0>(x, nibbles, maxima)",
    "y = @MatMulBnb4<K=32, N=12, block_size=32, quant_type=1>(x, nibbles, maxima)",
    "y = @MRotaryEmbedding<mrope_section=[2,3,3], num_heads=2>(x, streams, cos, sin)",
    "y = @MRotaryEmbedding<mrope_section=[4,3,1], mrope_layout=1, interleaved=1>(heads, streams, cos, sin)",
    "y = @MRotaryEmbedding<mrope_section=[3,3,2], mrope_layout=1, num_heads=1, rotary_embedding_dim=16>(x, streams, cos, sin)",
    "y = @ExpandDims(x, axis)  y1 = @GatherND(x, pairs)",
    'y = @Pad(x, margins, half)  y1 = @Pad<mode="reflect">(x, margins)  y2 = @Pad<mode="edge">(x, margins)',
    "y = @Range(four, seven)  y1 = @Range(seven, four, axis)",
    "y = @UnfoldTensor<dim=1, size=2, step=2>(x)  y1 = @UnfoldTensor<size=5>(x)",
    "y, y1, y2 = @Unique(repeats)",
    "y = @MatMulInteger16(shorts, shorts)",
    "y = @ConvTransposeWithDynamicPads<strides=[2,2], output_padding=[1,0]>(image, filters, cropping, b4)",
    "y = @CropAndResize<extrapolation_value=9.0>(image, boxes, owners, crop)  y1 = @CropAndResize(image, boxes, owners, line)",
    'y = @CropAndResize<mode="nearest">(image, boxes, owners, crop)',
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


LAST = "last = Transpose<perm=[0,2,3,1]>(image)"


@pytest.mark.parametrize(
    ("body", "plain"),
    [
        ("y = @BiasAdd(x, b, z)", "s = Add(x, b)  y = Add(s, z)"),
        ("y = @GemmFastGelu(x, w, b3)", "p = MatMul(x, w)  y = @FastGelu(p, b3)"),
        ("y = @BiasSplitGelu(x, b)", "s = Add(x, b)  l, r = Split<axis=2>(s)  e = @Gelu(r)  y = Mul(l, e)"),
        (
            f"{LAST}  f = Transpose<perm=[0,2,3,1]>(filters)  c = @NhwcConv<strides=[2,1]>(last, f, b4)"
            "  y = Transpose<perm=[0,3,1,2]>(c)",
            "y = Conv<strides=[2,1]>(image, filters, b4)",
        ),
        (
            f'{LAST}  c = @NhwcFusedConv<activation="Relu", pads=[1,1,1,1]>(last, filters, b4, last)'
            "  y = Transpose<perm=[0,3,1,2]>(c)",
            'y = @FusedConv<activation="Relu", pads=[1,1,1,1]>(image, filters, b4, image)',
        ),
    ],
)
def test_operator_that_onnxruntime_has_only_on_gpus(body, plain, tmp_path):
    model, feed = build(body)
    assert_same(
        run_bundle(convert(model, tmp_path)[1], feed), run_onnxruntime(build(plain)[0], feed), atol=1e-4
    )


@pytest.mark.parametrize("skips", [False, True])
def test_group_norm_with_channels_last(skips, tmp_path):
    node = "@SkipGroupNorm" if skips else "@GroupNorm"
    rest = "(last, g4, b4, last, b4)" if skips else "(last, g4, b4)"
    model, feed = build(f"{LAST}  y = {node}<groups=2, activation=1, epsilon=0.1>{rest}")
    x = feed["image"].transpose(0, 2, 3, 1)
    groups = (2 * x + WEIGHTS["b4"] if skips else x).reshape(2, 25, 2, 2)
    normed = (groups - groups.mean((1, 3), keepdims=True)) / np.sqrt(groups.var((1, 3), keepdims=True) + 0.1)
    y = normed.reshape(x.shape) * WEIGHTS["g4"] + WEIGHTS["b4"]
    assert_same(run_bundle(convert(model, tmp_path)[1], feed), [y / (1 + np.exp(-y))])


def test_a_layout_for_one_processor_is_refused_with_the_way_round(tmp_path):
    node = onnx.helper.make_node("ReorderInput", ["x"], ["y"], domain="com.microsoft.nchwc")
    assert "ORT_ENABLE_EXTENDED" in refusal(node, tmp_path)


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
        ("MoE", {"use_sparse_mixer": 1}),
        ("QMoE", {"quant_type": "fp4"}),
        ("LinearAttention", {"state_window": 2}),
    ],
)
def test_a_setting_that_kiln_does_not_follow_is_an_error(kind, attributes, tmp_path):
    node = onnx.helper.make_node(kind, ["x"], ["y"], domain="com.microsoft", **attributes)
    assert f"its attribute '{next(iter(attributes))}' is" in refusal(node, tmp_path)
