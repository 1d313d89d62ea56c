"""ONNX's own operator tests, through a bundle on the device. Each gives the right answer or is refused."""

import re
from pathlib import Path

import numpy as np
import onnx
import pytest
from harness import CHOSEN_TARGETS, assert_same, check_kernels, kiln, lacks_float64, read_tensors
from node_cases import node_cases
from onnx import numpy_helper

DATA = Path(onnx.__file__).parent / "backend" / "test" / "data"
LISTED = Path(__file__).with_name("onnx_nodes_refused.txt").read_text().splitlines()
REFUSED = [re.compile(line) for line in LISTED if line and not line.startswith("#")]


def is_numeric(case):
    """Not strings, sequences or optionals at the model's ports, and no domain but the standard one and its preview."""
    graph = onnx.load(case / "model.onnx").graph
    return all(node.domain in ("", "ai.onnx", "ai.onnx.preview") for node in graph.node) and all(
        port.type.HasField("tensor_type") and port.type.tensor_type.elem_type != onnx.TensorProto.STRING
        for port in (*graph.input, *graph.output)
    )


# These expect NumPy's random stream. test_random.py checks their distributions.
RANDOM = re.compile(r"test_(bernoulli.*|training_dropout(_default|_mask|_default_mask)?)")
ALL = node_cases() + sorted(DATA.glob("simple/*"))
CASES = [case for case in ALL if is_numeric(case) and not RANDOM.fullmatch(case.name)]


def convert_binding_what_is_asked(case, folder, target):
    """Only operands that kiln says it must know are bound, so data always reaches a kernel."""
    graph = onnx.load(case / "model.onnx").graph
    ports = [port for port in graph.input if port.name not in {weight.name for weight in graph.initializer}]
    files = {port.name: case / "test_data_set_0" / f"input_{i}.pb" for i, port in enumerate(ports)}
    passes = ["--passes=remove_initializer_from_input"] if len(ports) < len(graph.input) else []
    bound = []
    while True:
        flags = [f"--bind={name}={files[name]}" for name in bound]
        flags += ["--output_dir", folder, "--output_model", "model.onnx", "--target", target]
        result = kiln("-i", case / "model.onnx", "--export_bundle", *flags, *passes, code=None)
        asked = set(re.findall(r"--bind (\S+)=FILE", result.err)) - set(bound)
        if not asked:
            return (
                result,
                [f"--input={name}={path}" for name, path in files.items() if name not in bound],
                bound,
            )
        bound += sorted(asked)


def inputs_of(case):
    return [numpy_helper.to_array(tensor) for tensor in read_tensors(case / "test_data_set_0", "input")]


def saturated_product(case):
    """ONNX's expected values wrap around, where its text and onnxruntime saturate."""
    a, a_scale, a_zero, b, b_scale, b_zero, scale, zero = (x.astype(float) for x in inputs_of(case))
    steps = (a - a_zero) @ (b - b_zero) * (a_scale * b_scale / scale)
    return np.clip(np.rint(steps) + zero, -128, 127).astype(np.int8)


def inverse_in_double_precision(case):
    """ONNX's expected values have a rounding error of 2e-7, twice the tolerance, where the answer is 0."""
    signal = inputs_of(case)[0].astype(float)
    result = np.fft.ifft(signal[..., 0] + 1j * signal[..., 1], axis=1)
    return np.stack([result.real, result.imag], -1).astype(np.float32)


@pytest.mark.parametrize("target", CHOSEN_TARGETS or ["cpu", "desktop"])
@pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)
def test_case(case, target, tmp_path, record_property):
    result, inputs, bound = convert_binding_what_is_asked(case, tmp_path, target)
    record_property("bound", len(bound))
    if any(pattern.fullmatch(case.name) for pattern in REFUSED):
        result.expecting(3)
        return
    if "needs shaderFloat64" in result.err and lacks_float64(target, case / "model.onnx"):
        pytest.skip("float64")
    result.expecting(0)
    onnx.checker.check_model(tmp_path / "model.onnx", full_check=True)
    check_kernels(tmp_path / "executable.kiln")
    kiln("run", tmp_path / "executable.kiln", *inputs, "--output_dir", tmp_path)
    actual, expected = (
        [numpy_helper.to_array(tensor) for tensor in read_tensors(folder, "output")]
        for folder in (tmp_path, case / "test_data_set_0")
    )
    if re.fullmatch(r"test_qlinearmatmul_.D_int8_.*", case.name):
        expected = [saturated_product(case)]
    elif re.fullmatch(r"test_dft_inverse(_opset19)?", case.name):
        expected = [inverse_in_double_precision(case)]
    # The tolerances of ONNX's own test runner.
    assert_same(actual, expected, rtol=2**-6 if "BFLOAT16" in case.name else 1e-3, atol=1e-7)
