"""ONNX's own operator tests, through a bundle on the device. Each gives the right answer or is refused."""

import json
import re
from pathlib import Path

import numpy as np
import onnx
import pytest
from harness import (
    CHOSEN_TARGETS,
    assert_same,
    check_kernels,
    kiln,
    lacks_float64,
    read_tensors,
    run_onnxruntime,
)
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


def inverse_in_double_precision(case):
    """ONNX's expected values have a rounding error of 2e-7, twice the tolerance, where the answer is 0."""
    signal = inputs_of(case)[0].astype(float)
    result = np.fft.ifft(signal[..., 0] + 1j * signal[..., 1], axis=1)
    return np.stack([result.real, result.imag], -1).astype(np.float32)


def average_by_onnxruntime(case):
    """ONNX's expected values count the cells that ceil_mode adds as padding. onnxruntime and PyTorch do not."""
    return run_onnxruntime(case / "model.onnx", {"x": inputs_of(case)[0]})[0]


def resize_by_onnxruntime(case):
    """ONNX's reference aligns the corners to the length before it is rounded, and onnxruntime to that after."""
    return run_onnxruntime(case / "model.onnx", dict(zip(["X", "scales"], inputs_of(case), strict=True)))[0]


def attention_in_double_precision(case):
    """ONNX's expected values come from a softmax in float16, whose error uses up most of the tolerance."""
    query, key, value = (x.astype(float) for x in inputs_of(case))
    weights = np.tril(np.exp(query @ key.swapaxes(-1, -2) / np.sqrt(query.shape[-1])))
    return (weights / weights.sum(-1, keepdims=True) @ value).astype(np.float16)


OTHER_ORACLES = {
    r"test_dft_inverse(_opset19)?": inverse_in_double_precision,
    "test_averagepool_3d_dilations_large_count_include_pad_is_1_ceil_mode_is_True": average_by_onnxruntime,
    r"test_resize_downsample_scales_(cubic|linear)_align_corners": resize_by_onnxruntime,
    "test_attention_4d_causal_fp16_expanded": attention_in_double_precision,
}


def tolerances_for(case, expected):
    """Those of ONNX's own test runner."""
    stated = case / "case.json"
    tolerances = json.loads(stated.read_text()) if stated.exists() else {"rtol": 1e-3, "atol": 1e-7}
    return tolerances | ({"rtol": 2**-6} if expected.dtype.name == "bfloat16" else {})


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
    for pattern, oracle in OTHER_ORACLES.items():
        if re.fullmatch(pattern, case.name):
            expected = [oracle(case)]
    for got, wanted in zip(actual, expected, strict=True):
        assert_same([got], [wanted], **tolerances_for(case, wanted))
