"""A generated model of 3 GB, in and out as external data."""

import os
import subprocess

import numpy as np
import onnx
from harness import KILN, assert_same, infer_outputs, normal, run_bundle, run_onnxruntime

WIDTH, LAYERS = 8192, 12
LAYER_BYTES = 4 * WIDTH**2


def test_three_gigabytes_convert_in_bounded_memory(tmp_path):
    body = " ".join(f"m{i} = MatMul(h{i}, w{i})  h{i + 1} = Tanh(m{i})" for i in range(LAYERS))
    model = infer_outputs(f"float[2,{WIDTH}] h0", f"{body}  y = Neg(h{LAYERS})")
    expected = x = normal(2, WIDTH)
    random = np.random.default_rng(0)
    with (tmp_path / "weights").open("wb") as file:
        for i in range(LAYERS):
            weights = (random.random((WIDTH, WIDTH), np.float32) - 0.5) / 25
            weights.tofile(file)
            expected = np.tanh(expected @ weights)
            tensor = model.graph.initializer.add(
                name=f"w{i}", data_type=1, dims=weights.shape, data_location=1
            )
            for key, value in {
                "location": "weights",
                "offset": i * LAYER_BYTES,
                "length": LAYER_BYTES,
            }.items():
                tensor.external_data.add(key=key, value=str(value))
    onnx.save(model, tmp_path / "m.onnx")

    with subprocess.Popen(
        [KILN, "-i", "m.onnx", "--output_model", "out.onnx", "--export_bundle"], cwd=tmp_path
    ) as process:
        _, status, usage = os.wait4(process.pid, 0)
    assert status == 0
    print(f"the peak is {usage.ru_maxrss * 1024 / (LAYERS * LAYER_BYTES):.2f} times the weights")
    assert usage.ru_maxrss * 1024 < 1.5 * LAYERS * LAYER_BYTES
    assert_same(run_bundle(tmp_path / "executable.kiln", {"h0": x}), [-expected], atol=1e-4)
    assert_same(run_onnxruntime(tmp_path / "out.onnx", {"h0": x}), [-expected], atol=1e-4)
