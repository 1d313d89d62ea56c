"""Small models that each show a fault reported against a converter. case.json says which.

Every data set runs from one bundle. With --state they run in order, in one context.
"""

import itertools
import json
from pathlib import Path

import numpy as np
import onnx
import pytest
from harness import TARGETS, assert_same, convert, kiln, read_tensors, reference
from onnx import numpy_helper

CASES = sorted((Path(__file__).parent.parent / "cases").iterdir())


def arrays_in(folder, role):
    return {tensor.name: numpy_helper.to_array(tensor) for tensor in read_tensors(folder, role)}


def state_pairs(flags):
    """The output that each state's input is fed from."""
    words = flags[flags.index("--state") + 1 :] if "--state" in flags else []
    return dict(word.split("=") for word in itertools.takewhile(lambda word: word[0] != "-", words))


def fresh_state(graph, names, inputs):
    """Zeros, which are empty along every dimension that the other inputs do not give."""
    declared = {port.name: port.type.tensor_type for port in graph.input}
    sizes = {
        dimension.dim_param: size
        for name, value in inputs.items()
        for dimension, size in zip(declared[name].shape.dim, value.shape, strict=True)
        if dimension.dim_param
    }
    return {
        name: np.zeros(
            [sizes.get(dimension.dim_param, dimension.dim_value) for dimension in declared[name].shape.dim],
            onnx.helper.tensor_dtype_to_np_dtype(declared[name].elem_type),
        )
        for name in names
    }


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)
def test_case(case, target, tmp_path):
    description = json.loads((case / "case.json").read_text())
    rtol, atol = description["rtol"], description["atol"]
    export, bundle = convert(case / "model.onnx", tmp_path, *description["flags"], target=target)
    graph, run_export = onnx.load(export, load_external_data=False).graph, reference(export)
    pairs = state_pairs(description["flags"])
    folders = sorted(case.glob("test_data_set_*"), key=lambda folder: int(folder.name.split("_")[-1]))
    state = fresh_state(graph, pairs, arrays_in(folders[0], "input"))
    for index, data in enumerate(folders):
        earlier = [f"--after={folder}" for folder in folders[:index] if pairs]
        kiln(
            "run", bundle, *earlier, "--input_dir", data, "--expect_dir", data, "--rtol", rtol, "--atol", atol
        )
        results = run_export(arrays_in(data, "input") | state)
        outputs = {port.name: result for port, result in zip(graph.output, results, strict=True)}
        state = {name: outputs[source] for name, source in pairs.items()}
        expected = arrays_in(data, "output")
        assert_same([outputs[name] for name in expected], list(expected.values()), rtol, atol)
