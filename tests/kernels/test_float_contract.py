"""Seeded random graphs on ill-conditioned values give, bit for bit, what NumPy gives node by node.

The oracle is ONNX's reference evaluator, which keeps the graph's order and types. Set KILN_SEED to draw other graphs.
"""

import os

import numpy as np
import onnx
import pytest
from harness import TARGETS, assert_same, convert, lacks_float64, run_bundle, run_onnxruntime
from onnx import helper, numpy_helper
from onnx.reference import ReferenceEvaluator

LENGTH = 512
# Epsilons, numbers that swallow others, numbers at the ends of a type's range, and divisors with no exact reciprocal.
CONSTANTS = [0, 1, 1, 2, 3, 7, 0.5, 0.1, 0.9999, 1e-8, 1e-4, 49, 1024, 1e8, 12582912, 6e4, 1e30, 1e-30]
VALUES = [*CONSTANTS, 1 - 2**-24, 1 + 2**-10, 2.5, 21, 147, 16777215, 3e38, np.inf, np.nan]
# These do not round exactly, so they only come last.
FUNCTIONS = ["Log", "Exp", "Sin", "Cos", "Tanh"]

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


class RandomGraph:
    """Every operator is elementwise, and IEEE 754 says what it gives."""

    def __init__(self, seed, kind):
        self.random = np.random.default_rng([seed, int(os.environ.get("KILN_SEED", 0))])
        self.kind = np.dtype(kind)
        self.code = helper.np_dtype_to_tensor_dtype(self.kind)
        self.nodes, self.weights, self.tensors = [], [], ["a", "b"]

    def choose(self, *options):
        return options[self.random.integers(len(options))]

    def constant(self, value=None):
        value = self.choose(*CONSTANTS) * self.choose(1, 1, -1) if value is None else value
        self.weights.append(
            numpy_helper.from_array(np.array(value).astype(self.kind), f"w{len(self.weights)}")
        )
        return self.weights[-1].name

    def operand(self):
        return self.choose(self.constant, self.constant, lambda: self.choose(*self.tensors))()

    def add(self, kind, *inputs, **attributes):
        self.nodes.append(helper.make_node(kind, inputs, [f"t{len(self.nodes)}"], **attributes))
        return self.nodes[-1].output[0]

    def step_arithmetic(self, x):
        return self.add(
            self.choose("Add", "Sub", "Mul", "Div"), *self.random.permutation([x, self.operand()])
        )

    def step_run_of_constants(self, x):
        kinds = self.choose(("Add", "Add"), ("Sub", "Add"), ("Mul", "Mul"), ("Div", "Mul"))
        return self.add(kinds[1], self.add(kinds[0], x, self.constant()), self.constant())

    def step_undone(self, x):
        other, (do, undo) = self.operand(), self.choose(("Add", "Sub"), ("Mul", "Div"), ("Div", "Mul"))
        return self.add(undo, self.add(do, x, other), self.choose(other, x))

    def step_rounded_quotient(self, x):
        return self.add(self.choose("Floor", "Ceil", "Round"), self.add("Div", x, self.operand()))

    def step_unary(self, x):
        return self.add(self.choose("Neg", "Abs", "Sqrt", "Reciprocal", "Relu", "Sign", "Identity"), x)

    def step_limit(self, x):
        if self.choose(True, False):
            return self.add(
                "Clip", x, self.constant(self.choose(0, 1e-4)), self.constant(self.choose(0.9999, 6))
            )
        return self.add(self.choose("Max", "Min"), *self.random.permutation([x, self.operand()]))

    def step_choice(self, x):
        test = self.choose("Less", "GreaterOrEqual", "Equal", "IsNaN", "IsInf")
        holds = (
            self.add(test, x) if test.startswith("Is") else self.add(test, x, self.choose(x, self.operand()))
        )
        return self.add("Where", holds, self.operand(), x)

    def step_through_another_type(self, x):
        other = self.choose(onnx.TensorProto.FLOAT, onnx.TensorProto.FLOAT16)
        if self.kind == np.float64:
            other = onnx.TensorProto.FLOAT
        return self.add("Cast", self.add("Cast", x, to=other), to=self.code)

    def build(self):
        """Short chains from the inputs, since a long one ends in nothing but NaN."""
        steps = [getattr(self, name) for name in dir(self) if name.startswith("step_")]
        ends = []
        for _ in range(8):
            x = self.choose("a", "b")
            for _ in range(self.choose(1, 2, 3)):
                x = self.choose(*steps)(x)
                self.tensors.append(x)
            ends.append(x)
        ends.append(self.add(self.choose(*FUNCTIONS), self.choose(*ends)))
        ports = [
            [helper.make_tensor_value_info(name, self.code, [LENGTH]) for name in names]
            for names in ("ab", ends)
        ]
        graph = helper.make_graph(self.nodes, "main", *ports, self.weights)
        return helper.make_model(graph, ir_version=10, opset_imports=[helper.make_opsetid("", 20)])

    def inputs(self):
        a, b = self.random.choice(VALUES, (2, LENGTH)) * self.random.choice([1, -1], (2, LENGTH))
        a[:64] = self.random.standard_normal(64)
        b[32:96] = a[32:96]
        return {"a": a.astype(self.kind), "b": b.astype(self.kind)}


def open_elements(model, values):
    """For each tensor, where the contract leaves its value open: after a denormal, or a choice between 0 and -0."""
    found = {}
    for node in model.graph.node:
        result = values[node.output[0]]
        here = np.zeros(LENGTH, bool)
        if result.dtype in (np.float32, np.float64):
            here |= (result != 0) & (abs(result) < np.finfo(result.dtype).tiny)
        for name in node.input:
            here |= found.get(name, False)
            if node.op_type in ("Max", "Min", "Clip", "Relu"):
                here |= (result == 0) & (values[name] == 0) & np.signbit(values[name])
        found[node.output[0]] = here
    return found


@pytest.mark.parametrize(
    ("kind", "seed"),
    [
        (kind, seed)
        for kind, count in [("float32", 24), ("float16", 12), ("float64", 4)]
        for seed in range(count)
    ],
)
def test_graph(kind, seed, tmp_path):
    graph = RandomGraph(seed, kind)
    model, inputs = graph.build(), graph.inputs()
    values = ReferenceEvaluator(model).run(None, inputs, intermediate=True)
    is_open = open_elements(model, values)
    names = [output.name for output in model.graph.output]

    def compare(actual, expected):
        for name, got, wanted in zip(names, actual, expected, strict=True):
            fixed = ~is_open[name]
            assert fixed.mean() > 0.2
            tolerances = (max(2e-5, 2 * np.finfo(kind).eps), 1e-7) if name == names[-1] else (0, 0)
            assert_same([got[fixed]], [wanted[fixed]], *tolerances)

    expected = [values[name] for name in names]
    for target in [target for target in TARGETS if not lacks_float64(target, model)] or pytest.skip(
        "float64"
    ):
        export, bundle = convert(model, tmp_path, target=target)
        compare(run_bundle(bundle, inputs), expected)
    compare(ReferenceEvaluator(str(export)).run(None, inputs), expected)
    if kind == "float32":
        compare(run_onnxruntime(export, inputs), run_onnxruntime(model, inputs))
