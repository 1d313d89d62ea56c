"""Seeded random graphs, with shared tensors and intermediate outputs, give the same results after the patterns.

Set KILN_SEED to draw other graphs.
"""

import os

import numpy as np
import pytest
from harness import assert_same, convert, run_bundle, run_onnxruntime
from onnx import TensorProto, helper, numpy_helper


class RandomGraph:
    """Each step reads a recent tensor, so that the chains which patterns look for are common."""

    def __init__(self, seed):
        self.random = np.random.default_rng([seed, int(os.environ.get("KILN_SEED", 0))])
        self.nodes, self.weights, self.shapes = [], {}, {"x": (2, 4, 3, 4)}

    def choose(self, *options):
        return options[self.random.integers(len(options))]

    def constant(self, value):
        self.weights[f"w{len(self.weights)}"] = np.asarray(value)
        return f"w{len(self.weights) - 1}"

    def real(self, *shape):
        """Often one that is already in use."""
        shared = [
            name
            for name, value in self.weights.items()
            if value.shape == shape and value.dtype == np.float32 and value.all()
        ]
        if shared and self.random.random() < 0.4:
            return self.choose(*shared)
        return self.constant(
            self.random.uniform(0.3, 1, shape).astype(np.float32) * np.float32(self.choose(1, -1))
        )

    def number(self, value):
        return self.constant(np.float32(value))

    def add(self, kind, inputs, shape=None, **attributes):
        name = f"t{len(self.nodes)}"
        self.nodes.append(helper.make_node(kind, inputs, [name], **attributes))
        if shape is not None:
            self.shapes[name] = tuple(int(extent) for extent in shape)
        return name

    def step_arithmetic(self, x, shape):
        kind = self.choose("Add", "Sub", "Mul", "Div")
        along = self.choose((), shape[-1:], (shape[1], *[1] * (len(shape) - 2)), (1,) * len(shape))
        operands = [x, self.choose(self.real(*along), self.number(1), self.number(2 if kind == "Div" else 0))]
        self.add(kind, operands if kind == "Div" else self.choose(operands, operands[::-1]), shape)

    def step_join(self, x, shape):
        other = self.choose(*[name for name in self.shapes if self.shapes[name] == shape])
        if np.prod(shape) > 200 or self.choose(True, False):
            self.add(self.choose("Add", "Max"), [x, other], shape)
        else:
            axis = self.choose(0, 1)
            self.add("Concat", [x, other], [n * (1 + (i == axis)) for i, n in enumerate(shape)], axis=axis)

    def step_unary(self, x, shape):
        self.add(self.choose("Identity", "Relu", "Tanh", "Neg", "Softmax", "Dropout"), [x], shape)

    def step_casts(self, x, shape):
        self.add("Cast", [self.add("Cast", [x], to=self.choose(1, 11))], shape, to=1)

    def step_transpose(self, x, shape):
        order = self.random.permutation(len(shape)).tolist()
        self.add("Transpose", [x], [shape[axis] for axis in order], perm=order)

    def step_reshape(self, x, shape):
        target = self.choose([0, -1], [-1, shape[-1]], [0, 0, -1, 1], [1, -1, 1, shape[-1]], list(shape))
        spelled = [shape[axis] if extent == 0 else extent for axis, extent in enumerate(target)]
        self.add("Reshape", [x, self.constant(target)], np.empty(shape).reshape(spelled).shape)

    def step_squeeze(self, x, shape):
        if 1 in shape and len(shape) > 2:
            self.add("Squeeze", [x, self.constant([shape.index(1)])], np.delete(shape, shape.index(1)))
        elif len(shape) < 5:
            axis = self.choose(0, 1, len(shape))
            self.add("Unsqueeze", [x, self.constant([axis])], np.insert(shape, axis, 1))

    def step_slice(self, x, shape):
        axis = self.choose(0, 1, -1)
        bounds = self.choose((0, 99, 1), (1, 99, 1), (0, -1, 1), (0, 99, 2), (-1, -99, -1), (-2, 9, 1))
        cut = list(shape)
        cut[axis] = len(range(shape[axis])[slice(*bounds)])
        if cut[axis] > 0:
            self.add("Slice", [x, *(self.constant([n]) for n in (*bounds[:2], axis, bounds[2]))], cut)

    def step_product(self, x, shape):
        for _ in range(self.choose(1, 1, 3)):
            if len(shape) == 2 and self.choose(True, False):
                scales = {"alpha": self.choose(1.0, 0.5), "beta": self.choose(1.0, 2.0), "transB": 1}
                self.add("Gemm", [x, self.real(3, shape[1]), self.real(3)], (shape[0], 3), **scales)
            else:
                self.add("MatMul", [x, self.real(shape[-1], 4)], (*shape[:-1], 4))

    def step_convolution(self, x, shape):
        if len(shape) != 4:
            return
        if self.choose(True, False):
            shape = (*shape[:2], shape[2] + 1, shape[3])
            x = self.add(
                "Pad", [x, self.constant([0, 0, 1, 0, 0, 0, 0, 0]), self.number(self.choose(0, 1))], shape
            )
        groups = self.choose(1, shape[1])
        inputs = [x, self.real(shape[1], shape[1] // groups, 3, 1), self.choose("", self.real(shape[1]))]
        self.add(self.choose("Conv", "ConvTranspose"), inputs, shape, group=groups, pads=[1, 0, 1, 0])

    def step_batch_norm(self, x, shape):
        variance = self.constant(np.full(shape[1], 2, np.float32))
        self.add("BatchNormalization", [x, *(self.real(shape[1]) for _ in range(3)), variance], shape)

    def step_spelled_norm(self, x, shape):
        axes = self.constant([self.choose(-1, -1, 1)])
        if self.choose(True, False):
            x = self.add("Sub", [x, self.add("ReduceMean", [x, axes])], shape)
        square = self.add("Pow", [x, self.number(2)], shape)
        root = self.add("Sqrt", [self.add("Add", [self.add("ReduceMean", [square, axes]), self.number(0.1)])])
        self.add("Div", [x, root], shape)

    def step_spelled_activation(self, x, shape):
        if self.choose(True, False):
            self.add("Mul", [x, self.add("Sigmoid", [x], shape)], shape)
            return
        curve = self.add("Erf", [self.add("Div", [x, self.number(self.choose(2**0.5, 1.5))])], shape)
        self.add(
            "Mul",
            [self.add("Mul", [x, self.add("Add", [curve, self.number(1)])], shape), self.number(0.5)],
            shape,
        )

    def build(self):
        steps = [getattr(self, name) for name in dir(self) if name.startswith("step_")]
        for _ in range(25):
            x = list(self.shapes)[-min(self.random.geometric(0.7), len(self.shapes))]
            self.choose(*steps, self.step_arithmetic)(x, self.shapes[x])
        used = {name for node in self.nodes for name in node.input}
        outputs = [name for name in self.shapes if name not in used or self.random.random() < 0.1]
        graph = helper.make_graph(
            self.nodes,
            "main",
            [helper.make_tensor_value_info("x", TensorProto.FLOAT, (self.choose(2, "n"), 4, 3, 4))],
            [helper.make_tensor_value_info(name, TensorProto.FLOAT, None) for name in outputs],
            [numpy_helper.from_array(value, name) for name, value in self.weights.items()],
        )
        return helper.make_model(
            graph, ir_version=10, opset_imports=[helper.make_opsetid("", self.choose(18, 23))]
        )


@pytest.mark.parametrize("seed", range(120))
def test_graph(seed, tmp_path):
    graph = RandomGraph(seed)
    model = graph.build()
    inputs = {"x": graph.random.standard_normal((2, 4, 3, 4)).astype(np.float32)}
    expected = run_onnxruntime(model, inputs)
    export, bundle = convert(model, tmp_path, target=graph.choose("cpu", "desktop"))
    tolerance = 1e-4 * max(np.abs(output).max() for output in expected)
    assert_same(run_onnxruntime(export, inputs), expected, atol=tolerance)
    assert_same(run_bundle(bundle, inputs), expected, atol=tolerance)
