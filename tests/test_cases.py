"""Small models that each show a fault reported against another converter. case.json says which."""

import json
from pathlib import Path

import pytest
from harness import TARGETS, assert_same, convert, kiln, read_tensors, run_onnxruntime
from onnx import numpy_helper

CASES = sorted(Path(__file__).with_name("cases").iterdir())


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)
def test_case(case, target, tmp_path):
    description = json.loads((case / "case.json").read_text())
    rtol, atol = description["rtol"], description["atol"]
    export, bundle = convert(case / "model.onnx", tmp_path, *description["flags"], target=target)
    for data in sorted(case.glob("test_data_set_*")):
        kiln("run", bundle, "--input_dir", data, "--expect_dir", data, "--rtol", rtol, "--atol", atol)
        inputs = {tensor.name: numpy_helper.to_array(tensor) for tensor in read_tensors(data, "input")}
        expected = [numpy_helper.to_array(tensor) for tensor in read_tensors(data, "output")]
        assert_same(run_onnxruntime(export, inputs), expected, rtol, atol)
