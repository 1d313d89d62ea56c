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
    model.graph.output.extend(onnx.ValueInfoProto(name=name) for name in ("y", "y1") if f"{name} =" in body)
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


def gated_layer(path: Path) -> Path:
    """The norm, the gate and the up projection of a decoder. A state makes kiln expect runs of one token."""
    body = """y1 = Concat<axis=0>(past, x)  gain = ReduceMax<keepdims=0>(w, last)  n = RMSNormalization(x, gain)
        both = MatMul(n, w)  g, u = Split<axis=-1, num_outputs=2>(both)  s = Sigmoid(g)  m = Mul(g, s)  y = Mul(m, u)"""
    last = "last = Constant<value_ints=[1]>()"
    return save(path, "float[rows,2048] x, float[length,2048] past", f"{last}  {body}", (2048, 4096))
