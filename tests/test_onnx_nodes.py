"""ONNX's own operator tests, through a bundle on the device. Each gives the right answer or is refused."""

import re
from pathlib import Path

import onnx
import pytest
from harness import TARGETS, assert_same, check_kernels, kiln, read_tensors
from onnx import numpy_helper

DATA = Path(onnx.__file__).parent / "backend" / "test" / "data"
LISTED = Path(__file__).with_name("onnx_nodes_refused.txt").read_text().splitlines()
REFUSED = [re.compile(line) for line in LISTED if line and not line.startswith("#")]
CASES = sorted(DATA.glob("node/*")) + sorted(DATA.glob("simple/*"))


def convert_binding_what_is_asked(case, folder, target):
    """Only operands that kiln says it must know are bound, so data always reaches a kernel."""
    graph = onnx.load(case / "model.onnx").graph
    files = {port.name: case / "test_data_set_0" / f"input_{i}.pb" for i, port in enumerate(graph.input)}
    bound = []
    while True:
        flags = [f"--bind={name}={files[name]}" for name in bound]
        flags += ["--output_dir", folder, "--output_model", "model.onnx", "--target", target]
        result = kiln("-i", case / "model.onnx", "--export_bundle", *flags, code=None)
        asked = set(re.findall(r"--bind (\S+)=FILE", result.err)) - set(bound)
        if not asked:
            return result, [f"--input={name}={path}" for name, path in files.items() if name not in bound]
        bound += sorted(asked)


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)
def test_case(case, target, tmp_path):
    result, inputs = convert_binding_what_is_asked(case, tmp_path, target)
    if any(pattern.fullmatch(case.name) for pattern in REFUSED):
        result.expecting(3)
        return
    result.expecting(0)
    onnx.checker.check_model(tmp_path / "model.onnx", full_check=True)
    check_kernels(tmp_path / "executable.kiln")
    kiln("run", tmp_path / "executable.kiln", *inputs, "--output_dir", tmp_path)
    actual, expected = (
        [numpy_helper.to_array(tensor) for tensor in read_tensors(folder, "output")]
        for folder in (tmp_path, case / "test_data_set_0")
    )
    # The tolerances of ONNX's own test runner.
    assert_same(actual, expected, rtol=2**-6 if "BFLOAT16" in case.name else 1e-3, atol=1e-7)
