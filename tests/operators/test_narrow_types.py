"""Types of 8 bits and fewer, against ml_dtypes."""

import ml_dtypes
import numpy as np
import onnx
import pytest
from harness import TARGETS, convert, infer_outputs, run_bundle
from onnx import helper, numpy_helper

REALS = ["float8_e4m3fn", "float8_e4m3fnuz", "float8_e5m2", "float8_e5m2fnuz", "float4_e2m1fn"]


def code_of(kind):
    return helper.np_dtype_to_tensor_dtype(np.dtype(kind))


@pytest.mark.parametrize("name", REALS)
def test_every_float16_rounds_alike_on_the_device_and_on_the_host(name, tmp_path):
    kind = getattr(ml_dtypes, name)
    x = np.arange(2**16, dtype=np.uint16).view(np.float16)
    x = x[~np.isnan(x)].astype(np.float32)
    cast = f"Cast<to={code_of(kind)}, saturate=0>"
    body = f"y = {cast}(x)  y1 = Cast<to=1>(y)  y2 = {cast}(w)"
    for target in TARGETS:
        _, bundle = convert(infer_outputs("float[n] x", body, 24, w=x), tmp_path, target=target)
        for result in run_bundle(bundle, {"x": x}):
            np.testing.assert_array_equal(result.astype(np.float32), x.astype(kind).astype(np.float32))


@pytest.mark.parametrize(
    ("name", "values"), [("int4", [-8, 7, -1]), ("uint4", [15, 0, 9]), ("int2", [-2, 1, -1, 0, 1])]
)
def test_packed_weights_survive_the_export(name, values, tmp_path):
    weights = np.array(values, getattr(ml_dtypes, name))
    export, bundle = convert(infer_outputs("float s", "y = DequantizeLinear(w, s)", 25, w=weights), tmp_path)
    assert numpy_helper.to_array(onnx.load(export).graph.initializer[0]).tolist() == values
    assert run_bundle(bundle, {"s": np.float32(2)})[0].tolist() == [2 * value for value in values]


def test_bitcasts_of_narrow_reals(tmp_path):
    x = np.float16([1.5, -0.0, np.inf, 6e-5])
    _, bundle = convert(
        infer_outputs("float16[4] x", "y = BitCast<to=5>(x)  y1 = BitCast<to=10>(y)", 26), tmp_path
    )
    assert [result.tobytes() for result in run_bundle(bundle, {"x": x})] == [x.tobytes()] * 2
