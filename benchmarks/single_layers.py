"""Models of one layer, with seeded weights."""

from pathlib import Path

import numpy as np
import onnx

# The flags that give each format.
PRECISIONS = {
    "fp32": [],
    "fp16": ["--precision", "fp16"],
    "int4": ["--precision", "int4_weight"],
    "int4 with fp16": ["--precision", "int4_weight", "--activations", "fp16"],
}


def save(path: Path, inputs: str, body: str, weight: tuple[int, ...] = (), dtype: str = "float32") -> Path:
    model = onnx.parser.parse_model(
        f'<ir_version: 10, opset_import: ["": 23]> layer ({inputs}) => () {{ {body} }}'
    )
    model.graph.output.append(onnx.ValueInfoProto(name="y"))
    if weight:
        values = 0.02 * np.random.default_rng(0).standard_normal(weight, np.float32)
        model.graph.initializer.append(onnx.numpy_helper.from_array(values.astype(dtype), "w"))
    onnx.save(model, path)
    return path


def type_name(dtype: str) -> str:
    return dtype.removesuffix("32")


def matmul(path: Path, rows: int | str, depth: int, columns: int, dtype: str = "float32") -> Path:
    return save(path, f"{type_name(dtype)}[{rows},{depth}] x", "y = MatMul(x, w)", (depth, columns), dtype)


def convolution(path: Path) -> Path:
    body = "y = Conv<pads=[1,1,1,1], strides=[2,2]>(r, w)"
    return save(path, "float[32,56,56,128] x", f"r = Transpose<perm=[0,3,1,2]>(x)  {body}", (256, 128, 3, 3))


def attention(path: Path, head: int, dtype: str) -> Path:
    """Its lengths are dynamic, so that its kernel has both the code for a prompt and that for one token."""
    kind = type_name(dtype)
    inputs = f"{kind}[1,16,queries,{head}] q, {kind}[1,4,keys,{head}] k, {kind}[1,4,keys,{head}] v"
    return save(path, inputs, "y = Attention<is_causal=1>(q, k, v)")
