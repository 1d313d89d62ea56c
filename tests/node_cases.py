"""ONNX's node tests, which the onnx package generates. Each becomes a folder with a model and its data."""

import fcntl
import json
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
from onnx import numpy_helper

FOLDER = Path(__file__).resolve().parent.parent / "build" / f"onnx-{onnx.__version__}-node-tests"


def write_case(case, folder):
    """Only tensors are written, since kiln takes nothing else as an input or an output."""
    data = folder / "test_data_set_0"
    data.mkdir(parents=True)
    onnx.save(case.model, folder / "model.onnx")
    (folder / "case.json").write_text(json.dumps({"rtol": case.rtol, "atol": case.atol}))
    graph = case.model.graph
    ((inputs, outputs),) = case.data_sets
    for role, ports, values in (("input", graph.input, inputs), ("output", graph.output, outputs)):
        for index, (port, value) in enumerate(zip(ports, values, strict=True)):
            if port.type.HasField("tensor_type"):
                is_proto = isinstance(value, onnx.TensorProto)
                tensor = value if is_proto else numpy_helper.from_array(np.asarray(value))
                tensor.name = port.name
                onnx.save_tensor(tensor, data / f"{role}_{index}.pb")


def generate():
    from onnx.backend.test.case.node import collect_testcases

    partial = FOLDER.with_name(f"{FOLDER.name}.partial")
    shutil.rmtree(partial, ignore_errors=True)
    for case in collect_testcases():
        write_case(case, partial / case.name)
    partial.rename(FOLDER)


def node_cases():
    """The first caller generates them, in a process of its own, since the generators reseed NumPy."""
    FOLDER.parent.mkdir(exist_ok=True)
    with FOLDER.with_name(f"{FOLDER.name}.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not FOLDER.exists():
            subprocess.run([sys.executable, "-W", "ignore", __file__], check=True)
    return sorted(FOLDER.iterdir())


if __name__ == "__main__":
    generate()
