"""kiln and its peers behind one interface. Each runs from host input to host output."""

import copy
import ctypes
import json
import subprocess
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch

Array = np.typing.NDArray[np.float32]


@dataclass
class Workload:
    module: torch.nn.Module
    input: Array
    folder: Path

    @property
    def onnx(self) -> Path:
        return self.folder / "model.onnx"


@dataclass
class Contender:
    """One peer at one setting."""

    setting: str
    output: Array
    least_milliseconds: Callable[[int], float]


class AbsentError(Exception):
    """The peer cannot run on this machine."""


def timed(setting: str, run: Callable[[], Array]) -> Contender:
    def once() -> float:
        start = time.perf_counter()
        run()
        return (time.perf_counter() - start) * 1e3

    return Contender(setting, run(), lambda count: min(once() for _ in range(count)))


def call(*command: str | Path) -> str:
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    if done.returncode != 0:
        raise SystemExit(done.stderr)
    return done.stdout


def kiln_contenders(work: Workload, kiln: Path) -> list[Contender]:
    bundle = work.folder / "executable.kiln"
    np.save(work.folder / "input_0.npy", work.input)
    call(
        kiln, "--input_model", work.onnx, "--output_dir", work.folder, "--export_bundle", "--target", "native"
    )
    call(kiln, "run", bundle, "--input_dir", work.folder, "--output_dir", work.folder)

    def least_milliseconds(count: int) -> float:
        report = call(kiln, "bench", bundle, "--input_dir", work.folder, "--iterations", str(count), "--json")
        return float(json.loads(report)["latency_ms"]["min"])

    target = json.loads(call(kiln, "inspect", bundle, "--json"))["target"]
    return [Contender(f"target {target}", np.load(work.folder / "output_0.npy"), least_milliseconds)]


def onnxruntime_contenders(work: Workload) -> list[Contender]:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    # Threads that spin on after a run would slow whoever is timed next.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    runner = onnxruntime.InferenceSession(work.onnx, options, providers=["CPUExecutionProvider"])
    return [timed("defaults", lambda: runner.run(None, {"input": work.input})[0])]


def cuda_contenders(work: Workload) -> list[Contender]:
    if not torch.cuda.is_available():
        raise AbsentError("there is no CUDA device")
    module = copy.deepcopy(work.module).cuda()
    torch.backends.cudnn.benchmark = True

    def run() -> Array:
        with torch.inference_mode():
            return np.asarray(module(torch.from_numpy(work.input).cuda()).cpu())

    return [timed(f"eager, {torch.cuda.get_device_name()}", run)]


def set_ncnn_option(options: Any, name: str, value: bool) -> None:
    """Sets an option, even the two that the fastest setting needs and the Python package does not expose.

    In ncnn's option.h these are the two bools before use_winograd23_convolution, which is found by toggling it.
    """
    if hasattr(options, name):
        setattr(options, name, value)
        return
    # pybind11 keeps the pointer to the C++ object straight after Python's object header.
    address = ctypes.c_void_p.from_address(id(options) + object.__basicsize__).value or 0
    fields = (ctypes.c_ubyte * 120).from_address(address)
    before = bytes(fields)
    options.use_winograd23_convolution ^= True
    changed = [offset for offset, byte in enumerate(before) if fields[offset] != byte]
    options.use_winograd23_convolution ^= True
    if len(changed) != 1:
        raise AbsentError(f"this version's {name} cannot be reached")
    fields[changed[0] - {"use_cooperative_matrix": 1, "use_shader_local_memory": 2}[name]] = value


def ncnn_settings(on_gpu: bool) -> dict[str, dict[str, bool]]:
    """The settings that may be fastest. On lavapipe the defaults are several times slower than these."""
    plain = dict.fromkeys(["use_fp16_storage", "use_fp16_arithmetic", "use_cooperative_matrix"], False)
    settings = {
        "fp32": {**plain, "use_fp16_packed": False},
        "fp16 packed": plain,
        "fp16 packed, no shared memory": {**plain, "use_shader_local_memory": False},
    }
    return {**settings, "defaults": {}} if on_gpu else settings


def ncnn_contenders(work: Workload, device_name: str, on_gpu: bool) -> list[Contender]:
    import ncnn
    import pnnx

    names = [ncnn.get_gpu_info(index).device_name() for index in range(ncnn.get_gpu_count())]
    if device_name not in names:
        raise AbsentError(f"it does not see {device_name}")
    shape = ",".join(map(str, work.input.shape))
    call(pnnx.EXEC_PATH, work.onnx, f"inputshape=[{shape}]", "fp16=0")

    def load(setting: str, options: dict[str, bool]) -> Contender:
        network = ncnn.Net()
        network.opt.use_vulkan_compute = True
        network.set_vulkan_device(names.index(device_name))
        for name, value in options.items():
            set_ncnn_option(network.opt, name, value)
        network.load_param(str(work.onnx.with_suffix(".ncnn.param")))
        network.load_model(str(work.onnx.with_suffix(".ncnn.bin")))

        def run() -> Array:
            with network.create_extractor() as extractor:
                extractor.input("in0", ncnn.Mat(work.input[0]))
                return np.array(extractor.extract("out0")[1])[np.newaxis]

        return timed(setting, run)

    return [load(*item) for item in ncnn_settings(on_gpu).items()]
