"""A graph of any number of nodes, to show how the cost of converting grows."""

from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

WIDTH = 16


def write_long_graph(node_count: int, path: Path) -> None:
    """Small encoder layers as a tracing exporter writes them: with constants, sizes and a mask that all share."""
    random = np.random.default_rng(0)
    nodes: list[onnx.NodeProto] = []
    weights: list[onnx.TensorProto] = []

    def node(kind: str, *inputs: str, **attributes: Any) -> str:
        name = f"{kind}_{len(nodes)}"
        nodes.append(helper.make_node(kind, inputs, [f"{name}_output"], name, **attributes))
        return f"{name}_output"

    def constant(value: Any, dtype: type = np.int64) -> str:
        return node("Constant", value=numpy_helper.from_array(np.array(value, dtype)))

    def weight(*shape: int) -> str:
        name = f"weight_{len(weights)}"
        weights.append(numpy_helper.from_array(random.standard_normal(shape, np.float32) / WIDTH, name))
        return name

    def dense(x: str) -> str:
        return node("Add", node("MatMul", x, weight(WIDTH, WIDTH)), weight(WIDTH))

    def heads(x: str, order: list[int]) -> str:
        length = node("Unsqueeze", node("Gather", node("Shape", x), constant(0)), constant([0]))
        shape = node("Concat", length, constant([2, WIDTH // 2]), axis=0)
        return node("Transpose", node("Reshape", dense(x), shape), perm=order)

    def layer(x: str) -> str:
        scores = node("MatMul", heads(x, [1, 0, 2]), heads(x, [1, 2, 0]))
        shares = node("Softmax", node("Add", node("Mul", scores, constant(0.35, np.float32)), "mask"))
        mixed = node("Transpose", node("MatMul", shares, heads(x, [1, 0, 2])), perm=[1, 0, 2])
        x = node("Add", x, dense(node("Reshape", mixed, constant([-1, WIDTH]))))
        x = node("LayerNormalization", x, weight(WIDTH), weight(WIDTH))
        return node("Add", x, dense(node("Relu", dense(x))))

    def port(name: str, *shape: int | str) -> onnx.ValueInfoProto:
        return helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, shape)

    x = "x"
    while len(nodes) < node_count:
        x = layer(x)
    inputs = [port("x", "length", WIDTH), port("mask", "length")]
    graph = helper.make_graph(nodes, "long", inputs, [port(x, "length", WIDTH)], weights)
    onnx.save(helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 17)]), path)
