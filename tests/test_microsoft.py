"""onnxruntime's own operators, against onnxruntime. The export is standard ONNX."""

import numpy as np
import onnx
import pytest
from harness import check_model, infer_outputs, normal

ANGLES = normal(20, 8)
WEIGHTS = {
    "g": normal(32), "b": normal(32, scale=2), "w": normal(32, 96, scale=0.2), "b3": normal(96), "cos": np.cos(ANGLES),
    "sin": np.sin(ANGLES), "words": normal(9, 32), "places": normal(20, 32),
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
]


@pytest.mark.parametrize("body", CASES, ids=range(len(CASES)))
def test_operator(body, tmp_path):
    words = set(body.replace("(", " ").replace(")", " ").replace(",", " ").split())
    inputs = {name: entry for name, entry in INPUTS.items() if name in words}
    declarations = ", ".join(f"{kind} {name}" for name, (kind, _) in inputs.items())
    weights = {name: value for name, value in WEIGHTS.items() if name in words}
    model = infer_outputs(declarations, body.replace("@", "com.microsoft."), 17, **weights)
    export, _ = check_model(model, tmp_path, {name: value for name, (_, value) in inputs.items()}, atol=1e-4)
    assert [entry.domain for entry in onnx.load(export).opset_import] == [""]
